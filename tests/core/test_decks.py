"""Decks of one's own, through the rules, the envs, the commands and the files."""

import dataclasses
import json
import pickle
import random
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elfer_env
from elfer_env import (
    OBSERVATION,
    BatchEnv,
    ElferError,
    Game,
    Record,
    Rules,
    compact,
    load_agent,
    resample,
)

import reference
from helpers import decks, played, playing, same

DECK = {"players": 2, "colours": 1, "numbers": (6, 16), "hand_size": 4}
FLAGS = ["--players", 2, "--colours", 1, "--numbers", "6-16", "--hand-size", 4]
RULES = Rules(**DECK)
seeds = st.integers(0, 2**32)


@given(decks(), seeds)
def test_drawn_decks_play_as_the_reference_does(deck, seed):
    rules, rng, blocker = Rules(**deck), random.Random(seed), load_agent("blocker")
    low, high = deck["numbers"]
    cards = {(colour, n) for colour in range(deck["colours"]) for n in range(low, high + 1)}
    game = Game(rules, seed)
    slow = reference.RowGame(rules.variant, rules.play_on_after_draw, *game.deal[:3], cards)
    assert slow.deck == cards
    assert [len(hand) for hand in game.hands] == [deck["hand_size"]] * rules.players
    for _ in range(rules.most_moves):
        assert (game.current_player, game.legal_actions()) == (slow.player, slow.legal())
        seen = OBSERVATION.split(game.observe(seat := rng.randrange(rules.players))["observation"])
        assert {name: part.tolist() for name, part in seen.items()} == slow.observation(seat)
        assert blocker.act(game.observe(slow.player)) == slow.blocker()
        game.apply(action := rng.choice(slow.legal()))
        slow.apply(action)
        if game.is_over:
            break
    assert (game.is_over, game.winner, game.penalties) == (True, slow.winner, slow.penalties())
    again = Record.from_json(Record(game).to_json()).game
    assert (again.rules, again.history) == (rules, game.history)


@given(decks(), seeds)
def test_resampling_search_and_networks_need_only_the_observation(deck, seed):
    rules, rng = Rules(**deck), random.Random(seed)
    names = [
        "montecarlo:2",
        "ismcts:4",
        "pretrained",
        "expert:8",
        *["pretrained-v0"] * (rules.variant != "mini"),
    ]
    agents = [load_agent(name, 0) for name in names]
    assert resample(Game(rules, seed).observe(0), seed=0)[0].rules == rules
    for game in playing(Game(rules, seed), seed):
        if rng.random() < 0.15:
            seen = game.observe(seat := game.current_player)
            (world,) = resample(seen, seed=0, seat=seat)
            assert same(world.observe(seat), seen)
            assert sorted([*world.table, *world.pile, *sum(world.hands, ())]) == list(rules.deck)
            assert game.is_over or {each.act(seen) for each in agents} <= {*game.legal_actions()}


@pytest.mark.parametrize(
    "rules",
    [Rules(2, "free_start", hand_size=30), Rules(2, "junior", numbers=(1, 20), hand_size=36)],
)
def test_the_compact_encoding_reaches_every_move_of_a_deck_that_offers_more_at_once(rules):
    most, size = 0, elfer_env.env(rules, encoding="compact").action_space("player_0").n
    for seed in range(400):
        seen = (game := Game(rules, seed)).observe(game.current_player)
        mask = compact.encode(seen["observation"], seen["action_mask"])[1]
        assert mask.sum() == len(game.legal_actions()) < len(mask) <= size
        most = max(most, mask.sum())
    usual = elfer_env.env(Rules(2, rules.variant), encoding="compact").action_space("player_0").n
    assert most >= usual


def test_a_deck_that_is_the_usual_one_makes_the_same_rules():
    assert Rules(2, colours=3, numbers=(1, 20), hand_size=20) == Rules(2)
    assert Rules(2, colours=4, drop_blue=True) == Rules(2, drop_blue=False) != Rules(2)
    assert len(Rules(2, colours=1, drop_blue=False, hand_size=5).deck) == 20
    like_mini = Rules(2, colours=1, numbers=(7, 14), hand_size=3)
    assert played(like_mini, 3).history == played(Rules(variant="mini"), 3).history
    assert (RULES.colours, RULES.numbers, RULES.hand_size) == (1, (6, 16), 4)


def test_rules_are_copied_with_their_own_deck_and_without_the_usual_one():
    assert dataclasses.replace(Rules(4), players=3).hand_size == 20
    assert dataclasses.replace(Rules(4), variant="junior").numbers == (1, 11)
    assert dataclasses.replace(RULES, variant="free_start", hand_size=3) == Rules(
        **DECK | {"variant": "free_start", "hand_size": 3}
    )
    copies = [pickle.loads(pickle.dumps(RULES)), Rules(**json.loads(json.dumps(vars(RULES))))]
    assert {*copies, Rules(**dataclasses.asdict(RULES)), RULES} == {RULES}


@pytest.mark.parametrize(
    "numbers",
    ["6-16", " 6 – 16 ", "6..16", "6 to 16", "6,16", "(6, 16)", [6, 16], np.array([6, 16])],
)
def test_numbers_as_people_write_them(numbers):
    assert Rules(**DECK | {"numbers": numbers}) == RULES


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"numbers": (1, 10)}, "could start.*begin at 11"),
        ({"numbers": (13, 20), "variant": "number_change"}, "begin at 10 or 11 or 12"),
        ({"numbers": (2, 10), "variant": "junior"}, "begin at 1 or 11"),
        ({"hand_size": 6}, "need 12, and this deck has 11"),
        ({"variant": "junior", "numbers": (1, 8)}, "need 8, and this deck has 7"),
        ({"variant": "ratefix"}, "colours is for the row games"),
        ({"numbers": (16, 6)}, "lowest first"),
        ({"numbers": (0, 21)}, "from 1 to 20"),
        ({"numbers": range(6, 8)}, "the lowest and the highest"),
        ({"numbers": 11}, "the lowest and the highest"),
        ({"colours": 0}, "colours must be from 1 to 4"),
        ({"colours": True}, "whole number"),
        ({"hand_size": 0}, "hand_size must be from 1"),
    ],
)
def test_an_impossible_deck_is_refused_with_the_reason(changes, reason):
    with pytest.raises(ElferError, match=reason):
        Rules(**DECK | changes)


def test_every_env_deals_the_deck():
    aec, one = elfer_env.env(**DECK), gymnasium.make("elfer/ElferRaus-v0", **DECK)
    aec.reset(seed=0)
    observations = [
        aec.observe("player_0")["observation"],
        one.reset(seed=0)[0],
        gymnasium.make_vec("elfer/ElferRaus-v0", 2, **DECK).reset(seed=0)[0][0],
        BatchEnv([RULES, Rules(4)], 2, 0).reset().observation[0],
    ]
    for seen in observations:
        assert np.flatnonzero(OBSERVATION.split(seen)["deck"]).tolist() == list(range(5, 16))


@pytest.mark.parametrize("algo", ["selfplay", "sb3", "lookahead"])
def test_no_trainer_waits_for_ever_on_a_deck_without_decisions(algo, monkeypatch, elfer):
    monkeypatch.setattr("elfer_env.core.decks.MAX_REDEALS", 50)
    deck = ["--players", 2, "--hand-size", 1]  # the opener's 11 wins
    assert elfer.json("eval", "random", *deck, "--games", 100)["win_rate"] == 0.5
    assert "ended before a decision" in elfer.fails("train", *deck, "--algo", algo)


def test_the_commands_that_measure_take_a_deck(elfer):
    result = elfer.json("eval", "blocker", *FLAGS, "--games", 2, "--record", "games")
    assert result["numbers"] == [6, 16]
    assert Record.load(next(Path("games").glob("*.json"))).game.rules == RULES
    results = elfer.json("tournament", "blocker", "greedy", *FLAGS, "--games", 4)
    assert Rules(**results["rules"]) == RULES
    assert "too few cards" in elfer.fails("play", *FLAGS, "--players", 3)
    assert "such as 6-16" in elfer.fails("eval", "blocker", "--numbers", "six")
