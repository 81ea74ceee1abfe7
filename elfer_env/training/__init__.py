"""Training. It needs the `train` extra; configs load without it."""

from typing import TYPE_CHECKING, Any

from elfer_env.errors import require
from elfer_env.lazy import on_first_use
from elfer_env.training.best_response import exploit
from elfer_env.training.config import TrainConfig, load_config

if TYPE_CHECKING:
    from elfer_env.agents.torch_agent import TorchAgent
    from elfer_env.agents.torch_policy import Outputs
    from elfer_env.training.dmc import DeepMonteCarlo
    from elfer_env.training.launch import train
    from elfer_env.training.mmd import MagneticMirrorDescent
    from elfer_env.training.networks import HalfRowNetwork, load_weights, save_weights
    from elfer_env.training.nfsp import FictitiousSelfPlay
    from elfer_env.training.run import Run
    from elfer_env.training.sb3_policy import HalfRowPolicy
    from elfer_env.training.selfplay import SelfPlay
    from elfer_env.training.sweeps import sweep

_find = on_first_use(
    "elfer_env",
    {
        "agents.torch_agent": "TorchAgent",
        "agents.torch_policy": "Outputs",
        "training.dmc": "DeepMonteCarlo",
        "training.launch": "train",
        "training.mmd": "MagneticMirrorDescent",
        "training.networks": "HalfRowNetwork load_weights save_weights",
        "training.nfsp": "FictitiousSelfPlay",
        "training.run": "Run",
        "training.sb3_policy": "HalfRowPolicy",
        "training.selfplay": "SelfPlay",
        "training.sweeps": "sweep",
    },
)

__all__ = [
    "DeepMonteCarlo",
    "FictitiousSelfPlay",
    "HalfRowNetwork",
    "HalfRowPolicy",
    "MagneticMirrorDescent",
    "Outputs",
    "Run",
    "SelfPlay",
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
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        require("torch", *("tensorboard", "matplotlib") * (name in ("sweep", "train")))
        return _find(name)
