"""Stable-Baselines3's MaskablePPO, in one seat against fixed opponents."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from elfer_env.agents.weights import Architecture, Weights
from elfer_env.core.chance import derive
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training.checkpoint import Learner
from elfer_env.training.config import SB3Config
from elfer_env.training.networks import MLP, set_arrays
from elfer_env.training.run import Run
from elfer_env.training.sb3_policy import HalfRowPolicy

_METRICS = {
    "policy_loss": "train/policy_gradient_loss",
    "value_loss": "train/value_loss",
    "entropy": "train/entropy_loss",
    "kl": "train/approx_kl",
}


class _Scaled(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Box, architecture: Architecture) -> None:
        super().__init__(observation_space, observation_space.shape[0])
        self.scale = nn.Buffer(torch.from_numpy(architecture.input_scale()), persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        return observations * self.scale


def _as_mlp(policy: Any, architecture: Architecture) -> MLP:
    """Our MLP over the policy's own layers, which is how its weights get stored without pickle."""
    network = MLP(architecture).to(policy.device)
    for name, hidden, last in (
        ("policy", policy.mlp_extractor.policy_net, policy.action_net),
        ("value", policy.mlp_extractor.value_net, policy.value_net),
    ):
        network.update({f"{name}_1": hidden[0], f"{name}_2": hidden[2], f"{name}_3": last})
    return network


def train_sb3(config: SB3Config, run: Run, start: Weights | None) -> None:
    architecture, steps = config.architecture(), max(config.batch_size // config.num_envs, 2)
    env = ElferVecEnv(
        config.num_envs,
        rules=config.tables()[0],
        opponent_pool=config.opponents or None,
        reward=config.reward,
        skip_forced=True,
    )
    is_mlp = config.network == "mlp"
    mlp_options = {
        "net_arch": [config.width] * 2,
        "activation_fn": nn.ReLU,
        "features_extractor_class": _Scaled,
        "features_extractor_kwargs": {"architecture": architecture},
    }
    model = MaskablePPO(
        "MlpPolicy" if is_mlp else HalfRowPolicy,
        env,
        learning_rate=lambda _: run.learning_rate(),
        n_steps=steps,
        batch_size=config.minibatch_size,
        n_epochs=config.epochs,
        gamma=config.gamma,
        gae_lambda=config.gae_lambda,
        clip_range=config.clip,
        vf_coef=config.value_weight,
        max_grad_norm=config.max_grad_norm,
        device=config.device,
        policy_kwargs=mlp_options if is_mlp else {"architecture": architecture},
    )
    logger = Logger(None, [])
    model.set_logger(logger)
    policy: Any = model.policy
    network = _as_mlp(policy, architecture) if is_mlp else policy.features_extractor.network
    if start is not None:
        set_arrays(network, start.tensors)
    run.restore(Learner(nn.ModuleDict({"network": network}), model.policy.optimizer))
    seed = derive(config.seed, "sb3", run.progress.updates)
    model.set_random_seed(seed % 2**32)  # SB3 samples from the global generators
    env.seed(seed)
    run.begin(network)
    while not run.is_done:
        model.ent_coef = run.entropy()
        try:
            model.learn(steps * config.num_envs, reset_num_timesteps=False)
        except ValueError as error:  # torch's distributions refuse NaN before we can look
            if "parameter logits" not in str(error):
                raise
            raise run.diverged() from None
        metrics = {ours: float(logger.name_to_value[theirs]) for ours, theirs in _METRICS.items()}
        run.after_update(steps * config.num_envs, metrics | {"entropy": -metrics["entropy"]})
