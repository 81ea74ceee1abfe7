"""Nothing resumes with another agent than it began with, and nothing unfinished is summarised."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

from elfer_env import ElferError, load_agent
from elfer_env.evaluation import report, tournament
from elfer_env.evaluation.jobs import Workers
from elfer_env.training import HalfRowNetwork, save_weights, sweep, train

from helpers import STORED, TINY, stop_at, toml

MINE = """
    from elfer_env import Agent

    class Mine(Agent):
        place = 0

        def identity(self):
            return str(self.place)

        def act(self, observation):
            return observation["action_mask"].nonzero()[0][self.place]
"""
SMALL = TINY | {"steps": 600, "batch_size": 256, "num_envs": 8}


def sweep_against(name, **options):
    Path("sweep.toml").write_text(toml(SMALL) + f"seeds = [0, 1]\neval_against = '{name}'")
    return sweep("sweep.toml", "out", workers=1, **options)


COMMANDS = {
    "tournament": lambda name, **k: tournament(
        [name, "greedy", "random"], "out", games=8, workers=1, **k
    ),
    "report": lambda name, **k: report([name], "out", variant="mini", games=4, workers=1, **k),
    "train": lambda name, **k: train(
        out="out", league={name: 0.5}, checkpoint_seconds=0, **SMALL, **k
    ),
    "sweep": sweep_against,
}


@pytest.fixture
def mine(module):
    module("mine", MINE)
    return "mine:Mine"


def interrupt(command, name):
    with pytest.raises(KeyboardInterrupt):
        COMMANDS[command](name, progress=stop_at(0.3))


@pytest.mark.parametrize("command", COMMANDS)
def test_an_edited_agent_is_refused_and_the_old_one_resumes(command, mine, module):
    interrupt(command, mine)
    module("mine", MINE.replace("= 0", "= -1"))
    with pytest.raises(ElferError, match="mine:Mine has changed since out was begun"):
        COMMANDS[command](mine, resume=True)
    module("mine", f"\n    # A comment is no change.\n{MINE}")
    assert COMMANDS[command](mine, resume=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_an_agent_that_states_no_identity_resumes_and_that_is_said(command, mine, module, caplog):
    module("mine", MINE.replace("def identity", "def other"))
    interrupt(command, mine)
    assert COMMANDS[command](mine, resume=True)
    assert ("no telling" if command in ("train", "sweep") else "played again") in caplog.text


@pytest.mark.parametrize("command", COMMANDS)
def test_a_replaced_weights_file_is_refused(command, module):
    save_weights(HalfRowNetwork(), "w.safetensors")
    interrupt(command, "w.safetensors")
    save_weights(HalfRowNetwork(), "w.safetensors")
    with pytest.raises(ElferError, match=r"w\.safetensors has changed"):
        COMMANDS[command]("w.safetensors", resume=True)


def test_another_network_of_the_same_shape_is_refused(tmp_path):
    class Doubled(HalfRowNetwork):
        def forward(self, observations):
            return tuple(2 * each for each in super().forward(observations))

    train(out=tmp_path, make_network=Doubled, **SMALL)
    with pytest.raises(ElferError, match="the network has changed"):
        train(out=tmp_path, resume=True, steps=900)
    train(out=tmp_path, resume=True, steps=900, make_network=Doubled)


def test_version_1_knew_no_identities_so_a_users_games_are_played_again(module, caplog):
    module(
        "first_legal",
        "class FirstLegal:\n    def act(self, seen): return seen['action_mask'].nonzero()[0][-1]",
    )
    shutil.copytree(STORED / "unfinished-tournament-1", "out")
    agents, played = ["first_legal:FirstLegal", "greedy", "random"], []
    options = {"players": 2, "games": 20, "workers": 1}
    assert tournament(agents, "out", resume=True, progress=played.append, **options) == tournament(
        agents, "fresh", **options
    )
    assert len(played) == 3
    assert "played again" in caplog.text


@pytest.mark.parametrize(
    ("change", "key"),
    [({"players": 3}, "rules"), ({"games": 8}, "games"), ({"track": "play"}, "track")],
)
def test_a_report_resumes_only_with_the_same_games(change, key, tmp_path):
    options = {"players": 2, "games": 4, "workers": 1}
    report("greedy", tmp_path, **options)
    with pytest.raises(ElferError, match=f"begun with other {key}"):
        report("greedy", tmp_path, resume=True, **options | change)


def test_a_report_whose_plan_lists_no_parts_keeps_none_of_them(tmp_path, caplog):
    out = shutil.copytree(STORED / "report-1", tmp_path / "out")
    before, options = {*out.glob("parts/*")}, {"variant": "mini", "games": 20, "workers": 1}
    with pytest.raises(ElferError, match="begun with other agents"):
        report(["greedy", "random"], out, resume=True, **options)
    assert {*out.glob("parts/*")} == before
    resumed = report(["greedy", "blocker"], out, resume=True, **options)
    assert resumed == report(["greedy", "blocker"], tmp_path / "fresh", **options)
    assert before.isdisjoint(out.glob("parts/*"))
    assert "played again" in caplog.text


def test_a_report_refuses_unfinished_input(module, caplog):
    interrupt("sweep", "random")
    for folder in ("out", "out/default", "."):
        with pytest.raises(ElferError, match="unfinished sweep, without 1 of its runs"):
            report([folder], "r")
    shutil.copytree("out/default", "seeds")
    shutil.rmtree("out")
    interrupt("train", "random")
    assert load_agent("out")
    assert "out is unfinished" in caplog.text
    Path("out").rename("seeds/seed-1")
    for _ in ("with its record", "and stopped before it had one"):
        with pytest.raises(ElferError, match="seed-1 is unfinished"):
            report(["seeds"], "r")
        Path("seeds/seed-1/run.json").unlink(missing_ok=True)


def test_a_sweep_with_a_plan_larger_than_any_config_resumes(tmp_path):
    (config := tmp_path / "sweep.toml").write_text(f"steps = 1\nseeds = {[*range(6500)]}")
    with mock.patch.object(Workers, "run", side_effect=KeyboardInterrupt):
        for resume in (False, True):
            with pytest.raises(KeyboardInterrupt):
                sweep(config, tmp_path / "out", resume=resume)
    assert len(plan := (tmp_path / "out/plan.json").read_text()) > 4_000_000
    assert len(json.loads(plan)["settings"]) == 6500
