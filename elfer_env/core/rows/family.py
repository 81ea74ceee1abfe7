"""The row games as a family."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from elfer_env.core import cards
from elfer_env.core.arrays import State
from elfer_env.core.bits.cardset import from_slot, to_slot
from elfer_env.core.cards import ACTIONS, CARDS, DRAW
from elfer_env.core.family import Family
from elfer_env.core.history import Move
from elfer_env.core.rows import compact, engine, observation, refusals
from elfer_env.core.state import DEAL_FIELDS, MAX_PLAYERS, SET, TURN_FIELDS, as_dealt

if TYPE_CHECKING:
    from elfer_env.core.game import Game
    from elfer_env.core.rules import Rules

_SET_PER_SEAT = (np.int64, (MAX_PLAYERS, 2))

# What every step reads comes first, to share cache lines.
_FIELDS: list[Any] = [
    *TURN_FIELDS,
    ("has_laid", np.bool_),  # in this turn
    ("pile_size", np.int8),
    ("variant", np.int8),
    ("eleven_opens", np.bool_),
    ("first_card_sets_number", np.bool_),
    ("play_on_after_draw", np.bool_),
    ("draw_limit", np.int8),
    ("table", *SET),
    ("fits", *SET),
    ("hands", *_SET_PER_SEAT),
    ("starting_cards", *SET),  # as the variant has them
    ("starters", *SET),  # as this round has them
    ("drawn", *SET),  # went from the pile straight to the table
    ("lacks", *_SET_PER_SEAT),  # what everyone knows that a seat does not hold
    ("laid_by", np.int8, (CARDS,)),  # a seat, or NOBODY
    ("waiting", np.int8, (CARDS,)),
    *DEAL_FIELDS,
]


class _Rows(Family):
    name = "the row games"
    dtype = np.dtype(_FIELDS, align=True)
    compiled = (engine, observation)
    compact = compact
    state, observation = observation.STATE, observation.OBSERVATION
    baselines = ("random", "greedy", "blocker")
    penalty = "penalty"
    in_turns = sees_own_hand = True

    action_name = staticmethod(cards.action_name)
    parse_action = staticmethod(cards.parse_action)
    why_illegal = staticmethod(refusals.why_illegal)

    def fixed_fields(self, rules: "Rules", place: int) -> dict[str, Any]:
        return {
            "variant": place,
            "eleven_opens": rules.setup.eleven_opens,
            "first_card_sets_number": rules.setup.first_card_sets_number,
            "play_on_after_draw": rules.play_on_after_draw,
            "draw_limit": rules.setup.draw_limit,
            "starting_cards": to_slot(rules.cards_numbered(rules.setup.starting_numbers)),
        }

    def actions(self, players: int) -> range:
        return range(ACTIONS)

    def compact_actions(self, rules: "Rules") -> int:
        """The variant's usual number, unless a deck of one's own offers more cards at once."""
        setup, (low, high) = rules.setup, rules.numbers
        hand = max(rules.hand_size, *setup.hand_sizes.values())
        starters = min(len(setup.starting_numbers) * setup.colours, hand)
        ends = sum((n > low) + (n < high) for n in map(cards.number_of, rules.laid_out))
        return 1 + max(compact.SLOTS, starters, ends)

    def most_compact_actions(self, players: int) -> int:
        return 1 + max(cards.NUMBERS, CARDS // players)

    def hands(self, game: State) -> tuple[tuple[int, ...], ...]:
        return tuple(map(from_slot, game["hands"][: game["players"]]))

    def table(self, game: State) -> tuple[int, ...]:
        return from_slot(game["table"])

    def pile(self, game: State) -> tuple[int, ...]:
        pile = as_dealt(game)[-1]
        return pile[len(pile) - game["pile_size"] :]

    def remaining(self, hand_size: int, pile_size: int) -> str:
        return f"pile {pile_size}"

    def move(self, game: "Game", action: int) -> Move:
        player, pile = game.current_player, game.pile if action == DRAW else ()
        game.apply(action)
        if action != DRAW:
            return Move(player, action, action if action < CARDS else None)
        *kept, last = pile[: len(pile) - len(game.pile)]
        if last in game.table:
            return Move(player, action, last, tuple(kept))
        return Move(player, action, None, (*kept, last))

    def seen_by(self, moves: Sequence[Move], seat: int, players: int) -> list[Move]:
        return [move.seen_by(seat) if move.kept else move for move in moves]


ROWS = _Rows()
