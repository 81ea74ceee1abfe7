"""What happened in a round: in full, and as one seat saw it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, Self

from elfer_env.core.arrays import Observation
from elfer_env.core.cards import CARDS, DRAW, SILENT, card_name, split_names
from elfer_env.errors import ElferError, quoted


class Move(NamedTuple):
    """One action of a row game. None stands for a card that the viewer did not see."""

    player: int
    action: int
    #: The card that reached the table, from the hand or the pile.
    laid: int | None = None
    #: The drawn cards that stayed in the hand, in the order drawn.
    kept: tuple[int | None, ...] = ()

    def seen_by(self, seat: int) -> "Move":
        """The move as `seat` saw it: without the cards that another seat drew and kept."""
        return self if seat == self.player else self._replace(kept=(None,) * len(kept_cards(self)))

    def __str__(self) -> str:
        if any(isinstance(each, str) for each in (self.action, self.laid, *kept_cards(self))):
            return repr(self)  # as someone wrote it for an `Observer`
        if self.action < CARDS:
            return f"lays {card_name(self.action)}"
        if self.action >= SILENT:
            return "stays silent" if self.action == SILENT else f"calls {self.action - SILENT}"
        if self.action != DRAW:
            return "ends the turn"
        count = len(self.kept) + (self.laid is not None)
        parts = ["draws 1 card" if count == 1 else f"draws {count} cards"]
        if seen := [card_name(card) for card in self.kept if card is not None]:
            parts.append(f"keeps {' '.join(seen)}")
        if self.laid is not None:
            parts.append(f"lays {card_name(self.laid)}")
        return ", ".join(parts)


def kept_cards(move: Move) -> Collection[Any]:
    """One entry for each card. A bare number could be a count or a card, so it is refused."""
    kept: Any = move.kept
    if isinstance(kept, str):
        return split_names(kept)
    if isinstance(kept, Mapping) or not isinstance(kept, Collection):
        raise ElferError(
            f"kept must be a list with an entry for each kept card, not {quoted(kept)}: "
            "[] for none, or [None, None] for two that were not seen"
        )
    return kept


class Guess(NamedTuple):
    """One guess in `ratefix`. The action is None while it is sealed from the viewer."""

    player: int
    action: int | None
    #: On a trick's last guess: its cards by seat, and who took them.
    cards: tuple[int, ...] = ()
    taker: int | None = None

    def __str__(self) -> str:
        text = "seals a guess" if self.action is None else f"guesses {self.action}"
        if self.cards:
            text += f"; the cards are {' '.join(map(card_name, self.cards))}"
        return text


class SeatHistory(NamedTuple):
    """All that one seat has seen, in order: its information state, with perfect recall."""

    seat: int
    first_player: int
    #: The cards it was dealt; none in `ratefix`, where the stacks lie face down.
    hand: tuple[int, ...]
    moves: tuple[Move | Guess, ...]


class RoundEnd(NamedTuple):
    """The end of a round in a match, when the scores are called out."""

    #: By seat.
    penalties: tuple[int, ...]
    #: The cards that the viewer was left with.
    hand: tuple[int, ...]


class Moves(tuple[Move | Guess | RoundEnd, ...]):
    """What a seat saw since it was last asked. Its own moves are those whose `player` is `seat`."""

    seat: int
    #: How many rounds the match has, and every seat's penalty in each that is finished.
    rounds = 1
    score_sheet: tuple[tuple[int, ...], ...] = ()
    #: For an agent that learnt with them: its forced moves' places, and what it observed there.
    _forced: tuple[tuple[int, Observation], ...] = ()

    @classmethod
    def of(cls, seat: int, moves: Iterable[Move | Guess | RoundEnd]) -> Self:
        told = cls(moves)
        told.seat = seat
        return told

    def _of_new_round(self) -> Self | None:
        """Those after the end of a round, if there is one among them."""
        ends = [at for at, move in enumerate(self) if isinstance(move, RoundEnd)]
        return self._between(ends[-1] + 1, len(self)) if ends else None

    def _between(self, start: int, stop: int) -> Self:
        part = type(self)(self[start:stop])
        forced = tuple((at - start, seen) for at, seen in self._forced if start <= at < stop)
        vars(part).update(vars(self), _forced=forced)
        return part
