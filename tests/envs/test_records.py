import codecs
import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from elfer_env import ElferError, Game, Match, Record, Rules
from elfer_env.render import render

from helpers import ALL_RULES, played, playing

TYPED = {
    "format": "elfer-record",
    "version": 1,
    "rules": {"variant": "mini"},
    "names": ["Jörg", "you"],
    "hands": ["R11 R7 R14", "R10 R9 R12"],
    "pile": "R8 R13",
    "moves": ["R11", "R10 R9 R12"],
}
TEXT = json.dumps(TYPED, indent=1, ensure_ascii=False)


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
def test_record_load_and_replay_give_the_same_game(rules, tmp_path):
    for game in (played(rules, 1), played(rules, 2, 3)):
        Record(game).save(tmp_path / "game.json")
        loaded = Record.load(tmp_path / "game.json").game
        assert (loaded.rules, loaded.deal, loaded.history) == (rules, game.deal, game.history)
        assert np.array_equal(loaded.state(), game.state())


def test_matches_and_forfeits_are_recorded():
    match = Match(Rules(3, "junior"), rounds=3, seed=2**62 + 1)
    list(playing(match.game))
    loaded = Record.from_json(Record(match.game, match=match).to_json()).match
    assert loaded.next_round().deal == match.next_round().deal
    match.game.forfeit()
    loaded = Record.from_json(Record(match.game, match=match).to_json()).match
    assert (loaded.score_sheet, loaded.is_over) == (match.score_sheet, True)


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.replace('"variant"', '"players": null, "variant"').encode(),
        TEXT.encode("utf-16"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("R1", "rot 1")
        .replace('"moves"', '" Moves "')
        .replace("mini", "MINI")
        .encode(),
        json.dumps(
            TYPED | {"moves": "r11, r10, r9, r12", "hands": [[10, 6, 13], ["R10", "r9", 11]]}
        ).encode(),
    ],
)
def test_records_as_people_save_them(data, tmp_path):
    (tmp_path / "game.json").write_bytes(data)
    record = Record.load(tmp_path / "game.json")
    assert (record.game.penalties, record.names) == ((21, 0), ("Jörg", "you"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            json.dumps(TYPED | {"moves": "R11 R9 R10"}),
            r"move 2 \(R9\): R9 is illegal: it does not fit",
        ),
        (json.dumps(TYPED | {"moves": "R11 X3"}), r"move 2 \(X3\): 'X3' is not a card"),
        (json.dumps(TYPED | {"moves": "R11 R10 R9 R12 end"}), "move 5 .* the round is over"),
        (json.dumps(TYPED | {"move": []}), "unknown key 'move': did you mean 'moves'"),
        (json.dumps(TYPED | {"version": 2}), "version 2.* upgrade elfer-env"),
        (json.dumps(TYPED | {"names": ["a"]}), "1 names for 2 players"),
        (TEXT.replace('"pile"', '"moves"'), "the key 'moves' twice"),
        (TEXT[:90], "not valid JSON.* line"),
        ("{}", "not an elfer-record file"),
        ("", "is empty"),
        ("[" * 100_000, "nested deeper"),
        (" " * 4_000_001, "larger than the limit of 4 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_wrong_records_name_the_file_and_the_cause(text, cause, tmp_path):
    (tmp_path / "game.json").write_text(text, encoding="utf-8")
    with pytest.raises(ElferError, match=f"game.json: .*{cause}"):
        Record.load(tmp_path / "game.json")


values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["R11", "end"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["players", "variant", "rounds", "seed", "x"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.sampled_from([*TYPED, "lots", "first_player", "match", "forfeited"]), values)
def test_fuzzed_records_load_or_are_refused(key, value):
    with contextlib.suppress(ElferError):
        game = Record.from_json(json.dumps(TYPED | {key: value})).game
        assert game.deal.first_player in (0, 1)


def test_text_shows_rows_low_to_high_and_only_the_seats_own_hand():
    game = Record.from_json(json.dumps(TYPED | {"moves": "R11 R10"})).game
    assert render(game, seat=0, names=["\x1b[31m", "[b]"]).splitlines() == [
        "mini, 2 players | pile 2 | to move: [b]",
        "● red      .  .  + 10 11  +  .  .",
        "  \\x1b[31m  2 cards",
        "    R7 R14",
        "> [b]       2 cards",
    ]
    assert "R9+ R12+" in render(game)


def test_pictures_keep_their_size_and_make_an_animation(elfer, tmp_path):
    game = played(Rules(3, "junior"))
    first, last = render(Game(game.rules), "rgb_array"), render(game, "rgb_array")
    assert first.shape == last.shape
    Record(game).save("game.json")
    elfer("replay", "game.json", "--gif", "game.gif")
    with Image.open("game.gif") as animation:
        assert animation.n_frames == len(game.actions) + 1


def test_playing_imports_no_graphics_library_and_no_torch():
    program = (
        "import sys, elfer_env; env = elfer_env.env(render_mode='ansi'); env.reset(); env.render();"
        "elfer_env.load_agent('pretrained').act(env.last()[0]);"
        "print({'PIL', 'pygame', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
