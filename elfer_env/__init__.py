"""The card game Elfer raus! as a reinforcement-learning benchmark.

Importing it registers `elfer/elfer_raus-v0` with PettingZoo and `elfer/ElferRaus-v0` with
Gymnasium. It imports no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium
import pettingzoo

from elfer_env.core.cards import DRAW, END_TURN, action_name, card_name, parse_card
from elfer_env.core.deal import Deal
from elfer_env.core.game import Game
from elfer_env.core.match import Match
from elfer_env.core.observation import OBSERVATION, STATE
from elfer_env.core.rules import Rules
from elfer_env.envs.aec import env
from elfer_env.envs.batch import BatchEnv, Step
from elfer_env.envs.parallel import parallel_env
from elfer_env.errors import ElferError, IllegalActionError
from elfer_env.version import ENV_VERSION, __version__

if TYPE_CHECKING:
    from elfer_env.agents import Agent, load_agent
    from elfer_env.core.resampling import resample
    from elfer_env.evaluation.head_to_head import evaluate
    from elfer_env.records import Record

# Imported on first use, which keeps the start quick for those who want only an env.
_LATER = {
    "Agent": "agents",
    "load_agent": "agents",
    "resample": "core.resampling",
    "evaluate": "evaluation.head_to_head",
    "Record": "records",
}

__all__ = [
    "DRAW",
    "END_TURN",
    "ENV_VERSION",
    "OBSERVATION",
    "STATE",
    "Agent",
    "BatchEnv",
    "Deal",
    "ElferError",
    "Game",
    "IllegalActionError",
    "Match",
    "Record",
    "Rules",
    "Step",
    "__version__",
    "action_name",
    "card_name",
    "env",
    "evaluate",
    "load_agent",
    "parallel_env",
    "parse_card",
    "resample",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LATER[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


pettingzoo.register("aec", f"elfer/elfer_raus-{ENV_VERSION}", "elfer_env.envs.aec:env")
pettingzoo.register(
    "parallel", f"elfer/elfer_raus-{ENV_VERSION}", "elfer_env.envs.parallel:parallel_env"
)
gymnasium.register(
    f"elfer/ElferRaus-{ENV_VERSION}",
    entry_point="elfer_env.solo.gym_env:ElferGymEnv",
    vector_entry_point="elfer_env.solo.vector:ElferVectorEnv",
)
