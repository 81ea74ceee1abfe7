"""All that a run needs to go on, in one safetensors file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import nn

from elfer_env.core.arrays import Array
from elfer_env.errors import ElferError
from elfer_env.networks import tensors
from elfer_env.networks.torch_policy import arrays_of, as_array, set_arrays
from elfer_env.settings import Count, Settings
from elfer_env.training.algorithms import critic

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
            if value is not None:  # "adam" stands for any optimiser
                arrays[f"adam.{name}.{key}"] = as_array(torch.as_tensor(value))
    for index, snapshot in enumerate(learner.snapshots):
        arrays |= {f"snapshots.{index}.{name}": array for name, array in snapshot.items()}
    return tensors.pack(
        "checkpoint", CHECKPOINT_VERSION, env_version, progress.model_dump(), arrays
    )


def _with_calls(learner: Learner, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A stored critic of `partners` may lack the inputs for the calls. They get no weight."""
    if (first := learner.modules.state_dict().get("critic.0.weight")) is None:
        return {**arrays}
    widened = {**arrays}
    for name, array in arrays.items():
        if ".critic.0.weight" in name and array.shape[1:] == (critic.WHOLE.size,):
            widened[name] = np.pad(array, [(0, 0), (0, max(first.shape[1] - array.shape[1], 0))])
    return widened


def restore(learner: Learner, data: bytes) -> Progress:
    _, header, arrays = tensors.unpack("checkpoint", CHECKPOINT_VERSION, data)
    progress = Progress.parse(header)
    arrays = _with_calls(learner, arrays)
    set_arrays(learner.modules, _within("modules.", arrays))
    names = {parameter: name for name, parameter in learner.modules.named_parameters()}
    saved: dict[str, Any] = {**learner.optimizer.state_dict(), "state": {}}
    parameters = (each for group in learner.optimizer.param_groups for each in group["params"])
    for index, parameter in enumerate(parameters):
        if moments := _within(f"adam.{names[parameter]}.", arrays):
            if type(learner.optimizer) is torch.optim.Adam:
                shapes = dict.fromkeys({*moments, "exp_avg", "exp_avg_sq"}, tuple(parameter.shape))
                tensors.check_shapes(moments, shapes | {"step": ()})
            saved["state"][index] = {key: torch.tensor(array) for key, array in moments.items()}
    if progress.updates and not saved["state"] and isinstance(learner.optimizer, torch.optim.Adam):
        raise ElferError("the optimiser's state is missing")
    learner.optimizer.load_state_dict(saved)
    learner.snapshots.clear()
    while snapshot := _within(f"snapshots.{len(learner.snapshots)}.", arrays):
        learner.snapshots.append(snapshot)
    return progress
