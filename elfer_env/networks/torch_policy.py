"""Any torch module behind one interface, for playing and for training.

A module takes observations [game, size] and returns logits [game, action], or a tuple of those,
values [game] and any further outputs. A recurrent one says so with `recurrent = True`. It takes
`forward(observations, memory)` and returns its new memory last: a tensor or a tuple of tensors.
At first the memory is None or zeros. With a further argument `batch_sizes`, it is trained on whole
sequences at once, whose observations are in the order of a `PackedSequence`.
"""

import contextlib
import inspect
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parameter import is_lazy

from elfer_env.core.arrays import Array, Bytes
from elfer_env.core.common.families import family_of
from elfer_env.core.encoding import Compact, check_actions, compacted, encoding_name
from elfer_env.core.matches import SCORE_SIZE
from elfer_env.errors import ElferError, quoted
from elfer_env.networks.base import UNREACHABLE
from elfer_env.networks.tensors import check_shapes
from elfer_env.options import Encoding

_FEWEST_ROWS = 16
#: After the names of what a module holds outside its `state_dict`.
_TENSOR, _ARRAY = " (tensor)", " (array)"
_MAX_ITEMS = 100


def as_array(tensor: Tensor) -> Array:
    is_odd = tensor.is_floating_point() and tensor.itemsize < 4  # NumPy has no bfloat16
    return (tensor.float() if is_odd else tensor).numpy(force=True)


@contextlib.contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """No dropout and no batch statistics inside. Each module then gets its own mode back."""
    modes = {module: module.training for module in network.modules()}
    if any(modes.values()):
        network.eval()
    try:
        with torch.no_grad():  # not `inference_mode`, whose tensors could never be trained
            yield
    finally:
        for module, was_training in modes.items():  # parents first, since they set their children
            if module.training != was_training:
                module.train(was_training)


@contextlib.contextmanager
def _running_statistics(network: nn.Module, count: int) -> Iterator[None]:
    """Batch norm takes no statistics from a few rows, such as the last steps of an unroll."""
    modules = network.modules() if network.training and count < _FEWEST_ROWS else ()
    norms = [each for each in modules if isinstance(each, _BatchNorm) and each.training]
    try:
        for each in norms:
            each.eval()
        yield
    finally:
        for each in norms:
            each.train()


class Outputs(NamedTuple):
    """What a network made of a batch."""

    #: [game, action]: unmasked.
    logits: Tensor
    #: [game]: NaN if the network has none.
    values: Tensor
    #: Whatever it returns after the values.
    extras: tuple[Any, ...]
    #: [game, size]: all of its memory side by side; of size 0 unless it is recurrent.
    memory: Tensor


def _is_recurrent(network: nn.Module) -> bool | None:
    """As the network states, or as its `forward` requires. None if only a trial can tell."""
    if isinstance(stated := getattr(network, "recurrent", None), bool):
        return stated
    for second in [*inspect.signature(network.forward).parameters.values()][1:2]:
        if second.default is second.empty and second.kind == second.POSITIONAL_OR_KEYWORD:
            return True
        if second.default is None:
            return None
    return False


def has_unclear_argument(network: nn.Module) -> bool:
    """Whether `forward` has an optional argument that gets no memory, though it may be one."""
    if _is_recurrent(network) is not None:
        return False
    name = [*inspect.signature(network.forward).parameters][1]
    return not re.search("mem|state|hid|carry|^hx?$", name)  # stored runs rely on these names


class Policy:
    """A network that is given `v0` observations and scores `v0` actions, whatever its encoding."""

    #: Whether the network also takes the score of a match. That is then how a memory begins.
    observes_score = False
    _is_unclear = False

    def __init__(
        self, network: nn.Module, encoding: Encoding = "v0", recurrent: bool | None = None
    ) -> None:
        self.network, self.is_compact = network, encoding_name(encoding) == "compact"
        if recurrent is None:
            self._is_unclear = has_unclear_argument(network)
            recurrent = False if self._is_unclear else _is_recurrent(network)
        self.is_recurrent, self._may_be_unused = recurrent is not False, recurrent is None
        # What the first call finds out: its outputs, the type of its input, its memory's form.
        self._actions, self._needs_floats, self._is_tuple = 0, False, False
        self._parts: list[tuple[int, torch.Size]] = []

    def __call__(
        self, observations: Bytes, memory: Tensor | None = None, batch_sizes: Sequence[int] = ()
    ) -> Outputs:
        outputs, compact = self.in_own_actions(observations, memory, batch_sizes)
        if compact is None:
            return outputs
        family, logits = family_of(observations), outputs.logits
        assert family is not None
        actions = family.actions(int(observations[0, family.observation.offset("players")])).stop
        places = torch.from_numpy(compact.places(actions, logits.shape[1])).to(logits.device)
        return outputs._replace(
            logits=nn.functional.pad(logits, (0, 1), value=UNREACHABLE).gather(1, places)
        )

    def in_own_actions(
        self, observations: Array, memory: Tensor | None, batch_sizes: Sequence[int] = ()
    ) -> tuple[Outputs, Compact | None]:
        """Also what those actions stand for, if `v0` observations had to be made compact."""
        family, compact = family_of(observations), None
        if self.is_compact and family:
            compact = compacted(family, observations, self._actions or 128)
        inputs = torch.from_numpy(observations if compact is None else compact.observations)
        if self.observes_score:
            memory = torch.zeros(len(inputs), SCORE_SIZE) if memory is None else memory
            score, memory = memory[:, :SCORE_SIZE], memory[:, SCORE_SIZE:]
            inputs = torch.cat([inputs.float(), score], dim=1)
            memory = memory.to(self._like.device) if memory.shape[1] else None
        if not self._actions:
            self._try_out(inputs)
        if compact is not None and family:
            check_actions(type(self.network).__name__, self._actions, family, observations)
        unpacked = None if memory is None else self._unpacked(memory)
        logits, *rest = self._forward(inputs, unpacked, batch_sizes)
        packed = self._packed(rest.pop()) if self.is_recurrent else logits.new_empty(len(inputs), 0)
        if self.observes_score:
            packed = torch.cat([score, packed.cpu()], dim=1)
        values, *extras = rest or [None]
        values = logits.new_full((len(inputs),), torch.nan) if values is None else values
        return Outputs(logits, values.reshape(len(inputs)), tuple(extras), packed), compact

    @property
    def _like(self) -> Tensor:
        tensors = itertools.chain(self.network.parameters(), self.network.buffers())
        return next((each for each in tensors if each.dtype.is_floating_point), torch.zeros(()))

    def _forward(self, inputs: Tensor, memory: Any, batch_sizes: Sequence[int] = ()) -> list[Any]:
        like = self._like
        inputs = inputs.to(
            like.device, like.dtype if self._needs_floats or self.is_compact else None
        )
        arguments = (inputs, memory) if self.is_recurrent else (inputs,)
        keywords = {"batch_sizes": batch_sizes} if batch_sizes else {}
        with _running_statistics(self.network, len(inputs)):
            outputs = self.network(*arguments, **keywords)
        return [*outputs] if isinstance(outputs, tuple | list) else [outputs]

    def _try_out(self, inputs: Tensor) -> None:
        with evaluating(self.network):
            try:
                one = self._forward(inputs[:1], None)
            except (RuntimeError, ValueError):  # torch's stock layers refuse whole numbers
                self._needs_floats = True
                one = self._forward(inputs[:1], None)
            # An optional argument may go unused: then nothing comes back for it, or only values.
            name, last = type(self.network).__name__, one[-1]
            is_value = len(one) == 2 and isinstance(last, Tensor) and last.numel() == 1
            is_unused = len(one) == 1 or last is None or is_value
            if self._may_be_unused and is_unused and len(one) <= 2:
                self.is_recurrent = False
            if self._is_unclear and not is_unused:
                raise ElferError(
                    f"{name}.forward has an optional argument, and its last output may be a "
                    "memory for it. Give the class recurrent = True or recurrent = False"
                )
            if not isinstance(one[0], Tensor) or one[0].ndim != 2 or len(one) <= self.is_recurrent:
                then = ", and its memory last" if self.is_recurrent else ""
                raise ElferError(f"{name} must return logits [game, action] first{then}")
            if self.is_recurrent:  # the games' axis is the one that grows with the batch
                self._is_tuple = not isinstance(one[-1], Tensor)
                two = self._forward(inputs[[0, 0]], None)
                self._parts = [*map(_form, self._listed(one[-1]), self._listed(two[-1]))]
        self._actions = one[0].shape[1]

    def _listed(self, memory: Any) -> Any:
        return memory if self._is_tuple else [memory]

    def _packed(self, memory: Any) -> Tensor:
        pairs = zip(self._listed(memory), self._parts, strict=True)
        moved = (part.movedim(axis, 0) for part, (axis, _) in pairs)
        return torch.cat([part.reshape(len(part), -1) for part in moved], 1)

    def _unpacked(self, memory: Tensor) -> Any:
        if not self.is_recurrent:
            return None
        pieces = memory.split([shape.numel() for _, shape in self._parts], 1)
        parts = tuple(
            piece.reshape(-1, *shape).movedim(0, axis).contiguous()
            for piece, (axis, shape) in zip(pieces, self._parts, strict=True)
        )
        return parts if self._is_tuple else parts[0]


def _form(one: Tensor, two: Tensor) -> tuple[int, torch.Size]:
    """The games' axis in a part of a memory, and the shape for one game."""
    for axis, (small, large) in enumerate(zip(one.shape, two.shape, strict=True)):
        if small != large:
            return axis, one.select(axis, 0).shape
    raise ElferError(f"a memory needs a place for each game, and has the shape {list(one.shape)}")


def _items(value: Any) -> dict[Any, Any]:
    """Of a plain list, tuple or dict. A long one is a log."""
    if type(value) not in (list, tuple, dict) or len(value) > _MAX_ITEMS:
        return {}
    return dict(value if isinstance(value, dict) else enumerate(value))


def _held(module: nn.Module) -> Iterator[tuple[str, Any]]:
    yield from module.named_buffers(recurse=False)
    for own, value in vars(module).items():
        yield own, value
        for key, each in _items(value).items() if own != "_buffers" else ():
            if not isinstance(each, nn.Parameter):
                yield f"{own}[{key!r}]", each


def unregistered(network: nn.Module) -> dict[str, Array]:
    """The tensors and arrays among its attributes and buffers that its `state_dict` leaves out."""
    found, registered = {}, network.state_dict().keys()
    for path, module in network.named_modules():
        for own, value in _held(module):
            name = f"{path}.{own}".removeprefix(".")
            if name not in registered and isinstance(value, Tensor) and value.is_leaf:
                if value.layout == torch.strided and not (value.is_meta or is_lazy(value)):
                    found[name + _TENSOR] = as_array(value)
            elif isinstance(value, np.ndarray):
                found[name + _ARRAY] = value
    kept = {name: each for name, each in found.items() if each.dtype.kind in "biuf"}
    return {name: each.copy() for name, each in kept.items() if not np.isnan(each).any()}


def arrays_of(module: nn.Module) -> dict[str, Array]:
    """Copies of all that it holds, but for the lazy layers that were never called."""
    state = module.state_dict().items()
    return {k: as_array(v).copy() for k, v in state if not is_lazy(v)} | unregistered(module)


def set_arrays(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    """The reverse of `arrays_of`."""
    state = {name: each for name, each in arrays.items() if not name.endswith((_TENSOR, _ARRAY))}
    now = module.state_dict()
    shapes = {name: tuple(each.shape) for name, each in now.items() if not is_lazy(each)}
    check_shapes(state, {name: state[name].shape for name in now if name in state} | shapes)
    module.load_state_dict({name: torch.tensor(each) for name, each in state.items()}, False)
    set_unregistered(module, {name: arrays[name] for name in arrays if name not in state})


def set_unregistered(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    owners, device = dict(module.named_modules()), next(module.parameters(), torch.zeros(())).device
    for name, array in arrays.items():
        attribute, _, index = name.rpartition(" ")[0].partition("[")
        path, _, own = attribute.rpartition(".")
        if path not in owners:
            raise ElferError(f"the tensor {quoted(name)} does not belong to this network")
        items = _items(holder := getattr(owners[path], own, None))
        keys = [key for key in items if f"{key!r}]" == index]
        if index and not keys:  # of a cache, which is filled again
            continue
        value: Any = array.copy()
        if name.endswith(_TENSOR):
            old, value = items[keys[0]] if index else holder, torch.from_numpy(value)
            value = value.to(old) if isinstance(old, Tensor) else value.to(device)
        if index:  # a new holder, since other networks may share the old
            items[keys[0]], kind = value, cast("Any", type(holder))
            value = items if kind is dict else kind(items.values())
        setattr(owners[path], own, value)
