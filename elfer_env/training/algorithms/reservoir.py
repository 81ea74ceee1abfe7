"""Reservoir sampling, for the methods that average over their whole past."""

import numpy as np
import torch
from torch import Tensor, nn

from elfer_env.core.arrays import Array, Ints


class Reservoir(nn.Module):
    """An even sample of all the decisions that it was given. As buffers they are checkpointed.

    It has the columns `observation` and `mask`, and `action` or others like the rows in `more`.
    """

    def __init__(self, capacity: int, inputs: int, actions: int, **more: Tensor) -> None:
        super().__init__()
        self.given, self._capacity = nn.Buffer(torch.zeros((), dtype=torch.int64)), capacity
        sizes, more = {"observation": inputs, "mask": actions}, more or {"action": torch.tensor(0)}
        rows = {name: torch.zeros(size, dtype=torch.int8) for name, size in sizes.items()} | more
        self._names = [*rows]
        for name, row in rows.items():
            self.register_buffer(name, row.new_zeros(capacity, *row.shape))

    def add(self, batch: dict[str, Array], rows: Ints, rng: np.random.Generator) -> None:
        numbers = int(self.given) + np.arange(len(rows))
        drawn = np.where(numbers < self._capacity, numbers, rng.integers(numbers + 1))
        places, latest = np.unique(drawn[::-1], return_index=True)
        kept = places < self._capacity
        for name in self._names:
            column, values = self.get_buffer(name), batch[name][rows[::-1][latest[kept]]]
            column[places[kept]] = torch.from_numpy(values).to(column)
        self.given.add_(len(rows))

    def sample(self, count: int, rng: np.random.Generator) -> dict[str, Tensor]:
        """That many decisions by column, or nothing while it is empty."""
        if not (size := min(int(self.given), self._capacity)):
            return {}
        picks = torch.from_numpy(rng.integers(size, size=count)).to(self.given.device)
        return {name: self.get_buffer(name).index_select(0, picks) for name in self._names}
