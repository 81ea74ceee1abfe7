"""The families of games, and from rules or observations to the right one."""

import functools

import numpy as np

from elfer_env.core.arrays import Array, State
from elfer_env.core.common.family import Family
from elfer_env.core.common.state import NO_MOVE
from elfer_env.core.compiled.cardset import to_slot
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.ratefix.family import RATEFIX
from elfer_env.core.rows import refusals
from elfer_env.core.rows.family import ROWS
from elfer_env.core.rules import Rules
from elfer_env.core.variants import VARIANTS, variants_of
from elfer_env.errors import quoted

FAMILIES = (ROWS, RATEFIX, PARTNERS)
_BY_SHAPE: dict[tuple[int, ...], Family] = {(each.observation.size,): each for each in FAMILIES}


@functools.cache
def undealt(rules: Rules) -> bytes:
    """The state of a game that knows its rules and waits for its deal."""
    setup, state = rules.setup, np.zeros(1, rules.family.dtype)
    values = {
        "players": rules.players,
        "hand_size": rules.hand_size,
        "shuffled_size": len(rules.deck) - len(rules.laid_out),
        "deck": to_slot(rules.deck),
        "laid_out": to_slot(rules.laid_out),
    }
    if rules.is_row_game:
        values |= {
            "variant": variants_of(rules.family).index(rules.variant),
            "eleven_opens": setup.eleven_opens,
            "first_card_sets_number": setup.first_card_sets_number,
            "play_on_after_draw": rules.play_on_after_draw,
            "draw_limit": setup.draw_limit,
            "starting_cards": to_slot(rules.cards_numbered(setup.starting_numbers)),
        }
    for name, value in values.items():
        state[name] = value
    return bytes(state.view(np.uint8))


def why_illegal(rules: Rules, game: State, action: int) -> str:
    """Words for a refusal. The engine alone decides that an action is illegal."""
    if game["over"]:
        return "the round is over"
    if action == NO_MOVE:
        return "that compact action stands for no move here"
    if rules.is_row_game:
        return refusals.why_illegal(rules, game, action)
    return f"a guess must be from {rules.players} to {rules.actions - 1}, not {quoted(action)}"


def family_of(observations: Array) -> Family | None:
    """Whose observations [game, size] these are. An agent is told nothing else of the game."""
    return _BY_SHAPE.get(observations.shape[1:])


def sides_in(family: Family, observations: Array) -> Array:
    """[game]: how many sides play."""
    players = family.observation.split(observations)["players"]
    return players // (1 + VARIANTS[variants_of(family)[0]].partners)
