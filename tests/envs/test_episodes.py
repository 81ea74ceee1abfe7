"""Every deal is an episode, also if the learner has no choice in it."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import elfer_env
from elfer_env import END_TURN, BatchEnv, Game, IllegalActionError, Rules, evaluate, load_agent
from elfer_env.solo import ElferGymEnv, ElferVectorEnv

from helpers import ROW_SETUPS, decks

NO_CHOICE = Rules(2, hand_size=1)  # the opener's 11 wins


def played_by_blocker(rules, seed, number):
    game, agent = Game(rules, seed, number=number), load_agent("blocker")
    while not game.is_over:
        game.apply(agent.act(game.observe(game.current_player)))
    return game


def assert_pays_each_deal(rules, skip_forced, episodes):
    env, agent = ElferGymEnv(rules, skip_forced=skip_forced), load_agent("blocker")
    for number in range(episodes):
        (seen, info), is_over = env.reset(seed=None if number else 3), False
        assert info["penalty"] == 0
        while not is_over:
            action = agent.act({"observation": seen, "action_mask": info["action_mask"]})
            seen, reward, is_over, _, info = env.step(action)
        assert reward == played_by_blocker(rules, 3, number).rewards()[info["seat"]]
        assert not info["action_mask"].any()


@pytest.mark.parametrize("skip_forced", [False, True])
@pytest.mark.parametrize("rules", [Rules(variant="mini"), Rules(6, "junior"), NO_CHOICE], ids=str)
def test_episode_k_pays_the_result_of_deal_k(rules, skip_forced):
    assert_pays_each_deal(rules, skip_forced, 60)


@settings(max_examples=20)
@given(decks(most_cards=12), st.booleans())
def test_so_it_does_with_any_small_deck(deck, skip_forced):
    assert_pays_each_deal(Rules(**deck), skip_forced, 8)


@pytest.mark.parametrize("rules", ROW_SETUPS, ids=str)
def test_the_mean_reward_is_that_of_an_evaluation(rules):
    envs, agent = ElferVectorEnv(4000, rules=rules, skip_forced=True), load_agent("greedy", 0)
    (seen, info), firsts = envs.reset(seed=0), np.full(4000, np.nan)
    while np.isnan(firsts).any():
        seen, rewards, done, _, info = envs.step(agent.act_batch(seen, info["action_mask"]))
        firsts = np.where(done & np.isnan(firsts), rewards, firsts)
    share = (1 + firsts.mean() * (rules.players - 1)) / rules.players
    assert share == pytest.approx(evaluate("greedy", rules=rules, games=8000).win_rate, abs=0.025)


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
@pytest.mark.parametrize(
    "options",
    [{}, {"encoding": "compact"}, {"rounds": 2}, {"rounds": 2, "round_rewards": True}],
    ids=str,
)
def test_the_vector_env_has_the_episodes_of_the_single_one(options, mode):
    options |= {"variant": "mini", "skip_forced": True, "illegal": "substitute"}
    ours = gymnasium.make_vec("elfer/ElferRaus-v0", 1, autoreset_mode=mode, **options)
    kept = {"autoreset_mode": ours.autoreset_mode}
    theirs = gymnasium.make_vec("elfer/ElferRaus-v0", 1, "sync", vector_kwargs=kept, **options)
    info, wanted, forced = ours.reset(seed=4)[1], theirs.reset(seed=4)[1], 0
    for _ in range(100):
        assert np.array_equal(info["action_mask"], wanted["action_mask"])
        forced += info["action_mask"].sum() == 1
        actions = info["action_mask"].argmax(axis=1)
        (*step, info), (*expected, wanted) = ours.step(actions), theirs.step(actions)
        assert all(map(np.allclose, step, expected))
    assert forced > 5


@pytest.mark.parametrize("name", ["random", "staller", "pretrained", "ismcts:2", "regular-hasty"])
def test_our_agents_answer_the_closing_step(name):
    env, agent = ElferGymEnv(NO_CHOICE, skip_forced=True), load_agent(name)
    for seed in range(4):
        seen, info = env.reset(seed=seed)
        assert agent.act({"observation": seen, "action_mask": info["action_mask"]}) == END_TURN


@pytest.mark.parametrize("make", [ElferGymEnv, ElferVectorEnv])
def test_an_illegal_closing_step_cannot_change_the_result(make):
    def step(illegal, action):
        (env := make(rules=NO_CHOICE, skip_forced=True, illegal=illegal)).reset(seed=0)
        return env.step(action if make is ElferGymEnv else [action])

    assert step("forfeit", 5)[1] == step("substitute", 5)[1] == step("raise", END_TURN)[1] != 0
    assert (step("substitute", 5)[4]["substituted"], step("forfeit", 5)[2]) == (True, True)
    with pytest.raises(IllegalActionError, match="only 80 is legal"):
        step("raise", 5)


@pytest.mark.parametrize("rounds", [1, 2])
@pytest.mark.parametrize("rules", [Rules(variant="mini"), NO_CHOICE], ids=str)
def test_skip_forced_drops_no_deal_of_the_envs_for_all_seats(rules, rounds):
    options, agent = {"skip_forced": True, "rounds": rounds}, load_agent("blocker")
    batch, env = BatchEnv(rules, 1, 3, **options), elfer_env.env(rules, **options)
    step = batch.reset()
    for episode in range(30):
        env.reset(seed=None if episode else 3)
        assert not any(env.terminations.values())
        for _ in iter(lambda: env.game.is_over, True):
            assert np.array_equal(env.last()[0]["action_mask"], step.action_mask[0])
            env.step(action := agent.act(env.last()[0]))
            step = batch.step([action])
        last = played_by_blocker(rules, 3, rounds * episode + rounds - 1)
        assert (step.done[0], env.game.actions) == (True, last.actions)
        assert step.rewards[0].tolist() == [*env.rewards.values()]


def test_a_batch_loads_its_own_positions_as_they_stood():
    batch = BatchEnv(Rules(variant="mini"), 64, 0, skip_forced=True)
    step = batch.reset()
    assert (step.action_mask.sum(axis=1) == 1).any()
    assert all(map(np.array_equal, batch.load(batch.positions()), step))
