"""All that release 810411e let people import or store. Its own code wrote these files."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import minari
import numpy as np
import pytest

import elfer_env
from elfer_env import BatchEnv, Game, Rules, evaluate, load_agent
from elfer_env.agents.loading.identity import is_same
from elfer_env.evaluation import report, tournament
from elfer_env.training import sweep, train

from helpers import STORED

RELEASE = STORED / "release-810411e"
AGENTS = json.loads((RELEASE / "agents.json").read_text())
FIELD = ["theirs:Lowest", "trusted:zips/lstm.zip", "trusted:runs/outside"]

holds_bytecode = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="a user's pickled code and its identity are bytecode"
)


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASE, tmp_path / "release"))
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    sys.modules.pop("theirs", None)


@holds_bytecode
@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_keeps_its_identity_and_plays_as_it_did(name):
    then = AGENTS[name]
    assert is_same(then["identity"], load_agent(name, 0).identity()) is not False
    if "rules" in then:  # a chat agent has no server here
        result = evaluate(name, "random", games=10, **then["rules"])
        assert result.mean_penalty == pytest.approx(then["mean_penalty"])


def unpickled(name):
    return pickle.loads(Path(f"objects/{name}.pickle").read_bytes())


def test_pickled_games_and_results_open():
    for game in (unpickled("game"), unpickled("record").game):
        assert game.deal == Game(Rules(2), 1).deal
    assert unpickled("match").game.deal == Game(Rules(3), 1).deal
    assert unpickled("evaluation") == evaluate("greedy", players=2, games=4)


def test_pickled_envs_play_on():
    env = unpickled("aec")
    for _ in env.agent_iter():
        observation, _, is_over, *_ = env.last()
        env.step(None if is_over else observation["action_mask"].argmax())
    assert env.unwrapped.game.deal == Game(Rules(3), 1).deal

    env, fresh = unpickled("parallel"), elfer_env.parallel_env(players=2)
    fresh.reset(seed=1)
    guesses = {"player_0": 20, "player_1": 22}
    assert repr(env.step(guesses)) == repr(fresh.step(guesses))

    batch, fresh = unpickled("batch"), BatchEnv(Rules(2), 2, 1, encoding="compact")
    actions = fresh.reset().action_mask.argmax(axis=1)
    assert all(map(np.array_equal, batch.step(actions), fresh.step(actions)))

    env, is_over = unpickled("gym"), False
    while not is_over:
        _, reward, is_over, *_ = env.step(env.action_masks().argmax())
    assert (abs(reward), env.reset()[1]["penalty"]) == (1, 0)

    envs = unpickled("vector")
    assert [envs.step(np.array([42, 42]))[2].all() for _ in range(10)] == [False] * 9 + [True]


@pytest.mark.parametrize(
    "name", ["nfsp", "dmc", "lookahead", pytest.param("own", marks=holds_bytecode)]
)
def test_an_unfinished_run_resumes(name):
    run = Path("runs", name)
    before = json.loads((run / "run.json").read_text())
    train(run / "config.toml", out=run, resume=True)
    after = json.loads((run / "run.json").read_text())
    assert (before["finished"], after["finished"]) == (False, True)
    assert after["curve"][: len(before["curve"])] == before["curve"]


def test_an_unfinished_sweep_resumes():
    done = []
    runs = sweep("sweep.toml", "sweep", resume=True, workers=1, progress=done.append)
    assert (done, [load_agent(run).weights.about["seed"] for run in runs]) == ([1], [0, 1])


@holds_bytecode
def test_an_unfinished_tournament_resumes():
    done = []
    now = tournament(FIELD, "tournament", players=2, games=4, resume=True, progress=done.append)
    then = json.loads(Path("tournament.json").read_text())
    assert done == [1]
    for name, row in then["cross_play"].items():
        assert [c["mean"] for c in now["cross_play"][name].values()] == [
            c["mean"] for c in row.values()
        ]


@holds_bytecode
def test_unfinished_reports_resume():
    done, options = [], {"resume": True, "workers": 1}
    now = report(FIELD[:2], "report", players=[2], games=4, progress=done.append, **options)
    then = json.loads(Path("report.json").read_text())
    assert len(done) == 4
    assert [c["win_rates"] for c in now["cells"]] == [c["win_rates"] for c in then["cells"]]
    agents = [FIELD[0], "sweep/default/seed-0/weights.safetensors"]
    report(agents, "track", track="learn", games=40, progress=done.append, **options)
    assert len(done) == 4 + 6


def test_a_data_set_opens():
    dataset = minari.MinariDataset("dataset-v0/data")
    assert dataset.total_episodes == 3
    assert dataset.recover_environment().unwrapped.rules == Rules(3, "junior")
