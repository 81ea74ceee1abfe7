"""The card game Elfer raus! as a reinforcement-learning benchmark.

Importing it registers `elfer/elfer_raus-v0` with PettingZoo and `elfer/ElferRaus-v0` with
Gymnasium. It imports no torch.
"""

from typing import TYPE_CHECKING

import gymnasium
import pettingzoo

from elfer_env.errors import ElferError, IllegalActionError
from elfer_env.lazy import on_first_use
from elfer_env.version import ENV_VERSION, __version__

if TYPE_CHECKING:
    from elfer_env.agents import Agent, RecurrentAgent, load_agent
    from elfer_env.core.cards import DRAW, END_TURN, action_name, card_name, parse_card
    from elfer_env.core.deal import Deal
    from elfer_env.core.game import Game
    from elfer_env.core.history import Guess, Move, RoundEnd
    from elfer_env.core.match import Match
    from elfer_env.core.rows.observation import OBSERVATION, STATE
    from elfer_env.core.rows.resampling import resample
    from elfer_env.core.rules import Rules
    from elfer_env.envs.aec import env
    from elfer_env.envs.batch import BatchEnv, Step
    from elfer_env.envs.parallel import parallel_env
    from elfer_env.evaluation.head_to_head import evaluate
    from elfer_env.records import Record
else:
    # On first use: the start stays quick, and the command can report a Numba that will not load.
    __getattr__ = on_first_use(
        __name__,
        {
            "agents": "Agent RecurrentAgent load_agent",
            "core.cards": "DRAW END_TURN action_name card_name parse_card",
            "core.deal": "Deal",
            "core.game": "Game",
            "core.history": "Guess Move RoundEnd",
            "core.match": "Match",
            "core.rows.observation": "OBSERVATION STATE",
            "core.rows.resampling": "resample",
            "core.rules": "Rules",
            "envs.aec": "env",
            "envs.batch": "BatchEnv Step",
            "envs.parallel": "parallel_env",
            "evaluation.head_to_head": "evaluate",
            "records": "Record",
        },
    )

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
    "Guess",
    "IllegalActionError",
    "Match",
    "Move",
    "Record",
    "RecurrentAgent",
    "RoundEnd",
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


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


pettingzoo.register("aec", "elfer/elfer_raus-v0", "elfer_env.envs.aec:env")
pettingzoo.register("parallel", "elfer/elfer_raus-v0", "elfer_env.envs.parallel:parallel_env")
gymnasium.register(
    "elfer/ElferRaus-v0",
    entry_point="elfer_env.solo.gym_env:ElferGymEnv",
    vector_entry_point="elfer_env.solo.vector:ElferVectorEnv",
)
