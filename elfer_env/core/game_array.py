"""Many games in one array, of which any rows can be dealt, shown and played."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.core import kernels
from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.refusals import why_illegal
from elfer_env.core.rounds import observation_layout, state_layout
from elfer_env.core.rules import Rules
from elfer_env.core.state import NOBODY, from_bytes, undealt
from elfer_env.errors import ElferError, IllegalActionError, whole_number

MAX_GAMES = 2_000_000


def as_actions(actions: Any, count: int) -> Ints:
    """`count` whole numbers as the kernels take them."""
    try:
        array = np.asarray(actions)
    except (TypeError, ValueError) as error:
        raise IllegalActionError(f"actions must be an array of whole numbers: {error}") from None
    if array.shape != (count,):
        raise IllegalActionError(f"expected {count} actions, one a game, not shape {array.shape}")
    if array.dtype.kind not in "iu":
        raise IllegalActionError(f"actions must be whole numbers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)


class GameArray:
    """The store behind the batch envs and the arena. Row `i` has rules `i % len(rules)`."""

    def __init__(self, rules: Sequence[Rules], count: int) -> None:
        count = whole_number("num_envs", count, 1, MAX_GAMES)
        if not rules or not all(isinstance(each, Rules) for each in rules):
            raise ElferError("rules must be a Rules, such as Rules(players=4), or a list of them")
        if len({(each.is_row_game, each.actions) for each in rules}) > 1:
            raise ElferError("a batch can mix row games, but not ratefix with other rules")
        self.rules = tuple(rules)
        self.seats = max(each.players for each in rules)
        self.observation_size = observation_layout(rules[0]).size
        self.actions = rules[0].actions
        cycle = b"".join(map(undealt, rules))
        self.states = from_bytes(cycle * -(-count // len(rules)), rules[0])[:count]
        self.rows = np.arange(count)

    def players(self, rows: Ints) -> Ints:
        """Whose turn it is."""
        return self.states["player"][rows].astype(np.int64)

    def are_over(self, rows: Ints) -> Array:
        return self.states["over"][rows]

    def deal(self, rows: Ints, key: int, numbers: Ints, first_players: Ints | None = None) -> None:
        firsts = np.full(len(rows), NOBODY) if first_players is None else first_players
        kernels.deal(self.states, rows, key, numbers, firsts)

    def check(self, rows: Ints, actions: Ints) -> None:
        """Raise for the first illegal action."""
        index = kernels.first_illegal(self.states, rows, actions)
        if index >= 0:
            row = rows[index]
            rules = self.rules[row % len(self.rules)]
            reason = why_illegal(rules, self.states[row], int(actions[index]))
            raise IllegalActionError(f"game {row}: {reason}")

    def apply(self, rows: Ints, actions: Ints) -> None:
        """Play one action in each row. An illegal one forfeits."""
        kernels.apply(self.states, rows, actions)

    def play_forced(self, rows: Ints, except_seats: Ints | None = None) -> None:
        seats = np.full(len(rows), NOBODY) if except_seats is None else except_seats
        kernels.play_forced(self.states, rows, seats)

    def observe(self, rows: Ints, seats: Ints) -> tuple[Bytes, Bytes]:
        """Observations [rows, size] and masks [rows, actions]."""
        observations = np.empty((len(rows), self.observation_size), np.int8)
        masks = np.empty((len(rows), self.actions), np.int8)
        kernels.look(self.states, rows, seats, observations, masks)
        return observations, masks

    def state(self, rows: Ints) -> Bytes:
        out = np.empty((len(rows), state_layout(self.rules[0]).size), np.int8)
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
