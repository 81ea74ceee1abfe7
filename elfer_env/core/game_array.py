"""Many games in one array, of which any rows can be dealt, shown and played."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.common import kernels
from elfer_env.core.common.families import undealt, why_illegal
from elfer_env.core.common.state import NOBODY
from elfer_env.core.decks import redeals
from elfer_env.core.game import Game
from elfer_env.core.illegal import IllegalPolicy
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, IllegalActionError, whole_number

MAX_GAMES = 2_000_000


class GameArray:
    """The store behind the batch envs and the arena. Row `i` has rules `i % len(rules)`.

    Only with `keeps_history` does it note what `game` needs.
    """

    def __init__(self, rules: Sequence[Rules], count: int, keeps_history: bool = False) -> None:
        count = whole_number("num_envs", count, 1, MAX_GAMES)
        if not rules or not all(isinstance(each, Rules) for each in rules):
            raise ElferError("rules must be a Rules, such as Rules(players=4), or a list of them")
        if len({(each.family, each.actions) for each in rules}) > 1:
            raise ElferError("a batch can mix row games, but not ratefix with other rules")
        self.rules, self.keeps_history = tuple(rules), keeps_history
        self.seats = max(each.players for each in rules)
        self.observation_size, self.actions = rules[0].family.observation.size, rules[0].actions
        cycle = b"".join(map(undealt, rules))
        self.states = rules[0].family.states(cycle * -(-count // len(rules)))[:count]
        self.rows = np.arange(count)
        longest = max(each.most_moves for each in rules)
        self._log = np.empty((count * keeps_history, 1 + longest), np.int16)
        self._dealt = np.empty((count * keeps_history, self.states.itemsize), np.uint8)
        self.rewind()

    @classmethod
    def of(cls, games: Sequence[Game]) -> Self:
        """Copies of positions under the same rules, whose histories begin there."""
        array = cls([games[0].rules], len(games), keeps_history=True)
        array.states[:] = np.concatenate([game._state for game in games])
        array._log[:, 0], array._dealt[:] = 0, array._as_bytes()
        return array

    def check_for_choices(self) -> None:
        """For callers that deal until somebody has one, which on a tiny deck would be for ever."""
        for rules in {each for each in self.rules if each.own_deck}:
            for number in redeals(rules):
                (game := Game(rules, 0, number=number)).play_forced()
                if not game.is_over:
                    break

    def players(self, rows: Ints) -> Ints:
        """Whose turn it is; negative where the round is over."""
        out = np.empty(len(rows), np.int64)
        kernels.players(self.states, rows, out)
        return out

    def numbers(self, rows: Ints) -> Ints:
        """Which of the seed's deals is being played."""
        return self.states["number"][rows]

    def rewind(self) -> None:
        """Make `deal` begin again with a seed's first games."""
        self.states["number"] = self.rows - len(self.rows)

    def deal(
        self, rows: Ints, key: int, numbers: Ints | None = None, first_players: Ints | None = None
    ) -> None:
        """Without `numbers`, row `i` of `n` gets the games `i`, `i + n` and so on."""
        numbers = self.numbers(rows) + len(self.rows) if numbers is None else numbers
        firsts = np.full(len(rows), NOBODY) if first_players is None else first_players
        kernels.deal(self.states, rows, key, numbers, firsts)
        if self.keeps_history:
            self._log[rows, 0], self._dealt[rows] = 0, self._as_bytes()[rows]

    def game(self, row: int) -> Game:
        """A copy of one game, with its history."""
        actions = self._log[row, 1 : 1 + self._log[row, 0]].astype(np.uint8).tobytes()
        now, dealt = self._as_bytes()[row].tobytes(), self._dealt[row].tobytes()
        return Game._at(self.rules[row % len(self.rules)], now, dealt, actions)

    def _as_bytes(self) -> Array:
        return self.states.view(np.uint8).reshape(len(self.rows), -1)

    def refusal(self, rows: Ints, actions: Ints) -> tuple[int, str] | None:
        """The row of the first illegal action, and the reason."""
        index = kernels.first_illegal(self.states, rows, actions)
        if index < 0:
            return None
        row, rules = int(rows[index]), self.rules[rows[index] % len(self.rules)]
        return row, why_illegal(rules, self.states[row], int(actions[index]))

    def substitute(self, rows: Ints, actions: Ints) -> Array:
        """Replace the illegal ones among `actions`, and flag them."""
        replaced = np.empty(len(rows), np.bool_)
        kernels.substitute(self.states, rows, actions, replaced)
        return replaced

    def admit(self, rows: Ints, actions: Ints, illegal: IllegalPolicy) -> Array:
        """Treat illegal actions as an env was asked to, and flag those that were replaced."""
        if illegal.substitutes:
            return self.substitute(rows, actions)
        if refusal := self.refusal(rows, actions):
            illegal.handle(IllegalActionError("game {}: {}".format(*refusal)))
        return np.zeros(len(rows), np.bool_)

    def apply(self, rows: Ints, actions: Ints) -> None:
        """Play one action in each row. An illegal one forfeits."""
        kernels.apply(self.states, rows, actions, self._log)

    def play_forced(self, rows: Ints, except_seats: Ints | None = None) -> None:
        """`except_seats` is [game], whatever the rows."""
        seats = self.rows[:0] if except_seats is None else except_seats
        kernels.play_forced(self.states, rows, seats, self._log)

    def waiting_for(self, rows: Ints, seated: Ints, agent: int) -> tuple[Ints, Ints]:
        """The rows and seats where `seated` [game, seat] has that agent to move."""
        out = np.empty((2, len(rows)), np.int64)
        count = kernels.waiting_for(self.states, rows, seated, agent, out)
        return out[0, :count], out[1, :count]

    def observe(self, rows: Ints, seats: Ints) -> tuple[Bytes, Bytes]:
        """Observations [rows, size] and masks [rows, actions]."""
        observations = np.empty((len(rows), self.observation_size), np.int8)
        masks = np.empty((len(rows), self.actions), np.int8)
        kernels.look(self.states, rows, seats, observations, masks)
        return observations, masks

    def state(self, rows: Ints) -> Bytes:
        out = np.empty((len(rows), self.rules[0].family.state.size), np.int8)
        kernels.reveal(self.states, rows, out)
        return out

    def penalties(self, rows: Ints) -> Ints:
        out = np.zeros((len(rows), self.seats), np.int64)
        kernels.penalties(self.states, rows, out)
        return out

    def rewards(self, rows: Ints, reward: str) -> Floats:
        """[rows, seats], zero for a game that is not over."""
        out = np.zeros((len(rows), self.seats), np.float32)
        kernels.rewards(self.states, rows, reward == "points", out)
        return out
