"""Matches as the episodes of envs, trainers and evaluations: their scores, rewards and deals."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from gymnasium import spaces

from elfer_env.core.arrays import Array, Floats, Ints
from elfer_env.core.cards import CARDS, MAX_PLAYERS, NUMBERS
from elfer_env.core.common.state import NOBODY
from elfer_env.core.compiled.jit import jit
from elfer_env.core.game_array import GameArray
from elfer_env.core.match import MAX_ROUNDS, next_starter
from elfer_env.core.outcome import add_round, final_penalty, pay
from elfer_env.errors import whole_number

#: What `observe_score` appends: the round, and each seat's total over `_SCALE`.
SCORE_SIZE = 1 + MAX_PLAYERS
_SCALE = 100
_WORST = CARDS * (NUMBERS + 1) // 2


class MatchOptions(NamedTuple):
    """The envs' options of these names."""

    rounds: int = 1
    round_rewards: bool = False
    observe_score: bool = False

    @classmethod
    def checked(cls, rounds: int, round_rewards: bool, observe_score: bool) -> Self:
        rounds = whole_number("rounds", rounds, 1, MAX_ROUNDS)
        return cls(rounds, bool(round_rewards), bool(observe_score))

    @property
    def needs_scores(self) -> bool:
        """If not, an episode is a plain round, for which the envs have a quicker way."""
        return self.rounds > 1 or self.observe_score

    def observation_space(self, plain: Any) -> Any:
        if not self.observe_score:
            return plain
        most = self.rounds * np.array([1] + [_WORST / _SCALE] * MAX_PLAYERS)
        low, high = np.append(plain.low, 0 * most), np.append(plain.high, most)
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))


def score_features(rounds: Ints, totals: Ints, seats: Ints, players: Ints) -> Floats:
    """[game, SCORE_SIZE], with the seats counted from the observer's."""
    steps = np.arange(MAX_PLAYERS)
    turned = np.take_along_axis(totals, (seats[:, None] + steps) % players[:, None], axis=1)
    scaled = turned * (steps < players[:, None]) / _SCALE
    return np.column_stack([rounds, scaled]).astype(np.float32)


@jit
def _add(
    games: Array,
    rows: Ints,
    rounds: int,
    round_rewards: bool,
    for_points: bool,
    current: Ints,
    totals: Ints,
    is_over: Array,
    owed: Array,
    paid: Array,
) -> None:
    for row in rows:
        game, left = games[row], rounds - current[row]
        forfeited = add_round(games, row, rounds, totals[row])
        is_over[row] = forfeited or left == 1
        for seat in range(game.players):
            paid[seat] = final_penalty(game, seat) if round_rewards else totals[row, seat]
        if round_rewards or is_over[row]:
            pay(game, for_points, 1 if round_rewards else rounds, paid)
            for seat in range(game.players):
                owed[row, seat] += paid[seat] * (left if round_rewards and forfeited else 1)


class Scores:
    """The score of a match in each row, and the rewards that it has earned."""

    def __init__(self, count: int, seats: int, options: MatchOptions, reward: str) -> None:
        self.options, self._for_points = options, reward == "points"
        #: [game]: from 0.
        self.round, self.is_over = np.zeros(count, np.int64), np.zeros(count, bool)
        #: [game, seat]: the penalties of the finished rounds.
        self.totals = np.zeros((count, seats), np.int64)
        self._owed = np.zeros((count, seats))

    def advance(self, rows: Ints) -> None:
        """On to the next round, or where a match is over to the first round of a new one."""
        new = rows[self.is_over[rows]]
        self.round[rows] += 1
        self.round[new] = self.totals[new] = self._owed[new] = self.is_over[new] = 0

    def add(self, states: Array, rows: Ints) -> None:
        """Count the rounds that have just ended."""
        rules = self.options.rounds, self.options.round_rewards, self._for_points
        paid = np.zeros(self.totals.shape[1])
        _add(states, rows, *rules, self.round, self.totals, self.is_over, self._owed, paid)

    def take_rewards(self, rows: Ints) -> Array:
        """[rows, seat]: what was earned since the last call."""
        rewards = self._owed[rows]
        self._owed[rows] = 0
        return rewards

    def shown(self, observations: Array, rows: Ints, seats: Ints, states: Array) -> Array:
        """The observations of these seats, with the score if that was asked for."""
        if not self.options.observe_score:
            return observations
        score = score_features(self.round[rows], self.totals[rows], seats, states["players"][rows])
        return np.concatenate([observations, score], axis=1, dtype=np.float32)


class _Memories(Protocol):
    def forget(self, rows: Ints) -> None: ...

    def end_rounds(self, games: GameArray, rows: Ints) -> None: ...


class Matches(Scores):
    """Deals a match in each row of `games`. Match `k` is the games `k * rounds` and up.

    `lineup` is told when a round or a match has ended.
    """

    def __init__(
        self,
        games: GameArray,
        options: MatchOptions,
        reward: str = "win",
        lineup: _Memories | None = None,
    ) -> None:
        super().__init__(len(games.rows), games.seats, options, reward)
        self.games, self._lineup = games, lineup

    def rewind(self) -> None:
        """Begin again with a seed's first matches: row `i` of `n` plays `i`, `i + n` and so on."""
        self.games.rewind()
        self.games.states["number"] *= self.options.rounds
        self.is_over[:] = True

    def score(self, rows: Ints) -> None:
        self.add(self.games.states, rows)

    def deal(self, rows: Ints, key: int, numbers: Ints | None = None) -> None:
        """The next round in each row, or where a match is over the first round of a new one."""
        is_new, games, rounds = self.is_over[rows], self.games, self.options.rounds
        if self._lineup:
            self._lineup.end_rounds(games, rows[~is_new])
            self._lineup.forget(rows[is_new])
        if numbers is None:
            last = games.numbers(rows)
            numbers = np.where(is_new, (last // rounds + len(games.rows)) * rounds, last + 1)
        starters = np.full(len(rows), NOBODY)
        if not is_new.all():
            for kind, rules in enumerate(games.rules):
                own = ~is_new & (games.kinds(rows) == kind)
                moved_on = next_starter(rules, games.states["first_player"][rows[own]])
                starters[own] = NOBODY if moved_on is None else moved_on
        self.advance(rows)
        games.deal(rows, key, numbers, starters)

    def play(self, rows: Ints, key: int, play_on: Callable[[Ints], None]) -> Ints:
        """Let `play_on` play as far as it can, from round to round. Returns whose match ended."""
        going = rows
        while len(going):
            play_on(going)
            if len(going := going[self.games.players(going) < 0]):
                self.score(going)
            if len(going := going[~self.is_over[going]]):
                self.deal(going, key)
        return rows[self.is_over[rows]]

    def begin(self, rows: Ints, key: int, play_on: Callable[[Ints], None]) -> Ints:
        """A new match in each row. Returns those that `play_on` has played to their end."""
        self.is_over[rows] = True
        self.deal(rows, key)
        return self.play(rows, key, play_on)

    def deal_again(self, rows: Ints, key: int) -> None:
        """Put matches that are over back to their start."""
        self.deal(rows, key, self.games.numbers(rows) - self.round[rows])
