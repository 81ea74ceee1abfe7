"""`pretrained-portable-v1`, `elfer export`, and ONNX files as agents."""

import json
import pickle
import runpy
import subprocess
import sys

import gymnasium
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from sb3_contrib import MaskablePPO
from torch import nn

from elfer_env import OBSERVATION, ElferError, Game, Rules, evaluate, load_agent
from elfer_env.agents.positions import some_positions
from elfer_env.training import TorchAgent, export_onnx, train

from helpers import PARTNERS, ROOT, STORED, TINY

PORTABLE = "pretrained-portable-v1"
SEEN, MASKS = some_positions(Rules(3), 200)
WEIGHTS = np.random.default_rng(0).normal(size=(1052, 82)).astype(np.float32)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    export_onnx(PORTABLE, path := tmp_path_factory.mktemp("onnx") / "opponent.onnx")
    return path


def foreign(path, batch="n", size=1052, output="logits", name="observation", **saving):
    """A linear policy on floats, without a mask or metadata, as another framework might write."""
    nodes = [helper.make_node("MatMul", [name, "weights"], ["logits"])]
    nodes.append(helper.make_node("ArgMax", ["logits"], ["action"], axis=1))
    kind = TensorProto.FLOAT if output == "logits" else TensorProto.INT64
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size])],
        [helper.make_tensor_value_info(output, kind, None)],
        [numpy_helper.from_array(WEIGHTS[:size], "weights")],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, path, **saving)
    return path


def test_the_portable_agent_reads_no_history():
    agent, blank = load_agent(PORTABLE), SEEN.copy()
    blank[:, 320:1040] = 0
    assert np.array_equal(agent.forward(SEEN)[0], agent.forward(blank)[0])


@pytest.mark.parametrize(("players", "least"), [(2, 0.64), (3, 0.41), (4, 0.26)])
def test_the_portable_agent_beats_blocker(players, least):
    assert evaluate(PORTABLE, "blocker", players=players, games=1000).win_rate > least


@pytest.mark.slow
@pytest.mark.parametrize("rules", [Rules(2), Rules(5), PARTNERS], ids=str)
def test_the_file_plays_as_the_agent_does(exported, rules):
    ours, theirs = (evaluate(each, rules=rules, games=40) for each in (PORTABLE, str(exported)))
    assert np.array_equal(ours.wins, theirs.wins)
    assert ours.mean_penalty == theirs.mean_penalty


@pytest.mark.slow
def test_the_file_describes_itself_and_names_no_path(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model)
    noted = {each.key: each.value for each in model.metadata_props}
    starts = {field["name"]: field["start"] for field in json.loads(noted["observation"])}
    assert starts == {field.name: OBSERVATION.offset(field.name) for field in OBSERVATION}
    assert json.loads(noted["action"])["10"] == "R11"
    assert [each.name for each in model.graph.output] == ["action", "logits"]
    assert [each.type.tensor_type.elem_type for each in model.graph.input] == [TensorProto.INT8] * 2
    assert exported.stat().st_size < 2_000_000
    assert b".py" not in exported.read_bytes()
    with pytest.raises(ElferError, match="cannot play junior"):
        evaluate(exported, variant="junior")


@pytest.mark.slow
def test_the_example_plays_without_the_package(exported):
    script = ROOT / "agents/onnx_round.py"
    code = "import runpy, sys; sys.modules.update(elfer_env=None, torch=None); "
    code += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    out = subprocess.run([sys.executable, "-c", code, exported], capture_output=True, text=True)
    assert out.stdout in {f"Seat {seat} wins.\n" for seat in range(4)}, out.stderr


@pytest.mark.parametrize("seed", range(5))
def test_the_example_has_the_right_rules(seed):
    game, agent = Game(Rules(4), seed), load_agent(PORTABLE)
    deck = np.concatenate([*game.hands, game.pile])
    game.apply(game.forced_action)

    def choose(seat, seen, mask):
        true = game.observe(seat)
        true["observation"][320:1040] = 0
        assert np.array_equal(seen, true["observation"])
        assert np.array_equal(mask, true["action_mask"])
        game.apply(action := agent.act(true))
        return action

    assert runpy.run_path(str(ROOT / "agents/onnx_round.py"))["play"](deck, choose) == game.winner


@pytest.mark.slow
def test_a_run_is_exported_by_the_command(elfer):
    train(**TINY | {"variant": "ratefix", "players": 3}, network="mlp", out="run")
    assert "positions" in elfer("export", "run", "--out", "mine.onnx")
    game = "--variant", "ratefix", "--players", 3, "--games", 30
    assert len({elfer.json("eval", each, *game)["win_rate"] for each in ("run", "mine.onnx")}) == 1
    assert "actions" in elfer.fails("eval", "mine.onnx", "--variant", "ratefix", "--players", 4)
    assert "exists" in elfer.fails("export", "run", "--out", "mine.onnx")


@pytest.mark.slow
def test_a_module_that_samples_still_does(tmp_path):
    agent = TorchAgent(nn.Sequential(nn.Linear(1052, 82), nn.Dropout()), temperature=1)
    agent.variants = ("classic",)
    export_onnx(agent, path := tmp_path / "mine.onnx")
    assert agent.network.training
    expected = agent.action_probs(SEEN, MASKS)
    assert np.allclose(load_agent(path).action_probs(SEEN, MASKS), expected, atol=1e-5)


@pytest.mark.slow
def test_a_model_of_sb3_is_exported(tmp_path):
    model = MaskablePPO("MlpPolicy", gymnasium.make("elfer/ElferRaus-v0"), seed=0)
    export_onnx(model, path := tmp_path / "mine.onnx")
    expected = model.predict(SEEN, deterministic=True, action_masks=MASKS)[0]
    assert np.array_equal(load_agent(path).act_batch(SEEN, MASKS), expected)


class Remembering(nn.Linear):
    def forward(self, observations, memory):
        return super().forward(observations), torch.zeros(len(observations), 1)


class Outside(nn.Linear):
    def forward(self, observations):
        return super().forward(torch.tensor(np.sort(observations.numpy())).float())


class Contrary(TorchAgent):
    def forward(self, observations):
        logits, values = super().forward(observations)
        return -logits, values


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: "blocker", "no torch network"),
        (lambda: "pretrained", "pretrained-v1 .* worked out outside torch"),
        (lambda: "pretrained-partner-v1", "worked out outside torch"),
        (lambda: TorchAgent(nn.Linear(91, 21), encoding="compact"), "worked out outside torch"),
        (lambda: TorchAgent(Remembering(1052, 82)), "has a memory"),
        pytest.param(lambda: TorchAgent(Outside(1052, 82)), "exporter", marks=pytest.mark.slow),
        pytest.param(lambda: Contrary(nn.Linear(1052, 82)), "not choose", marks=pytest.mark.slow),
    ],
)
def test_a_refusal_has_its_reason_and_writes_nothing(make, reason, tmp_path, capfd):
    with pytest.raises(ElferError, match=reason):
        export_onnx(make(), tmp_path / "agent.onnx")
    assert [*tmp_path.iterdir()] == []
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "saving", [{}, {"batch": 1}, {"batch": 7}, {"save_as_external_data": True}]
)
def test_a_file_from_another_framework_plays(saving, tmp_path):
    agent = pickle.loads(pickle.dumps(load_agent(foreign(tmp_path / "Mine.ONNX", **saving))))
    expected = np.where(MASKS, SEEN @ WEIGHTS, -np.inf).argmax(axis=1)
    assert np.array_equal(agent.act_batch(SEEN, MASKS), expected)
    assert agent.act_batch(SEEN[:0], MASKS[:0]).shape == (0,)


def test_a_files_illegal_action_is_not_hidden(tmp_path):
    path = foreign(tmp_path / "mine.onnx", output="action")
    with pytest.raises(ElferError, match="illegal"):
        evaluate(path, games=4)
    assert evaluate(path, games=4, illegal="substitute").games == 4


def test_a_bad_file_is_refused_by_name(elfer, tmp_path):
    data = foreign(tmp_path / "whole.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(data[:999])
    (tmp_path / "empty.onnx").touch()
    foreign(tmp_path / "short.onnx", size=91)
    foreign(tmp_path / "unnamed.onnx", name="x")
    foreign(tmp_path / "alone.onnx", save_as_external_data=True, location="lost.data")
    (tmp_path / "lost.data").unlink()
    reasons = {"cut": "ONNX model", "empty": "ONNX model", "short": "1052", "alone": "lost.data"}
    for name, reason in (reasons | {"unnamed": "needs the input observation"}).items():
        error = elfer.fails("eval", f"{name}.onnx")
        assert f"{name}.onnx" in error
        assert reason in error
    assert "must end in .onnx" in elfer.fails("export", PORTABLE, "--out", "agent.bin")


def test_a_version_1_file_plays_as_it_did():
    result = evaluate(STORED / "onnx-1.onnx", players=2, games=100)
    assert result.mean_penalty == pytest.approx(38.7, abs=0.3)
