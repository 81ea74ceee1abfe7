"""Named slices of a flat array of small integers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from elfer_env.core.arrays import Array


class Field(NamedTuple):
    """One named part: its values run from 0 to `high`."""

    name: str
    shape: tuple[int, ...]
    high: int
    meaning: str


class Layout:
    """The fields of an observation or state, in order. `layout["hand"]` is a slice."""

    def __init__(self, *fields: Field) -> None:
        self.fields = fields
        self._slices: dict[str, slice] = {}
        self.size = 0
        for field in fields:
            start, self.size = self.size, self.size + int(np.prod(field.shape))
            self._slices[field.name] = slice(start, self.size)
        self.high = np.concatenate([np.full(f.shape, f.high, np.int8).ravel() for f in fields])

    def __getitem__(self, name: str) -> slice:
        return self._slices[name]

    def __iter__(self) -> Iterator[Field]:
        return iter(self.fields)

    def offset(self, name: str) -> int:
        return int(self[name].start)

    def split(self, array: Array) -> dict[str, Array]:
        """Views of `array` [..., size] by field name, each in its field's shape."""
        batch = array.shape[:-1]
        return {f.name: array[..., self[f.name]].reshape((*batch, *f.shape)) for f in self}

    def space(self) -> spaces.Space[Any]:
        return spaces.Box(np.zeros_like(self.high), self.high, dtype=np.int8)

    def markdown(self, first: int = 0) -> str:
        """The table in the docs, from field number `first` on."""
        lines = ["| index | name | shape | values | meaning |", "| --- " * 5 + "|"]
        for f in self.fields[first:]:
            start, last = self[f.name].start, self[f.name].stop - 1
            index = f"{start}–{last}" if last > start else start
            shape = " × ".join(map(str, f.shape)) or "1"
            lines.append(f"| {index} | `{f.name}` | {shape} | 0–{f.high} | {f.meaning} |")
        return "\n".join(lines)
