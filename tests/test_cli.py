import importlib.util
import sys
from pathlib import Path

import pytest

from elfer_env import evaluate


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
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name in ("torch", "ray") else find(name)
    )
    assert 'pip install ".[train]"' in elfer.fails("train")
    assert 'pip install ".[ray]"' in elfer.fails("tournament", "random", "greedy", "--ray", "auto")


def test_help_lists_the_commands_and_every_training_key(elfer):
    assert all(name in elfer("--help") for name in ("train", "tournament", "report", "replay"))
    assert "--gae-lambda" in elfer("train", "--help")
