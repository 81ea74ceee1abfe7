"""PPO training. `train` needs the `train` extra; configs load without it."""

import importlib
from typing import TYPE_CHECKING, Any

from elfer_env.errors import require
from elfer_env.training.config import TrainConfig, load_config

if TYPE_CHECKING:
    from elfer_env.training.best_response import exploit
    from elfer_env.training.launch import train
    from elfer_env.training.networks import HalfRowNetwork, TorchAgent, load_weights, save_weights
    from elfer_env.training.sb3_policy import HalfRowPolicy
    from elfer_env.training.sweeps import sweep

_WITH_TORCH = {
    "train": "launch",
    "TorchAgent": "networks",
    "HalfRowNetwork": "networks",
    "HalfRowPolicy": "sb3_policy",
    "load_weights": "networks",
    "save_weights": "networks",
    "exploit": "best_response",
    "sweep": "sweeps",
}

__all__ = [
    "HalfRowNetwork",
    "HalfRowPolicy",
    "TorchAgent",
    "TrainConfig",
    "exploit",
    "load_config",
    "load_weights",
    "save_weights",
    "sweep",
    "train",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _WITH_TORCH:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require("torch")
        if _WITH_TORCH[name] != "networks":
            require("tensorboard", "matplotlib", *["sb3_contrib"] * (name == "HalfRowPolicy"))
        return getattr(importlib.import_module(f"{__name__}.{_WITH_TORCH[name]}"), name)
