"""A game's whole state as one NumPy record: its rules, its cards and its random generator."""

import functools
from typing import Any

import numpy as np

from elfer_env.core.arrays import Array
from elfer_env.core.cards import CARDS, NUMBERS
from elfer_env.core.cardset import to_slot
from elfer_env.core.rules import MAX_PLAYERS, ROW_GAMES, Rules

NOBODY = -1

_SET = (np.int64, (2,))
_SET_PER_SEAT = (np.int64, (MAX_PLAYERS, 2))

_TURN: list[Any] = [
    ("players", np.int8),
    ("player", np.int8),  # whose turn it is
    ("first_player", np.int8),
    ("over", np.bool_),
    ("forfeited", np.int8),  # the seat that ended the round with an illegal action, or NOBODY
    ("hand_size", np.int8),  # as dealt
    ("shuffled_size", np.int8),
]
_DEAL: list[Any] = [
    ("deck", *_SET),
    ("laid_out", *_SET),
    ("number", np.int64),  # which of its seed's games this is
    ("rng", np.uint64, (1,)),
    ("shuffled", np.int8, (CARDS,)),  # seat 0's cards, seat 1's, ..., then the pile, top first
]

# What every step reads comes first, to share cache lines.
ROW_STATE = np.dtype(
    [
        *_TURN,
        ("has_laid", np.bool_),  # in this turn
        ("pile_size", np.int8),
        ("variant", np.int8),
        ("eleven_opens", np.bool_),
        ("first_card_sets_number", np.bool_),
        ("play_on_after_draw", np.bool_),
        ("draw_limit", np.int8),
        ("table", *_SET),
        ("fits", *_SET),
        ("hands", *_SET_PER_SEAT),
        ("starting_cards", *_SET),  # as the variant has them
        ("starters", *_SET),  # as this round has them
        ("drawn", *_SET),  # went from the pile straight to the table
        ("lacks", *_SET_PER_SEAT),  # what everyone knows that a seat does not hold
        ("laid_by", np.int8, (CARDS,)),  # a seat, or NOBODY
        ("waiting", np.int8, (CARDS,)),
        *_DEAL,
    ],
    align=True,
)

RATEFIX_STATE = np.dtype(
    [
        *_TURN,
        ("trick", np.int8),
        ("sealed", np.int8, (MAX_PLAYERS,)),  # this trick's guesses
        ("shown", np.int8, (MAX_PLAYERS,)),  # the last trick's
        ("won", np.int8, (MAX_PLAYERS,)),
        ("taken_by", np.int8, (CARDS,)),  # a seat, or NOBODY
        ("lots", np.int8, (NUMBERS,)),  # one a trick, drawn with the deal
        *_DEAL,
    ],
    align=True,
)


def from_bytes(data: bytes | bytearray, rules: Rules) -> Array:
    """States in memory of their own. Much faster than NumPy's copy, which goes field by field."""
    return np.frombuffer(bytearray(data), ROW_STATE if rules.is_row_game else RATEFIX_STATE)


@functools.cache
def undealt(rules: Rules) -> bytes:
    """The state of a game that knows its rules and waits for its deal."""
    values: dict[str, Any] = {
        "players": rules.players,
        "hand_size": rules.hand_size,
        "shuffled_size": len(rules.deck) - len(rules.laid_out),
        "deck": to_slot(rules.deck),
        "laid_out": to_slot(rules.laid_out),
    }
    if rules.is_row_game:
        values |= {
            "variant": ROW_GAMES.index(rules.variant),
            "eleven_opens": rules.setup.eleven_opens,
            "first_card_sets_number": rules.setup.first_card_sets_number,
            "play_on_after_draw": rules.play_on_after_draw,
            "draw_limit": rules.setup.draw_limit,
            "starting_cards": to_slot(rules.cards_numbered(rules.setup.starting_numbers)),
        }
    state = np.zeros(1, ROW_STATE if rules.is_row_game else RATEFIX_STATE)
    for name, value in values.items():
        state[name] = value
    return bytes(state.view(np.uint8))
