"""The rules of the row games, as in `core/rows/engine.py`. A step has no branches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from elfer_env.core.cards import CARDS, COLOURS, DRAW, MAX_PLAYERS, NUMBERS
from elfer_env.core.common.state import NOBODY
from elfer_env.core.rules import Rules
from elfer_env.core.variants import variants_of
from elfer_env.jax.cardset import (
    as_plane,
    constant,
    first_colour,
    neighbours,
    only,
    same_colours,
    same_number,
    size,
)


class Game(NamedTuple):
    #: Seat 0's cards, seat 1's, ..., then the pile, top first.
    shuffled: Array
    pile_size: Array
    player: Array
    has_laid: Array
    #: Card sets. `lacks` is what everyone knows that a seat does not hold.
    table: Array
    starters: Array
    drawn: Array
    hands: Array
    lacks: Array
    #: [card]
    laid_by: Array
    waiting: Array


def where(condition: Array, one: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), one, other)


def start(rules: Rules, shuffled: Array, first_player: Array, lots: Array) -> tuple[Game, Array]:
    """Deal the shuffled cards. False if nobody can open, and they must be shuffled again."""
    dealt = rules.players * rules.hand_size
    hands = only(shuffled[:dealt].reshape(rules.players, -1)).sum(axis=1, dtype=jnp.int32)
    starters, can_open = constant(rules.cards_numbered(rules.setup.starting_numbers)), jnp.bool(1)
    if rules.setup.eleven_opens:
        eleven = first_colour(hands.sum(axis=0) & starters)
        first_player, can_open = (hands & eleven).any(axis=1).argmax(), eleven.any()
    game = Game(
        shuffled=shuffled,
        pile_size=jnp.int32(len(shuffled) - dealt),
        player=jnp.int32(first_player),
        has_laid=jnp.bool(0),
        table=constant(rules.laid_out),
        starters=starters,
        drawn=constant([]),
        hands=hands,
        lacks=jnp.zeros_like(hands),
        laid_by=jnp.full(CARDS, NOBODY, jnp.int8),
        waiting=jnp.zeros(CARDS, jnp.int8),
    )
    return game, can_open


def fitting(rules: Rules, game: Game) -> Array:
    """A card fits next to a neighbour, or if it starts its colour's row."""
    starts_a_row = game.starters & ~same_colours(game.table)
    return (neighbours(game.table) | starts_a_row) & constant(rules.deck) & ~game.table


def mask(rules: Rules, game: Game) -> Array:
    cards = game.hands[game.player] & fitting(rules, game)
    if rules.setup.eleven_opens:  # red before yellow, green and blue
        cards = jnp.where(game.table.any(), cards, first_colour(cards))
    is_stuck = ~game.has_laid & ~cards.any()  # whoever can lay must
    ends, draws = game.has_laid | is_stuck & (game.pile_size == 0), is_stuck & (game.pile_size > 0)
    return jnp.concatenate([as_plane(cards), jnp.stack([ends, draws])])


def is_over(rules: Rules, game: Game) -> Array:
    return ~game.hands.any(axis=1).all()


def _own(game: Game) -> Array:
    """[seat, 1]: which is to move."""
    return jnp.arange(len(game.hands))[:, None] == game.player


def _draw(rules: Rules, game: Game, is_drawing: Array) -> tuple[Game, Array]:
    """Take cards one by one, up to the limit. Returns the first that fits, or else CARDS."""
    fits, found, kept, left = fitting(rules, game), jnp.int32(CARDS), constant([]), game.pile_size
    for _ in range(rules.setup.draw_limit):
        takes = is_drawing & (left > 0) & (found == CARDS)
        top = game.shuffled[len(game.shuffled) - jnp.maximum(left, 1)]
        card = jnp.where(takes, top.astype(jnp.int32), CARDS)
        found, left = jnp.where((only(card) & fits).any(), card, found), left - takes
        kept |= only(card) & ~fits
    return game._replace(
        pile_size=left,
        drawn=game.drawn | only(found),
        hands=game.hands | kept * _own(game),
        # A kept card may be any that does not fit now.
        lacks=jnp.where(_own(game) & kept.any(), fits, game.lacks),
    ), found


def _lay(rules: Rules, game: Game, card: Array) -> Game:
    """Put a card on the table. A number that is no card changes nothing."""
    fitted, is_first = fitting(rules, game), ~game.table.any() & (card < CARDS)
    if rules.setup.first_card_sets_number:
        game = game._replace(starters=jnp.where(is_first, same_number(card), game.starters))
    if rules.setup.eleven_opens:  # everyone sees that no higher-ranking 11 was dealt
        are_higher = is_first & (jnp.arange(len(COLOURS)) < card // NUMBERS)
        game = game._replace(lacks=game.lacks | same_number(card) * are_higher)
    game = game._replace(table=game.table | only(card), hands=game.hands & ~only(card))
    no_longer = fitted & ~fitting(rules, game) & ~game.table
    return game._replace(
        laid_by=jnp.where(jnp.arange(CARDS) == card, game.player.astype(jnp.int8), game.laid_by),
        waiting=jnp.where(as_plane(no_longer), 0, game.waiting),
    )


def apply(rules: Rules, game: Game, action: Array) -> Game:
    """Play a legal action. The round's first card ends the turn."""
    was_stuck, was_empty = (action >= CARDS) & ~game.has_laid, ~game.table.any()
    game = game._replace(lacks=game.lacks | fitting(rules, game) * (_own(game) & was_stuck))
    game, drawn = _draw(rules, game, action == DRAW)
    game = _lay(rules, game, jnp.minimum(action, drawn))
    may_go_on = (action < CARDS) | (drawn < CARDS) & rules.play_on_after_draw
    return end_turn(rules, game, (was_empty | ~may_go_on) & game.hands[game.player].any())


def end_turn(rules: Rules, game: Game, ends_turn: Array) -> Game:
    """If it does not end, the player has just laid a card."""
    has_waited = as_plane(fitting(rules, game) * ends_turn) & (game.waiting < 127)
    return game._replace(
        player=(game.player + ends_turn) % rules.players,
        has_laid=~ends_turn,
        waiting=game.waiting + has_waited,
    )


def penalties(rules: Rules, game: Game) -> Array:
    """The sum of the numbers left in each hand."""
    return (as_plane(game.hands) * (np.arange(CARDS) % NUMBERS + 1)).sum(axis=1)


def points(rules: Rules) -> np.ndarray:
    """The reward for each penalty, up to the worst."""
    return -np.arange(sum(card % NUMBERS + 1 for card in rules.deck) + 1) / 100


def counted_from(seat: Array, seats: Array, players: int) -> Array:
    """1 + each seat as counted from the observer's, or 0 for NOBODY."""
    own = seat.astype(jnp.int8)
    return jnp.where(seats == NOBODY, 0, seats - own + 1 + (seats < own) * np.int8(players))


def observe(rules: Rules, game: Game, seat: Array) -> dict[str, Array | int]:
    """Of other hands and the pile it reads only the sizes."""
    order, empty = (seat + jnp.arange(rules.players)) % rules.players, MAX_PLAYERS - rules.players
    return {
        "hand": as_plane(game.hands[seat]),
        "table": as_plane(game.table),
        "fits": as_plane(fitting(rules, game)),
        "deck": as_plane(constant(rules.deck)),
        "drawn": as_plane(game.drawn),
        "laid_by": counted_from(seat, game.laid_by, rules.players),
        "waiting": game.waiting,
        "lacks": as_plane(jnp.pad(game.lacks[order] & ~game.table, ((0, empty), (0, 0)))),
        "hand_sizes": jnp.pad(size(game.hands)[order], (0, empty)),
        "pile_size": game.pile_size,
        "turn": (game.player - seat) % rules.players,
        "has_laid": game.has_laid,
        "players": rules.players,
        "variant": variants_of(rules.family).index(rules.variant),
        "play_on_after_draw": rules.play_on_after_draw,
    }


def reveal(rules: Rules, game: Game) -> dict[str, Array]:
    """What the state has beyond the observation of the seat to move."""
    holders = 1 + (jnp.arange(rules.players) - game.player) % rules.players
    places = 1 + jnp.arange(len(game.shuffled)) - (len(game.shuffled) - game.pile_size)
    return {
        "holder": (as_plane(game.hands) * holders[:, None]).sum(axis=0),
        "pile_place": jnp.zeros(CARDS, int).at[game.shuffled].set(places.clip(0)),
        "player": game.player,
    }
