"""A user's torch network, known by its outputs in fixed positions."""

import copy
import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from elfer_env.agents.errors import FAILURES, naming_failures_of
from elfer_env.agents.loading.fingerprint import is_users
from elfer_env.agents.loading.identity import OUTPUTS, code_identity, is_same
from elfer_env.agents.probe import some_positions
from elfer_env.core.arrays import Array
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError
from elfer_env.global_rng import global_generators
from elfer_env.networks.torch_policy import Policy, arrays_of, as_array, evaluating, set_arrays
from elfer_env.networks.weights import Weights
from elfer_env.options import Encoding

_POSITIONS = 32
#: The share of its usual size by which an output may differ, as it does after training on a GPU.
_TOLERANCE = 0.02
#: Attributes that may differ between the seeds of one method.
_INCIDENTAL = re.compile("seed|device|name|^training$")


def build_seed(seed: int) -> int:
    """Of the global generators, when the run with that seed builds its network."""
    return derive(seed, "torch")


def complete(network: nn.Module, rules: Rules, encoding: Encoding) -> None:
    """Call it once, so that lazy layers and whatever else it makes at its first call are there."""
    with evaluating(network):
        Policy(network, encoding)(some_positions(rules, 1)[0])


def _outputs(network: nn.Module, rules: Rules, encoding: Encoding, seed: int = 0) -> list[Tensor]:
    """How it rates the last legal action against the first, its values, and its extra outputs.

    They are from a second step, so that a memory counts too.
    """
    policy, (seen, masks) = Policy(network, encoding), some_positions(rules, _POSITIONS)
    rows, first, last = np.arange(len(masks)), masks.argmax(1), -1 - masks[:, ::-1].argmax(1)
    with global_generators(seed):
        before = policy(seen[::-1].copy())
        out = policy(seen, before.memory)
    extras = [each for each in out.extras if isinstance(each, Tensor) and each.is_floating_point()]
    gaps = out.logits[rows, last] - out.logits[rows, first]
    return [each.float().nan_to_num(0, 0, 0).ravel() for each in (gaps, out.values, *extras)]


def _played(network: nn.Module, rules: Rules, encoding: Encoding, seed: int = 0) -> Array:
    with evaluating(network):
        return as_array(torch.cat(_outputs(network, rules, encoding, seed)[:2]))


def _agree(now: Array, then: Array) -> bool:
    margin = _TOLERANCE * float(abs(then).mean()) + 1e-6
    return now.shape == then.shape and np.allclose(now, then, _TOLERANCE, margin)


def proof(network: nn.Module, rules: Rules, encoding: Encoding) -> dict[str, Any]:
    """For a weights file: what `rebuilt` checks. A network that plays with noise has nothing."""
    outputs, again = (_played(network, rules, encoding, seed) for seed in range(2))
    stored = {"rules": vars(rules), "values": [float(f"{each:.4g}") for each in outputs]}
    return {"outputs": stored} if _agree(again, outputs) else {}


def rebuilt(make: Callable[[], nn.Module], weights: Weights) -> nn.Module:
    """The network that these weights were taken from. If it is another, that is refused."""
    stored, encoding = weights.about.get("outputs"), weights.about.get("encoding", "v0")
    with naming_failures_of("building its network"):
        with global_generators(build_seed(weights.about.get("seed", 0))):
            network = make()
            if stored:
                complete(network, Rules(**stored["rules"]), encoding)
        set_arrays(network, weights.tensors)
        if stored:
            now = _played(network, Rules(**stored["rules"]), encoding)
            if not _agree(now, np.array(stored["values"])):
                raise ElferError(
                    f"{type(network).__name__} does not give the outputs that it gave when it was "
                    "saved. Either its code has changed, or it depends on something that is no "
                    "tensor of its own, such as a number that training changed"
                )
    return network


def _arbitrary(shape: tuple[int, ...], start: int = 0) -> Array:
    """Numbers from -1 to 1, the same with every NumPy."""
    return np.asarray(np.sin(np.arange(start, start + np.prod(shape)) ** 2.0).reshape(shape))


def _summary(*parts: Array) -> str:
    """Two numbers for each part: its size, and where it points."""
    numbers = []
    for part in parts:
        finite = np.nan_to_num(part.astype(float).ravel(), posinf=0, neginf=0)
        norm = np.linalg.norm(finite) + 1e-9
        numbers += [np.log(norm), finite @ _arbitrary(finite.shape, 1) / norm]
    return f"{OUTPUTS}:" + ",".join(f"{each:.5f}" for each in numbers)


def _joined(arrays: Mapping[str, Array]) -> Array:
    return np.concatenate([np.zeros(1), *(each.ravel() for each in arrays.values())])


def _settings(network: nn.Module) -> Array:
    """A digest of its plain attributes, which a loss may read, or which act only later on."""
    values = [
        repr(value)
        for module in network.modules()
        if is_users(type(module).__module__)
        for name, value in vars(module).items()
        if isinstance(value, int | float | str) and not _INCIDENTAL.search(name)
    ]
    return np.frombuffer(hashlib.sha256(repr(values).encode()).digest(), np.int8)


def _described(network: nn.Module, rules: Rules, encoding: Encoding, keeps_weights: bool) -> str:
    """Its outputs in training, their gradients, and its outputs in play. This changes it."""
    arrays, learnt = arrays_of(network), dict(network.named_parameters())
    settings = _settings(network)
    for place, (name, array) in enumerate(arrays.items()):
        if array.dtype.kind == "f" and array.size:  # so that no layer of zeros hides the others
            noise = _arbitrary(array.shape, 1 + place) / np.sqrt(np.prod(array.shape[1:]) + 3)
            noise = noise if name in learnt else abs(noise)  # it may be a variance
            arrays[name] = np.asarray(noise + (array if keeps_weights else 0), array.dtype)
    set_arrays(network, arrays)
    network.train().zero_grad()
    with torch.enable_grad():
        outputs = torch.cat(_outputs(network, rules, encoding))
        (outputs * outputs.new_tensor(_arbitrary(tuple(outputs.shape)))).sum().backward()
    gradients = {name: as_array(p.grad) for name, p in learnt.items() if p.grad is not None}
    played = _played(network, rules, encoding)
    return _summary(as_array(outputs), _joined(gradients), played, settings)


def network_identity(make: Callable[[], nn.Module], rules: Rules, encoding: Encoding) -> str:
    """The same for every seed of one network, and another for any that computes something else."""

    def built(seed: int) -> nn.Module:
        with global_generators(seed):
            complete(network := make(), rules, encoding)
        return copy.deepcopy(network)  # `make` may hand out the one that is being trained

    try:
        networks = [built(0), built(0), built(1)]
        first, again, other = (_summary(_joined(arrays_of(each))) for each in networks)
        # Its first weights are part of a method if the run's seed alone decides them.
        is_seeded = bool(is_same(first, again) and not is_same(first, other))
        first, again = (_described(each, rules, encoding, is_seeded) for each in networks[:2])
    except FAILURES:  # training will report that
        return code_identity([make])
    return first if is_same(first, again) else code_identity([make])
