"""Words for why the engine refused an action."""

from elfer_env.core.arrays import State
from elfer_env.core.cards import DRAW, END_TURN, SILENT, action_name, card_name, colour_of
from elfer_env.core.compiled.cardset import from_slot
from elfer_env.core.rules import Rules
from elfer_env.errors import quoted


def why_illegal(rules: Rules, game: State, action: int) -> str:
    if not 0 <= action < rules.actions:
        known = "0 to 79 lay a card, 80 is END_TURN and 81 is DRAW"
        calls = "; 82 is SILENT and 83 to 90 are the calls" if rules.setup.partners else ""
        return f"{quoted(action)} is no action: {known}{calls}"
    return f"{action_name(action)} is illegal: {_reason(rules, game, action)}"


def _reason(rules: Rules, game: State, action: int) -> str:
    player = f"player {game['player']}"
    hand, fits = from_slot(game["hands"][game["player"]]), from_slot(game["fits"])
    table, held = from_slot(game["table"]), [card_name(card) for card in hand if card in fits]
    if rules.setup.partners and game["calling"]:
        return f"the turn is over, and {player} must call or stay SILENT"
    if action >= SILENT:
        return f"{player} calls only when the turn is over"
    if rules.setup.eleven_opens and not table:
        return f"{player} must open with {held[0]}"
    if action == DRAW and game["has_laid"]:
        return f"{player} has already laid a card in this turn"
    if action in (DRAW, END_TURN):
        if held:
            return f"{player} holds a card that fits ({', '.join(held)}) and must lay one"
        if action == DRAW:
            return "the pile is empty, so pass with END_TURN"
        return f"{player} must DRAW"
    if action in table:
        return "it is already on the table"
    if action not in rules.deck:
        return "it is not in this game's deck"
    if action not in hand:
        return f"{player} does not hold it"
    row = [card_name(card) for card in fits if colour_of(card) == colour_of(action)]
    return f"it does not fit; its colour takes {' or '.join(row)} next"
