"""The Parallel env is the AEC env, with an action that does nothing for those who wait."""

import copy
import pickle
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo import test as checks

import elfer_env
from elfer_env import END_TURN, IllegalActionError, Rules, compact

from helpers import ALL_RULES, PARTNERS, SETUPS, decks, same, with_other_hidden_cards

ONE_OF_EACH = list({rules.variant: rules for rules in SETUPS if rules.players <= 4}.values())
OPTIONS = st.fixed_dictionaries(
    {
        "encoding": st.sampled_from(["v0", "compact"]),
        "reward": st.sampled_from(["win", "points"]),
        "rounds": st.integers(1, 3),
        "round_rewards": st.booleans(),
        "observe_score": st.booleans(),
    }
)


def legal(seen):
    return np.flatnonzero(seen["action_mask"]).tolist()


def any_actions(observations, rng):
    return {agent: rng.choice(legal(seen)) for agent, seen in observations.items()}


def assert_plays_as_the_aec_env(rules, options, seed):
    env, aec = elfer_env.parallel_env(rules, **options), elfer_env.env(rules, **options)
    no_op = END_TURN if rules.is_row_game else rules.players
    no_op, rng = 0 if options["encoding"] == "compact" else no_op, random.Random(seed)
    assert env.observation_spaces == aec.observation_spaces
    assert env.action_spaces == aec.action_spaces
    observations, infos = env.reset(seed)
    aec.reset(seed)
    while True:
        assert np.array_equal(env.state(), aec.state())
        assert env.state() in env.state_space
        asked = [aec.agent_selection] if rules.is_row_game else env.agents
        for agent, seen in observations.items():
            assert np.array_equal(seen["observation"], aec.observe(agent)["observation"])
            is_asked = env.agents and agent in asked
            assert legal(seen) == (legal(aec.last()[0]) if is_asked else [no_op])
            assert same(infos[agent], aec.infos[agent])
        if not env.agents:
            break
        actions, paid = any_actions(observations, rng), np.zeros(rules.players)
        observations, rewards, ended, cut, infos = env.step(actions)
        for agent in asked:
            aec.step(actions[agent])
            paid += [*aec.rewards.values()]
        assert [*rewards.values()] == paid.tolist()
        assert (ended, cut) == (aec.terminations, aec.truncations)
    assert (env.game.deal, env.game.actions) == (aec.game.deal, aec.game.actions)


@pytest.mark.parametrize("rules", ONE_OF_EACH, ids=str)
@settings(max_examples=8)
@given(options=OPTIONS, seed=st.integers(0, 2**32))
def test_it_plays_the_episodes_of_the_aec_env(rules, options, seed):
    assert_plays_as_the_aec_env(rules, options, seed)


@settings(max_examples=40)
@given(st.sampled_from(ALL_RULES) | decks().map(lambda deck: Rules(**deck)), OPTIONS)
def test_so_it_does_under_any_rules(rules, options):
    assert_plays_as_the_aec_env(rules, options, 0)


@pytest.mark.parametrize("rules", SETUPS, ids=str)
def test_api_and_seed(rules):
    checks.parallel_api_test(elfer_env.parallel_env(rules), 50)
    illegal = "substitute" if rules.is_row_game else "raise"  # that test ignores the masks
    checks.parallel_seed_test(lambda: elfer_env.parallel_env(rules, illegal=illegal), 10)


@pytest.mark.parametrize("rules", ONE_OF_EACH, ids=str)
@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_nothing_that_a_seat_gets_depends_on_hidden_cards(rules, encoding):
    """A twin with other hidden cards makes the same moves, and the seat's every step is alike."""

    def steps_of(agent, game):
        env = elfer_env.parallel_env(rules, encoding=encoding, illegal="substitute")
        observations, infos = env.reset(options={"deal": game.deal})
        steps = [(observations[agent], infos[agent])]
        while len(env.game.actions) < len(game.actions):
            actions = {name: legal(seen)[0] for name, seen in observations.items()}
            for seat, name in enumerate(env.agents):
                if seat == env.game.current_player or not rules.is_row_game:
                    move = game.actions[len(env.game.actions) + (0 if rules.is_row_game else seat)]
                    actions[name] = encoded(env.game, seat, move)
            observations, *rest = env.step(actions)
            steps.append((observations[agent], *(each[agent] for each in rest)))
        assert env.game.actions == game.actions
        return pickle.dumps(steps)

    def encoded(game, seat, move):
        if encoding == "v0":
            return move
        return compact.action_from_v0(game.observe(seat)["observation"], move)

    env, rng, twins = elfer_env.parallel_env(rules), random.Random(0), 0
    for seed in range(6):
        observations, _ = env.reset(seed)
        for _ in range(2 if rules.variant == "mini" else 8):
            observations = env.step(any_actions(observations, rng))[0]
        seat = seed % rules.players
        twin = with_other_hidden_cards(env.game, seat, rng)
        twins += twin.deal != env.game.deal
        assert steps_of(f"player_{seat}", twin) == steps_of(f"player_{seat}", env.game)
    assert twins > 1


@pytest.mark.parametrize(("encoding", "no_op"), [("v0", END_TURN), ("compact", 0)])
def test_a_refusal_names_the_agent_and_changes_nothing(encoding, no_op):
    env = elfer_env.parallel_env(PARTNERS, encoding=encoding)
    actions = any_actions(env.reset(seed=0)[0], random.Random(0))
    mover, twin = env.agents[env.game.current_player], copy.deepcopy(env)
    for agent in env.agents:
        cause = "" if agent == mover else f"it is the turn of {mover}, so only {no_op} is legal"
        with pytest.raises(IllegalActionError, match=f"{agent}: {cause}"):
            env.step(actions | {agent: 17})
        with pytest.raises(IllegalActionError, match="whole number, not None"):
            env.step(actions | {agent: None})
    with pytest.raises(IllegalActionError, match="one action each"):
        env.step({mover: actions[mover]})
    assert env.game.actions == ()
    assert pickle.dumps(env.step(actions)) == pickle.dumps(twin.step(actions))


@pytest.mark.parametrize("illegal", ["forfeit", "substitute"])
def test_the_other_policies_ignore_what_is_sent_off_turn(illegal):
    env = elfer_env.parallel_env(PARTNERS, illegal=illegal)
    actions = any_actions(env.reset(seed=0)[0], random.Random(0))
    mover, other = (env.agents[env.game.current_player - step] for step in range(2))
    infos = env.step(actions | {other: 3})[4]
    assert (env.game.actions, env.game.is_over) == ((actions[mover],), False)
    flagged = [agent for agent, info in infos.items() if info.get("substituted")]
    assert flagged == ([other] if illegal == "substitute" else [])
    infos = env.step(dict.fromkeys(env.agents, END_TURN))[4]  # the opener has to call
    flagged = [name for name, info in infos.items() if info["forfeited"] or info.get("substituted")]
    assert flagged == [mover]


@pytest.mark.parametrize("make", [elfer_env.env, elfer_env.parallel_env])
def test_the_sides_name_the_agents_that_win_together(make):
    assert make(PARTNERS).sides == (("player_0", "player_2"), ("player_1", "player_3"))
    assert make(players=2).sides == (("player_0",), ("player_1",))


def test_forced_moves_cannot_be_skipped_since_that_would_show_who_has_a_choice():
    with pytest.raises(elfer_env.ElferError, match="skip_forced"):
        elfer_env.parallel_env(PARTNERS, skip_forced=True)
