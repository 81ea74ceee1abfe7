import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elfer_env import END_TURN, BatchEnv, ElferError, Game, Rules, load_agent, parse_card
from elfer_env.agents.populations import population
from elfer_env.agents.styles import Guessing, Laying, StyleAgent

from helpers import RATEFIX, ROW_RULES, play

SETUPS = [Rules(2), Rules(3, "ratefix")]


def choices(rules, steps=60, games=16):
    batch, agent, seen = BatchEnv(rules, games, 1), load_agent("random", 1), []
    step = batch.reset()
    for _ in range(steps):
        has_choice = step.action_mask.sum(axis=1) > 1
        seen.append((step.observation[has_choice], step.action_mask[has_choice]))
        step = batch.step(agent.act_batch(step.observation, step.action_mask))
    return [*map(np.concatenate, zip(*seen, strict=True))]


def members(rules):
    return [n for side in ("regulars", "strangers") for n in population(side, rules.variant)]


@pytest.mark.parametrize("rules", SETUPS, ids=str)
def test_no_two_members_play_alike(rules):
    seen = choices(rules)
    probs = [load_agent(name).action_probs(*seen) for name in members(rules)]
    assert len(probs) == 12
    for one, other in itertools.combinations(probs, 2):
        assert np.abs(one - other).sum(axis=1).mean() / 2 > 0.1


@pytest.mark.parametrize("rules", SETUPS, ids=str)
def test_members_play_as_they_state(rules):
    observations, masks = (np.repeat(each[[20]], 3000, axis=0) for each in choices(rules))
    for name in members(rules):
        agent = load_agent(name, 0)
        counts = np.bincount(agent.act_batch(observations, masks), minlength=masks.shape[1])
        assert counts / 3000 == pytest.approx(agent.action_probs(observations, masks)[0], abs=0.04)


weights = st.floats(-5, 5)
layings = st.builds(Laying, weights, weights, weights, st.floats(0, 1), st.booleans())
guessings = st.builds(Guessing, weights, st.floats(0.1, 9), weights, weights, weights)


@given(
    st.tuples(layings, st.sampled_from(ROW_RULES)) | st.tuples(guessings, st.sampled_from(RATEFIX))
)
def test_any_style_is_a_distribution_over_the_legal_moves(drawn):
    style, rules = drawn
    observations, masks = choices(rules, 30, 4)
    probs = StyleAgent(style).action_probs(observations, masks)
    assert (probs * masks).sum(axis=1) == pytest.approx(1)
    assert probs.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        (Laying(eager=0), {"END_TURN": 1}),
        (Laying(eager=0.5), {"R10": 0.25, "R13": 0.25, "END_TURN": 0.5}),
        (Laying(eager=1, careful=True), {"R13": 1}),
        (Laying(eager=1, high=-9), {"R10": 1}),
    ],
)
def test_what_a_layings_numbers_mean(style, expected):
    rules = Rules(2, colours=1, numbers=(6, 16), hand_size=5)
    game = Game.from_deal(rules, ["R11 R8 R9 R15 R16", "R10 R12 R13 R14 R6"], pile="R7")
    seen = play(game, "R11 R12").observe(1)
    probs = StyleAgent(style).action_probs(seen["observation"][None], seen["action_mask"][None])
    for name, chance in expected.items():
        assert probs[0, END_TURN if name == "END_TURN" else parse_card(name)] == pytest.approx(
            chance
        )


def test_wrong_names_and_numbers_are_refused():
    with pytest.raises(ElferError, match="did you mean 'stranger-helper'"):
        load_agent("stranger-helpr")
    with pytest.raises(ElferError, match="choose from classic, ratefix"):
        population("regulars", "junior")
    with pytest.raises(ElferError, match="cannot play ratefix"):
        load_agent("regular-hasty").check_rules(SETUPS[1])
    for style in (Laying(eager=2), Laying(aim=1000), Guessing(spread=0), Guessing(bias=np.nan), 3):
        with pytest.raises(ElferError, match="a style"):
            StyleAgent(style)
