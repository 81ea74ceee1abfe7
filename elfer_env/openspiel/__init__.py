"""The row games as the OpenSpiel game `elfer_raus`. Importing this package registers it."""

from elfer_env.errors import require

require("pyspiel")

from elfer_env.openspiel.game import NAME, ElferGame, ElferState, load_game, state_of

__all__ = ["NAME", "ElferGame", "ElferState", "load_game", "state_of"]
