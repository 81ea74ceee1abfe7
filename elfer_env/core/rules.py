"""The variants, as data for the engine, and the `Rules` that choose among them."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from elfer_env.core.arrays import Array, State
from elfer_env.core.bits.cardset import to_slot
from elfer_env.core.cards import NUMBERS, card_id
from elfer_env.core.family import Family
from elfer_env.core.ratefix.family import RATEFIX
from elfer_env.core.rows.family import ROWS
from elfer_env.core.state import MAX_PLAYERS, NO_MOVE
from elfer_env.errors import ElferError, UnknownOptionError, choice, quoted, whole_number

FAMILIES = (ROWS, RATEFIX)
_BY_SHAPE: dict[tuple[int, ...], Family] = {(each.observation.size,): each for each in FAMILIES}


@dataclass(frozen=True)
class Variant:
    """How one game on the rule sheet differs from the others."""

    family: Family = ROWS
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


#: The observation holds a variant's place among its family's, so new ones go at the end.
VARIANTS = {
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
        RATEFIX, hand_sizes={2: 20, 3: 13, 4: 10, 5: 8, 6: 7}, may_drop_blue=False, draw_limit=0
    ),
}
_GERMAN_NAMES = {"zahlenwechsel": "number_change", "auslosen": "free_start"}


def variants_of(family: Family) -> tuple[str, ...]:
    return tuple(name for name, variant in VARIANTS.items() if variant.family is family)


ROW_GAMES = variants_of(ROWS)


def variant_name(name: object) -> str:
    """The variant that `name` spells, in English or German and in any letter case."""
    spelled = choice("variant", name, [*VARIANTS, *_GERMAN_NAMES])
    return _GERMAN_NAMES.get(spelled, spelled)


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ElferError(f"{name} must be True or False, not {quoted(value)}")
    return bool(value)


@dataclass(frozen=True, init=False)
class Rules:
    """The rules in force.

    Args:
        players: 2 to 6. By default 4, or 2 for `mini`.
        variant: `classic`, `number_change`, `free_start`, `junior`, `mini` or `ratefix`.
        drop_blue: Leave blue out. By default two players do, where the variant allows it.
        play_on_after_draw: House rule: whoever lays a drawn card may go on laying.
    """

    players: int
    variant: str
    drop_blue: bool
    play_on_after_draw: bool

    def __init__(
        self,
        players: int | None = None,
        variant: str = "classic",
        drop_blue: bool | None = None,
        play_on_after_draw: bool = False,
    ) -> None:
        variant = variant_name(variant)
        most = max(VARIANTS[variant].hand_sizes)
        players = min(4, most) if players is None else players
        players = whole_number("players", players, 2, MAX_PLAYERS)
        if players > most:
            raise ElferError(f"{variant} is for {most} players, not {players}")
        may_drop = VARIANTS[variant].may_drop_blue and players == 2
        drop_blue = may_drop if drop_blue is None else _flag("drop_blue", drop_blue)
        if drop_blue and not may_drop:
            raise ElferError(
                "drop_blue is for two players in classic, number_change and free_start, "
                f"not for {players} in {variant}"
            )
        play_on = _flag("play_on_after_draw", play_on_after_draw)
        if play_on and not VARIANTS[variant].draw_limit:
            raise ElferError(f"play_on_after_draw does not apply to {variant}: nobody draws")
        vars(self).update(
            players=players, variant=variant, drop_blue=drop_blue, play_on_after_draw=play_on
        )

    @property
    def setup(self) -> Variant:
        return VARIANTS[self.variant]

    @property
    def family(self) -> Family:
        return VARIANTS[self.variant].family

    @property
    def env_version(self) -> str:
        """Of the deals, observations, rewards and baselines."""
        return self.family.env_version

    @property
    def is_row_game(self) -> bool:
        return self.family is ROWS

    @property
    def starter_by_lot(self) -> bool:
        """Whether the starter is drawn by lot, and so may be given instead."""
        return self.family.in_turns and not self.setup.eleven_opens

    @property
    def hand_size(self) -> int:
        """Cards dealt to each seat."""
        return self.setup.hand_sizes[self.players]

    @property
    def actions(self) -> int:
        """The length of the action mask."""
        return self.family.actions(self.players).stop

    @property
    def most_moves(self) -> int:
        """No round is longer: each card takes at most a draw, a move, an end and all passes."""
        return len(self.deck) * (self.players + 3)

    @property
    def deck(self) -> tuple[int, ...]:
        """Every card in play."""
        return self.cards_numbered(self.setup.numbers)

    @property
    def laid_out(self) -> tuple[int, ...]:
        """The cards that lie on the table before the first turn."""
        return self.cards_numbered(self.setup.laid_out_numbers)

    def cards_numbered(self, numbers: Iterable[int]) -> tuple[int, ...]:
        """The cards with these numbers, in every colour in play."""
        colours = range(self.setup.colours - self.drop_blue)
        return tuple(card_id(colour, number) for colour in colours for number in numbers)

    def __str__(self) -> str:
        text = f"{self.variant}, {self.players} players"
        if self.drop_blue != Rules(self.players, self.variant).drop_blue:
            text += ", with blue"
        return text + ", play on after a draw" * self.play_on_after_draw


def rules_from(
    rules: Rules | None, options: Mapping[str, Any], *callers: Callable[..., Any]
) -> Rules:
    """The rules for a call that takes either a `Rules` or its fields, beside those of `callers`."""
    names = [each.name for each in fields(Rules)]
    for name in options:
        if name not in names:
            taken = (p for each in callers for p in inspect.signature(each).parameters.values())
            others = [each.name for each in taken if each.default is not each.empty]
            raise UnknownOptionError.among(name, [*names, *others])
    if rules is None:
        return Rules(**options)
    if not isinstance(rules, Rules):
        raise ElferError(f"rules must be a Rules, such as Rules(players=4), not {quoted(rules)}")
    if options:
        raise ElferError(f"give either rules or {', '.join(options)}, not both")
    return rules


@functools.cache
def undealt(rules: Rules) -> bytes:
    """The state of a game that knows its rules and waits for its deal."""
    values = rules.family.fixed_fields(rules, variants_of(rules.family).index(rules.variant)) | {
        "players": rules.players,
        "hand_size": rules.hand_size,
        "shuffled_size": len(rules.deck) - len(rules.laid_out),
        "deck": to_slot(rules.deck),
        "laid_out": to_slot(rules.laid_out),
    }
    state = np.zeros(1, rules.family.dtype)
    for name, value in values.items():
        state[name] = value
    return bytes(state.view(np.uint8))


def why_illegal(rules: Rules, game: State, action: int) -> str:
    if game["over"]:
        return "the round is over"
    if action == NO_MOVE:
        return "that compact action stands for no move here"
    return rules.family.why_illegal(rules, game, action)


def family_of(observations: Array) -> Family | None:
    """Whose observations [game, size] these are. An agent is told nothing else of the game."""
    return _BY_SHAPE.get(observations.shape[1:])
