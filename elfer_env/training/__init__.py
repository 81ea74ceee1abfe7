"""PPO training. `train` needs the `train` extra; configs load without it."""

from typing import TYPE_CHECKING, Any

from elfer_env.errors import require
from elfer_env.lazy import on_first_use
from elfer_env.training.config import TrainConfig, load_config

if TYPE_CHECKING:
    from elfer_env.training.best_response import exploit
    from elfer_env.training.launch import train
    from elfer_env.training.networks import HalfRowNetwork, TorchAgent, load_weights, save_weights
    from elfer_env.training.sb3_policy import HalfRowPolicy
    from elfer_env.training.sweeps import sweep

_find = on_first_use(
    __name__,
    {
        "best_response": "exploit",
        "launch": "train",
        "networks": "HalfRowNetwork TorchAgent load_weights save_weights",
        "sb3_policy": "HalfRowPolicy",
        "sweeps": "sweep",
    },
)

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
        if name in __all__:
            require("torch")
        if name in ("exploit", "sweep", "train"):
            require("tensorboard", "matplotlib")
        return _find(name)
