"""A move as one number, with a draw's kept cards as a set. Seats are counted from the opener.

From the low bits up: the action, the seat, how many cards were kept, then 1 + each card drawn: the
kept ones ascending, then the one that was laid. A seat that did not see a card has 0 for it.
"""

from elfer_env.core.cards import CARDS, DRAW
from elfer_env.core.compiled.jit import inlined
from elfer_env.core.history import Move

_WIDTH, _SEAT, _KEPT, _FIRST_CARD = 7, 7, 8, 10
_ANY = (1 << _WIDTH) - 1


@inlined
def event_of(seat: int, action: int, kept: int) -> int:
    return action | seat << _SEAT | kept << _KEPT


@inlined
def drawn(card: int, place: int) -> int:
    """To add to a draw's event."""
    return card + 1 << _FIRST_CARD + place * _WIDTH


@inlined
def action_of(event: int) -> int:
    return event & _ANY


def as_event(move: Move, opener: int) -> int:
    event = move.action | (move.player ^ opener) << _SEAT | len(move.kept) << _KEPT
    if move.action == DRAW:
        cards = [*sorted(move.kept, key=lambda card: card or 0), move.laid]
        seen = ((place, card) for place, card in enumerate(cards) if card is not None)
        event += sum(card + 1 << _FIRST_CARD + place * _WIDTH for place, card in seen)
    return event


def as_move(event: int, opener: int) -> Move:
    player, action = (event >> _SEAT & 1) ^ opener, event & _ANY
    if action != DRAW:
        return Move(player, action, action if action < CARDS else None)
    codes = (event >> _FIRST_CARD + at * _WIDTH & _ANY for at in range((event >> _KEPT & 3) + 1))
    *kept, laid = (code - 1 if code else None for code in codes)
    return Move(player, action, laid, tuple(kept))
