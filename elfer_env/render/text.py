"""The table as text. Each colour has a letter and a symbol too, so none is needed to read it."""

import contextlib
import itertools
import sys

from rich.console import Console
from rich.text import Text

from elfer_env.core.cards import COLOURS, card_name, colour_of, number_of
from elfer_env.render.view import View

SYMBOLS = "●▲■◆"
_STYLES = ("bright_red", "yellow", "green", "bright_blue")
_CARDS_PER_LINE = 15


def console(*, stderr: bool = False) -> Console:
    """A console on which users' text stays text, whatever the terminal's encoding."""
    stream = sys.stderr if stderr else sys.stdout
    if not (getattr(stream, "encoding", None) or "utf").lower().startswith("utf"):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _rows(view: View) -> list[Text]:
    lines = []
    for colour, cards in itertools.groupby(view.rules.deck, colour_of):
        line = Text().append(f"{SYMBOLS[colour]} {COLOURS[colour]:<7}", _STYLES[colour])
        for card in cards:
            if card in view.table:
                newest = " reverse" if card in view.last_laid else ""
                line.append(" ").append(f"{number_of(card):>2}", f"bold {_STYLES[colour]}{newest}")
            else:
                line.append("  +" if card in view.fits else "  .", "dim")
        lines.append(line)
    return lines


def _seat(view: View, seat: int) -> list[Text]:
    on_turn = seat == view.turn and not view.winners
    name = view.names[seat].ljust(max(map(len, view.names)))
    title = f"{name}  {view.score(seat)}"
    lines = [Text(f"> {title}", "bold") if on_turn else Text(f"  {title}")]
    for place, card in enumerate(view.hands[seat] or ()):
        if place % _CARDS_PER_LINE == 0:
            lines.append(Text("   "))
        label, style = card_name(card), _STYLES[colour_of(card)]
        if card in view.fits:
            label, style = f"{label}+", f"{style} bold reverse"
        lines[-1].append(" ").append(label, style)
    return lines


def as_text(view: View) -> Text:
    """Rows with the low numbers on the left, then the seats. A `+` marks what fits."""
    lines = [Text(f"{view.rules} | {view.remaining} | {view.status}", "bold"), *_rows(view)]
    for seat in range(view.rules.players):
        lines += _seat(view, seat)
    return Text("\n").join(lines)
