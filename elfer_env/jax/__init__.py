"""The same games as pure JAX functions, with the interface of Pgx."""

from elfer_env.errors import require

require("jax")

from elfer_env.jax.agent import JaxAgent
from elfer_env.jax.env import Env, auto_reset, make
from elfer_env.jax.solo import SoloEnv
from elfer_env.jax.state import State

__all__ = ["Env", "JaxAgent", "SoloEnv", "State", "auto_reset", "make"]
