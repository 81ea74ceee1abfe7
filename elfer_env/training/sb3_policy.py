"""The half-row network as a policy for MaskablePPO."""

from typing import Any

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from elfer_env.agents.weights import Architecture
from elfer_env.core.cards import ACTIONS
from elfer_env.training.networks import HalfRowNetwork


class _LogitsAndValue(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Box, architecture: Architecture | None) -> None:
        super().__init__(observation_space, ACTIONS + 1)
        self.network = HalfRowNetwork(architecture)

    def forward(self, observations: Tensor) -> Tensor:
        return torch.column_stack(self.network(observations))


class _Columns(nn.Module):
    def __init__(self, columns: slice) -> None:
        super().__init__()
        self.columns = columns

    def forward(self, features: Tensor) -> Tensor:
        return features[:, self.columns]


class HalfRowPolicy(MaskableActorCriticPolicy):
    """Use it in place of "MlpPolicy", which needs far more games to learn a row game."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        architecture: Architecture | None = None,
        **options: Any,
    ) -> None:
        options |= {
            "net_arch": [],
            "ortho_init": False,
            "features_extractor_class": _LogitsAndValue,
            "features_extractor_kwargs": {"architecture": architecture},
        }
        super().__init__(observation_space, action_space, lr_schedule, **options)

    def _build(self, lr_schedule: Schedule) -> None:
        """The network does all the work, so the heads only pick their columns."""
        self._build_mlp_extractor()
        self.action_net = _Columns(slice(ACTIONS))
        self.value_net: Any = _Columns(slice(ACTIONS, None))
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **settings)
