"""`MultiAgentEnv`, with the real JaxMARL and against the Parallel env."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import jaxmarl.environments
import numpy as np
import pytest
from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper

from elfer_env import ElferError, Rules, parallel_env
from elfer_env.jax import MultiAgentEnv

KEY = jax.random.key(0)
PAIRS = Rules(4, "partners", colours=2, numbers=(8, 14), hand_size=2)


@pytest.fixture(autouse=True)
def compile_quickly():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def env():
    return MultiAgentEnv(PAIRS)


def sample(key, masks):
    keys = jax.random.split(key, len(masks))
    return {
        agent: jax.random.categorical(key, jnp.log(mask))
        for key, (agent, mask) in zip(keys, masks.items(), strict=True)
    }


@pytest.mark.parametrize(
    ("rules", "encoding", "reward"),
    [
        (Rules(variant="partners"), "compact", "win"),
        (Rules(3, "junior"), "v0", "points"),
        (Rules(3, "ratefix"), "v0", "win"),
        (Rules(2, "ratefix"), "compact", "points"),
    ],
    ids=str,
)
def test_it_plays_the_rounds_of_the_parallel_env(rules, encoding, reward):
    """In the odd rounds, one agent sends an illegal action in every step."""
    env = MultiAgentEnv(rules, encoding=encoding, reward=reward)
    other = parallel_env(rules, encoding=encoding, reward=reward, illegal="forfeit")
    names = dict(zip(env.agents, other.possible_agents, strict=True))
    assert tuple(tuple(map(names.get, side)) for side in env.sides) == other.sides
    assert (env.num_agents, env.state_size) == (rules.players, *other.state_space.shape)
    rng = np.random.default_rng(0)
    for seed in range(4):
        theirs, _ = other.reset(seed)
        state = env.pgx_env.init_from(other.game.deal)
        ours = env.get_obs(state)
        while True:
            masks, world = env.get_avail_actions(state), np.asarray(env.get_world_state(state))
            assert world.tobytes() == other.state().tobytes()
            for agent, name in names.items():
                assert np.asarray(ours[agent]).tobytes() == theirs[name]["observation"].tobytes()
                assert np.array_equal(masks[agent], theirs[name]["action_mask"])
            if not other.agents:
                break
            actions = {agent: rng.choice(np.flatnonzero(masks[agent].tolist())) for agent in names}
            if seed % 2:
                actions[env.agents[seed // 2]] = np.int64(-1)
            ours, state, rewards, dones, _ = env.step_env(KEY, state, actions)
            theirs, paid, ended, _, _ = other.step({names[a]: actions[a] for a in names})
            for agent, name in names.items():
                assert float(rewards[agent]) == pytest.approx(paid[name])
                assert bool(dones[agent]) == bool(dones["__all__"]) == ended[name]
        assert (other.game.forfeited is not None) == (seed % 2 == 1)
    assert env.observation_space("agent_0").contains(ours["agent_0"])
    assert env.action_space("agent_0").n == other.action_space("player_0").n


def test_it_deals_again_as_the_step_of_jaxmarl_does_and_its_log_wrapper_counts(env):
    logged = LogWrapper(env)

    def step(state, key):
        actions = sample(key, env.get_legal_moves(state.env_state))
        theirs = jaxmarl.environments.MultiAgentEnv.step(env, key, state.env_state, actions)
        observations, state, rewards, dones, info = logged.step(key, state, actions)
        return state, ((observations, state.env_state, rewards, dones), theirs[:4], info)

    def play(key):
        return jax.lax.scan(step, logged.reset(key)[1], jax.random.split(key, 80))[1]

    ours, theirs, info = jax.device_get(jax.jit(jax.vmap(play))(jax.random.split(KEY, 16)))
    assert jax.tree.all(jax.tree.map(np.array_equal, ours, theirs))
    has_ended = ours[3]["__all__"]
    assert has_ended.sum(axis=1).min() > 1
    returns = {tuple(each) for each in info["returned_episode_returns"][has_ended].tolist()}
    assert returns == {(1, -1, 1, -1), (-1, 1, -1, 1)}


def test_a_round_may_give_way_to_a_state_of_ones_own(env):
    observations, state = env.reset(KEY)
    after = env.step(KEY, state, dict.fromkeys(env.agents, -1), reset_state=state)
    assert after[3]["__all__"]
    assert jax.tree.all(jax.tree.map(np.array_equal, after[:2], (observations, state)))


def test_the_rollout_manager_of_jaxmarl_takes_it(env):
    manager = CTRolloutManager(env, 8, training_agents=env.sides[0])
    masks = jax.jit(jax.vmap(env.get_avail_actions))  # its own `get_valid_actions` allows all
    (observations, state), paid = manager.batch_reset(KEY), set()
    assert observations["agent_0"].shape == (8, manager.obs_size)
    assert manager.batch_sample(KEY, "agent_0").shape == (8,)
    for key in jax.random.split(KEY, 40):
        _, state, rewards, _, _ = manager.batch_step(key, state, jax.jit(sample)(key, masks(state)))
        paid |= {*rewards["__all__"].tolist()}
    assert paid == {-2, 0, 2}


def test_a_mistake_is_named(env):
    state, actions = jax.eval_shape(env.reset, KEY)[1], dict.fromkeys(env.agents, 0)
    batch = jax.eval_shape(jax.vmap(env.reset), KEY[None])[1]
    for call, arguments, message in [
        (env.step, (KEY, state, {"agent_0": 0}), "one action each from agent_0, agent_1"),
        (env.step, (KEY, state, 0), "one action each"),
        (env.step, (KEY, state, actions | {"agent_1": 0.0}), "one whole number"),
        (env.step, (KEY, batch, actions), r"jax.vmap\(env.step\)"),
        (env.get_obs, (batch,), "jax.vmap"),
        (env.get_avail_actions, (batch,), "jax.vmap"),
        (env.get_world_state, (batch,), "jax.vmap"),
    ]:
        with pytest.raises(ElferError, match=message):
            jax.eval_shape(call, *arguments)
    with pytest.raises(ElferError, match="did you mean 'variant'"):
        MultiAgentEnv(varient="partners")


def test_only_the_class_needs_jaxmarl_and_says_so():
    code = """
import sys
sys.modules["jaxmarl"] = None
from elfer_env.jax import MultiAgentEnv
MultiAgentEnv()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert done.stderr.splitlines()[-1].endswith("this needs jaxmarl: run pip install jaxmarl")
