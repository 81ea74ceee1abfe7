"""What release c621908 stored. Its own code wrote these files."""

import importlib
import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest

from elfer_env import evaluate
from elfer_env.evaluation import report, tournament
from elfer_env.text import transcript
from elfer_env.training import sweep, train

from helpers import STORED

THEN = json.loads((STORED / "release-c621908/then.json").read_text())
FIELD = ["theirs:Lowest", "theirs:talker", "staller"]

holds_bytecode = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds bytecode")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "release-c621908", tmp_path / "release"))
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("theirs", None)


@holds_bytecode
def test_a_random_tensor_is_drawn_again_as_in_training():
    result = evaluate("trusted:runs/projected", "random", players=2, games=40)
    assert result.mean_penalty == pytest.approx(THEN["projected"])


@holds_bytecode
def test_an_ablation_has_two_rows():
    cells = report("trusted:ablation", "out", games=2, workers=1)["cells"]
    assert {each["agent"] for each in cells} == {"plain", "skip"}


@pytest.mark.parametrize("name", ["own", "default"])
def test_an_unfinished_run_resumes(name):
    train(f"runs/{name}/config.toml", out=f"runs/{name}", resume=True)
    assert json.loads(Path("runs", name, "run.json").read_text())["finished"]


@holds_bytecode
@pytest.mark.parametrize(("file", "out"), [("sweep", "sweep"), ("default", "default-sweep")])
def test_an_unfinished_sweep_resumes_and_is_one_row(file, out):
    sweep(f"{file}.toml", out, resume=True, workers=1)
    cells = report(f"trusted:{out}", "out", games=2, workers=1)["cells"]
    assert {(each["agent"], each["seeds"]) for each in cells} == {("default", 2)}


def test_an_unfinished_tournament_keeps_the_games_of_agents_that_are_the_same():
    done = []
    now = tournament(FIELD, "tournament", players=2, games=4, resume=True, progress=done.append)
    assert (done, now["cross_play"]) == ([1], THEN["tournament"])


def test_and_plays_those_of_the_others_again(caplog):
    code = Path("theirs.py")
    code.write_text(
        code.read_text().replace("action_masks.argmax(", "81 - action_masks[:, ::-1].argmax(")
    )
    now = tournament(FIELD, "tournament", players=2, games=4, resume=True)
    assert now == tournament(FIELD, "fresh", players=2, games=4)
    assert "theirs:Lowest does not repeat its games" in caplog.text


def test_the_transcript_of_a_match_goes_on_with_its_prompt():
    before = Path("match.jsonl").read_text()
    with transcript("match.jsonl", resume=True):
        result = evaluate(
            importlib.import_module("theirs").talker(), variant="mini", rounds=2, games=6
        )
    assert (result.mean_penalty, Path("match.jsonl").read_text()) == (THEN["match"], before)


def test_pickled_envs_play_on():
    env = pickle.loads(Path("objects/gym.pickle").read_bytes())
    while not env.step(env.action_masks().argmax())[2]:
        pass
    assert env.reset()[1]["round"] in (0, 1)
    envs = pickle.loads(Path("objects/vector.pickle").read_bytes())
    assert sum(envs.step(envs.action_masks().argmax(axis=1))[2].sum() for _ in range(20)) > 4
