"""Training. It needs the `train` extra; configs load without it."""

from typing import Any

import lazy_loader

from elfer_env.errors import require

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in ("sweep", "train"):
        require("torch", "tensorboard", "matplotlib")
    elif name == "tune":
        require("torch", "optuna", "matplotlib")
    elif name in __all__ and name not in ("TrainConfig", "TrainSettings", "exploit", "load_config"):
        require("torch")
    return _find(name)
