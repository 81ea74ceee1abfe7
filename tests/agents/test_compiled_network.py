"""The compiled forward pass against torch, which has the plain reading of it."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import BatchEnv, ElferError, load_agent
from elfer_env.networks.weights import Architecture
from elfer_env.training import HalfRowNetwork, TorchAgent, save_weights

from helpers import ROW_RULES, STORED


@pytest.fixture(scope="module")
def positions():
    env, agent = BatchEnv(ROW_RULES, len(ROW_RULES), 0), load_agent("random", 0)
    steps = [env.reset()]
    for _ in range(60):
        steps.append(env.step(agent.act_batch(*steps[-1][:2])))
    return [np.concatenate([step[part] for step in steps[::6]]) for part in range(2)]


@settings(max_examples=20)
@given(st.integers(1, 140), st.booleans())
def test_a_stored_network_of_any_width_gives_torchs_outputs(
    positions, tmp_path_factory, width, history
):
    torch.manual_seed(width)
    network = HalfRowNetwork(Architecture(width=width, history=history))
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    save_weights(network, path := tmp_path_factory.mktemp("network") / "weights.safetensors")
    found, expected = (
        each.forward(positions[0]) for each in (load_agent(path), TorchAgent(network))
    )
    for ours, torchs in zip(found, expected, strict=True):
        assert ours == pytest.approx(torchs, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_batch_with_forced_moves_is_played_as_one_game_after_another(positions, temperature):
    one, many = (load_agent("pretrained-easy", 0, temperature=temperature) for _ in range(2))
    is_known = positions[0][:, -2] != 4  # mini
    seen, masks = positions[0][is_known], positions[1][is_known]
    each = [one.act({"observation": o, "action_mask": m}) for o, m in zip(seen, masks, strict=True)]
    assert many.act_batch(seen, masks).tolist() == each
    assert 0.2 < (masks.sum(axis=1) == 1).mean() < 0.8


@pytest.mark.parametrize(
    "duplicate", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_changes_to_an_agents_tensors_count(positions, duplicate):
    agent = load_agent(STORED / "run-1")
    values = agent.forward(positions[0])[1]
    agent = duplicate(agent)
    agent.weights.tensors["end_and_value.bias"][1] += 1
    assert agent.forward(positions[0])[1] == pytest.approx(values + 1, abs=1e-5)
    agent.weights.tensors["embed.bias"] = agent.weights.tensors["embed.bias"] * np.nan
    with pytest.raises(ElferError, match="gives NaN"):
        agent.act_batch(*positions)
    agent.weights.tensors["embed.weight"] = np.zeros((900, 64), np.float32)
    with pytest.raises(ElferError, match="embed"):
        agent.act_batch(*positions)
