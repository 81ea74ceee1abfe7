"""A match: several rounds, with the dealer moving on and penalties added up."""

from typing import TypeVar

import numpy as np

from elfer_env.core import outcome
from elfer_env.core.arrays import Ints
from elfer_env.core.game import Game
from elfer_env.core.rng import checked_seed
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, whole_number

MAX_ROUNDS = 1000

Seats = TypeVar("Seats", int, Ints)


def next_starter(rules: Rules, first_player: Seats) -> Seats | None:
    """The deal moves on one seat, and the starter with it; None where the cards decide."""
    return (first_player + 1) % rules.players if rules.starter_by_lot else None


class Match:
    """Several rounds, of which the lowest total penalty wins.

    Play `match.game` to its end, and then call `next_round()`.

    Args:
        rules: By default `classic` with four players.
        seed: Fixes the deals. Round `r` is game number `r` of the seed.
        first_player: Who starts the first round, in a variant where the lot would decide.
        dealer: The same, by naming the seat before the starter.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        rounds: int = 3,
        seed: int | None = None,
        *,
        first_player: int | None = None,
        dealer: int | None = None,
    ) -> None:
        self.rules = rules_from(rules, {})
        self.rounds = whole_number("rounds", rounds, 1, MAX_ROUNDS)
        self.seed = checked_seed(seed)
        self.games = [Game(self.rules, self.seed, first_player=first_player, dealer=dealer)]

    @property
    def game(self) -> Game:
        """The current round."""
        return self.games[-1]

    @property
    def is_over(self) -> bool:
        """Whether the last round has ended, or one was forfeited."""
        is_last = len(self.games) == self.rounds or self.game.forfeited is not None
        return is_last and self.game.is_over

    @property
    def score_sheet(self) -> list[tuple[int, ...]]:
        """The penalties of each finished round."""
        return [game.penalties for game in self.games if game.is_over]

    @property
    def totals(self) -> tuple[int, ...]:
        """Each seat's penalties so far, added up. A forfeit counts for every round."""
        totals = np.zeros(self.rules.players, np.int64)
        for game in (each for each in self.games if each.is_over):
            outcome.add_round(game._state, 0, self.rounds, totals)
        return tuple(totals.tolist())

    @property
    def winners(self) -> tuple[int, ...]:
        """None before the end, and several in a tie."""
        return outcome.winners(self.rules, self.totals) if self.is_over else ()

    def next_round(self) -> Game:
        """Deal the next round, and return it.

        Raises:
            ElferError: If the current round is not over, or the match is.
        """
        if self.is_over:
            raise ElferError("the match is over")
        if not self.game.is_over:
            raise ElferError("the round is not over yet")
        first = next_starter(self.rules, self.game.deal.first_player or 0)
        self.games.append(Game(self.rules, self.seed, number=len(self.games), first_player=first))
        return self.game
