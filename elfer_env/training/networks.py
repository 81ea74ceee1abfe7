"""The torch networks. `agents.weights` mirrors their forward passes in NumPy.

A network takes observations [game, size] as int8 and returns unmasked logits [game, action] and
values [game]. Any module that does so can be trained.
"""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from elfer_env.agents.features import encode
from elfer_env.agents.network import PolicyAgent
from elfer_env.agents.tensors import check_shapes
from elfer_env.agents.weights import POOL_SCALE, Architecture, Weights
from elfer_env.core.arrays import Array, Bytes, Floats
from elfer_env.core.cards import ACTIONS, END_TURN
from elfer_env.core.observation import OBSERVATION
from elfer_env.core.rules import VARIANTS
from elfer_env.errors import ElferError
from elfer_env.files import PathLike, about


class _Layers(nn.ModuleDict):
    def __init__(self, architecture: Architecture, outputs: tuple[str, ...]) -> None:
        shapes = architecture.layers().items()
        layers = {name: nn.Linear(inputs, units) for name, (units, inputs) in shapes}
        super().__init__(layers)
        self.architecture = architecture
        for name, layer in layers.items():  # small outputs: the first policy is near uniform
            nn.init.orthogonal_(layer.weight, 0.01 if name in outputs else 1.0)
            nn.init.zeros_(layer.bias)


class HalfRowNetwork(_Layers):
    """Embeds each half-row, pools them into a view of the table, then scores each playable one."""

    def __init__(self, architecture: Architecture | None = None) -> None:
        super().__init__(architecture or Architecture(), outputs=("score", "end_and_value"))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        count, device = len(observations), observations.device
        if observations.shape[1:] != (OBSERVATION.size,):
            raise ElferError(
                f"expected observations [game, {OBSERVATION.size}], not {list(observations.shape)}"
            )
        seen = encode(
            observations.to("cpu", torch.int8).contiguous().numpy(), self.architecture.history
        )
        rows, games, tables, choices, slots = (torch.from_numpy(x).to(device) for x in seen)
        rows = self["embed"](rows).relu_()
        starts = torch.searchsorted(games, torch.arange(count, device=device))
        pooled = _SumRuns.apply(rows, games, starts) * POOL_SCALE  # type: ignore[no-untyped-call]
        table = self["gather"](torch.cat([pooled, tables], dim=1)).relu_()
        table = table + self["think"](table).relu_()
        advice = self["advise"](table).index_select(0, games[choices])
        weighed = (self["weigh"](rows.index_select(0, choices)) + advice).relu_()
        end, values = self["end_and_value"](table).unbind(1)
        slots = torch.cat([slots, torch.arange(count, device=device) * ACTIONS + END_TURN])
        scores = torch.cat([self["score"](weighed)[:, 0], end])
        logits = scores.new_zeros(count * ACTIONS).index_add_(0, slots, scores)
        return logits.view(count, ACTIONS), values


class _SumRuns(torch.autograd.Function):
    """Sums each game's run of rows: several times faster on a CPU than `index_add`."""

    @staticmethod
    def forward(context, rows: Tensor, games: Tensor, starts: Tensor) -> Tensor:  # type: ignore[no-untyped-def]
        context.games = games
        every_row = torch.arange(len(rows), device=rows.device)
        return nn.functional.embedding_bag(every_row, rows.detach(), starts, mode="sum")

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[Tensor, None, None]:  # type: ignore[no-untyped-def]
        return gradient.contiguous().index_select(0, context.games), None, None


class MLP(_Layers):
    """Two hidden layers on the plain observation, for the policy and again for the value."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, outputs=("policy_3", "value_3"))
        self.scale = nn.Buffer(torch.from_numpy(architecture.input_scale()), persistent=False)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        scaled = observations * self.scale
        return self._tower("policy", scaled), self._tower("value", scaled)[:, 0]

    def _tower(self, name: str, inputs: Tensor) -> Tensor:
        hidden = self[f"{name}_2"](self[f"{name}_1"](inputs).relu_()).relu_()
        outputs: Tensor = self[f"{name}_3"](hidden)
        return outputs


def build_network(architecture: Architecture) -> nn.Module:
    return MLP(architecture) if architecture.network == "mlp" else HalfRowNetwork(architecture)


def arrays_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def set_arrays(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    check_shapes(arrays, {name: tuple(t.shape) for name, t in module.state_dict().items()})
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def weights_of(network: nn.Module, about: dict[str, Any]) -> Weights:
    is_ours = type(network) in (HalfRowNetwork, MLP)  # a subclass may compute something else
    architecture = network.architecture if is_ours else Architecture(network="custom")
    return Weights(cast(Architecture, architecture), arrays_of(network), about)


def save_weights(network: nn.Module, path: PathLike) -> None:
    """Write a weights file. `load_agent` takes it if the network is one of ours."""
    weights_of(network, {}).save(path)


def load_weights(network: nn.Module, path: PathLike) -> nn.Module:
    """Fill a network of your own from a run folder or weights file, and return it."""
    weights = Weights.load(path)
    with about(path):
        set_arrays(network, weights.tensors)
    return network


class TorchAgent(PolicyAgent):
    """Plays a torch network."""

    name = "torch"
    variants = tuple(VARIANTS)

    def __init__(
        self, network: nn.Module, seed: int | None = None, temperature: float = 0.0
    ) -> None:
        super().__init__(seed, temperature)
        self.network = network
        self._device = next(network.parameters()).device

    def forward(self, observations: Bytes) -> tuple[Floats, Floats]:
        with torch.inference_mode():
            logits, values = self.network(torch.from_numpy(observations).to(self._device))
        return np.ascontiguousarray(logits.cpu().numpy(), np.float32), values.cpu().numpy()
