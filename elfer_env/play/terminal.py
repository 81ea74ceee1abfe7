"""Playing and replaying in a terminal."""

import re
import sys
from pathlib import Path

from rich.table import Table as Grid
from rich.text import Text

from elfer_env.core.cards import END_TURN, SILENT, split_names
from elfer_env.core.history import Guess
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.ratefix.family import RATEFIX
from elfer_env.core.rows.family import ROWS
from elfer_env.errors import ElferError, plain_name
from elfer_env.play.human_match import HumanMatch
from elfer_env.records import Record
from elfer_env.render.text import as_text, console
from elfer_env.render.view import View, printable, view_of

_HELP = {
    ROWS: "Type cards (r11, red 11, rot 11; several at once), end or draw. Enter alone ends the "
    "turn or draws. Also: hint, help, quit. A + marks the cards that fit.",
    RATEFIX: "Guess the total of the cards in the middle. Also: hint, help, quit.",
}
_HELP[PARTNERS] = _HELP[ROWS] + (
    "\nYou win together with the other seat of your pair. After each turn, type a call from 1 to "
    '8, or Enter alone for silence. To the agent caller they mean "I need this half-row": 1 red '
    "low, 2 red high, 3 and 4 yellow, 5 and 6 green, 7 and 8 blue."
)
_SHORT = {"END_TURN": "end", "DRAW": "draw", "SILENT": "silent"}


def _ask(prompt: str) -> str:
    try:
        return input(prompt)
    except (EOFError, KeyboardInterrupt):
        print()
        return "quit"


def _is_quit(line: str) -> bool:
    return plain_name(line) in ("quit", "q", "exit", "beenden")


class Terminal:
    """Plays a `HumanMatch` until the match ends or the person quits, and keeps its record saved."""

    def __init__(self, human: HumanMatch, record: Path) -> None:
        self.human, self.record, self.out = human, record, console()
        self.family = human.match.rules.family
        self.help = _HELP[self.family]
        self._told = len(human.game.actions)

    def run(self) -> None:
        self.out.print(self.help)
        self._save()  # a path that cannot be written shows now, not after an hour of play
        try:
            while self._play_round() and not self.human.match.is_over:
                if _is_quit(_ask("Enter for the next round> ")):
                    break
                self.human.match.next_round()
                self._told = 0
        finally:
            self._save()
            command = "replay" if self.human.match.is_over else "play --resume"
            self.out.print(f"Saved. Use: elfer {command} {self.record}", soft_wrap=True)

    def _save(self) -> None:
        self.human.record().save(self.record)

    def _play_round(self) -> bool:
        """False if the person quit."""
        human = self.human
        while True:
            while human.awaits_opponent:
                human.play_opponent()
            self._save()
            view = human.view()
            self._tell(view)
            self.out.print(Text("\n"), as_text(view), sep="")
            if human.game.is_over:
                self._show_score_sheet(view)
                return True
            if not self._take_moves():
                return False

    def _tell(self, view: View) -> None:
        """What happened since the table was last shown. Guesses are told when their trick ends."""
        moves, shown = view.moves, self.family.shown(len(view.moves), view.rules.players)
        for index in range(self._told, shown):
            move = moves[index]
            has_laid = index > 0 and moves[index - 1].player == move.player
            if isinstance(move, Guess) or move.action not in (END_TURN, SILENT):
                self.out.print(view.told(move))
            elif move.action == END_TURN and not has_laid:
                self.out.print(f"{view.names[move.player]}: passes")
        self._told = shown

    def _take_moves(self) -> bool:
        legal = [*map(self._name, self.human.game.legal_actions())]
        choices = f"{legal[0]} to {legal[-1]}" if legal[0].isdecimal() else " ".join(legal)
        is_calling = legal[0] == "silent"
        question = "your call (1 to 8, or silent)> " if is_calling else f"your move ({choices})> "
        while not _is_quit(line := _ask(question)):
            line = f"call {line}" if is_calling and line.strip().isdecimal() else line
            names = split_names(line) or [name for name in legal if name in _SHORT.values()]
            try:
                if plain_name(line) in ("hint", "h", "tipp"):
                    self.out.print(f"Hint: {self._name(self.human.hint())}")
                elif not names or plain_name(line) in ("help", "?", "hilfe"):
                    self.out.print(self.help)
                else:
                    self.human.play(names)
                    return True
            except ElferError as error:
                reason = re.sub(rf"player {self.human.seat}\b", "your seat", str(error))
                self.out.print(printable(reason), style="red")
        return False

    def _name(self, action: int) -> str:
        name = self.family.action_name(action)
        return _SHORT.get(name, name.replace("CALL_", "call "))

    def _show_score_sheet(self, view: View) -> None:
        match = self.human.match
        sheet = Grid("round", *view.names, title=self.family.penalty.capitalize())
        for number, penalties in enumerate(match.score_sheet, 1):
            sheet.add_row(f"{number} of {match.rounds}", *map(str, penalties))
        sheet.add_row("total", *map(str, match.totals), style="bold")
        self.out.print(sheet)
        if match.is_over:
            winners = " and ".join(view.names[seat] for seat in match.winners)
            self.out.print(f"The match is won by {winners}.", style="bold")


def step_through(record: Record, seat: int | None) -> None:
    """Show each position. At a terminal, Enter goes on, `b` goes back and `q` quits."""
    out, games = console(), list(record.game.positions())
    index = 0
    while index < len(games):
        view = view_of(games[index], seat, record.names)
        told = view.told(view.moves[-1]) if view.moves else "the deal"
        out.print(f"\nmove {index} of {len(games) - 1}: {told}")
        out.print(as_text(view))
        line = _ask("Enter, b(ack) or q(uit)> ") if sys.stdin.isatty() and out.is_terminal else ""
        if _is_quit(line):
            return
        index = max(index - 1, 0) if plain_name(line) in ("b", "back") else index + 1
