"""What the compact encoding and the scripted agents both read from the fields of an observation."""

from collections.abc import Mapping
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from elfer_env.core.cards import CARDS, NUMBERS
from elfer_env.jax.cardset import behind, from_plane, neighbours, same_colours, size, trailing_ones

#: The fields of one `v0` observation, by name.
Seen: TypeAlias = Mapping[str, Array]


def half_rows(seen: Seen) -> tuple[Array, Array]:
    """[down or up, card]: how many unlaid cards follow it, and as bits those that are held."""
    reach = trailing_ones(behind(from_plane(seen["deck"]) & ~from_plane(seen["table"])))
    return reach, behind(from_plane(seen["hand"])) & (1 << reach) - 1


def left_over(seen: Seen) -> Array:
    """How many cards of the hand cannot be laid in this turn."""
    hand, fits, table = (from_plane(seen[name]) for name in ("hand", "fits", "table"))
    starters = hand & fits & ~same_colours(table)  # of which one starts each colour
    reached = hand & fits & ~starters | starters & -starters
    for _ in range(NUMBERS - 1):
        reached |= neighbours(reached) & hand
    return size(hand & ~reached)


def unseen_sums(seen: Seen) -> list[Array]:
    """In `ratefix`: the count of the unseen cards, the sum of their numbers, and of the squares."""
    numbers = np.arange(CARDS) % NUMBERS + 1
    return [jnp.where(seen["seen"], 0, numbers**power).sum(dtype=jnp.int32) for power in range(3)]


def expected_total(seen: Seen) -> Array:
    """Of the next trick, rounded."""
    count, total, _ = unseen_sums(seen)
    return (2 * total * seen["players"] + count) // (2 * count)
