"""Every output expands `~`, has one writer, and replaces nothing before it is safe."""

import importlib
import json
from pathlib import Path

import pytest
from torch import nn

from elfer_env import ElferError, Game, Record, evaluate
from elfer_env.evaluation import RunLog, report, tournament
from elfer_env.text import transcript
from elfer_env.training import SelfPlay, train

from helpers import TINY, flags, stop_at, toml

SMALL = TINY | {"steps": 64, "eval_games": 2, "eval_points": 1}
FEW = ["--variant", "mini", "--games", 2]


@pytest.fixture
def home(tmp_path, monkeypatch, elfer):
    (home := tmp_path / "home").mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    Record(Game()).save("~/game.json")
    (home / "sweep.toml").write_text(toml(SMALL))
    yield home
    assert not Path("~").exists()


@pytest.mark.parametrize(
    "command",
    [
        ("train", *flags(SMALL), "--out"),
        ("sweep", "~/sweep.toml", "--out"),
        ("exploit", "random", "--variant", "mini", "--out"),
        ("eval", "random", *FEW, "--record"),
        ("eval", "random", *FEW, "--deals"),
        ("tournament", "random", "greedy", *FEW, "--out"),
        ("report", "random", *FEW, "--out"),
        ("puzzles", "--held-out", "--count", 1, "--out"),
        ("positions", "--held-out", "--count", 1, "--out"),
        ("dataset", "random", "--episodes", 1, "--reference-games", 0, "--out"),
        ("replay", "~/game.json", "--gif"),
        ("play", "--against", "random", "--record"),
    ],
    ids=lambda command: f"{command[0]} {command[-1]}",
)
def test_a_tilde_is_the_home_folder(command, home, elfer, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "quit")
    elfer(*command, "~/new")
    assert (home / "new").exists()


def test_a_run_log_is_found_where_it_was_put_and_gives_advice_that_fits(home):
    with RunLog("~/run", "mine", 0, games=2) as log:
        log.measure("greedy", 1)
    assert evaluate("trusted:~/run", games=2).games == 4
    with pytest.raises(ElferError, match="not empty: give each run a new folder"), log:
        pass


@pytest.mark.parametrize("flag", ["--record", "--deals", "--transcript"])
def test_a_second_evaluation_cannot_write_to_the_same_place(flag, elfer, monkeypatch):
    def meanwhile(*arguments, **options):
        monkeypatch.setattr("elfer_env.evaluation.evaluate", evaluate)
        second = ["eval", "greedy", *FEW, flag, "./new"]
        if flag == "--transcript":
            second.append("--resume")
        options["progress"] = lambda _: refusals.append(elfer.fails(*second))
        return evaluate(*arguments, **options)

    importlib.import_module("elfer_env.cli.commands")  # before it could import the patch
    refusals = []
    monkeypatch.setattr("elfer_env.evaluation.evaluate", meanwhile)
    elfer("eval", "random", *FEW, flag, "new")
    assert ["another process" in each for each in refusals] == [True]
    assert not [*Path().rglob(".*")]


def test_a_transcript_is_free_again_afterwards(elfer):
    for _ in range(2):
        with transcript("log.jsonl", resume=True):
            assert Path("log.jsonl").exists()


def contents(folder):
    return {
        p: p.read_bytes() for p in Path(folder).rglob("*") if p.is_file() and "/." not in str(p)
    }


class Broken(SelfPlay):
    def loss(self, batch, outputs):
        raise KeyError("a typo")


@pytest.mark.parametrize(
    "broken",
    [
        {"make_network": lambda: nn.Linear(5, 5)},
        {"trainer": Broken},
        {"learning_rate": 1e30, "epochs": 4},
        {"algo": "psro", "averaging": 1},
        {"callbacks": [lambda run: run.nothing]},
    ],
    ids=lambda each: next(iter(each)),
)
def test_a_run_is_not_overwritten_by_one_that_fails(broken, elfer):
    train(out="run", **SMALL)
    before = contents("run")
    with pytest.raises((ElferError, KeyError, AttributeError)):
        train(out="run", overwrite=True, **SMALL | broken)
    assert contents("run") == before
    train(out="run", overwrite=True, seed=7, **SMALL)
    assert json.loads(Path("run/run.json").read_text())["seed"] == 7
    assert len([*Path("run/tensorboard").iterdir()]) == 1


@pytest.mark.parametrize(
    ("command", "file"), [(report, "report.json"), (tournament, "results.json")]
)
def test_results_are_overwritten_only_by_whole_ones(command, file, elfer):
    options, agents = {"variant": "mini", "games": 2, "workers": 1}, ["random", "greedy", "staller"]
    command(["random", "blocker"], "out", **options)
    before = contents("out")
    with pytest.raises(KeyboardInterrupt):
        command(agents, "out", overwrite=True, progress=stop_at(0.3), **options)
    assert contents("out") == before
    assert command(agents, "out", resume=True, **options) == command(agents, "fresh", **options)
    assert Path("out", file).read_text() == Path("fresh", file).read_text()
    assert len(contents("out")) == len(contents("fresh"))
    again = [command.__name__, "random", "greedy", *FEW, "--out", "out"]
    assert "--overwrite to replace it" in elfer.fails(*again)
    elfer(*again, "--overwrite")
    Path("out/notes.txt").write_text("mine")
    assert "notes.txt is not part of a" in elfer.fails(*again, "--overwrite")


def test_a_report_overwrites_no_run(elfer):
    train(out="run", **SMALL)
    assert "not overwritten" in elfer.fails("report", "run", *FEW, "--out", "run", "--overwrite")
