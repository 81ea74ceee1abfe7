"""Each refusal names its cause."""

import json
import shutil
from pathlib import Path

import pytest

from elfer_env import (
    ElferError,
    Rules,
    evaluate,
)
from elfer_env.evaluation import RunLog, exact, report, tournament

from helpers import STORED, written

MINI, RATEFIX = Rules(variant="mini"), Rules(2, "ratefix")


def damaged(folder, name, change):
    path = Path(shutil.copytree(STORED / folder, "copy"), name)
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    return "copy"


def resume_tournament(folder):
    return tournament(["greedy", "blocker"], folder, players=2, games=20, resume=True)


def resume_with_an_empty_part():
    resume_tournament("out")  # a stored one would be played again, and its parts never read
    part = Path("out/parts/0-vs-1-0.json")
    part.write_text(json.dumps(json.loads(part.read_text()) | {"result": []}))
    resume_tournament("out")


def logged(**metrics):
    with RunLog("log", "mine", 0, MINI, games=2) as log:
        if metrics:
            log.measure("random", 1, **metrics)


REFUSALS = {
    "has no agent$": lambda: report({"mine": []}, "out"),
    "in the report twice": lambda: report(["random", "random"], "out"),
    "made in ratefix": lambda: exact.best_guesses("random", MINI),
    "tolerance must be": lambda: exact.solve(MINI, 0),
    "folder for the records": lambda: evaluate("random", record=Path(written("a/b", "c")).parent),
    "nothing to resume": lambda: resume_tournament(Path(written("a/b", "c")).parent),
    "which agents it was begun with": lambda: resume_tournament(
        damaged("tournament-1", "plan.json", lambda plan: plan | {"identities": 1})
    ),
    "holds no result": resume_with_an_empty_part,
    "is damaged": lambda: report(damaged("run-1", "run.json", lambda r: r | {"curve": 1}), "out"),
    "the curve has its own": lambda: logged(win_rate=1),
    "at least once": logged,
    "settings must be numbers": lambda: RunLog("log", "mine", 0, settings={"a": object()}),
    "in a with block": lambda: RunLog("log", "mine", 0).measure("random", 1),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()
