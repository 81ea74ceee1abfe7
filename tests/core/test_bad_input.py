import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import ElferError, Game, IllegalActionError, Match, Rules, parse_card

from helpers import play, played, rigged


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"players": 1}, "players must be from 2 to 6"),
        ({"players": 7}, "players must be from 2 to 6"),
        ({"players": "4"}, "whole number"),
        ({"players": 4.0}, "whole number"),
        ({"players": True}, "whole number"),
        ({"players": np.array([2, 3])}, "whole number"),
        ({"variant": "clasic"}, "did you mean 'classic'"),
        ({"variant": None}, "unknown variant"),
        ({"variant": "mini", "players": 3}, "mini is for 2 players"),
        ({"players": 4, "drop_blue": True}, "drop_blue is for two players"),
        ({"players": 2, "variant": "junior", "drop_blue": True}, "not for 2 in junior"),
        ({"play_on_after_draw": "no"}, "True or False"),
        ({"variant": "ratefix", "play_on_after_draw": True}, "nobody draws"),
    ],
)
def test_impossible_rules(fields, cause):
    with pytest.raises(ElferError, match=cause):
        Rules(**fields)


@pytest.mark.parametrize(
    ("spelled", "name"),
    [("ZAHLENWECHSEL", "number_change"), (" Auslosen", "free_start"), ("Free-Start", "free_start")],
)
def test_variant_aliases(spelled, name):
    assert Rules(np.int64(3), spelled) == Rules(3, name)


def test_rules_are_frozen():
    with pytest.raises(AttributeError):
        Rules().players = 3


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (10, "R11 is illegal: it is already on the table"),
        (13, "R14 is illegal: it does not fit; its colour takes R10 or R12"),
        (9, "R10 is illegal: player 1 does not hold it"),
        (70, "B11 is illegal: it is not in this game's deck"),
        (80, r"END_TURN is illegal: player 1 holds a card that fits \(R12\)"),
        (81, "DRAW is illegal: player 1 holds a card that fits"),
        (-1, "-1 is no action"),
        (10**30, "is no action"),
        *(
            (each, "must be a whole number")
            for each in (11.0, True, None, "R12", [11], np.float32(11))
        ),
    ],
)
def test_an_illegal_action_names_the_cause_and_changes_nothing(action, cause):
    game = play(rigged(Rules(2), ["R11", "R12 R14"]), "R11")
    state = game.state()
    with pytest.raises(IllegalActionError, match=cause):
        game.apply(action)
    assert np.array_equal(game.state(), state)
    assert len(game.history) == 1


@pytest.mark.parametrize(
    ("hands", "pile", "first", "cause"),
    [
        (["R11 R7 R8"], "R9 R10", None, "2 players need 2 hands"),
        (["R11 R7 R8", "R9 R10 R11"], "R13 R14", None, "R11 more than once"),
        (["R11 R7 R8", "R9 R10 Y12"], "R13 R14", None, "Y12, not dealt in mini"),
        (["R11 R7 R8", "R9 R10"], "R12 R13 R14", None, "hand 1 has 2 cards"),
        (["R11 R7 R8", "R9 R10 R12"], "R13", None, "missing R14"),
        (["R11 R7 R8", [8, 9, 80]], "R13 R14", None, "hand 1: a card id must be from 0 to 79"),
        (["R11 R7 R8", "R9 R10 R12"], "R13 R14", 1, "player 0 holds the opening 11"),
        (["R11 R7 R8", "R9 R10 R12"], "R13 R14", 2, "first_player must be from 0 to 1"),
        (None, "", None, "hands must be a list"),
    ],
)
def test_impossible_deals(hands, pile, first, cause):
    with pytest.raises(ElferError, match=cause):
        Game.from_deal(Rules(variant="mini"), hands, pile, first)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Game(Rules(), -1), "seed must be at least 0"),
        (lambda: Game("classic"), "rules must be a Rules"),
        (lambda: Game().observe(4), "seat must be from 0 to 3"),
        (lambda: Game().observe(-1), "seat must be from 0 to 3"),
        (lambda: Game().with_pile("R1"), "cards of a row game's pile"),
        (lambda: played(Rules()).apply(80), "the round is over"),
        (lambda: Match().next_round(), "not over yet"),
        (lambda: Game(Rules(3, "ratefix")).apply(2), "from 3 to 60"),
    ],
)
def test_other_mistakes(call, cause):
    with pytest.raises(ElferError, match=cause):
        call()


@pytest.mark.parametrize("text", ["r11", "R 11", "red 11", " ROT 11 ", "rot11", "Red-11"])
def test_cards_as_people_type_them(text):
    assert parse_card(text) == 10


@settings(max_examples=500)
@given(st.text() | st.from_regex(r"(?i)(r|red|gr.n|b)\s*\d{1,30}", fullmatch=True))
def test_fuzzed_cards_parse_or_are_refused(text):
    with contextlib.suppress(ElferError):
        assert 0 <= parse_card(text) < 80
