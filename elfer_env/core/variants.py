"""The games on the rule sheet, as data for the engines."""

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

from elfer_env.core.cards import MAX_PLAYERS, NUMBERS
from elfer_env.errors import choice
from elfer_env.options import VariantName

if TYPE_CHECKING:
    from elfer_env.core.common.family import Family


@dataclass(frozen=True)
class Variant:
    """How one game on the rule sheet differs from the others."""

    #: If not, it is the guessing game.
    is_row_game: bool = True
    #: Cards dealt to each seat, by the number of players.
    hand_sizes: Mapping[int, int] = field(
        default_factory=lambda: {2: 20, 3: 20, 4: 15, 5: 12, 6: 10}
    )
    colours: int = 4
    numbers: range = range(1, NUMBERS + 1)
    #: Two players may leave blue out, and do by default.
    may_drop_blue: bool = True
    #: The numbers that start a colour's row.
    starting_numbers: Collection[int] = (11,)
    #: The numbers that lie on the table before the first turn.
    laid_out_numbers: Iterable[int] = ()
    #: The holder of the highest-ranking 11 opens with it. Otherwise the lot picks a starter.
    eleven_opens: bool = False
    #: The round's first card decides the number that starts every other row.
    first_card_sets_number: bool = False
    #: The most cards that one draw takes.
    draw_limit: int = 3

    @functools.cached_property
    def family(self) -> "Family":
        """The engine that plays it. That is imported only now, so that rules need no Numba."""
        from elfer_env.core.ratefix.family import RATEFIX
        from elfer_env.core.rows.family import ROWS

        return ROWS if self.is_row_game else RATEFIX


#: The observation holds a variant's place among its family's, so new ones go at the end.
VARIANTS: dict[VariantName, Variant] = {
    "classic": Variant(eleven_opens=True),
    "number_change": Variant(starting_numbers=(10, 11, 12)),
    "free_start": Variant(starting_numbers=range(1, NUMBERS + 1), first_card_sets_number=True),
    "junior": Variant(
        hand_sizes=dict.fromkeys(range(2, MAX_PLAYERS + 1), 5),
        numbers=range(1, 12),
        may_drop_blue=False,
        starting_numbers=(),
        laid_out_numbers=(1, 11),
        draw_limit=1,
    ),
    "mini": Variant(
        hand_sizes={2: 3}, colours=1, numbers=range(7, 15), may_drop_blue=False, eleven_opens=True
    ),
    "ratefix": Variant(
        is_row_game=False,
        hand_sizes={2: 20, 3: 13, 4: 10, 5: 8, 6: 7},
        may_drop_blue=False,
        draw_limit=0,
    ),
}
_GERMAN_NAMES: dict[str, VariantName] = {"zahlenwechsel": "number_change", "auslosen": "free_start"}


def variants_of(family: "Family") -> tuple[VariantName, ...]:
    return tuple(name for name, variant in VARIANTS.items() if variant.family is family)


ROW_GAMES = tuple(name for name, variant in VARIANTS.items() if variant.is_row_game)


def variant_name(name: object) -> VariantName:
    """The variant that `name` spells, in English or German and in any letter case."""
    spelled = choice("variant", name, [*VARIANTS, *_GERMAN_NAMES])
    return _GERMAN_NAMES.get(spelled, cast(VariantName, spelled))
