"""A user's torch network, known by its source, its arguments and its outputs."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn

from elfer_env.agents.errors import FAILURES, naming_failures_of
from elfer_env.agents.loading.identity import digest, is_same, own_classes, source_identity
from elfer_env.agents.positions import some_positions
from elfer_env.core.arrays import Array
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError
from elfer_env.global_rng import global_generators
from elfer_env.networks.torch_policy import (
    Policy,
    as_array,
    evaluating,
    has_unclear_argument,
    set_arrays,
)
from elfer_env.networks.weights import Weights
from elfer_env.options import Encoding

_POSITIONS = 32
#: The share of its usual size by which an output may differ, as it does after training on a GPU.
_TOLERANCE = 0.02
#: Attributes that may differ between the seeds of one method.
_INCIDENTAL = ("seed", "device", "name", "training")
_BARE = nn.Module()


def build_seed(seed: int) -> int:
    """Of the global generators, when the run with that seed builds its network."""
    return derive(seed, "torch")


def complete(network: nn.Module, rules: Rules, encoding: Encoding) -> None:
    """Call it once, so that lazy layers and whatever else it makes at its first call are there."""
    with evaluating(network):
        Policy(network, encoding)(some_positions(rules, 1)[0])


def _played(network: nn.Module, rules: Rules, encoding: Encoding, seed: int = 0) -> Array:
    """How it rates the last legal action against the first, and its values.

    They are from a second step, so that a memory counts too.
    """
    policy, (seen, masks) = Policy(network, encoding), some_positions(rules, _POSITIONS)
    rows, first, last = np.arange(len(masks)), masks.argmax(1), -1 - masks[:, ::-1].argmax(1)
    with evaluating(network), global_generators(seed):
        before = policy(seen[::-1].copy())
        out = policy(seen, before.memory)
    gaps = out.logits[rows, last] - out.logits[rows, first]
    return as_array(torch.cat([gaps.float(), out.values.float()]).nan_to_num(0, 0, 0))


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
    seed = build_seed(weights.about.get("seed", 0))
    with naming_failures_of("building its network"), global_generators(seed):
        network = make()
        if has_unclear_argument(network):  # it was trained without a memory
            vars(network)["recurrent"] = False
        if stored:
            complete(network, Rules(**stored["rules"]), encoding)
    check_outputs(network, weights)
    return network


def check_outputs(network: nn.Module, weights: Weights) -> None:
    """Give it these weights, and refuse it unless it then gives the outputs stored with them."""
    stored, encoding = weights.about.get("outputs"), weights.about.get("encoding", "v0")
    with naming_failures_of("building its network"):
        set_arrays(network, weights.tensors)
        now = _played(network, Rules(**stored["rules"]), encoding) if stored else None
    if now is not None and stored and not _agree(now, np.array(stored["values"])):
        raise ElferError(
            f"{type(network).__name__} does not give the outputs that it gave when it was "
            "saved. Either its code has changed, or it depends on something that is no "
            "tensor of its own, such as a number that training changed"
        )


def _plain(value: Any) -> str:
    """A number, a text, a function's name or a list of those. Anything else is left out."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_plain, value))}]"
    if isinstance(value, int | float | str | None):
        return repr(value)
    return str(getattr(value, "__name__", ""))


def _arguments(network: nn.Module) -> str:
    """Its layers as torch prints them, and the plain attributes of the user's own modules."""
    lines = [re.sub(r" at 0x\w+", "", repr(network))]
    for module in network.modules():
        for name, value in vars(module).items() if own_classes([type(module)]) else ():
            is_torchs = name.startswith("_") and name in vars(_BARE)
            if not (is_torchs or name.endswith(_INCIDENTAL)):
                lines.append(f"{name} = {_plain(value)}")
    return f"arguments:{digest(*lines)}"


def _logits(network: nn.Module, rules: Rules, encoding: Encoding) -> str:
    """Two numbers for its outputs: their size, and where they point."""
    outputs = _played(network, rules, encoding).astype(float)
    size = np.linalg.norm(outputs) + 1e-9
    direction = outputs @ np.sin(np.arange(1, len(outputs) + 1) ** 2.0) / size
    return f"logits:{np.log(size):.5f},{direction:.5f}"


def network_identity(
    make: Callable[[], nn.Module], rules: Rules, encoding: Encoding, with_source: bool = True
) -> str:
    """The same for every seed of one network. It is empty if the network cannot be built."""
    logits = []
    try:
        for seed in (0, 0, 1):
            with global_generators(seed):
                complete(network := make(), rules, encoding)
            logits.append(_logits(network, rules, encoding))
    except FAILURES:  # training will report that
        return ""
    parts = [_arguments(network)]
    if with_source:
        parts.append(source_identity(map(type, network.modules())))
    # A network that seeds itself, or was built beforehand, has other outputs in each run.
    if is_same(logits[0], logits[1]) and not is_same(logits[0], logits[2]):
        parts.append(logits[0])
    return " ".join(filter(None, parts))
