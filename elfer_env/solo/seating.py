"""Where the learner sits, and which opponent has each other seat."""

from collections.abc import Sequence

import numpy as np

from elfer_env.agents.registry import AgentLike, default_opponent, load_for
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.chance import below, derive, seed_game
from elfer_env.core.jit import jit
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, whole_number

LEARNER = -1


@jit
def _draw_lots(rng: Array, key: int, numbers: Ints, pool: int, out: Ints) -> None:
    for game, number in enumerate(numbers):
        seed_game(rng, key, number)
        for seat in range(out.shape[1]):
            out[game, seat] = below(rng, pool if seat else out.shape[1])


class Seating:
    """A game's seating depends on its seed and number alone, so every env seats it alike."""

    def __init__(
        self,
        rules: Rules,
        opponents: AgentLike | Sequence[AgentLike],
        pool: Sequence[AgentLike] | None,
        seat: int | None,
    ) -> None:
        others = rules.players - 1
        self._rules = rules
        self._is_pool = pool is not None or not isinstance(opponents, list | tuple)
        self._seat = seat if seat is None else whole_number("seat", seat, 0, others)
        if pool is None:
            named = [opponents or default_opponent(rules)] if self._is_pool else opponents
            if not self._is_pool and len(named) != others:
                raise ElferError(
                    f"a list of opponents needs one for each of the {others} other seats, not "
                    f"{len(named)}; to draw from a list, pass it as opponent_pool"
                )
        elif opponents is not None:
            raise ElferError("give either opponents or opponent_pool, not both")
        elif not isinstance(named := pool, list | tuple) or not pool:
            raise ElferError("opponent_pool must be a list of at least one agent")
        self.agents = [load_for(rules, each, None) for each in named]

    def seed(self, seed: int) -> None:
        for index, agent in enumerate(self.agents):
            agent.seed(derive(seed, "opponent", index))

    def lineups(self, seed: int, numbers: Ints) -> Ints:
        """[game, seat]: an index into `agents`, or LEARNER."""
        players = self._rules.players
        lots = np.empty((len(numbers), players), np.int64)
        _draw_lots(np.empty(1, np.uint64), derive(seed, "seats"), numbers, len(self.agents), lots)
        seats = lots[:, :1].copy() if self._seat is None else np.full((len(numbers), 1), self._seat)
        lots[:, 0] = LEARNER
        if not self._is_pool:
            lots[:, 1:] = np.arange(players - 1)
        return np.take_along_axis(lots, (np.arange(players) - seats) % players, axis=1)
