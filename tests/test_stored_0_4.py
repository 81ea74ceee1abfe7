"""What release 0.4.0 stored still opens, whole. Its own code wrote these samples."""

import importlib
import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import pytest

from elfer_env import ElferError, evaluate
from elfer_env.evaluation import report, tournament
from elfer_env.text import transcript
from elfer_env.training import sweep, train

from helpers import STORED

THEN = json.loads((STORED / "release-28bb0b8/then.json").read_text())
holds_bytecode = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds bytecode")


@pytest.fixture(autouse=True)
def theirs(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "release-28bb0b8", tmp_path / "release"))
    monkeypatch.syspath_prepend(Path.cwd())
    yield importlib.import_module("theirs")
    del sys.modules["theirs"]


@pytest.mark.parametrize("name", ["compiled", "compiled-critic", "pair-critic", "local"])
def test_an_unfinished_run_resumes(name, theirs):
    before = json.loads(Path("runs", name, "run.json").read_text())
    train(out=f"runs/{name}", resume=True, **theirs.local_classes() if name == "local" else {})
    after = json.loads(Path("runs", name, "run.json").read_text())
    assert (before["finished"], after["finished"]) == (False, True)
    assert after["curve"][: len(before["curve"])] == before["curve"]


def test_a_run_knows_an_edited_network_by_its_stored_outputs(theirs, monkeypatch):
    forward = theirs.Net.forward
    monkeypatch.setattr(theirs.Net, "forward", lambda net, seen: forward(net, -seen))
    with pytest.raises(ElferError, match="does not give the outputs"):
        train(out="runs/local", resume=True, **theirs.local_classes())


@holds_bytecode
def test_a_resumed_sweep_is_one_row_and_an_ablation_two():
    sweep("sweep.toml", "sweep", resume=True, workers=1)
    cells = report(["trusted:sweep", "trusted:ablation"], "out", games=2, workers=1)["cells"]
    assert {c["agent"]: c["seeds"] for c in cells} == {"default": 2, "plain": 1, "dropout": 1}


def test_an_unfinished_tournament_resumes():
    agents = ["theirs:Lowest", "blocker", "random"]
    now = tournament(agents, "tournament", players=2, games=4, resume=True)
    assert now["cross_play"] == THEN["tournament"]


def test_a_transcript_resumes_with_the_identity_that_the_error_names(theirs):
    def penalty(**options):
        with transcript("log.jsonl", resume=True):
            return evaluate(theirs.talker(**options), variant="mini", games=4).mean_penalty

    before = Path("log.jsonl").read_text()
    with pytest.raises(ElferError) as refusal:
        penalty()
    identity = re.findall("identity='(.*)'", str(refusal.value))[0]
    assert penalty(identity=identity) == THEN["transcript"]
    assert Path("log.jsonl").read_text() == before


@holds_bytecode
@pytest.mark.parametrize("name", THEN["agents"])
def test_a_pickled_agent_plays_as_it_did(name):
    result = evaluate(f"trusted:agents/{name}", variant="partners", games=40)
    assert result.mean_penalty == THEN["agents"][name]


def test_a_pickled_env_plays_on_as_it_would_have():
    env = pickle.loads(Path("objects/gym.pickle").read_bytes())
    while not env.step(env.action_masks().argmax())[2]:
        pass
    assert [*env.game.actions] == THEN["gym"]
