"""Copies, shared opponents, and use before the first reset."""

import copy
import pickle
import random

import gymnasium
import numpy as np
import pytest

import elfer_env
from elfer_env import BatchEnv, ElferError, Rules, load_agent
from elfer_env.solo import ElferGymEnv, ElferVectorEnv

MAKERS = {
    "aec": lambda: elfer_env.env(players=2),
    "parallel": lambda: elfer_env.parallel_env(players=2),
    "batch": lambda: BatchEnv(Rules(2), 2),
    "gymnasium": lambda: ElferGymEnv(players=2, opponents="random"),
    "vector": lambda: ElferVectorEnv(2, players=2, opponents=load_agent("random")),
}


def next_deal(env):
    first = env.reset()
    return (env.state() if hasattr(env, "state") else first[0]).tobytes()


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_unseeded_copies_differ_before_the_first_reset_and_agree_after_it(name, duplicate):
    env = MAKERS[name]()
    assert len({next_deal(duplicate(env)) for _ in range(4)}) == 4
    env.reset()
    twin = duplicate(env)
    assert [next_deal(twin) for _ in range(9)] == [next_deal(env) for _ in range(9)]


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("aec", lambda env: next(iter(env.agent_iter()))),
        ("aec", lambda env: env.last()),
        ("aec", lambda env: env.rewards),
        ("parallel", lambda env: env.agents),
        ("parallel", lambda env: env.step({})),
        ("batch", lambda env: env.state()),
        ("gymnasium", lambda env: env.action_masks()),
        ("vector", lambda env: env.action_masks()),
        ("vector", lambda env: env.step([0, 0])),
    ],
)
def test_use_before_reset_says_so(name, use):
    with pytest.raises(ElferError, match="call reset"):
        use(MAKERS[name]())


class Dicer:
    """Seeds its generator in place."""

    def __init__(self):
        self.dice = random.Random()

    def seed(self, seed):
        self.dice.seed(seed)

    def act(self, observation):
        return self.dice.choice(np.flatnonzero(observation["action_mask"]))


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
@pytest.mark.parametrize("opponent", [lambda: load_agent("random"), Dicer])
def test_envs_that_share_an_opponent_play_as_if_each_had_its_own(make, opponent):
    def play(opponents):
        envs = [make("elfer/ElferRaus-v0", opponents=each) for each in opponents]
        infos = [env.reset(seed=seed)[1] for seed, env in enumerate(envs)]
        for _ in range(8):
            steps = [
                env.step(i["action_mask"].argmax(-1)) for env, i in zip(envs, infos, strict=True)
            ]
            infos = [step[4] for step in steps]
        return [step[0].tolist() for step in steps]

    assert play([opponent()] * 2) == play([opponent(), opponent()])
