"""The half-row network as a policy for MaskablePPO."""

from elfer_env.errors import ElferError, require, warn

require("sb3_contrib")

from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from elfer_env.core.common.layout import as_bytes
from elfer_env.networks.torch_modules import HalfRowNetwork, Network
from elfer_env.networks.torch_policy import Policy, as_array
from elfer_env.networks.weights import Architecture
from elfer_env.options import Encoding


class _LogitsAndValue(BaseFeaturesExtractor):
    _policy: Policy | None = None

    def __init__(
        self,
        observation_space: spaces.Box,
        architecture: Architecture | None,
        make_network: Callable[[], nn.Module] | None = None,
        encoding: Encoding = "v0",
    ) -> None:
        super().__init__(observation_space, (architecture or Architecture()).rules.actions + 1)
        self.network = make_network() if make_network else HalfRowNetwork(architecture)
        self._policy = None if isinstance(self.network, Network) else Policy(self.network, encoding)
        if self._policy and self._policy.is_recurrent:
            raise ElferError("MaskablePPO has no memory: train a recurrent network with selfplay")

    def forward(self, observations: Tensor) -> Tensor:
        if self._policy is None:  # ours check for themselves that SB3's floats are whole numbers
            return torch.column_stack(self.network(observations))
        return torch.column_stack(
            self._policy(as_bytes("an observation", as_array(observations)))[:2]
        )


class _Columns(nn.Module):
    def __init__(self, columns: slice) -> None:
        super().__init__()
        self.columns = columns

    def forward(self, features: Tensor) -> Tensor:
        return features[:, self.columns]


class PolicyOptions(TypedDict, total=False):
    """The keywords of SB3's policies that have an effect on `HalfRowPolicy`."""

    optimizer_class: type[torch.optim.Optimizer]
    optimizer_kwargs: dict[str, Any] | None
    features_extractor_kwargs: dict[str, Any] | None


class HalfRowPolicy(MaskableActorCriticPolicy):
    """The half-row network as a policy for MaskablePPO on `v0` observations.

    Use it in place of "MlpPolicy", which needs far more games to learn a row game.

    Args:
        architecture: The network's size, through `policy_kwargs`.
        **options: More of `policy_kwargs`. `net_arch` and `activation_fn` have no effect.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        architecture: Architecture | None = None,
        **options: Unpack[PolicyOptions],
    ) -> None:
        given: dict[str, Any] = {**options}
        # A saved policy hands back the options that are set here.
        extractor = {"architecture": None} | (given.pop("features_extractor_kwargs", None) or {})
        extractor |= {"architecture": architecture} if architecture else {}
        fixed = {"net_arch": [], "ortho_init": False, "features_extractor_class": _LogitsAndValue}
        for key, value in (fixed | {"activation_fn": nn.Tanh}).items():
            if given.get(key, value) not in (value, None):
                warn(f"HalfRowPolicy ignores {key}: its size is set by architecture")
        given |= fixed | {"features_extractor_kwargs": extractor}
        super().__init__(observation_space, action_space, lr_schedule, **given)

    def _build(self, lr_schedule: Schedule) -> None:
        """The network does all the work, so the heads only pick their columns."""
        self._build_mlp_extractor()
        self.action_net = _Columns(slice(-1))
        self.value_net: Any = _Columns(slice(-1, None))
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **settings)
