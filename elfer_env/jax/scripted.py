"""The scripted agents of `agents/scripted.py`. Each takes one `v0` observation and its mask."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from elfer_env.core.cards import CARDS, END_TURN
from elfer_env.jax.cardset import gaps
from elfer_env.jax.features import Seen, expected_total, half_rows, left_over


def random(seen: Seen, mask: Array, key: Array) -> Array:
    return (mask.cumsum() > jax.random.randint(key, (), 0, mask.sum())).argmax()


def greedy(seen: Seen, mask: Array, key: Array) -> Array:
    is_card = jnp.arange(len(mask)) < CARDS
    return random(seen, mask & (is_card | ~mask[:CARDS].any()), key)


def blocker(seen: Seen, mask: Array, key: Array) -> Array:
    reach, own = half_rows(seen)
    scores = jnp.where(own, 1 + 20 * gaps(own), -5 * reach).sum(axis=0)
    card = jnp.where(mask[:CARDS], scores, -CARDS * 10).argmax()
    lays = mask[:CARDS].any() & ((seen["has_laid"] == 0) | (left_over(seen) == 0))
    return jnp.where(lays, card, END_TURN + mask[END_TURN:].argmax())


def counter(seen: Seen, mask: Array, key: Array) -> Array:
    return expected_total(seen)


SCRIPTED: dict[str, Callable[[Seen, Array, Array], Array]] = {
    each.__name__: each for each in (random, greedy, blocker, counter)
}
