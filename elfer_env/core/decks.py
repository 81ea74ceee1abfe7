"""Decks of one's own: what `colours`, `numbers` and `hand_size` may be."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from elfer_env.core.cards import CARDS, COLOURS, NUMBERS
from elfer_env.errors import ElferError, quoted, whole_number

OPTIONS = ("colours", "numbers", "hand_size")
MAX_REDEALS = 10_000

_SPAN = re.compile(r"[(\[]?\s*([0-9]{1,9})\s*(?:[-–—,: ]|\.\.|to)\s*([0-9]{1,9})\s*[)\]]?")


def number_span(numbers: Any) -> tuple[int, int]:
    """The lowest and the highest number, from a pair or from text such as `6-16`."""
    pair = numbers.tolist() if isinstance(numbers, np.ndarray) else numbers
    if isinstance(numbers, str) and (match := _SPAN.fullmatch(numbers.strip().lower())):
        pair = [int(each) for each in match.groups()]
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise ElferError(
            f"numbers must be the lowest and the highest, such as 6-16, not {quoted(numbers)}"
        )
    low, high = (whole_number("each of numbers", each, 1, NUMBERS) for each in pair)
    if low > high:
        raise ElferError(f"numbers must give the lowest first, not {low}-{high}")
    return low, high


def deck_options(colours: Any, numbers: Any, hand_size: Any) -> dict[str, Any]:
    """Those that were given, each checked on its own."""
    checked = (
        colours if colours is None else whole_number("colours", colours, 1, len(COLOURS)),
        numbers if numbers is None else number_span(numbers),
        hand_size if hand_size is None else whole_number("hand_size", hand_size, 1, CARDS),
    )
    return {name: value for name, value in zip(OPTIONS, checked, strict=True) if value}


def redeals(rules: object) -> Iterator[int]:
    """Counts the tries for a round with a decision in it, which a tiny deck may never have."""
    yield from range(MAX_REDEALS)
    raise ElferError(
        f"{MAX_REDEALS:,} rounds in a row ended before a decision ({rules}): deal more cards"
    )
