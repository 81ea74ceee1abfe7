"""Decisions from many games, linked seat by seat, and their advantages.

A seat may decide several times in a row, and is paid on whichever seat's move ends the round. So
each decision points at the same seat's next one, and the last gets that seat's reward.
"""

import numpy as np

from elfer_env.core.arrays import Array, Floats, Ints
from elfer_env.core.jit import jit

#: In place of a next decision: the round ended, or it is still to come.
ENDED, OPEN = -1, -2


@jit
def _advantages(
    values: Floats,
    rewards: Floats,
    following: Ints,
    gamma: float,
    gae_lambda: float,
    advantages: Floats,
) -> None:
    for i in range(len(values) - 1, -1, -1):
        after = following[i]
        if after == ENDED:
            advantages[i] = rewards[i] - values[i]
        elif after != OPEN:
            advantages[i] = gamma * (values[after] + gae_lambda * advantages[after]) - values[i]


class Trajectories:
    """A buffer of the learner's decisions. Each is a row in named columns, `value` among them."""

    def __init__(self, games: int, seats: int, capacity: int) -> None:
        self._capacity = capacity + games * (seats + 1)  # open decisions, and one more step
        self._latest = np.full((games, seats), OPEN)
        self._following = np.empty(self._capacity, np.int64)
        self._rewards = np.zeros(self._capacity, np.float32)
        self._columns: dict[str, Array] = {}
        self._count = 0
        #: Decisions whose consequence is known.
        self.closed = 0

    def add(self, games: Ints, seats: Ints, **columns: Array) -> None:
        """One decision in each of `games`, by the seat given for it."""
        rows = np.arange(self._count, self._count + len(games))
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = np.empty((self._capacity, *values.shape[1:]), values.dtype)
            self._columns[name][self._count : self._count + len(games)] = values
        before = self._latest[games, seats]
        linked = before != OPEN
        self._following[before[linked]] = rows[linked]
        self._following[rows], self._latest[games, seats] = OPEN, rows
        self._count += len(games)
        self.closed += int(linked.sum())

    def end(self, games: Ints, rewards: Floats) -> None:
        """The rounds in `games` are over, with these rewards [game, seat]."""
        last = self._latest[games]
        decided = last != OPEN
        self._following[last[decided]], self._rewards[last[decided]] = ENDED, rewards[decided]
        self._latest[games] = OPEN
        self.closed += int(decided.sum())

    def take(self, gamma: float, gae_lambda: float) -> dict[str, Array]:
        """The closed decisions, with `advantage` and `target`. Open ones stay for next time."""
        values, following = self._columns["value"][: self._count], self._following[: self._count]
        advantages = np.zeros_like(values)
        _advantages(values, self._rewards, following, gamma, gae_lambda, advantages)
        closed = np.flatnonzero(following != OPEN)
        batch = {name: column[closed] for name, column in self._columns.items()}
        batch |= {"advantage": advantages[closed], "target": (advantages + values)[closed]}
        waiting = self._latest != OPEN
        kept = self._latest[waiting]
        for column in self._columns.values():
            column[: len(kept)] = column[kept]
        self._latest[waiting], self._following[: len(kept)] = np.arange(len(kept)), OPEN
        self._count, self.closed = len(kept), 0
        return batch
