import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector

from elfer_env import Agent, ElferError, Game, IllegalActionError, Rules

from helpers import SETUPS

ID = "elfer/ElferRaus-v0"


class Spy(Agent):
    """Takes the first legal action, and counts how often it was asked."""

    asked = 0

    def act(self, observation):
        self.asked += 1
        return observation["action_mask"].argmax()


@pytest.mark.parametrize("rules", SETUPS, ids=str)
def test_check_env(rules):
    check_env(
        gymnasium.make(ID, rules=rules, opponents="random").unwrapped,
        skip_render_check=rules.players > 2,
    )


@pytest.mark.parametrize("rules", SETUPS, ids=str)
@pytest.mark.parametrize("skip_forced", [False, True])
def test_single_and_vector_env_play_the_same_games_and_pay_the_learner(rules, skip_forced):
    options = {"rules": rules, "skip_forced": skip_forced, "reward": "points"}
    single, many_envs = gymnasium.make(ID, **options), gymnasium.make_vec(ID, 1, **options)
    (seen, info), (many, infos) = single.reset(seed=6), many_envs.reset(seed=6)
    episodes = 0
    while episodes < 3:
        assert np.array_equal(many[0], seen)
        assert np.array_equal(infos["action_mask"][0], single.unwrapped.action_masks())
        assert info["action_mask"].sum() > (skip_forced and not single.unwrapped.game.is_over)
        action = np.flatnonzero(info["action_mask"])[-1]
        seen, reward, done, _, info = single.step(action)
        many, rewards, dones, _, infos = many_envs.step([action])
        assert (rewards[0], dones[0]) == (pytest.approx(reward), done)
        assert reward == single.unwrapped.game.rewards("points")[info["seat"]]
        if done:
            assert np.array_equal(infos["final_obs"][0], seen)
            assert infos["final_info"]["penalty"][0] == info["penalty"]
            (seen, info), episodes = single.reset(), episodes + 1


def test_the_vector_env_is_native_and_works_under_gymnasiums_wrappers():
    native = gymnasium.make_vec(ID, num_envs=64, players=2, opponents="random")
    assert native.metadata["autoreset_mode"] == gymnasium.vector.AutoresetMode.SAME_STEP
    assert type(native).__name__ == "ElferVectorEnv"
    env = gymnasium.wrappers.vector.DictInfoToList(native)
    seen, infos = env.reset(seed=0)
    finished = 0
    for _ in range(80):
        seen, _, done, _, infos = env.step([info["action_mask"].argmax() for info in infos])
        assert ["final_obs" in info for info in infos] == done.tolist()
        finished += done.sum()
    assert finished >= 64
    assert seen in env.observation_space


def test_the_seat_is_fixed_or_drawn():
    drawn, fixed = gymnasium.make(ID), gymnasium.make(ID, seat=2)
    assert {drawn.reset(seed=seed)[1]["seat"] for seed in range(30)} == {0, 1, 2, 3}
    assert {fixed.reset(seed=seed)[1]["seat"] for seed in range(5)} == {2}
    assert fixed.unwrapped.game.deal == Game(Rules(), 4).deal


def test_opponents_by_seat_and_from_a_pool():
    after, last = Spy(), Spy()
    env = gymnasium.make(ID, players=3, variant="ratefix", seat=1, opponents=[after, last])
    env.reset(seed=0)
    assert (after.asked, last.asked) == (0, 1)  # seat 0 guesses first, and is two after seat 1
    pool = [Spy(), Spy()]
    gymnasium.make_vec(ID, 200, players=2, variant="ratefix", seat=1, opponent_pool=pool).reset(
        seed=0
    )
    assert pool[0].asked + pool[1].asked == 200
    assert 70 < pool[0].asked < 130


def test_illegal_actions_forfeit_by_default():
    env = gymnasium.make(ID, players=2)
    env.reset(seed=0)
    _, reward, done, truncated, info = env.step(70)
    assert (reward, done, truncated, info["forfeited"]) == (-1, True, False, True)
    lenient = gymnasium.make_vec(ID, 2, players=2)
    lenient.reset(seed=0)
    assert lenient.step([70, 70])[4]["final_info"]["forfeited"].all()
    strict = gymnasium.make_vec(ID, 2, players=2, illegal="raise")
    strict.reset(seed=0)
    with pytest.raises(IllegalActionError, match="B11"):
        strict.step([70, 70])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"opponents": ["random"]}, "each of the 3 other seats"),
        ({"opponents": "random", "opponent_pool": ["greedy"]}, "not both"),
        ({"opponent_pool": "greedy"}, "must be a list"),
        ({"opponents": "blocker", "variant": "ratefix"}, "blocker cannot play ratefix"),
        ({"opponents": "clairvoyant"}, "sees every hand"),
        ({"seat": 4}, "seat must be from 0 to 3"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ElferError, match=cause):
        gymnasium.make(ID, **options)


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_an_unknown_option_is_a_type_error_that_lists_them_all(make):
    with pytest.raises(TypeError, match=r"did you mean 'opponents'.*players.*skip_forced"):
        make(ID, oponents="random")


@pytest.mark.parametrize("variant", ["mini", "ratefix"])
def test_next_step_autoreset_is_gymnasiums_own(variant):
    options = {"variant": variant, "reward": "points"}
    ours = gymnasium.make_vec(ID, 1, autoreset_mode=AutoresetMode.NEXT_STEP, **options)
    theirs = gymnasium.make_vec(ID, 1, "sync", **options)
    info, ended = ours.reset(seed=4)[1], 0
    theirs.reset(seed=4)
    for _ in range(45):
        actions = info["action_mask"].argmax(axis=1)
        *step, info = ours.step(actions)
        *expected, wanted = theirs.step(actions)
        assert all(map(np.allclose, step, expected))
        assert np.array_equal(info["action_mask"], wanted["action_mask"])
        if step[2][0]:
            assert info["penalty"] == wanted["penalty"]
            ended += 1
    assert ended >= 4


@pytest.mark.parametrize("wrap", [vector.NormalizeObservation, vector.FlattenObservation])
def test_the_observation_wrappers_take_next_step_autoreset(wrap):
    env = wrap(gymnasium.make_vec(ID, 2, autoreset_mode="next_step"))
    assert env.step(env.reset(seed=0)[1]["action_mask"].argmax(axis=1))[0].shape == (2, 1052)


@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_episode_statistics_are_right_on_every_gymnasium(mode):
    env = gymnasium.make_vec(ID, 8, variant="mini", skip_forced=True, autoreset_mode=mode)
    if mode == "same_step" and gymnasium.__version__ < "1.4":  # whose wrapper would miscount
        (wrapped := vector.RecordEpisodeStatistics(env)).reset(seed=0)
        with pytest.raises(ValueError, match="already exists"):
            for _ in range(40):
                wrapped.step(env.action_masks().argmax(axis=1))
    else:
        env = vector.RecordEpisodeStatistics(env)
    info, lengths, checked = env.reset(seed=0)[1], np.zeros(8, int), 0
    for _ in range(40):
        lengths += info["action_mask"].any(axis=1)
        _, rewards, done, _, info = env.step(info["action_mask"].argmax(axis=1))
        for game in np.flatnonzero(done):
            assert (info["episode"]["l"][game], info["episode"]["r"][game]) == (
                lengths[game],
                rewards[game],
            )
            lengths[game], checked = 0, checked + 1
    assert checked > 50


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_vector_env_samples_only_legal_guesses(mode):
    env = gymnasium.make_vec(ID, 8, mode, variant="ratefix", players=6)
    env.action_space.seed(0)
    assert min(env.action_space.sample().min() for _ in range(200)) == 6


def test_the_vector_env_seeds_np_random():
    envs = [gymnasium.make_vec(ID, 2) for _ in "ab"]
    for env in envs:
        env.reset(seed=np.int64(3))
    assert envs[0].np_random_seed == 3
    assert envs[0].np_random.random() == envs[1].np_random.random()
