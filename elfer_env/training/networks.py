"""The package's own networks in torch, and how any network's weights are stored."""

import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from elfer_env.agents.torch_policy import arrays_of, as_array, set_arrays
from elfer_env.agents.weights import CUSTOM, Architecture, Weights
from elfer_env.core.arrays import Array, Ints
from elfer_env.errors import ElferError
from elfer_env.files import PathLike, about


class Network(nn.ModuleDict):
    """A network of any kind in `agents.kinds`."""

    def __init__(self, architecture: Architecture) -> None:
        sizes = architecture.layers().items()
        layers = {name: nn.Linear(inputs, units) for name, (units, inputs) in sizes}
        super().__init__(layers)
        self.architecture = architecture
        for name, layer in layers.items():
            nn.init.orthogonal_(layer.weight, 0.01 if name in architecture.kind.OUTPUTS else 1.0)
            nn.init.zeros_(layer.bias)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(observations, torch.fx.Proxy) or _is_traced():
            self.__prepare_scriptable__()
        seen = self.architecture.rules.family.observation.checked(as_array(observations))
        return self.architecture.kind.forward(TorchLayers(self), seen, self.architecture)

    def __prepare_scriptable__(self) -> NoReturn:
        raise ElferError(
            f"{type(self).__name__} works out its features outside torch, so a trace or an export "
            "would give one input's answer for ever. Use save_weights: its file plays without torch"
        )


def _is_traced() -> bool:
    if torch.jit.is_tracing() or torch.compiler.is_exporting():  # type: ignore[attr-defined,no-untyped-call]
        return True
    tracer = sys.modules.get("torch.fx.experimental.proxy_tensor")  # slow to import
    return not torch.compiler.is_compiling() and bool(tracer and tracer.get_proxy_mode())


class HalfRowNetwork(Network):  # SB3 zips and pickled modules name it here
    """Embeds each half-row, pools them into a view of the table, then scores each playable one."""

    def __init__(self, architecture: Architecture | None = None) -> None:
        super().__init__(architecture or Architecture())


class TorchLayers:
    """A network's layers as a kind's forward pass takes them."""

    def __init__(self, network: nn.Module) -> None:
        self._network, self._like = network, next(network.parameters())

    def array(self, values: Array) -> Tensor:
        return torch.from_numpy(values).to(self._like)

    def linear(self, layer: str, inputs: Tensor) -> Any:
        return self._network.get_submodule(layer)(inputs)

    def relu(self, inputs: Tensor) -> Tensor:
        return inputs.relu_()

    def join(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat([*parts], axis)

    def take(self, rows: Tensor, indices: Ints) -> Tensor:
        return rows.index_select(0, self._indices(indices))

    def sum_by(self, groups: Ints, rows: Tensor, count: int, ascending: bool = False) -> Any:
        if ascending:
            starts = self._indices(np.searchsorted(groups, np.arange(count)))
            return _SumRuns.apply(rows, self._indices(groups), starts)  # type: ignore[no-untyped-call]
        sums = rows.new_zeros(count, rows.shape[1])
        return sums.squeeze(1).index_add(0, self._indices(groups), rows.squeeze(1)).view_as(sums)

    def _indices(self, indices: Ints) -> Tensor:
        return torch.from_numpy(indices).to(self._like.device)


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


def build_network(architecture: Architecture) -> nn.Module:
    return Network(architecture)


def architecture_of(network: nn.Module) -> Architecture:
    # A subclass may compute something else.
    is_ours = isinstance(network, Network) and type(network) in (Network, HalfRowNetwork)
    return network.architecture if is_ours else Architecture(network=CUSTOM)  # type: ignore[return-value]


def save_weights(network: nn.Module, path: PathLike) -> None:
    """Write a weights file. `load_agent` takes it if the network is one of ours."""
    Weights(architecture_of(network), arrays_of(network), {}).save(path)


def load_weights(network: nn.Module, path: PathLike) -> nn.Module:
    """Fill a network of your own from a run folder or weights file, and return it."""
    weights = Weights.load(path)
    with about(path):
        set_arrays(network, weights.tensors)
    return network
