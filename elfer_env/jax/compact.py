"""The compact encoding, as each family's `compact.py` in `core/` defines it.

Those round from float64, so a few columns here are computed in it too, to have the same bits.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from elfer_env.core.cards import (
    CALLS,
    CARDS,
    DRAW,
    END_TURN,
    MAX_PLAYERS,
    NUMBERS,
    SILENT,
    WITH_CALLS,
)
from elfer_env.core.common.state import BOUND, NO_MOVE
from elfer_env.core.encoding import compact_actions
from elfer_env.core.partners import compact as partners
from elfer_env.core.ratefix import compact as ratefix
from elfer_env.core.rows.compact import SLOT, SLOTS, WHOLE
from elfer_env.core.rules import Rules
from elfer_env.jax.cardset import gaps, trailing_ones
from elfer_env.jax.features import Seen, expected_total, half_rows, left_over, unseen_sums


def moves(rules: Rules, seen: Seen) -> Array:
    """[compact action]: the `v0` action that it stands for, or NO_MOVE."""
    if not rules.is_row_game:
        guesses = jnp.array(rules.family.actions(rules.players), jnp.int32)
        offsets = guesses - expected_total(seen)
        return guesses[jnp.argsort(2 * abs(offsets) - (offsets > 0))]
    reach, own = half_rows(seen)
    needed = jnp.minimum(gaps(own).sum(axis=0), 9)
    rank = (seen["hand"] * jnp.int32(10) + needed) * NUMBERS + NUMBERS - reach.sum(axis=0)
    is_stuck = ~(seen["hand"] & seen["fits"]).any() & (seen["has_laid"] == 0)
    other = jnp.where(is_stuck & (seen["pile_size"] > 0), DRAW, END_TURN)
    if rules.setup.partners:
        fits = seen["fits"].reshape(-1, NUMBERS)
        halves = jnp.stack([fits * (np.arange(NUMBERS) < 11), fits * (np.arange(NUMBERS) >= 11)], 1)
        cards = (halves.argmax(axis=2) + NUMBERS * np.arange(len(fits))[:, None]).ravel()
        slots = jnp.where(halves.any(axis=2).ravel(), cards, NO_MOVE)
        return jnp.concatenate([other[None], slots, jnp.arange(SILENT, WITH_CALLS)])
    # Among equals, the lowest card comes first.
    ranks, cards = lax.top_k(jnp.float32(rank * seen["fits"]), compact_actions(rules) - 1)
    return jnp.append(other, jnp.where(ranks > 0, cards, NO_MOVE))


def encode(rules: Rules, seen: Seen, slots: Array) -> Array:
    """`slots` are its `moves`."""
    if not rules.is_row_game:
        return _ratefix(rules, seen)
    cards = slots[1 : 1 + SLOTS]
    if not rules.setup.partners:
        return _rows(seen, cards)
    low = cards[::2].repeat(2)
    is_eleven = (low >= 0) & (low % NUMBERS == 10)
    sides = np.arange(2)[:, None] == np.arange(SLOTS) % 2
    shared = _rows(seen, jnp.where(is_eleven, low, cards), sides, is_eleven)
    calls = 2 * (seen["calls"][:, None] == 1 + np.arange(len(CALLS)))
    own = {
        "calls": calls,
        "out": seen["hand_sizes"][1 : rules.players] == 0,
        "calling": 2 * seen["calling"],
    }
    return jnp.concatenate([shared, *_in_order(partners.WHOLE, own)])


def _in_order(layout: Any, columns: Mapping[str, Any]) -> list[Array]:
    names = sorted(columns, key=lambda name: getattr(layout, name))
    return [jnp.asarray(columns[name], jnp.float32).ravel() for name in names]


def _halved(count: Array) -> Array:
    return jnp.minimum(count, 2 * BOUND) / 2


def _rows(seen: Seen, cards: Array, sides: Any = True, starts_row: Any = False) -> Array:
    """`sides` [down or up, slot] are the half-rows that count, if not all do."""
    exists, cards = cards >= 0, cards.clip(0, CARDS - 1)
    held = seen["hand"][cards].astype(jnp.int32) * exists
    reach, own = (each[:, cards] * exists * sides for each in half_rows(seen))  # [down or up, slot]
    foreign = own ^ (1 << reach) - 1
    needed = (own != 0) * (1 - held + gaps(own))
    beyond_own = (reach > 0) * (1 - held + lax.population_count(foreign) - needed)
    spare, needed = trailing_ones(jnp.where(held, own, foreign)), needed.sum(axis=0)
    most = jnp.maximum((held * needed).max(), 1)
    spare_in_order = ((1 - held) * spare).T.ravel()
    with jax.enable_x64():
        total = jnp.zeros((), jnp.float64)
        for each in spare_in_order.astype(jnp.float64) / 6:
            # On a GPU, the compiler would leave out a cast to float32 and back.
            total = lax.reduce_precision(total + each, exponent_bits=8, mantissa_bits=23)
        foreign_spare = total.astype(jnp.float32)
        of_most = ((2 * held * needed).astype(jnp.float64) / most).astype(jnp.float32)
    slot = {
        "held": exists * (2 * held - 1),
        "next_held": ((own & 1) - (foreign & 1)).sum(axis=0),
        "own": _halved(lax.population_count(own).sum(axis=0)),
        "needed": _halved(needed),
        "needs_any": needed > 0,
        "needed_of_most": of_most,
        "beyond_own": _halved(beyond_own.sum(axis=0)),
        "opens": ((reach > 0) & (spare == 0)).any(axis=0),
        "starts_row": (reach > 0).all(axis=0) | starts_row,
    }
    sizes, left = seen["hand_sizes"], left_over(seen)
    whole = {
        "slots": jnp.stack(_in_order(SLOT, slot), axis=1),
        "hand_sizes": sizes / 16,
        "pile": seen["pile_size"] / 16,
        "no_pile": seen["pile_size"] == 0,
        "has_laid": 2 * seen["has_laid"],
        "can_finish": 3 * (left == 0),
        "left_over": left / 16,
        "play_on": seen["play_on_after_draw"],
        "needed": jnp.minimum(needed.sum() / 16, BOUND),
        "wanted": jnp.minimum(((foreign != 0) * (held + gaps(foreign))).sum() / 16, BOUND),
        "own_spare": _halved((held * spare).sum()),
        "foreign_spare": jnp.minimum(foreign_spare, BOUND),
        "lead": ((sizes[1] - sizes[0]) / 4).clip(-3, 3),
        "choices": jnp.minimum((seen["hand"] & seen["fits"]).sum() / 4, BOUND),
        "most_needed": most / 4,
    }
    return jnp.concatenate(_in_order(WHOLE, whole))


def _ratefix(rules: Rules, seen: Seen) -> Array:
    players, middle, sums = rules.players, expected_total(seen), unseen_sums(seen)
    lead = (seen["won"][0] - seen["won"][1:]) * (np.arange(1, MAX_PLAYERS) < players)
    guesses = jnp.where(seen["guesses"], ((seen["guesses"] - middle) / 8).clip(-1, 1), 0)
    with jax.enable_x64():
        count, total, squares = (each.astype(jnp.float64) for each in sums)
        whole = {
            "rounded_off": 2 * (total * players - middle * count) / count,
            "mean": (total - 10.5 * count) / count / 2,
            "spread": jnp.sqrt(squares * count - total**2) / count / 6,
            "tricks_left": seen["tricks_left"].astype(jnp.float64) / 10,
            "players": players / MAX_PLAYERS,
            "lead": lead.astype(jnp.float64) / players / 4,
            "guesses": guesses,
        }
        columns = _in_order(ratefix.WHOLE, whole)
    return jnp.concatenate(columns)
