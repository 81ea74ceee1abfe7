"""The games, as data for the engines."""

import functools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from elfer_env.core.cards import MAX_PLAYERS, NUMBERS
from elfer_env.errors import choice, plain_name
from elfer_env.options import VariantName

if TYPE_CHECKING:
    from elfer_env.core.common.family import Family


@dataclass(frozen=True)
class Variant:
    """How one game differs from the others."""

    #: In English and in German: what it is called, and how it differs, for a person.
    title: tuple[str, str]
    about: tuple[str, str]
    #: How its rows begin, for a language model. Prompts are frozen, so this never changes.
    starts: str = "An 11 starts its colour's row."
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
    #: How many other seats win or lose together with each. A side's seats are evenly spaced.
    partners: int = 0

    @functools.cached_property
    def family(self) -> "Family":
        """The engine that plays it. That is imported only now, so that rules need no Numba."""
        from elfer_env.core.partners.family import PARTNERS
        from elfer_env.core.ratefix.family import RATEFIX
        from elfer_env.core.rows.family import ROWS

        if self.partners:
            return PARTNERS
        return ROWS if self.is_row_game else RATEFIX


#: The observation holds a variant's place among its family's, so new ones go at the end.
VARIANTS: dict[VariantName, Variant] = {
    "classic": Variant(
        title=("Classic", "Klassisch"),
        about=(
            "As above. Whoever holds the red 11 opens with it (otherwise yellow, green, blue), "
            "and that is the whole first turn.",
            "Wie oben. Wer die rote 11 hat, eröffnet mit ihr (sonst Gelb, Grün, Blau), und damit "
            "endet der erste Zug.",
        ),
        eleven_opens=True,
    ),
    "number_change": Variant(
        title=("Number change", "Zahlenwechsel"),
        about=(
            "As classic, but a 10, 11 or 12 starts a row, and the lot picks who begins.",
            "Wie klassisch, aber eine 10, 11 oder 12 beginnt eine Reihe, und das Los bestimmt, "
            "wer anfängt.",
        ),
        starts="A 10, 11 or 12 starts a colour that has no row yet.",
        starting_numbers=(10, 11, 12),
    ),
    "free_start": Variant(
        title=("Free start", "Auslosen"),
        about=(
            "As classic, but the starter lays any card, and its number starts every other row.",
            "Wie klassisch, aber die erste Karte ist beliebig, und ihre Zahl beginnt alle anderen "
            "Reihen.",
        ),
        starts="The round's first card may be any, and its number starts every other row.",
        starting_numbers=range(1, NUMBERS + 1),
        first_card_sets_number=True,
    ),
    "junior": Variant(
        title=("Junior", "Junior"),
        about=(
            "Numbers 1 to 11 in all four colours, also for two players, and five cards each. The "
            "1s and 11s are laid out, rows grow from both ends, and a draw takes one card.",
            "Zahlen von 1 bis 11 in allen vier Farben, auch zu zweit, und fünf Karten für jeden. "
            "Einsen und Elfen liegen aus, die Reihen wachsen von beiden Enden, und gezogen wird "
            "eine Karte.",
        ),
        starts="The 1s and 11s begin on the table.",
        hand_sizes=dict.fromkeys(range(2, MAX_PLAYERS + 1), 5),
        numbers=range(1, 12),
        may_drop_blue=False,
        starting_numbers=(),
        laid_out_numbers=(1, 11),
        draw_limit=1,
    ),
    "mini": Variant(
        title=("Mini", "Mini"),
        about=(
            "The classic rules for two, with red 7 to 14 and three cards each: so few that a "
            "computer can solve it.",
            "Die klassischen Regeln für zwei, mit Rot 7 bis 14 und je drei Karten: so wenige, "
            "dass ein Computer das Spiel lösen kann.",
        ),
        hand_sizes={2: 3},
        colours=1,
        numbers=range(7, 15),
        may_drop_blue=False,
        eleven_opens=True,
    ),
    "ratefix": Variant(
        title=("Ratefix", "Ratefix"),
        about=(
            "A guessing game with all 80 cards. Everyone puts in one unseen card and secretly "
            "guesses their total. The closest guess takes them, face up; if guesses tie for "
            "closest, the lot decides. The most cards win, and a tie shares the win. Over a "
            "match, the cards that you did not take are your penalty.",
            "Ein Ratespiel mit allen 80 Karten. Alle legen eine verdeckte Karte in die Mitte und "
            "raten geheim die Summe. Wer am nächsten liegt, bekommt die Karten offen; bei "
            "Gleichstand entscheidet das Los. Die meisten Karten gewinnen, und ein Gleichstand "
            "teilt den Sieg. In einer Partie sind die Karten, die du nicht gewonnen hast, deine "
            "Minuspunkte.",
        ),
        is_row_game=False,
        hand_sizes={2: 20, 3: 13, 4: 10, 5: 8, 6: 7},
        may_drop_blue=False,
        draw_limit=0,
    ),
    "partners": Variant(
        title=("Partners", "Partner"),
        about=(
            "As classic for four, in two pairs who sit across from each other. A pair wins when "
            "both have gone out. After each turn you make one of eight calls or stay silent, and "
            "everyone hears it.",
            "Wie klassisch zu viert, in zwei Paaren, die sich gegenübersitzen. Ein Paar gewinnt, "
            "wenn beide fertig sind. Nach jedem Zug machst du einen von acht Rufen oder "
            "schweigst, und alle hören es.",
        ),
        hand_sizes={4: 15},
        may_drop_blue=False,
        eleven_opens=True,
        partners=1,
    ),
}


def variants_of(family: "Family") -> tuple[VariantName, ...]:
    return tuple(name for name, variant in VARIANTS.items() if variant.family is family)


ROW_GAMES = tuple(name for name, variant in VARIANTS.items() if variant.is_row_game)


def variant_name(name: object) -> VariantName:
    """The variant that `name` spells, in English or German and in any letter case."""
    spelled = plain_name(name) if isinstance(name, str) else None
    german = (key for key, variant in VARIANTS.items() if plain_name(variant.title[1]) == spelled)
    return next(german, None) or choice("variant", name, VARIANTS)
