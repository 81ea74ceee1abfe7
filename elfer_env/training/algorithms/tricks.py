"""Rewards for single tricks of `ratefix`. A round's result hardly shows which guess was good."""

import numpy as np

from elfer_env.core.arrays import Array, Ints
from elfer_env.core.game_array import GameArray
from elfer_env.core.outcome import even_share, win_shares
from elfer_env.solver.guesses import total_probs


class ClosingTricks:
    """The tricks that the next move will end. Make it before that move, and ask it afterwards."""

    def __init__(self, games: GameArray, expected: bool) -> None:
        self.rows: Ints = games.rows[games.players(games.rows) == games.seats - 1]
        self._games, self._won, self._totals = games, self._by_seat("won", games), None
        if expected and len(self.rows):
            self._totals = total_probs(games.observe(self.rows, 0 * self.rows)[0])

    def _by_seat(self, name: str, games: GameArray) -> Array:
        return np.asarray(games.states[name][self.rows, : games.seats])

    def rewards(self) -> Array:
        """[row, seat]: its share of the trick less the even share, so that they add up to zero."""
        games = self._games
        if self._totals is None:
            shares = (self._by_seat("won", games) - self._won) / games.seats
        else:
            totals = np.arange(self._totals.shape[1])[:, None]
            misses = abs(self._by_seat("shown", games)[:, None] - totals)
            shares = np.einsum("gt,gts->gs", self._totals, win_shares(games.rules[0], misses))
        return np.asarray(shares - even_share(games.rules[0]))
