"""Many games as one value, which only the package can fill and nobody can change."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from elfer_env.core.arrays import Array, Ints
from elfer_env.core.game import Game
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, quoted, whole_number

MAX_GAMES = 2_000_000
POSITIONS_VERSION = 1


class Positions:
    """Many games in one array, with all their cards, for a search to copy, load and roll out.

    They come from `BatchEnv.positions`, `resample_batch` or `Positions.from_games`, and never
    change. They have a `len`, and can be pickled. `positions[rows]` takes a slice, a mask, or
    indices with repeats, and gives `Positions` again, as it does for a single index.
    """

    #: The different rules, and [position] which of them it has.
    _rule_sets: tuple[Rules, ...]
    _kinds: Ints
    #: [position, byte]: NumPy copies these far faster than records.
    _data: Array
    #: The key of the deals, if they are a whole batch's, in its order.
    _key: int | None

    def __new__(cls, *_: object) -> Self:
        raise ElferError("Positions come from BatchEnv.positions, resample_batch or from_games")

    @classmethod
    def _of(
        cls, rule_sets: Sequence[Rules], kinds: Ints, data: Array, key: int | None = None
    ) -> Self:
        """Compiled code trusts what is in `data`, so this is for the package's own states."""
        made = object.__new__(cls)
        made._rule_sets, made._kinds, made._data = tuple(rule_sets), kinds, data
        made._key = key
        return made

    @classmethod
    def from_games(cls, games: Iterable[Game]) -> Self:
        """Copy the current position of each game.

        Args:
            games: At least one. Different row games may be mixed.

        Returns:
            One position for each, without its history.

        Raises:
            ElferError: If one is no `Game`, or `ratefix` is mixed with other rules.
        """
        games = _all_of(Game, games)
        data = [np.frombuffer(game._state.tobytes(), np.uint8)[None] for game in games]
        first = np.zeros(1, np.int64)
        return cls.concatenate(
            cls._of([game.rules], first, each) for game, each in zip(games, data, strict=True)
        )

    @classmethod
    def concatenate(cls, parts: Iterable["Positions"]) -> Self:
        """Join several `Positions` into one.

        Args:
            parts: At least one. Different row games may be mixed.

        Raises:
            ElferError: If one is no `Positions`, or `ratefix` is mixed with other rules.
        """
        parts = _all_of(Positions, parts)
        _check_count(sum(map(len, parts)))
        rule_sets = [*dict.fromkeys(rules for part in parts for rules in part._rule_sets)]
        check_mix(rule_sets)
        kinds = [np.take([*map(rule_sets.index, part._rule_sets)], part._kinds) for part in parts]
        return cls._of(rule_sets, np.concatenate(kinds), np.concatenate([p._data for p in parts]))

    def to_games(self) -> list[Game]:
        """Each position as a `Game`. Its history begins there, or in `ratefix` with the trick."""
        rows = zip(self._kinds.tolist(), self._data, *self._histories(), strict=True)
        return [
            Game._at(self._rule_sets[kind], bytes(state), bytes(start), bytes(moves).rstrip(b"\0"))
            for kind, state, start, moves in rows
        ]

    def _histories(self) -> tuple[Array, Array]:
        """Starts and moves. A history that began inside a trick would show sealed guesses."""
        family, starts = self._rule_sets[0].family, self._data.copy()
        return starts, family.take_back_sealed(starts.reshape(-1).view(family.dtype))

    def repeat(self, count: int | Ints) -> Self:
        """Each position `count` times in a row. That is one number for all, or one for each."""
        if np.shape(count) not in ((), (len(self),)):
            raise ElferError(f"expected one count or {len(self)}, not shape {np.shape(count)}")
        counts = [whole_number("count", each, 0, MAX_GAMES) for each in np.ravel(count).tolist()]
        _check_count(int(np.resize(counts, len(self)).sum()))
        return self[np.arange(len(self)).repeat(counts)]

    def __len__(self) -> int:
        return len(self._kinds)

    def __getitem__(self, rows: Any) -> Self:
        picked = np.atleast_1d(np.arange(len(self))[rows])
        if picked.ndim > 1:
            raise ElferError(f"positions take indices of one dimension, not {list(picked.shape)}")
        _check_count(len(picked))
        kinds, rule_sets = self._kinds[picked], self._rule_sets
        if len(rule_sets) > 1 and len(picked):
            used, kinds = np.unique(kinds, return_inverse=True)
            rule_sets = tuple(rule_sets[kind] for kind in used)
        return self._of(rule_sets, kinds, self._data.take(picked, axis=0))

    def __reduce__(self) -> tuple[Any, ...]:
        stored = [vars(rules) for rules in self._rule_sets], self._kinds.tolist(), bytes(self._data)
        return _unpickled, (POSITIONS_VERSION, _checksum(*stored), *stored, self._key)

    def __repr__(self) -> str:
        return f"<{len(self):,} Positions: {'; '.join(map(str, self._rule_sets))}>"


def _checksum(rule_sets: list[dict[str, Any]], kinds: list[int], data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(repr((rule_sets, kinds)).encode()))


def _unpickled(
    version: int, checksum: int, fields: Any, kinds: Any, data: Any, key: int | None = None, *_: Any
) -> Positions:
    """Pickles name this function."""
    if version != POSITIONS_VERSION:
        raise ElferError(f"these Positions have format version {version}: upgrade elfer-env")
    if checksum != _checksum(fields, kinds, data):
        raise ElferError("these Positions were damaged after they were pickled")
    rule_sets = [Rules(**each) for each in fields]
    states = np.frombuffer(data, np.uint8).reshape(-1, rule_sets[0].family.dtype.itemsize)
    return Positions._of(rule_sets, np.array(kinds, np.int64), states, key)


def _all_of(kind: type, values: Any) -> list[Any]:
    given = [*values] if isinstance(values, Iterable) else [values]
    if not given or not all(isinstance(each, kind) for each in given):
        raise ElferError(f"expected a list of at least one {kind.__name__}, not {quoted(values)}")
    return given


def _check_count(count: int) -> None:
    whole_number("the number of positions", count, 0, MAX_GAMES)


def check_mix(rule_sets: Iterable[Rules]) -> None:
    if len({(each.family, each.actions) for each in rule_sets}) > 1:
        raise ElferError("a batch can mix row games, but not ratefix or partners with other rules")


def checked_positions(positions: object) -> Positions:
    if not isinstance(positions, Positions):
        raise ElferError(f"expected Positions, not {quoted(positions)}: see Positions.from_games")
    return positions
