"""All that a run needs to go on, in one safetensors file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn

from elfer_env.agents import tensors
from elfer_env.core.arrays import Array
from elfer_env.errors import ElferError
from elfer_env.settings import Count, Settings
from elfer_env.training.networks import arrays_of, set_arrays

CHECKPOINT_VERSION = 1


class Progress(Settings):
    """How far a run has come."""

    updates: Count = 0
    steps: Count = 0
    seconds: float = 0.0


@dataclass
class Learner:
    """What training changes."""

    modules: nn.ModuleDict
    optimizer: torch.optim.Optimizer
    snapshots: list[dict[str, Array]] = field(default_factory=list)


def _within(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def pack(learner: Learner, progress: Progress, env_version: str) -> bytes:
    arrays = {f"modules.{name}": array for name, array in arrays_of(learner.modules).items()}
    for name, parameter in learner.modules.named_parameters():
        for key, value in learner.optimizer.state.get(parameter, {}).items():
            arrays[f"adam.{name}.{key}"] = value.cpu().numpy()
    for index, snapshot in enumerate(learner.snapshots):
        arrays |= {f"snapshots.{index}.{name}": array for name, array in snapshot.items()}
    return tensors.pack(
        "checkpoint", CHECKPOINT_VERSION, env_version, progress.model_dump(), arrays
    )


def restore(learner: Learner, data: bytes) -> Progress:
    _, header, arrays = tensors.unpack("checkpoint", CHECKPOINT_VERSION, data)
    progress = Progress.parse(header)
    set_arrays(learner.modules, _within("modules.", arrays))
    names = {parameter: name for name, parameter in learner.modules.named_parameters()}
    saved: dict[str, Any] = {**learner.optimizer.state_dict(), "state": {}}
    for index, parameter in enumerate(learner.optimizer.param_groups[0]["params"]):
        if moments := _within(f"adam.{names[parameter]}.", arrays):
            shape = tuple(parameter.shape)
            tensors.check_shapes(moments, {"step": (), "exp_avg": shape, "exp_avg_sq": shape})
            saved["state"][index] = {key: torch.tensor(array) for key, array in moments.items()}
    if progress.updates and not saved["state"]:
        raise ElferError("the optimiser's state is missing")
    learner.optimizer.load_state_dict(saved)
    learner.snapshots.clear()
    while snapshot := _within(f"snapshots.{len(learner.snapshots)}.", arrays):
        learner.snapshots.append(snapshot)
    return progress
