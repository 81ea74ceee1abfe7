"""A set of cards as four integers: one for each colour, with a bit for each number."""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from elfer_env.core.cards import CARDS, COLOURS, NUMBERS

_COLOURS, _BITS = np.arange(len(COLOURS), dtype=np.int32), np.arange(NUMBERS, dtype=np.int32)


def from_plane(plane: Array) -> Array:
    """From flags [..., card]."""
    bits = plane.reshape(*plane.shape[:-1], len(COLOURS), NUMBERS).astype(jnp.int32)
    return (bits << _BITS).sum(axis=-1, dtype=jnp.int32)


def as_plane(cards: Array) -> Array:
    return (cards[..., None] >> _BITS & 1).astype(bool).reshape(*cards.shape[:-1], CARDS)


def constant(cards: Iterable[int]) -> Array:
    plane = np.isin(np.arange(CARDS), [*cards]).reshape(len(COLOURS), NUMBERS)
    return jnp.asarray(plane @ (1 << _BITS), jnp.int32)


def only(card: Array) -> Array:
    """Empty for a number that is no card."""
    return jnp.where(card[..., None] // NUMBERS == _COLOURS, same_number(card), 0)


def same_number(card: Array) -> Array:
    return jnp.ones(len(COLOURS), jnp.int32) << card[..., None].astype(jnp.int32) % NUMBERS


def same_colours(cards: Array) -> Array:
    return jnp.where(cards != 0, (1 << NUMBERS) - 1, cards)


def neighbours(cards: Array) -> Array:
    return (cards << 1 | cards >> 1) & (1 << NUMBERS) - 1


def first_colour(cards: Array) -> Array:
    """Those of the first colour that has any."""
    return jnp.where((cards != 0).argmax() == _COLOURS, cards, 0)


def size(cards: Array) -> Array:
    return lax.population_count(cards).sum(axis=-1, dtype=jnp.int32)


def behind(cards: Array) -> Array:
    """[down or up, card]: as bits, the cards of its colour that follow it, the nearest lowest."""
    mirrored = from_plane(as_plane(cards).reshape(-1, NUMBERS)[:, ::-1].ravel())
    bits = mirrored[:, None] >> NUMBERS - _BITS, cards[:, None] >> _BITS + 1
    return jnp.stack(bits).reshape(2, CARDS)


def trailing_ones(bits: Array) -> Array:
    return lax.population_count(bits & ~(bits + 1))


def gaps(bits: Array) -> Array:
    """The zeros below the highest one."""
    return 32 - lax.clz(bits) - lax.population_count(bits)
