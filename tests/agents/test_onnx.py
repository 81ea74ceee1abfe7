"""`pretrained-portable-v1`, `elfer export`, and ONNX files as agents."""

import json
import pickle
import runpy
import subprocess
import sys

import gymnasium
import minari
import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from elfer_env import OBSERVATION, ElferError, Game, Rules, evaluate, load_agent
from elfer_env.agents.positions import some_positions
from elfer_env.agents.pretrained import PretrainedAgent
from elfer_env.offline import write_dataset
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import TorchAgent, export_onnx, train

from helpers import PARTNERS, ROOT, STORED, TINY

PORTABLE = "pretrained-portable-v1"
SEEN, MASKS = some_positions(Rules(3), 200)
WEIGHTS = np.random.default_rng(0).normal(size=(1052, 82)).astype(np.float32)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    export_onnx(PORTABLE, path := tmp_path_factory.mktemp("onnx") / "opponent.onnx")
    return path


def node(kind, *inputs, to="logits", **attributes):
    return helper.make_node(kind, inputs, [to], **attributes)


def constant(name, value):
    return node("Constant", to=name, value=numpy_helper.from_array(np.array(value)))


def foreign(
    path, batch="n", size=1052, output="logits", name="observation", head=(), inner=(), **saving
):
    """A linear policy on floats, without a mask or metadata, as another framework might write.

    The nodes of `head` lead from its `scores` to the output. `inner` is the body of a function.
    """
    usual = [node("Identity", "scores"), node("ArgMax", "logits", to="action", axis=1)]
    nodes = [node("MatMul", name, "weights", to="scores"), *(head or usual)]
    kind = TensorProto.FLOAT if output == "logits" else TensorProto.INT64
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size])],
        [helper.make_tensor_value_info(output, kind, None)],
        [numpy_helper.from_array(WEIGHTS[:size], "weights")],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    if inner:
        model.functions.append(helper.make_function("own", "Inner", ["x"], ["y"], inner, opsets))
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
def test_the_file_suits_older_runtimes(exported):
    model = onnx.load(exported)
    assert (model.ir_version, [each.version for each in model.opset_import]) == (8, [15])
    inputs = {each.name for each in model.graph.input}
    assert {each.op_type for each in model.graph.node if inputs & {*each.input}} == {"Cast"}


class Averaging(nn.Linear):
    def forward(self, observations):
        return (
            nn.functional.layer_norm(super().forward(observations), [164]).view(-1, 2, 82).mean(1)
        )


class Gated(nn.Linear):
    def forward(self, observations):
        logits, gates = super().forward(observations).chunk(2, 1)
        return logits * gates.sigmoid()


@pytest.mark.slow
@pytest.mark.parametrize(("network", "opset"), [(Averaging, 15), (Gated, 18)])
def test_a_newer_opset_is_kept_only_where_it_must_be(network, opset, tmp_path, caplog):
    export_onnx(TorchAgent(network(1052, 164)), path := tmp_path / "mine.onnx")
    assert onnx.load(path).opset_import[0].version == opset
    assert ("Split" in caplog.text) == (opset == 18)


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


@pytest.mark.slow
def test_a_model_is_exported_with_its_statistics(tmp_path, capfd):
    env = VecNormalize(ElferVecEnv(4, players=3))
    model = MaskablePPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0).learn(64)
    export_onnx(model, path := tmp_path / "mine.onnx")
    assert capfd.readouterr() == ("", "")
    right, raw = (
        model.predict(seen, deterministic=True, action_masks=MASKS)[0].tolist()
        for seen in (env.normalize_obs(SEEN), SEEN)
    )
    assert load_agent(path).act_batch(SEEN, MASKS).tolist() == right != raw
    assert TensorProto.DOUBLE not in {each.data_type for each in onnx.load(path).graph.initializer}


class Remembering(nn.Linear):
    def forward(self, observations, memory):
        return super().forward(observations), torch.zeros(len(observations), 1)


class Outside(nn.Linear):
    def forward(self, observations):
        return super().forward(torch.tensor(np.sort(observations.numpy())).float())


class Noisy(nn.Linear):
    def forward(self, observations):
        logits = super().forward(observations)
        return logits + 1e-6 * torch.rand_like(logits)


class OtherInExport(nn.Linear):
    def forward(self, observations):
        logits = super().forward(observations)
        return -logits if torch.compiler.is_exporting() else logits


class Contrary(TorchAgent):
    def forward(self, observations):
        logits, values = super().forward(observations)
        return -logits, values


class Lowest(PretrainedAgent):
    def act(self, observation):
        return observation["action_mask"].argmax()


def changed_on_the_object():
    agent = TorchAgent(nn.Linear(1052, 82))
    agent.act_batch = lambda observations, masks: masks.argmax(axis=1)
    return agent


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: "blocker", "no torch network"),
        (lambda: "pretrained", "pretrained-v1 .* worked out outside torch"),
        (lambda: "pretrained-partner-v1", "worked out outside torch"),
        (lambda: TorchAgent(nn.Linear(91, 21), encoding="compact"), "worked out outside torch"),
        (lambda: TorchAgent(Remembering(1052, 82)), "has a memory"),
        pytest.param(lambda: TorchAgent(Outside(1052, 82)), "exporter", marks=pytest.mark.slow),
        pytest.param(lambda: TorchAgent(Noisy(1052, 82)), "random", marks=pytest.mark.slow),
        pytest.param(
            lambda: TorchAgent(OtherInExport(1052, 82)), "not choose", marks=pytest.mark.slow
        ),
        (lambda: Contrary(nn.Linear(1052, 82)), "its own forward"),
        (lambda: Lowest(PORTABLE), "its own act,"),
        (changed_on_the_object, "its own act_batch"),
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


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_files_illegal_action_is_not_hidden(temperature, tmp_path):
    agent = load_agent(foreign(tmp_path / "mine.onnx", output="action"), temperature=temperature)
    with pytest.raises(ElferError, match="illegal"):
        evaluate(agent, games=4)
    assert evaluate(agent, games=4, illegal="substitute").games == 4
    assert np.array_equal(agent.action_probs(SEEN, MASKS), np.eye(82)[(SEEN @ WEIGHTS).argmax(1)])


@pytest.mark.parametrize("temperature", [0, 10])
def test_a_file_states_its_probabilities(temperature, tmp_path):
    agent = load_agent(foreign(tmp_path / "mine.onnx"), temperature=temperature)
    written = write_dataset(agent, players=3, episodes=1, out=tmp_path / "data", reference_games=0)
    episode = minari.MinariDataset(f"{written['path']}/data")[0]
    logits = np.where(episode.infos["action_mask"], episode.observations @ WEIGHTS, -np.inf)[:-1]
    expected = torch.tensor(logits / (temperature or 1e-9)).softmax(1).numpy()
    assert episode.infos["action_probs"][:-1] == pytest.approx(expected, abs=1e-4)
    assert ("policy" in episode.infos) == (temperature == 0)


def branches(*nodes):
    out = [helper.make_tensor_value_info("out", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "branch", [], out)
    return [constant("yes", True), node("If", "yes", then_branch=graph, else_branch=graph)]


def dropout(is_on):
    settings = [constant("ratio", np.float32(0.5)), constant("mode", is_on)]
    return [*settings, node("Dropout", "scores", "ratio", "mode")]


RANDOM = {
    "Multinomial": {
        "head": [node("Multinomial", "scores", to="action", dtype=7)],
        "output": "action",
    },
    "RandomUniformLike": {"head": branches(node("RandomUniformLike", "scores", to="out"))},
    "RandomNormalLike": {
        "head": [node("Inner", "scores", domain="own")],
        "inner": [node("RandomNormalLike", "x", to="y", seed=1.0)],
    },
    "Bernoulli": {"head": [node("Sigmoid", "scores", to="p"), node("Bernoulli", "p")]},
    "Dropout": {"head": dropout(True)},
}


@pytest.mark.parametrize("operator", RANDOM)
def test_a_file_that_no_seed_would_repeat_is_refused(operator, tmp_path):
    with pytest.raises(ElferError, match=f"mine.onnx: draws random numbers with {operator},"):
        load_agent(foreign(tmp_path / "mine.onnx", **RANDOM[operator]))


def test_a_seed_repeats_the_samples_of_a_file(tmp_path):
    path = foreign(tmp_path / "mine.onnx", head=dropout(False))
    one, again, other = (
        load_agent(path, seed, temperature=50).act_batch(SEEN, MASKS).tolist() for seed in (1, 1, 2)
    )
    assert one == again != other


@pytest.mark.parametrize("batch", [1, "n"])
def test_an_output_may_be_squeezed(batch, tmp_path):
    head = [node("Squeeze", "scores"), node("ArgMax", "logits", to="action", axis=-1, keepdims=0)]
    for output, masks in (("logits", MASKS), ("action", np.ones_like(MASKS))):
        agent = load_agent(foreign(tmp_path / "mine.onnx", batch, output=output, head=head))
        agent.check_rules(Rules(3))
        expected = np.where(masks, SEEN @ WEIGHTS, -np.inf).argmax(axis=1)
        assert np.array_equal(agent.act_batch(SEEN, masks), expected)


@pytest.mark.parametrize(
    ("output", "cause"),
    [("action", r"action has the shape \[\].* needs \[200\]"), ("logits", r"needs \[200, 82\]")],
)
def test_an_output_that_loses_its_batch_is_named(output, cause, tmp_path):
    head = [constant("flat", [-1]), node("Reshape", "scores", "flat")]
    head.append(node("ArgMax", "logits", to="action", keepdims=0))
    agent = load_agent(foreign(tmp_path / "mine.onnx", output=output, head=head))
    with pytest.raises(ElferError, match=cause):
        agent.act_batch(SEEN, MASKS)


@pytest.mark.parametrize(("tensors", "length"), [(1, {}), (3, {"length": "800000000"})])
def test_external_data_counts_towards_the_size_limit(tensors, length, tmp_path):
    model = onnx.load(path := foreign(tmp_path / "mine.onnx"))
    for index in range(tensors):
        tensor = model.graph.initializer.add(name=f"t{index}", data_location=TensorProto.EXTERNAL)
        for key, value in ({"location": "big.data"} | length).items():
            tensor.external_data.add(key=key, value=value)
    path.write_bytes(model.SerializeToString())
    with (tmp_path / "big.data").open("wb") as sparse:
        sparse.truncate(2_000_000_000)
    with pytest.raises(ElferError, match="external data, is larger than the limit of 2000 MB"):
        load_agent(path)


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
