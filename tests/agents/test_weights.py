import json
import pickle
from functools import partial

import numpy as np
import pytest
import safetensors.numpy
import torch
from sb3_contrib import MaskablePPO

from elfer_env import (
    BatchEnv,
    ElferError,
    load_agent,
)
from elfer_env.networks.torch_modules import Network
from elfer_env.networks.weights import Architecture, Weights
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import (
    save_weights,
    train,
)

from helpers import ROW_RULES, STORED, TINY, a_choice

SAMPLE = STORED / "run-1" / "weights.safetensors"


@pytest.mark.parametrize("network", ["half_rows", "mlp", "compact_mlp", "reader", "portable"])
@pytest.mark.parametrize("history", [True, False])
def test_the_torch_free_forward_pass_matches_torch(network, history, tmp_path):
    torch.manual_seed(0)
    module = Network(Architecture(network=network, width=16, history=history))
    for parameter in module.parameters():
        # Transposed in memory, which safetensors would scramble.
        parameter.data = (0.2 * torch.randn(parameter.shape[::-1])).t()
    save_weights(module, tmp_path / "w.safetensors")
    weights, batch = Weights.load(tmp_path / "w.safetensors"), BatchEnv(ROW_RULES, 90, 0)
    step, agent = batch.reset(), load_agent("random", 0)
    for _ in range(60):
        expected = module(torch.from_numpy(step.observation))
        for ours, theirs in zip(weights.forward(step.observation), expected, strict=True):
            assert np.allclose(ours, theirs.detach().numpy(), rtol=1e-4, atol=1e-4)
        step = batch.step(agent.act_batch(step.observation, step.action_mask))


def rewritten(change_header=None, change_tensors=None):
    with safetensors.safe_open(SAMPLE, "np") as file:
        header = json.loads(file.metadata()["elfer"]) | (change_header or {})
    tensors = safetensors.numpy.load_file(SAMPLE) | (change_tensors or {})
    return safetensors.numpy.save(tensors, {"elfer": json.dumps(header)})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: SAMPLE.read_bytes()[:-9], "cut short"),
        (lambda: b"", "cut short"),
        *((partial(pickle.dumps, {"a": 1}, each), "a zip or a pickle") for each in range(2, 6)),
        (lambda: safetensors.numpy.save({"x": np.zeros(1)}), "not an elfer-weights file"),
        (lambda: SAMPLE.with_stem("checkpoint").read_bytes(), "its format is 'elfer-checkpoint'"),
        (lambda: rewritten({"version": 2}), "format version 2"),
        (lambda: rewritten({"env_version": "v1"}), "made for observation version 'v1'"),
        (lambda: rewritten({"architecture": {"network": "os:system"}}), "unknown network"),
        (
            lambda: rewritten({"architecture": {"network": "custom"}}),
            "never run unasked",
        ),
        (lambda: rewritten({}, {"score.bias": np.zeros(2)}), r"'score.bias' has shape \(2,\)"),
        (lambda: rewritten({}, {"score.bias": np.full(1, np.nan)}), "'score.bias' holds NaN"),
    ],
)
def test_bad_weights_are_refused_by_name(make, cause, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(make())
    with pytest.raises(ElferError, match=f"bad.safetensors.*{cause}"):
        load_agent(str(tmp_path / "bad.safetensors"))


def test_an_sb3_zip_loads_only_when_trusted_and_leaves_the_global_generators_alone(tmp_path):

    env, path = ElferVecEnv(8, players=2), tmp_path / "model.zip"
    model = MaskablePPO("MlpPolicy", env, seed=0)
    model.save(path)
    with pytest.raises(ElferError, match="is a pickle"):
        load_agent(path)
    torch.rand(1)
    before = torch.get_rng_state()
    agent, seen = load_agent(f"trusted:{path}"), env.reset()
    assert torch.equal(torch.get_rng_state(), before)
    expected, _ = model.predict(seen, action_masks=env.action_masks(), deterministic=True)
    assert agent.act_batch(seen, env.action_masks()).tolist() == expected.tolist()


def test_only_a_network_that_trained_to_win_estimates_its_chance(tmp_path):
    batch = [each[None] for each in a_choice()[0].values()]
    wins, points = (
        load_agent(train(reward=reward, out=tmp_path / reward, **TINY | {"steps": 64})).win_probs(
            *batch
        )
        for reward in ("win", "points")
    )
    assert (0 < wins[0] < 1, points) == (True, None)
