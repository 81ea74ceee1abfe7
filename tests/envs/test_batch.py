import copy
import pickle

import numpy as np
import pytest

import elfer_env
from elfer_env import BatchEnv, ElferError, Game, IllegalActionError, Rules, load_agent

from helpers import SETUPS, same


def run(batch, steps=150):
    agent, step = load_agent("random", 0), batch.reset()
    for _ in range(steps):
        step = batch.step(agent.act_batch(step.observation, step.action_mask))
    return step


@pytest.mark.parametrize("rules", SETUPS, ids=str)
@pytest.mark.parametrize(("reward", "skip_forced"), [("win", False), ("points", True)])
def test_batch_aec_and_game_play_the_same_games(rules, reward, skip_forced):
    batch = BatchEnv(rules, 3, seed=4, reward=reward, skip_forced=skip_forced)
    envs = [elfer_env.env(rules, reward=reward, skip_forced=skip_forced) for _ in range(3)]
    agent, step, ended = load_agent("random", 0), batch.reset(), [True] * 3
    for _ in range(200):
        for slot, env in enumerate(envs):
            if ended[slot]:
                assert step.game_number[slot] % 3 == slot
                env.reset(seed=4, options={"game_number": step.game_number[slot]})
                assert env.game.deal == Game(rules, 4, number=step.game_number[slot]).deal
            seen = {"observation": step.observation[slot], "action_mask": step.action_mask[slot]}
            assert env.agent_selection == f"player_{step.player[slot]}"
            assert same(env.last()[0], seen)
        assert np.array_equal(batch.state(), [env.state() for env in envs])
        actions = agent.act_batch(step.observation, step.action_mask)
        step = batch.step(actions)
        for env, action in zip(envs, actions, strict=True):
            env.step(action)
        ended = [env.game.is_over for env in envs]
        assert step.done.tolist() == ended
        assert np.allclose(step.rewards, [list(env.rewards.values()) for env in envs])
    assert step.game_number.min() >= 3


def test_game_k_is_the_same_deal_whatever_the_batch_size_and_whatever_came_before():
    fresh, small = BatchEnv(Rules(), 64, seed=3), BatchEnv(Rules(), 2, seed=3)
    fresh.reset()
    agent, step, checked = load_agent("greedy"), small.reset(), 0
    while step.game_number.max() < 20:
        step = small.step(agent.act_batch(step.observation, step.action_mask))
        for slot in np.flatnonzero(step.done):
            assert np.array_equal(small.state(slot), fresh.state(step.game_number[slot]))
            checked += 1
    assert checked > 15


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_give_the_same_results(threads):
    alone, shared = (run(BatchEnv(Rules(), 101, 0, threads=count)) for count in (1, threads))
    assert same(alone._asdict(), shared._asdict())


def test_mixed_rules_and_copies():
    batch = BatchEnv([Rules(2), Rules(5, "junior")], 5, 0, threads=2)
    step = run(batch)
    assert elfer_env.OBSERVATION.split(step.observation)["players"].tolist() == [2, 5, 2, 5, 2]
    actions = step.action_mask.argmax(axis=1)
    twins = [copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))]
    expected = batch.step(actions)._asdict()
    assert all(same(twin.step(actions)._asdict(), expected) for twin in twins)


def test_arrays_are_new_unless_out_is_given():
    batch = BatchEnv(Rules(), 4, 0)
    first = batch.reset()
    kept = first.observation.copy()
    second = batch.step(first.action_mask.argmax(axis=1))
    assert np.array_equal(first.observation, kept)
    assert batch.step(second.action_mask.argmax(axis=1), out=first).observation is first.observation
    with pytest.raises(ElferError, match="out must be a Step"):
        batch.step(first.action_mask.argmax(axis=1), out=BatchEnv(Rules(), 3).reset())


@pytest.mark.parametrize("threads", [1, 2])
def test_one_bad_action_changes_no_game(threads):
    batch = BatchEnv(Rules(), 4, 0, threads=threads)
    legal = batch.reset().action_mask.argmax(axis=1)
    before = batch.state()
    for actions, cause in [
        ([*legal[:3], 81], r"game 3: DRAW is illegal: player \d must open with"),
        ([*legal[:3], -1], "game 3: -1 is no action"),
        (legal + 256, "game 0: 2.. is no action"),
        (legal * 1.0, "whole numbers, not float64"),
        (legal[:3], "expected 4 actions"),
        (legal[:, None], "expected 4 actions"),
        ([1, [2], 3, 4], "array of whole numbers"),
    ]:
        with pytest.raises(IllegalActionError, match=cause):
            batch.step(actions)
        assert np.array_equal(batch.state(), before)


def test_forfeit_ends_only_the_offenders_game():
    batch = BatchEnv(Rules(2), 2, 0, illegal="forfeit")
    first = batch.reset()
    step = batch.step([first.action_mask[0].argmax(), 81])
    assert step.done.tolist() == step.forfeited.tolist() == [False, True]
    assert step.rewards[1, first.player[1]] == -1


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: BatchEnv(Rules(), 10**12), "num_envs must be from 1 to 2,000,000"),
        (lambda: BatchEnv(Rules(), 0), "num_envs"),
        (lambda: BatchEnv("classic"), "rules must be a Rules"),
        (lambda: BatchEnv([Rules(), Rules(4, "ratefix")]), "not ratefix"),
        (lambda: BatchEnv(Rules(), 1).step([10]), "call reset"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(ElferError, match=cause):
        call()


def test_reset_deals_the_next_games_unless_it_is_given_a_seed():
    batch = BatchEnv(Rules(), 2, seed=0)
    numbers = [batch.reset(seed).game_number.tolist() for seed in (None, None, 0)]
    assert numbers == [[0, 1], [2, 3], [0, 1]]
