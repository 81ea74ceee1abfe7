"""Training. It needs the `train` extra; configs load without it."""

from typing import Any

import lazy_loader

from elfer_env.errors import require

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and name not in ("TrainConfig", "TrainSettings", "exploit", "load_config"):
        require("torch", *("tensorboard", "matplotlib") * (name in ("sweep", "train")))
        require(*("optuna", "matplotlib") * (name == "tune"))
    return _find(name)
