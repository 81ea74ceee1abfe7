"""Guesses for `ratefix` that no other guess beats: a trick's symmetric mixed equilibrium.

The first trick is solved. In later ones the same mixture is laid over the total's distribution
as it then is, quantile for quantile.
"""

import functools

import numpy as np

from elfer_env.core.arrays import Array, Bytes
from elfer_env.core.common.families import family_of
from elfer_env.core.game import Game
from elfer_env.core.ratefix.family import RATEFIX
from elfer_env.core.ratefix.observation import PLAYERS
from elfer_env.core.rules import Rules
from elfer_env.solver.guesses import total_probs, trick_probs

_STEPS, _RATE = 1000, 3.0  # at a rate of 8 it no longer settles


def is_ratefix(observations: Bytes) -> bool:
    return family_of(np.asarray(observations)) is RATEFIX


@functools.cache
def _first_trick(players: int) -> tuple[Array, Array]:
    """The running sums of the total's chances and of the equilibrium's, from zero.

    Found by optimistic multiplicative weights.
    """
    seen = Game(Rules(players, "ratefix"), 0).observe(0)["observation"][None]
    totals = total_probs(seen)[0]
    mixture, before = totals, np.zeros_like(totals)
    for _ in range(_STEPS):
        takes = trick_probs(seen, np.tile(mixture, (1, players - 1, 1)))[0]
        mixture = mixture * np.exp(_RATE * (2 * takes - before))
        mixture, before = mixture / mixture.sum(), takes
    return np.cumsum([0, *totals]), np.cumsum([0, *mixture])


def guess_probs(observations: Bytes) -> Array:
    """[game, guess], for a checked batch with one number of players."""
    players, below = int(observations[0, PLAYERS]), total_probs(observations).cumsum(axis=1)
    # Of two players, the one who names the median is the closer one at least half of the time.
    summed = below >= 0.5 if players == 2 else np.interp(below, *_first_trick(players))
    return np.diff(summed.astype(np.float64), prepend=0)
