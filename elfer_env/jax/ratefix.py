"""The rules of `ratefix`, as in `core/ratefix/engine.py`. It has the functions of `rows.py`."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from elfer_env.core.cards import CARDS, MAX_PLAYERS, NUMBERS
from elfer_env.core.common.state import NOBODY
from elfer_env.core.rules import Rules
from elfer_env.jax.rows import counted_from


class Game(NamedTuple):
    #: [seat, trick]
    stacks: Array
    #: One for each trick, to break a tie.
    lots: Array
    trick: Array
    player: Array
    #: [seat]: this trick's guesses, the last trick's, and the cards taken.
    sealed: Array
    shown: Array
    won: Array
    #: [card]: a seat, or NOBODY.
    taken_by: Array


def start(rules: Rules, shuffled: Array, first_player: Array, lots: Array) -> tuple[Game, Array]:
    stacks = shuffled[: rules.players * rules.hand_size].reshape(rules.players, -1)
    zero, zeros = jnp.int32(0), jnp.zeros(rules.players, jnp.int32)
    nobody = jnp.full(CARDS, NOBODY, jnp.int8)
    return Game(stacks, lots, zero, zero, zeros, zeros, zeros, nobody), jnp.bool(1)


def mask(rules: Rules, game: Game) -> Array:
    return jnp.arange(rules.actions) >= rules.players


def is_over(rules: Rules, game: Game) -> Array:
    return game.trick == rules.hand_size


def apply(rules: Rules, game: Game, action: Array) -> Game:
    """Seal a guess. The last one turns the trick over, and the closest guess takes it."""
    seats, is_last = jnp.arange(rules.players), game.player == rules.players - 1
    sealed, cards = jnp.where(seats == game.player, action, game.sealed), game.stacks[:, game.trick]
    misses = abs(sealed - (cards.astype(jnp.int32) % NUMBERS + 1).sum())
    tied = misses == misses.min()
    taker = (tied.cumsum() > game.lots[game.trick] % tied.sum()).argmax()
    are_taken = is_last & (jnp.arange(CARDS) == cards[:, None]).any(axis=0)
    return game._replace(
        trick=game.trick + is_last,
        player=(game.player + 1) % rules.players,
        sealed=sealed * ~is_last,
        shown=jnp.where(is_last, sealed, game.shown),
        won=game.won + rules.players * (is_last & (seats == taker)),
        taken_by=jnp.where(are_taken, taker.astype(jnp.int8), game.taken_by),
    )


def penalties(rules: Rules, game: Game) -> Array:
    """The dealt cards that each seat did not take."""
    return game.stacks.size - game.won


def points(rules: Rules) -> np.ndarray:
    dealt = rules.players * rules.hand_size
    return (dealt - np.arange(dealt + 1)) / dealt


def observe(rules: Rules, game: Game, seat: Array) -> dict[str, Array | int]:
    order, empty = (seat + jnp.arange(rules.players)) % rules.players, MAX_PLAYERS - rules.players
    return {
        "seen": game.taken_by != NOBODY,
        "taken_by": counted_from(seat, game.taken_by, rules.players),
        "won": jnp.pad(game.won[order], (0, empty)),
        "guesses": jnp.pad(game.shown[order], (0, empty)),
        "tricks_left": rules.hand_size - game.trick,
        "players": rules.players,
    }


def reveal(rules: Rules, game: Game) -> dict[str, Array]:
    order = (game.player + jnp.arange(rules.players)) % rules.players
    places = (1 + jnp.arange(rules.hand_size) - game.trick).clip(0)
    holders = jnp.where(places > 0, 1 + jnp.arange(rules.players)[:, None], 0)
    return {
        "holder": jnp.zeros(CARDS, int).at[game.stacks[order]].set(holders),
        "stack_place": jnp.zeros(CARDS, int).at[game.stacks].set(places),
        "sealed": jnp.pad(game.sealed[order], (0, MAX_PLAYERS - rules.players)),
        "player": game.player,
    }
