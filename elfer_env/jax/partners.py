"""What `partners` adds to the rules in `rows.py`, as in `core/partners/engine.py`."""

from collections import namedtuple
from typing import Any

import jax.numpy as jnp
from jax import Array

from elfer_env.core.cards import CALLS, SILENT
from elfer_env.core.rules import Rules
from elfer_env.jax import rows

Game: Any = namedtuple("Game", [*rows.Game._fields, "calls", "calling"])  # type: ignore[misc]

penalties, points, reveal = rows.penalties, rows.points, rows.reveal


def start(rules: Rules, *deal: Array) -> tuple[Any, Array]:
    game, can_open = rows.start(rules, *deal)
    return Game._make([*game, jnp.zeros(rules.players, jnp.int8), jnp.bool(0)]), can_open


def mask(rules: Rules, game: Any) -> Array:
    calls = jnp.full(1 + len(CALLS), game.calling)
    return jnp.concatenate([rows.mask(rules, game) & ~game.calling, calls])


def is_over(rules: Rules, game: Any) -> Array:
    has_cards: Array = game.hands.any(axis=1)[jnp.array(rules.sides)].any(axis=1)
    return ~has_cards.all()


def apply(rules: Rules, game: Any, action: Array) -> Any:
    """Play a legal action. A turn is followed by a call, unless its player has gone out."""
    seat, was_call = game.player, game.calling
    played = rows.apply(rules, game, action)
    is_out = ~played.hands[seat].any() & ~was_call
    is_skipped = is_out & ~is_over(rules, played)
    ended = rows.end_turn(rules, played, is_skipped)
    game = rows.where(was_call, game, rows.where(is_skipped, ended, played))
    others = (seat + jnp.arange(1, rules.players)) % rules.players
    call = jnp.where(was_call, action - SILENT, game.calls[seat] * ~is_out)
    return game._replace(
        player=jnp.where(
            was_call | is_skipped, others[game.hands[others].any(axis=1).argmax()], seat
        ),
        calls=jnp.where(jnp.arange(rules.players) == seat, call.astype(jnp.int8), game.calls),
        calling=~was_call & (played.player != seat),
    )


def observe(rules: Rules, game: Any, seat: Array) -> dict[str, Array | int]:
    calls = game.calls[(seat + jnp.arange(rules.players)) % rules.players]
    return rows.observe(rules, game, seat) | {"calls": calls, "calling": game.calling}
