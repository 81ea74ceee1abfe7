"""The compiled network and trainer against torch, which has the plain reading of both."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import BatchEnv, ElferError, load_agent
from elfer_env.networks.weights import Architecture
from elfer_env.training import HalfRowNetwork, SelfPlay, TorchAgent, save_weights, train

from helpers import ROW_RULES, STORED, TINY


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
    identity, values = agent.identity(), agent.forward(positions[0])[1]
    agent = duplicate(agent)
    assert agent.identity() == identity
    agent.weights.tensors["end_and_value.bias"][1] += 1
    assert agent.forward(positions[0])[1] == pytest.approx(values + 1, abs=1e-5)
    agent.weights.tensors["embed.bias"] = agent.weights.tensors["embed.bias"] * np.nan
    with pytest.raises(ElferError, match="gives NaN"):
        agent.act_batch(*positions)
    agent.weights.tensors["embed.weight"] = np.zeros((900, 64), np.float32)
    with pytest.raises(ElferError, match="embed"):
        agent.act_batch(*positions)


class InTorch(SelfPlay):
    """A subclass is never fused."""


@pytest.mark.parametrize(
    "changes",
    [
        {"threads": 2},
        {"width": 70, "history": False, "critic": "observation", "threads": 3},
        {"width": 3, "players": [2, 5], "variant": ["free_start", "junior"], "clip": 0.01},
    ],
    ids=str,
)
def test_the_fused_trainer_takes_the_steps_that_torch_does(changes, tmp_path):
    runs, one_update = [], TINY | {"steps": 1024, "epochs": 2} | changes
    for name, trainer in {"fused": None, "torch": InTorch}.items():
        train(out=tmp_path / name, trainer=trainer, callbacks=[runs.append], **one_update)
    fused, plain = runs
    assert fused.metrics == pytest.approx(plain.metrics, rel=1e-3, abs=1e-6)
    torch.testing.assert_close(
        fused.network.state_dict(), plain.network.state_dict(), rtol=0, atol=2e-3
    )
    assert fused.metrics["kl"] > 1e-6  # the steps moved the policy


def test_the_stock_trainer_needs_no_backward_pass_in_torch_unless_it_is_patched(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.Tensor, "backward", lambda _: 1 / 0)
    train(out=tmp_path / "fused", **TINY)
    loss = SelfPlay.loss
    monkeypatch.setattr(SelfPlay, "loss", lambda *arguments: loss(*arguments))
    with pytest.raises(ZeroDivisionError):
        train(out=tmp_path / "patched", **TINY)
