"""Where SB3, TorchRL and torch's own tools meet our envs and networks."""

import random

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize
from torch import nn

from elfer_env import BatchEnv, ElferError, Rules, evaluate, load_agent
from elfer_env.networks.weights import Architecture
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import HalfRowNetwork, HalfRowPolicy, TorchAgent, save_weights, train

from helpers import TINY

SEEN, MASKS = BatchEnv(Rules(2), 8, 0, skip_forced=True).reset()[:2]


class Noisy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(1052, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 83)
        )

    def forward(self, observations):
        outputs = self.layers(observations.float())
        return outputs[:, :82], outputs[:, 82:]


def test_a_torch_agent_plays_in_evaluation_mode_and_leaves_each_mode_as_it_was():
    network = Noisy()
    network.layers[1].eval()
    modes, state = (
        [each.training for each in network.modules()],
        network.layers[1].running_mean.clone(),
    )
    one, again = (evaluate(TorchAgent(network), players=2, games=20) for _ in "ab")
    assert one == again
    assert [each.training for each in network.modules()] == modes
    assert torch.equal(network.layers[1].running_mean, state)


def test_batch_norm_trains_and_learns_its_statistics_from_the_updates_alone(tmp_path):
    made = Noisy()
    train(out=tmp_path, make_network=lambda: made, **TINY)
    assert made.layers[1].num_batches_tracked == 3 * 4


def test_a_network_that_gives_nan_is_named():
    network = HalfRowNetwork()
    network["score"].bias.data[:] = torch.nan
    with pytest.raises(ElferError, match="gives NaN"):
        TorchAgent(network).act_batch(SEEN, MASKS)


@pytest.mark.parametrize("kind", [torch.float64, torch.bfloat16])
def test_a_network_and_its_input_may_be_cast(kind, tmp_path):
    network = HalfRowNetwork()
    expected = network(torch.from_numpy(SEEN))[0].detach().numpy()
    logits = network.to(kind)(torch.from_numpy(SEEN).to(kind))[0]
    save_weights(network, tmp_path / "w.safetensors")
    stored = load_agent(tmp_path / "w.safetensors").forward(SEEN)[0]
    for each in (logits.float().detach().numpy(), TorchAgent(network).forward(SEEN)[0], stored):
        assert each == pytest.approx(expected, abs=2e-3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "export",
    [
        torch.jit.trace,
        lambda network, seen: torch.jit.script(network),
        lambda network, seen: torch.export.export(network, (seen,)),
        lambda network, seen: torch.fx.symbolic_trace(network),
        lambda network, seen: torch.fx.experimental.proxy_tensor.make_fx(network)(seen),
    ],
    ids=["trace", "script", "export", "fx", "make_fx"],
)
def test_an_export_is_refused_by_name(export):
    with pytest.raises(ElferError, match="Use save_weights"):
        export(HalfRowNetwork(), torch.from_numpy(SEEN))


def test_a_compiled_network_answers_each_input():
    network = HalfRowNetwork()
    compiled = torch.compile(network, backend="eager")
    for seen in map(torch.from_numpy, (SEEN, SEEN[::-1].copy())):
        assert torch.equal(compiled(seen)[0], network(seen)[0])


def test_normalised_observations_are_refused_in_training_and_afterwards(tmp_path):
    def trained(policy, encoding="v0", **options):
        env = VecNormalize(ElferVecEnv(4, players=2, encoding=encoding), **options)
        MaskablePPO(policy, env, n_steps=16, n_epochs=1).learn(64).save(tmp_path / "m.zip")
        return load_agent(f"trusted:{tmp_path}/m.zip")

    for policy in (HalfRowPolicy, "MlpPolicy"):
        with pytest.raises(ElferError, match="VecNormalize"):
            trained(policy)
        assert evaluate(trained(policy, norm_obs=False), players=2, games=2).games == 2
    assert trained("MlpPolicy", "compact", norm_obs=False).variants[0] == "classic"


def test_a_saved_half_row_policy_keeps_its_architecture(tmp_path, caplog):
    env, shape = ElferVecEnv(1), Architecture(width=8, history=False)
    policy = HalfRowPolicy(env.observation_space, env.action_space, lambda _: 0.1, shape)
    policy.save(tmp_path / "policy.pth")
    assert (
        HalfRowPolicy.load(tmp_path / "policy.pth").features_extractor.network.architecture == shape
    )
    assert caplog.text == ""
    MaskablePPO(HalfRowPolicy, env, policy_kwargs={"net_arch": [512]})
    assert "ignores net_arch" in caplog.text


def test_the_vec_env_refuses_settings_that_it_would_ignore():
    env = ElferVecEnv(2)
    for name in ("opponents", "players", "reward", "rules"):
        with pytest.raises(ElferError, match=f"{name} is fixed"):
            env.set_attr(name, None)
    with pytest.raises(ElferError, match="no reset options"):
        env.set_options({"first_player": 1})
    env.set_options([{}, {}])
    env.set_attr("note", 1)
    assert env.get_attr("note") == [1, 1]


def test_sb3_gets_episode_statistics_and_hears_of_substitutes():
    model = MaskablePPO(
        "MlpPolicy", ElferVecEnv(4, variant="ratefix"), n_steps=32, n_epochs=1
    ).learn(128)
    assert [episode["l"] for episode in model.ep_info_buffer] == [10] * 12
    env = ElferVecEnv(2, variant="ratefix", illegal="substitute")
    env.reset()
    assert [info["substituted"] for info in env.step(np.array([0, 42]))[3]] == [True, False]


@pytest.mark.parametrize("algo", ["selfplay", "sb3"])
def test_training_leaves_the_global_generators_alone(algo, tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = states()
    train(algo=algo, out=tmp_path, **TINY | {"steps": 1})
    assert states() == before


@pytest.mark.parametrize("variant", ["classic", "ratefix"])
def test_torchrl_rolls_both_gymnasium_envs_out(variant):
    from torchrl.envs import GymEnv, GymWrapper

    name, options = "elfer/ElferRaus-v0", {"categorical_action_encoding": True}
    many = GymWrapper(gymnasium.make_vec(name, 2, variant=variant), **options)
    for env in (GymEnv(name, variant=variant, **options), many):
        steps = env.rollout(12, break_when_any_done=False)
        assert steps["next", "done"].any()
        assert (steps["next", "reward"] != 0).equal(steps["next", "done"])


def test_the_sb3_env_refuses_what_it_cannot_do():
    with pytest.raises(ElferError, match="does not render"):
        ElferVecEnv(1, render_mode="ansi")
    with pytest.raises(ElferError, match="share their attributes"):
        ElferVecEnv(2).set_attr("note", 1, [0])
