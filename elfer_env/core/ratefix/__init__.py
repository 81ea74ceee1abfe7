"""The guessing game."""

from elfer_env.core.ratefix.observation import OBSERVATION, STATE

__all__ = ["OBSERVATION", "STATE"]
