"""Cards and actions, and their names."""

import re

from elfer_env.errors import ElferError, plain_name, quoted, whole_number

COLOURS = ("red", "yellow", "green", "blue")
NUMBERS = 20
CARDS = NUMBERS * len(COLOURS)
MAX_PLAYERS = 6

END_TURN = 80
"""The action that ends a turn, or passes."""
DRAW = 81
"""The action that draws."""
ACTIONS = 82
SILENT = 82
"""The action that makes no call in `partners`."""
CALLS = range(83, 91)
"""The actions of the eight calls in `partners`."""
WITH_CALLS = CALLS.stop

_ACTION_NAMES = {END_TURN: "END_TURN", DRAW: "DRAW", SILENT: "SILENT"}
_ACTION_NAMES |= {call: f"CALL_{call - SILENT}" for call in CALLS}
_GERMAN_COLOURS = {"rot": 0, "gelb": 1, "grün": 2, "gruen": 2, "grun": 2, "blau": 3}
_COLOUR_WORDS = (
    {word: colour for colour, name in enumerate(COLOURS) for word in (name, name[0])}
) | _GERMAN_COLOURS
_ACTION_WORDS = {
    **dict.fromkeys(("end_turn", "end", "e", "pass", "ende", "passen", "fertig"), END_TURN),
    **dict.fromkeys(("draw", "d", "ziehen"), DRAW),
}
_CARD = re.compile(r"([^\W\d_]+)[\s_-]*([0-9]{1,9})")
_WORD = re.compile(rf"end[\s_-]turn|{_CARD.pattern}|[^\s,;]+", re.IGNORECASE)


def card_id(colour: int, number: int) -> int:
    """Red 11 is 10, blue 20 is 79."""
    return NUMBERS * colour + number - 1


def colour_of(card: int) -> int:
    return card // NUMBERS


def number_of(card: int) -> int:
    return card % NUMBERS + 1


def card_name(card: int) -> str:
    """Name a card.

    Returns:
        Such as `R11`, `Y3`, `G20` or `B1`.
    """
    card = whole_number("a card id", card, 0, CARDS - 1)
    return f"{COLOURS[colour_of(card)][0].upper()}{number_of(card)}"


def action_name(action: int) -> str:
    """Name an action of a row game.

    Returns:
        A card's name, `END_TURN`, `DRAW`, `SILENT`, or `CALL_1` to `CALL_8`.
    """
    return _ACTION_NAMES.get(action) or card_name(action)


def parse_card(card: int | str) -> int:
    """Find a card's id.

    Args:
        card: An id, or a name as people type it: `r11`, `R 11`, `red 11` or `rot 11`.
    """
    if not isinstance(card, str):
        return whole_number("a card id", card, 0, CARDS - 1)
    match = _CARD.fullmatch(card.strip().lower())
    if not match:
        raise ElferError(f"{quoted(card)} is not a card: write a colour and a number, such as R11")
    if match[1] not in _COLOUR_WORDS:
        raise ElferError(f"{quoted(card)} is not a card: the colours are R, Y, G and B")
    if not 1 <= int(match[2]) <= NUMBERS:
        raise ElferError(f"{quoted(card)} is not a card: the numbers run from 1 to {NUMBERS}")
    return card_id(_COLOUR_WORDS[match[1]], int(match[2]))


def parse_action(text: str) -> int:
    """The action that `text` names: a card, `end` or `draw`."""
    name = plain_name(text)
    return _ACTION_WORDS[name] if name in _ACTION_WORDS else parse_card(text)


def split_names(text: str) -> list[str]:
    """`"r11 R 12, red 13 end"` as four names."""
    return [match[0] for match in _WORD.finditer(text)]
