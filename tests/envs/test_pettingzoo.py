import copy
import pickle
import random

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as checks

import elfer_env
from elfer_env import ElferError, Game, IllegalActionError, Rules

from helpers import RATEFIX, SETUPS, played, same


def finish(env, seed=0):
    """Random play. Returns each agent's last reward and info."""
    rng, ends = random.Random(seed), {}
    for agent in env.agent_iter():
        observation, reward, terminated, _, info = env.last()
        if terminated:
            ends[agent] = reward, info
        else:
            assert reward == 0
        env.step(None if terminated else rng.choice(np.flatnonzero(observation["action_mask"])))
    return [ends[agent] for agent in env.possible_agents]


@pytest.mark.parametrize("rules", SETUPS, ids=str)
@pytest.mark.parametrize("skip_forced", [False, True])
def test_api_and_seed(rules, skip_forced):
    checks.api_test(elfer_env.env(rules, skip_forced=skip_forced), num_cycles=30)
    checks.seed_test(lambda: elfer_env.env(rules, skip_forced=skip_forced), num_cycles=10)


@pytest.mark.parametrize("variant", ["classic", "junior", "mini", "ratefix"])
def test_render(variant, capsys):
    checks.render_test(lambda **options: elfer_env.env(variant=variant, **options))
    assert variant in capsys.readouterr().out


def test_it_is_registered_and_deals_a_seeds_games_in_order():
    env = pettingzoo.make("aec", "elfer/elfer_raus-v0", players=3, variant="Auslosen")
    env.reset(seed=5)
    finish(env)
    env.reset()
    assert env.unwrapped.game.deal == Game(Rules(3, "free_start"), 5, number=1).deal
    env.reset(options={"game_number": 40, "dealer": 1})
    assert env.unwrapped.game.deal == Game(Rules(3, "free_start"), 5, number=40, dealer=1).deal
    assert pettingzoo.make("parallel", "elfer/elfer_raus-v0", players=3).rules.variant == "ratefix"


@pytest.mark.parametrize("reward", ["win", "points"])
def test_every_seat_gets_its_own_reward_whoever_moved_last(reward):
    env = elfer_env.env(players=5, reward=reward)
    env.reset(seed=2)
    rewards, infos = zip(*finish(env), strict=True)
    assert rewards == env.game.rewards(reward)
    assert tuple(info["penalty"] for info in infos) == env.game.penalties


def test_a_deal_can_be_given_and_a_bad_one_changes_nothing():
    env, deal = elfer_env.env(players=3), Game(Rules(3), 9).deal
    for options in (
        {"deal": deal},
        {"deal": deal._asdict()},
        {"hands": deal.hands, "pile": deal.pile},
    ):
        env.reset(options=options)
        assert env.game.deal == deal
    for options in ({"hands": deal.hands}, {"hand": deal.hands}, {"deal": 3}):
        with pytest.raises(ElferError):
            env.reset(options=options)
        assert env.game.deal == deal


@pytest.mark.parametrize("variant", ["classic", "ratefix"])
def test_it_is_copied_and_pickled_in_mid_game(variant):
    env = elfer_env.env(variant=variant)
    env.reset(seed=1)
    for action in played(env.rules, 1, 9).actions:
        env.step(action)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert finish(env) == finish(twins[0]) == finish(twins[1])
    for each in (env, *twins):
        each.reset()
    assert env.game.deal == twins[0].game.deal == twins[1].game.deal


def test_illegal_actions_raise_by_default():
    env = elfer_env.env()
    with pytest.raises(ElferError, match="call reset"):
        env.step(10)
    env.reset(seed=0)
    before = env.last()[0]
    for action in (-1, 80, None, 10.0):
        with pytest.raises(IllegalActionError):
            env.step(action)
    assert same(env.last()[0], before)


@pytest.mark.parametrize(("reward", "worst"), [("win", -1 / 3), ("points", -8.4)])
def test_a_forfeit_gets_the_worst_reward_and_one_warning(reward, worst, caplog):
    env = elfer_env.env(illegal="forfeit", reward=reward)
    for seed in range(2):
        env.reset(seed=seed)
        offender = env.game.current_player
        env.step(-1)
        rewards, infos = zip(*finish(env), strict=True)
        assert rewards[offender] == min(rewards) == pytest.approx(worst)
        assert [info["forfeited"] for info in infos] == [seat == offender for seat in range(4)]
    assert len(caplog.records) == 1


@pytest.mark.parametrize("variant", ["classic", "mini"])
def test_skip_forced_leaves_only_choices(variant):
    env = elfer_env.env(variant=variant, skip_forced=True)
    for seed in range(20):
        env.reset(seed=seed)
        assert not env.game.is_over
        while not env.game.is_over:
            assert env.last()[0]["action_mask"].sum() > 1 or env.game.actions == ()
            env.step(env.game.legal_actions()[0])


@pytest.mark.parametrize("rules", RATEFIX, ids=str)
def test_no_seat_learns_anything_of_a_sealed_guess(rules):
    low, high = (
        elfer_env.env(rules, render_mode="ansi", render_seat=rules.players - 1) for _ in "ab"
    )
    low.reset(seed=0)
    high.reset(seed=0)
    for _ in range(rules.players - 1):
        low.step(rules.players)
        high.step(20 * rules.players)
        assert all(same(low.observe(agent), high.observe(agent)) for agent in low.agents)
        assert (low.infos, low.rewards, low.render()) == (high.infos, high.rewards, high.render())
    assert low.game.history_for(rules.players - 1) == high.game.history_for(rules.players - 1)


def test_a_bad_parallel_step_seals_no_guess():
    env = elfer_env.parallel_env(players=2, variant="ratefix")
    env.reset(seed=0)
    for actions, cause in [
        ({"player_0": 9, "player_1": 41}, "player_1: a guess"),
        ({}, "one action each"),
    ]:
        with pytest.raises(IllegalActionError, match=cause):
            env.step(actions)
    assert env.game.actions == ()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"player": 3}, "did you mean 'players'"),
        ({"reward": "point"}, "did you mean 'points'"),
        ({"illegal": "ignore"}, "choose from raise, forfeit"),
        ({"render_mode": "rgb"}, "unknown render_mode"),
        ({"rules": Rules(), "players": 3}, "not both"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ElferError, match=cause):
        elfer_env.env(**options)


def test_agent_iter_stops_at_its_limit_and_can_be_gone_through_again():
    env = elfer_env.env()
    env.reset(seed=0)
    turns = env.agent_iter(3)
    assert [*turns] == [*turns] == [env.agent_selection] * 3
