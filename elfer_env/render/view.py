"""What may be shown. Every renderer and the browser get this, never the game."""

from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from elfer_env.core.game import Game
from elfer_env.core.history import Guess, Move
from elfer_env.core.rules import Rules

#: Characters of a name.
_LONGEST = 40


@dataclass(frozen=True)
class View:
    """The table as one seat sees it, or with all hands open if `seat` is None."""

    rules: Rules
    seat: int | None
    names: tuple[str, ...]
    table: tuple[int, ...]
    fits: tuple[int, ...]
    #: None for a hand that is hidden.
    hands: tuple[tuple[int, ...] | None, ...]
    hand_sizes: tuple[int, ...]
    pile_size: int
    turn: int
    moves: tuple[Move | Guess, ...]
    #: `ratefix`: the cards that each seat has taken.
    won: tuple[int, ...]
    #: Both are empty until the round is over and the scores are called out.
    winners: tuple[int, ...]
    penalties: tuple[int, ...]
    #: `partners`: each seat's last call or 0, and whether the seat whose turn it is must call.
    calls: tuple[int, ...] = ()
    calling: bool = False

    @property
    def status(self) -> str:
        if not self.winners:
            return f"to {'call' if self.calling else 'move'}: {self.names[self.turn]}"
        return f"won by {' and '.join(self.names[seat] for seat in self.winners)}"

    @property
    def remaining(self) -> str:
        if self.rules.is_row_game:
            return f"pile {self.pile_size}"
        return f"{self.hand_sizes[0]} tricks left"

    def score(self, seat: int) -> str:
        """What stands beside a seat's name."""
        if self.won:
            return f"{self.won[seat]} won"
        pair = f"pair {'AB'[seat % 2]}, " if self.calls else ""
        if self.penalties:
            return f"{pair}penalty {self.penalties[seat]}"
        call = f", call {self.calls[seat]}" if self.calls and self.calls[seat] else ""
        count = self.hand_sizes[seat]
        cards = "1 card" if count == 1 else f"{count} cards"
        return f"{pair}{cards}{call}" if count else f"{pair}out"

    def told(self, move: Move | Guess) -> str:
        text = f"{self.names[move.player]}: {move}"
        if isinstance(move, Guess) and move.taker is not None:
            return f"{text}, which go to {self.names[move.taker]}"
        return text

    @property
    def last_laid(self) -> tuple[int, ...]:
        """The cards that the last move put on the table."""
        move = self.moves[-1] if self.moves else None
        if isinstance(move, Guess):
            return move.cards
        return () if move is None or move.laid is None else (move.laid,)


def printable(text: str) -> str:
    """A user's text with nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _shortened(names: Sequence[str]) -> list[str]:
    """A long name keeps its end, and the place where it first differs from its nearest other."""
    whole = [*map(printable, names)]

    def short(name: str) -> str:
        shared = (len(commonprefix([name, other])) for other in whole if other != name)  # noqa: RUF071
        start = min(max(max(shared, default=0) - 8, 0), len(name) - _LONGEST + 1)
        rest = f"…{name[start:]}" if start else name
        return rest if len(rest) <= _LONGEST else f"{rest[: _LONGEST - 17]}…{rest[-16:]}"

    return [name if len(name) <= _LONGEST else short(name) for name in whole]


def view_of(game: Game, seat: int | None = None, names: Sequence[str] = ()) -> View:
    rules, hands, players = game.rules, game.hands, range(game.rules.players)
    moves = game.history if seat is None else game.history_for(seat).moves
    public = rules.family.observation.split(game.observe(0)["observation"])
    own = [seat] if rules.family.sees_own_hand else []
    shown = players if seat is None else own
    fits = np.flatnonzero(public.get("fits", ())).tolist()
    if fits and rules.setup.eleven_opens and not game.table:
        # Only one 11 may open, and which one is the opener's secret.
        fits = game.legal_actions() if game.current_player in shown else []
    labels = _shortened(names) or [f"player {each}" for each in players]
    return View(
        rules=rules,
        seat=seat,
        names=tuple(f"#{s} {n}" if labels.count(n) > 1 else n for s, n in enumerate(labels)),
        table=game.table,
        fits=tuple(fits),
        hands=tuple(hands[each] if each in shown else None for each in players),
        hand_sizes=tuple(map(len, hands)),
        pile_size=len(game.pile),
        turn=game.current_player,
        moves=moves,
        won=tuple(map(int, public.get("won", ())))[: rules.players],
        winners=game.winners,
        penalties=game.penalties if game.is_over else (),
        calls=tuple(map(int, public.get("calls", ()))),
        calling=bool(public.get("calling", False)),
    )
