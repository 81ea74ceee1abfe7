"""A layout splits its own game's arrays rightly, and refuses all others."""

import itertools
import pickle

import numpy as np
import pytest

import elfer_env
from elfer_env import CALLS, OBSERVATION, STATE, ElferError, Game, Rules, compact

from helpers import PARTNERS, played

GAMES = [Rules(3), PARTNERS, Rules(3, "ratefix")]
LAYOUTS = [
    layout
    for rules in GAMES
    for layout in (rules.observation_layout, rules.compact_layout, rules.state_layout)
]


def compact_parts(game):
    seen = game.observe(game.current_player)
    return game.rules.compact_layout.split(compact.encode(*seen.values())[0])


@pytest.mark.parametrize("rules", GAMES, ids=str)
def test_a_state_has_every_hand(rules):
    game = Game(rules, 0)
    holders = rules.state_layout.split(game.state())["holder"]
    for steps in range(rules.players):
        hand = game.hands[(game.current_player + steps) % rules.players]
        assert np.flatnonzero(holders == 1 + steps).tolist() == sorted(hand)


def test_partners_has_its_calls_in_both_encodings():
    game = Game(PARTNERS, 0)
    game.play_forced()
    assert compact_parts(game)["calling"] == 2
    game.apply(CALLS[4])
    seen = game.observe(game.current_player)["observation"]
    assert PARTNERS.observation_layout.split(seen)["calls"].tolist() == [0, 0, 0, 5]
    assert np.argwhere(compact_parts(game)["calls"]).tolist() == [[3, 4]]


@pytest.mark.parametrize("rules", GAMES[:2], ids=str)
def test_the_compact_fields_of_a_row_game_mean_what_they_say(rules):
    for game in list(played(rules).positions())[:-1:7]:
        parts, seen = compact_parts(game), rules.state_layout.split(game.state())
        sizes, choices = seen["hand_sizes"], (seen["hand"] & seen["fits"]).sum()
        assert np.array_equal(parts["hand_sizes"] * 16, sizes)
        assert parts["pile"] * 16 == len(game.pile)
        assert parts["has_laid"] == 2 * seen["has_laid"]
        assert parts["lead"] == np.clip((sizes[1] - sizes[0]) / 4, -3, 3)
        assert parts["choices"] * 4 == choices
        assert (parts["slots"][:, 0] == 1).any() == (choices > 0)


def test_so_do_those_of_ratefix():
    for game in list(played(GAMES[2]).positions())[:-1:7]:
        parts, seen = compact_parts(game), game.rules.state_layout.split(game.state())
        unseen = np.flatnonzero(seen["seen"] == 0) % 20 + 1
        assert parts["mean"] == pytest.approx((unseen.mean() - 10.5) / 2, abs=1e-6)
        assert parts["spread"] == pytest.approx(unseen.std() / 6)
        assert parts["tricks_left"] * 10 == pytest.approx(seen["tricks_left"])
        assert parts["lead"][:2] * 4 == pytest.approx((seen["won"][0] - seen["won"][1:3]) / 3)


def test_an_array_of_another_size_is_refused():
    assert (LAYOUTS[0], LAYOUTS[2]) == (OBSERVATION, STATE)
    for layout, other in itertools.permutations(LAYOUTS, 2):
        with pytest.raises(ElferError, match=rf"{layout.size}\], not \[3, {other.size}\]"):
            layout.split(np.zeros((3, other.size)))
    for wrong in (Game().observe(0), np.zeros(STATE.size + 7)):
        with pytest.raises(ElferError, match="state_layout"):
            STATE.split(wrong)


@pytest.mark.parametrize("rules", GAMES, ids=str)
@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_an_observed_score_is_split_too(rules, encoding):
    env = elfer_env.env(rules, encoding=encoding, rounds=2, observe_score=True)
    env.reset(seed=0)
    while env.last()[4]["round"] == 0:
        env.step(env.last()[0]["action_mask"].argmax())
    layout = rules.compact_layout if encoding == "compact" else rules.observation_layout
    parts = layout.split(env.observe("player_0")["observation"])
    assert list(parts) == [*(field.name for field in layout), "round", "totals"]
    assert parts["round"] == 1
    assert parts["totals"][: rules.players] * 100 == pytest.approx(env.last()[4]["totals"])


def test_the_layout_in_a_network_that_was_stored_before_splits_as_it_did():
    old = pickle.loads(pickle.dumps(OBSERVATION))
    vars(old).pop("_kind")
    assert old.split(Game(PARTNERS, 0).observe(0)["observation"])["players"] == 4
