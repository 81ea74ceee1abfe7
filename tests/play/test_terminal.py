import io
import re
import shutil
import sys
from pathlib import Path

import pytest

from elfer_env import (
    Agent,
    ElferError,
    Match,
    Record,
    Rules,
)
from elfer_env.core.variants import VARIANTS
from elfer_env.play.human_match import HumanMatch

from helpers import STORED


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_whole_game_through_a_pseudo_terminal_with_typos_and_a_break(tmp_path):
    import pexpect

    def start(*arguments):
        command = ["-m", "elfer_env", "play", *arguments]
        terminal = pexpect.spawn(
            sys.executable, command, cwd=tmp_path, encoding="utf-8", timeout=120
        )
        terminal.delaybeforesend = None
        return terminal

    prompt = r"your move \((.*?)\)> "
    terminal = start("--players", "3", "--seed", "1", "--record", "game.json")
    terminal.expect(prompt)
    first = terminal.match[1].split()[0]
    for typed, reason in [
        ("rde 11", "the colours are R, Y, G and B"),
        ("r 21", "the numbers run from 1 to 20"),
        ("b1", "B1 is illegal"),
        (f"{first} xyz", "is not a card|your turn is over"),
        ("hint", "Hint: "),
    ]:
        terminal.sendline(typed)
        terminal.expect(prompt)
        assert re.search(reason, terminal.before)
        assert terminal.match[1].split()[0] == first
    terminal.sendline(first.lower())
    terminal.expect(prompt)
    choices = terminal.match[1]
    terminal.sendline("quit")
    terminal.expect("elfer play --resume game.json")

    terminal = start("--resume", "game.json")
    terminal.expect(prompt)
    assert terminal.match[1] == choices
    words = {"R": "rot ", "Y": "Yellow ", "G": "grün", "B": "b "}
    while terminal.match.lastindex:
        choice = terminal.match[1].split()[0]
        terminal.sendline(words[choice[0]] + choice[1:] if choice[0] in words else "")
        terminal.expect([prompt, "The match is won by"])
    terminal.expect(pexpect.EOF)
    record = Record.load(tmp_path / "game.json")
    assert record.game.is_over
    assert record.names == ("you", "pretrained-v1", "pretrained-v1")


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_match_of_every_variant(variant, elfer, monkeypatch):
    def answer(prompt):
        choices = re.search(r"move \((\w+)", prompt)
        return choices[1] if choices else ""

    monkeypatch.setattr("builtins.input", answer)
    players = min(VARIANTS[variant].hand_sizes)
    out = elfer("play", "--variant", variant, "--players", players, "--rounds", 2, "--seed", 0)
    match = Record.load("runs/game-1.json").match
    assert match.is_over
    assert re.search(r"total\W+{}\W+{}".format(*match.totals), out)
    assert f"move {len(match.games[0].actions)} of" in elfer(
        "replay", "runs/game-1.json", "--round", 1
    )


def test_a_record_is_neither_overwritten_nor_allowed_to_load_code(elfer, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    elfer("play", "--against", "greedy", "--record", "game.json")
    assert "game.json exists" in elfer.fails("play", "--record", "game.json")
    Path("game.json").write_text(Path("game.json").read_text().replace("greedy", "planted:Agent"))
    assert "choose one with --against" in elfer.fails("play", "--resume", "game.json")


def test_a_finished_record_stays_as_it_is(elfer):
    before = Path(shutil.copy(STORED / "record-1.json", "game.json")).read_bytes()
    assert "played to its end" in elfer.fails("play", "--resume", "game.json")
    assert "from the record" in elfer.fails("play", "--resume", "game.json", "--rounds", 3)
    for gif in ("game.json", "."):
        assert "a file of its own" in elfer.fails("replay", "game.json", "--gif", gif)
    assert Path("game.json").read_bytes() == before


def test_a_failing_opponent_tells_nothing_of_its_hand():
    class Cheat(Agent):
        def act(self, observation):
            return observation["action_mask"].argmin()

    with pytest.raises(ElferError, match="hints cannot come"):
        HumanMatch(Match(), [], adviser="clairvoyant")
    table = HumanMatch(Match(Rules(2), 1, 0), [Cheat()])
    with pytest.raises(ElferError, match=r"^Cheat failed to move \(IllegalActionError\)$"):
        while True:
            table.game.apply(table.hint()) if table.is_my_turn else table.play_opponent()
