import importlib.util
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import elfer_env
from elfer_env import evaluate, training
from elfer_env.evaluation.jobs import cores

from helpers import STORED


def test_eval_prints_a_table_or_only_json(elfer):
    arguments = (
        "eval",
        "blocker",
        "--against",
        "random",
        "--players",
        2,
        "--games",
        1000,
        "--seed",
        3,
    )
    expected, result = (
        evaluate("blocker", "random", players=2, games=1000, seed=3),
        elfer.json(*arguments),
    )
    assert (result["win_rate"], tuple(result["ci95"])) == (expected.win_rate, expected.ci95)
    assert (result["games"], result["mean_penalty"]) == (1000, expected.mean_penalty)
    assert f"{expected.win_rate:.1%}" in elfer(*arguments)


def test_what_an_agent_prints_stays_out_of_the_json(elfer, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("chatty.py").write_text(
        "print('hello')\nclass Agent:\n    def act(self, seen):\n"
        "        print('thinking')\n        return seen['action_mask'].argmax()\n"
    )
    assert elfer.json("eval", "chatty:Agent", "--games", 4)["agent"] == "chatty:Agent"


def test_options_as_people_type_them(elfer):
    clean = elfer.json("eval", "greedy", "--variant", "number_change", "--games", 1000)
    assert elfer.json("EVAL", " Greedy", "--Variant", "Zahlenwechsel ", "--games", "1e3") == clean
    assert elfer.json("eval", "greedy", "--variant", "Number-Change", "--games", " 1_000") == clean


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evla", "Did you mean 'eval'"),
        ("eval", "Missing argument"),
        ("eval blocker --player 2", "--players"),
        ("eval blocker --games 1.000", "ambiguous"),
        ("eval blocker --games 1e30", "games must be from 1 to 100,000,000"),
        ("eval blocker --rounds 0", "rounds must be from 1"),
        ("eval blocker --seed -1", "seed must be at least 0"),
        ("eval \x1b[2Jx", r"'\x1b[2Jx'"),
        ("tournament blocker", "number of agents must be from 2"),
        ("tournament blocker Blocker", "twice"),
        ("tournament blocker random --resume", "pass --out"),
        ("replay none.json", "none.json: cannot be read"),
        ("replay .", "cannot be read"),
    ],
)
def test_mistakes_get_one_line(arguments, cause, elfer):
    assert cause in elfer.fails(*arguments.split())


def test_a_missing_extra_says_what_to_install(elfer, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.delitem(vars(training), "train", raising=False)  # as before its first use
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name in ("torch", "ray") else find(name)
    )
    assert 'pip install ".[train]"' in elfer.fails("train")
    assert 'pip install ".[ray]"' in elfer.fails("tournament", "random", "greedy", "--ray", "auto")


def test_help_lists_the_commands_and_every_training_key(elfer):
    assert all(name in elfer("--help") for name in ("train", "tournament", "report", "replay"))
    assert "--gae-lambda" in elfer("train", "--help")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise SystemExit", "cannot import mine: SystemExit"),
        ("def Mine(): raise SystemExit(0)", "cannot make mine:Mine: SystemExit"),
        ("class Mine:\n    def act(self, seen): raise SystemExit", "raised SystemExit"),
        (
            "import elfer_env\nclass Mine(elfer_env.Agent):\n    seed = 3",
            "overwritten its method seed",
        ),
    ],
)
def test_an_agents_mistake_gets_one_line(code, cause, elfer, module):
    module("mine", code)
    assert cause in elfer.fails("eval", "mine:Mine", "--games", 4)


def test_substitutes_show_in_every_result(elfer, module):
    module("mine", "class Mute:\n    def act(self, seen): return -1")
    given = ("mine:Mute", "--players", 2, "--games", 4, "--illegal", "substitute")
    assert elfer.json("eval", *given)["illegal_rate"] == 1
    assert "100.0% of its decisions" in elfer("eval", *given)
    given += ("--workers", 1)
    assert elfer.json("tournament", "random", *given)["illegal_rate"] == {
        "random": 0,
        "mine:Mute": 1,
    }
    assert re.search(r"mine:Mute +100.0%", elfer("tournament", "random", *given))
    if importlib.util.find_spec("matplotlib"):
        assert re.search(r"illegal.*( +100.0){4}.*substituted", elfer("report", *given), re.DOTALL)


def test_a_flag_that_has_no_effect_is_named(elfer):
    status, _, notes = elfer.run("replay", STORED / "record-1.json", "--agent", "blocker")
    assert (status, notes) == (0, ["warning: --agent has no effect without --web"])


def test_the_cores_are_those_of_the_containers_quota(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # one of the limits that it reads beside cgroups
    assert cores() == 1


def test_eval_writes_each_deals_result_into_a_new_file(elfer):
    command = "eval", "blocker", "--against", "random", "--players", 3, "--games", 30
    result = elfer.json(*command, "--deals", "out/deals.csv")
    deals = np.genfromtxt("out/deals.csv", delimiter=",", names=True)
    assert deals["deal"].tolist() == [*range(10)]
    assert deals["win"].mean() == pytest.approx(result["win_rate"])
    wins = evaluate("blocker", "random", players=3, games=30).wins
    assert np.array_equal(deals["win_from_seat_2"], wins[:, 2])
    assert "exists: name a new file" in elfer.fails(*command, "--deals", "out/deals.csv")


def test_eval_says_when_its_default_game_is_not_the_runs(elfer):
    assert "was trained on" in elfer.run("eval", STORED / "run-1", "--games", 4)[2][0]
    assert elfer.run("eval", STORED / "run-1", "--games", 4, "--players", 4)[2] == []


def test_the_list_of_agents_has_one_line_about_each(elfer):
    assert not [each for each in elfer.json("agents") if "\n" in each["about"]]
    assert "\\n" not in elfer("agents")


def test_the_commands_rarer_outputs(elfer):
    pytest.importorskip("torch")
    assert elfer("--version") == f"elfer-env {elfer_env.__version__}, env v0\n"
    assert "KEY=VALUE" in elfer.fails("train", "--set", "knob")
    trained = elfer.json("train", "--variant", "mini", "--steps", 64, "--eval-games", 2)
    assert [each["against"] for each in trained["evaluations"]] == ["random", "greedy", "blocker"]
    _, _, notes = elfer.run("exploit", "random", "--variant", "mini", "--steps", 9, "--out", "e")
    assert "steps has no effect" in notes[0]
    assert json.loads(Path("e/exploit.json").read_text())["exploitability"] > 0.13
