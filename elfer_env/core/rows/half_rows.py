"""Half-rows: the stretch of a colour that grows on from a fitting card, up or down."""

from elfer_env.core.cards import NUMBERS
from elfer_env.core.compiled.cardset import (
    CardSet,
    has,
    is_empty,
    lowest,
    neighbours,
    only,
    run_from,
    same_colours,
)
from elfer_env.core.compiled.jit import inlined, jit

UP, DOWN = 1, -1


@inlined
def in_row(card: int, offset: int) -> bool:
    """Whether `card + offset` is still of the card's colour."""
    return 0 <= card % NUMBERS + offset < NUMBERS


@inlined
def grows(card: int, direction: int, table: CardSet) -> bool:
    """Whether the row grows in `direction` at a fitting card. A starting card opens both ways."""
    if is_empty(same_colours(only(card)) & table):
        return True
    return in_row(card, -direction) and has(table, card - direction)


@inlined
def length(card: int, direction: int, unlaid: CardSet) -> int:
    """The cards still to come from `card` on in `direction`, itself included."""
    return 1 + run_from(unlaid, card, direction == UP)


@jit
def in_one_turn(hand: CardSet, fits: CardSet, table: CardSet) -> CardSet:
    """The cards of a hand that can be laid one after the other without help."""
    reached = hand & fits & same_colours(table)
    starters = (hand & fits) - reached
    while not is_empty(starters):  # one card starts a colour, even where several could
        first = only(lowest(starters))
        reached, starters = reached | first, starters - same_colours(first)
    while True:
        more = (neighbours(reached) & hand) - reached
        if is_empty(more):
            return reached
        reached = reached | more
