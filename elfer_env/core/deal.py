"""A deal given by hand, and the checks that it could have been dealt."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from elfer_env.core.arrays import State
from elfer_env.core.cards import card_name, parse_card, split_names
from elfer_env.core.ratefix.engine import LOTS
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, quoted, whole_number

#: Card ids or names, or one string of names.
Cards: TypeAlias = Iterable[int | str] | str


class Deal(NamedTuple):
    """All of a round's chance: `Game.from_deal(rules, *deal)` deals it again."""

    hands: tuple[tuple[int, ...], ...]
    pile: tuple[int, ...]
    first_player: int | None = None
    #: In `ratefix`, a number below 60 for each trick. Of `n` tied seats, number `lot % n` wins.
    lots: tuple[int, ...] | None = None


def _listed(what: str, values: Any) -> list[Any]:
    if not isinstance(values, Iterable):
        raise ElferError(f"{what} must be a list, not {quoted(values)}")
    return split_names(values) if isinstance(values, str) else list(values)


def parse_cards(what: str, cards: Cards) -> list[int]:
    names = _listed(what, cards)
    try:
        return [parse_card(card) for card in names]
    except ElferError as error:
        raise ElferError(f"{what}: {error}") from None


def _names(cards: Iterable[int]) -> str:
    names = [card_name(card) for card in sorted(cards)]
    return " ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def shuffled_deck(rules: Rules, hands: Iterable[Cards], pile: Cards) -> list[int]:
    """The order of the deck that gives these hands and this pile."""
    dealt = [parse_cards(f"hand {seat}", hand) for seat, hand in enumerate(_listed("hands", hands))]
    if len(dealt) != rules.players:
        raise ElferError(f"{rules.players} players need {rules.players} hands, not {len(dealt)}")
    cards = [card for hand in dealt for card in hand] + parse_cards("pile", pile)
    deck = set(rules.deck) - set(rules.laid_out)
    if twice := [card for card, count in Counter(cards).items() if count > 1]:
        raise ElferError(f"the deal has {_names(twice)} more than once")
    if foreign := set(cards) - deck:
        raise ElferError(f"the deal has {_names(foreign)}, not dealt in {rules}")
    for seat, hand in enumerate(dealt):
        if len(hand) != rules.hand_size:
            raise ElferError(f"hand {seat} has {len(hand)} cards; {rules} deals {rules.hand_size}")
    if missing := deck - set(cards):
        raise ElferError(f"the deal is missing {_names(missing)}")
    return cards


def set_lots(rules: Rules, game: State, lots: Sequence[int]) -> None:
    drawn = rules.family.lots(game)
    if drawn is None:
        raise ElferError(f"only ratefix has lots, not {rules.variant}")
    values = [whole_number("a lot", lot, 0, LOTS - 1) for lot in _listed("lots", lots)]
    if len(values) != len(drawn):
        raise ElferError(f"{rules} needs {len(drawn)} lots, one a trick, not {len(values)}")
    drawn[:] = values


def starter(rules: Rules, first_player: int | None, dealer: int | None) -> int | None:
    """The seat that was asked to start, directly or by naming the dealer to its left."""
    if dealer is None:
        if first_player is None:
            return None
        return whole_number("first_player", first_player, 0, rules.players - 1)
    if first_player is not None:
        raise ElferError("give either first_player or dealer, not both")
    seat = (whole_number("dealer", dealer, 0, rules.players - 1) + 1) % rules.players
    return seat if rules.starter_by_lot else None
