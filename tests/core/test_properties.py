import copy
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import OBSERVATION, STATE, Game, IllegalActionError, Rules, env
from elfer_env.render import render

from helpers import (
    ALL_RULES,
    ROW_RULES,
    SETUPS,
    play,
    played,
    playing,
    rigged,
    same,
    with_other_hidden_cards,
)

seeds = st.integers(0, 2**70)


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
@settings(max_examples=4)
@given(seed=seeds)
def test_cards_are_conserved_observations_are_in_bounds_and_the_game_ends(rules, seed):
    spaces = env(rules)
    for game in playing(Game(rules, seed), seed):
        assert sorted([*game.table, *game.pile, *sum(game.hands, ())]) == list(rules.deck)
        assert spaces.observation_space("player_0").contains(game.observe(0))
        assert spaces.state_space.contains(game.state())
        assert len(game.actions) <= len(rules.deck) * (rules.players + 3)
    assert game.winners


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
@settings(max_examples=8)
@given(seed=seeds, moves=st.integers(0, 150))
def test_an_action_is_accepted_exactly_when_the_mask_allows_it(rules, seed, moves):
    game = played(rules, seed, moves)
    mask, state = game.observe(game.current_player)["action_mask"], game.state()
    for action in range(-2, rules.actions + 2):
        if 0 <= action < rules.actions and mask[action]:
            game.clone().apply(action)
        else:
            with pytest.raises(IllegalActionError):
                game.apply(action)
    assert np.array_equal(game.state(), state)
    for seat in set(range(rules.players)) - {game.current_player}:
        assert not game.observe(seat)["action_mask"].any()


@pytest.mark.parametrize("rules", ROW_RULES, ids=str)
@settings(max_examples=10)
@given(seed=seeds)
def test_known_not_to_hold_is_never_false(rules, seed):
    for game in playing(Game(rules, seed), seed):
        state = STATE.split(game.state())
        for seat in range(rules.players):
            assert not state["lacks"][seat][state["holder"] == seat + 1].any()


def test_known_not_to_hold_expires_when_the_card_may_have_been_drawn():
    game = rigged(Rules(2, "number_change"), ["", "R10"], "Y9 G9 Y13 R12 G13 Y8", first_player=0)

    def lacks_red_12():
        return OBSERVATION.split(game.observe(1)["observation"])["lacks"][1][11]

    play(game, "draw R10")
    assert lacks_red_12()
    play(game, "draw")
    assert 11 in game.hands[0]
    assert not lacks_red_12()


@pytest.mark.parametrize("rules", ALL_RULES, ids=str)
def test_reshuffling_unseen_cards_changes_nothing_that_a_seat_is_given(rules):
    rng, changed = random.Random(0), 0
    for seed in range(12):
        game = played(rules, seed, rng.randrange(len(played(rules, seed).actions)))
        seat = rng.randrange(rules.players)
        twin = with_other_hidden_cards(game, seat, rng)
        changed += (twin.hands, twin.pile) != (game.hands, game.pile)
        assert same(twin.observe(seat), game.observe(seat))
        assert twin.history_for(seat) == game.history_for(seat)
        assert render(twin, seat=seat) == render(game, seat=seat)
        if seed == 0:
            pictures = [render(each, "rgb_array", seat=seat) for each in (game, twin)]
            assert np.array_equal(*pictures)
    assert changed >= 3


def test_holding_back_looks_like_being_unable_to_go_on():
    held_back = play(rigged(Rules(3), ["R11", "R12 R13 Y1"], "Y9"), "R11 R12")
    hands, pile, _, _ = held_back.deal
    swap = {12: 28, 28: 12}
    hands, pile = [[swap.get(c, c) for c in hand] for hand in hands], [swap.get(c, c) for c in pile]
    stuck = play(Game.from_deal(Rules(3), hands, pile), "R11 R12")
    assert held_back.legal_actions() != stuck.legal_actions()
    assert same(held_back.observe(2), stuck.observe(2))
    assert same(play(held_back, "end").observe(2), play(stuck, "end").observe(2))


def test_a_seats_history_has_its_own_draws_and_only_the_size_of_the_others():
    game = play(rigged(Rules(2), ["R11"], "Y9 G9 R12"), "R11 draw")
    assert game.history[-1] == game.history_for(1).moves[-1] == (1, 81, 11, (28, 48))
    assert game.history_for(0).moves[-1] == (1, 81, 11, (None, None))
    assert game.history_for(0).hand == game.deal.hands[0]


@pytest.mark.parametrize("rules", SETUPS, ids=str)
def test_copies_are_whole_and_independent(rules):
    game = played(rules, 3, 2)
    expected = next(each for each in playing(game.clone()) if each.is_over)
    for twin in (copy.copy(game), copy.deepcopy(game), pickle.loads(pickle.dumps(game))):
        *_, twin = playing(twin)
        assert (twin.history, twin.penalties) == (expected.history, expected.penalties)
    assert len(game.actions) == 2


def test_shuffles_are_uniform_and_evaluation_deals_are_other_deals():
    rules = Rules(4, "number_change")
    places = np.zeros((80, 5))
    for number in range(3000):
        game = Game(rules, 0, number=number)
        for place, held in enumerate([*game.hands, game.pile]):
            places[list(held), place] += 1
    expected = 3000 * np.array([15, 15, 15, 15, 20]) / 80
    assert 250 < ((places - expected) ** 2 / expected).sum() < 400  # chi-squared, about 320
    assert Game(rules, 0).hands != Game(rules, 0, held_out=True).hands
    assert Game(rules).hands != Game(rules).hands
