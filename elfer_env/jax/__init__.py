"""The same games as pure JAX functions, with the interfaces of Pgx and JaxMARL."""

from elfer_env.errors import require

require("jax")

from elfer_env.jax.agent import JaxAgent
from elfer_env.jax.env import Env, auto_reset, make
from elfer_env.jax.multi_agent import MultiAgentEnv
from elfer_env.jax.solo import SoloEnv
from elfer_env.jax.state import State

__all__ = ["Env", "JaxAgent", "MultiAgentEnv", "SoloEnv", "State", "auto_reset", "make"]
