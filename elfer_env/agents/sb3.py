"""A model of Stable-Baselines3 or sb3-contrib as an agent, whatever its algorithm."""

from elfer_env.errors import ElferError, require, warn

require("sb3_contrib")

import contextlib
import functools
import inspect
import io
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.save_util import load_from_zip_file
from torch import Tensor, nn

from elfer_env.agents.torch_agent import TorchAgent
from elfer_env.agents.torch_policy import global_generators_kept
from elfer_env.core.family import Family
from elfer_env.core.rules import FAMILIES
from elfer_env.core.state import BOUND
from elfer_env.core.variants import variants_of


class _Network(nn.Module):
    """A policy's logits, or its Q-values in their place."""

    def __init__(self, policy: Any, normalizer: Any) -> None:
        super().__init__()
        self.policy, self.statistics = policy, None
        if normalizer is not None and normalizer.norm_obs:
            spread = np.sqrt(normalizer.obs_rms.var + normalizer.epsilon)
            self.statistics = normalizer.obs_rms.mean.copy(), spread, normalizer.clip_obs

    def _content(self) -> Any:
        return type(self.policy), [*self.policy.state_dict().items()], self.statistics

    def forward(self, observations: Tensor, memory: Any = None) -> Any:
        policy = self.policy
        if self.statistics is not None:
            mean, spread, clip = self.statistics
            observations = torch.from_numpy(
                ((observations.numpy() - mean) / spread).clip(-clip, clip)
            ).float()
        if hasattr(policy, "q_net"):
            return policy.q_net(observations)
        if hasattr(policy, "quantile_net"):
            return policy.quantile_net(observations).mean(dim=1)
        if not hasattr(policy, "get_distribution"):  # ARS
            return policy.action_net(
                policy.extract_features(observations, policy.features_extractor)
            )
        if hasattr(policy, "lstm_actor"):
            layers, _, size = policy.lstm_hidden_state_shape
            memory = memory or (torch.zeros(layers, len(observations), size),) * 2
            scores, memory = policy.get_distribution(
                observations, memory, torch.zeros(len(observations))
            )
            return scores.distribution.logits, memory
        logits = policy.get_distribution(observations).distribution.logits
        return logits, policy.predict_values(observations)


_warn_once = functools.cache(warn)


def _trained_on(space: Any, last: Any) -> tuple[Family, str] | None:
    """The family and encoding. A wrapper need not say what it did, but `last` shows it."""
    for family in FAMILIES if isinstance(space, spaces.Box) else ():
        if space.shape == (family.compact.WHOLE.size,) and (space.high == BOUND).all():
            return (
                (family, "compact") if last is None or family.compact.is_as_encoded(last) else None
            )
        with contextlib.suppress(ElferError):
            if space.shape == (family.observation.size,) and (
                last is None or len(family.observation.checked(last))
            ):
                return family, "v0"
    return None


def from_zip(
    data: bytes,
    name: str,
    normalizer: Any = None,
    seed: int | None = None,
    temperature: float = 0.0,
) -> TorchAgent:
    """`data` is unpickled. `normalizer` is the `VecNormalize` that the model was trained under."""
    try:
        with global_generators_kept():
            saved, weights, _ = load_from_zip_file(io.BytesIO(data), device="cpu")
            assert saved is not None
            make, options = saved["policy_class"], saved.get("policy_kwargs") or {}
            if "lr_schedule" in inspect.signature(make).parameters:
                options = {**options, "lr_schedule": lambda _: 0.0}
            policy = make(saved["observation_space"], saved["action_space"], **options)
            policy.load_state_dict(weights["policy"])
    except Exception as error:
        raise ElferError(
            f"{name}: is no Stable-Baselines3 model ({type(error).__name__}: {error})"
        ) from error
    last, plain = (cast(Any, saved.get(key)) for key in ("_last_obs", "_last_original_obs"))
    was_normalised = plain is not None and not _trained_on(saved["observation_space"], last)
    network = _Network(policy, normalizer).eval()
    if last is not None and was_normalised != (network.statistics is not None):
        raise ElferError(
            f"{name}: was trained under VecNormalize: name its saved statistics too, as in "
            "trusted:model.zip+vecnormalize.pkl"
            if was_normalised
            else f"{name}: was not trained on normalised observations, so leave the statistics out"
        )
    if last is None and plain is not None and normalizer is None:
        _warn_once(
            f"{name} was trained under VecNormalize: if that changed its observations, name its "
            "statistics too"
        )
    if hasattr(policy, "lstm_actor"):
        _warn_once("an agent is not shown forced moves, so train an LSTM with skip_forced=True")
    found = _trained_on(saved["observation_space"], plain if was_normalised else last)
    if found is None or not isinstance(saved["action_space"], spaces.Discrete):
        raise ElferError(
            f"{name}: was not trained on this env's Box of observations, or a wrapper had scaled, "
            "normalised or reshaped them"
        )
    agent = TorchAgent(
        network,
        seed,
        temperature,
        encoding=found[1],
        masked=isinstance(policy, MaskableActorCriticPolicy),
        recurrent=hasattr(policy, "lstm_actor"),
    )
    agent.name, agent.variants = name, variants_of(found[0])
    return agent


def from_model(model: Any) -> TorchAgent:
    """The model as it is now."""
    model.save(data := io.BytesIO())
    return from_zip(data.getvalue(), type(model).__name__, model.get_vec_normalize_env())
