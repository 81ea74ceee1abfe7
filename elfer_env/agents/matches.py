"""Many matches at once: the rounds, the starters, the totals and the agents' memories."""

import numpy as np

from elfer_env.agents.lineup import Lineup
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.common.state import NOBODY
from elfer_env.core.game_array import GameArray
from elfer_env.core.match import next_starter


class Matches:
    """Deals the rounds of a match in each row of `games`. The caller plays them."""

    def __init__(self, games: GameArray, lineup: Lineup, rounds: int) -> None:
        self.games, self.lineup, self.rounds = games, lineup, rounds
        #: [game]: how many rounds of its match are finished.
        self.finished = np.full(len(games.rows), rounds)
        #: [game, seat]: the penalties of those rounds.
        self.totals = np.zeros((len(games.rows), games.seats), np.int64)

    def score(self, rows: Ints) -> Array:
        """Add up the rounds that have just ended in these rows. Returns whose match is over."""
        self.totals[rows] += self.games.penalties(rows)
        self.finished[rows] += 1
        return np.asarray(self.finished[rows] == self.rounds)

    def deal(self, rows: Ints, key: int, numbers: Ints | None = None) -> None:
        """The next round in each row, or after a match's last round the first of a new match."""
        is_new, games = self.finished[rows] == self.rounds, self.games
        self.lineup.end_rounds(games, rows[~is_new])
        self.lineup.forget(new := rows[is_new])
        self.finished[new] = self.totals[new] = 0
        starters = np.full(len(rows), NOBODY)
        for place, rules in enumerate(games.rules if len(new) < len(rows) else ()):
            own = ~is_new & (rows % len(games.rules) == place)
            moved_on = next_starter(rules, games.states["first_player"][rows[own]])
            starters[own] = NOBODY if moved_on is None else moved_on
        games.deal(rows, key, numbers, starters)
