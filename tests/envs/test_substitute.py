"""`illegal="substitute"`: one rule, in every env and in evaluations."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elfer_env
from elfer_env import END_TURN, BatchEnv, IllegalActionError, Rules, evaluate

from helpers import ALL_RULES, played

ID = "elfer/ElferRaus-v0"


def by_the_rule(rules, mask, action):
    legal = np.flatnonzero(mask).tolist()
    if action in legal or not rules.is_row_game:
        return min(legal, key=lambda each: abs(each - action))
    return END_TURN if END_TURN in legal else legal[0]


@given(st.sampled_from(ALL_RULES), st.integers(0, 30), st.integers(-5, 130) | st.just(10**30))
def test_the_rule(rules, moves, action):
    game = played(rules, moves, moves)
    if not game.is_over:
        mask = game.observe(game.current_player)["action_mask"]
        assert game.substitute(action) == by_the_rule(rules, mask, action)


@pytest.mark.parametrize("rules", [Rules(3), Rules(3, "ratefix")], ids=str)
def test_the_aec_env_and_the_batch_play_the_rules_move_and_say_so(rules):
    env, batch = (
        elfer_env.env(rules, illegal="substitute"),
        BatchEnv(rules, 1, 0, illegal="substitute"),
    )
    env.reset(seed=0)
    step, rng, flags = batch.reset(), np.random.default_rng(0), set()
    while not env.game.is_over:
        agent, mask = env.agent_selection, step.action_mask[0]
        chosen = np.array([rng.choice([mask.argmax(), rng.integers(-1, 90)])])
        action = int(chosen[0])
        env.step(action)
        step = batch.step(chosen)
        assert (chosen[0], env.game.actions[-1]) == (action, by_the_rule(rules, mask, action))
        assert (
            env.infos[agent]["substituted"]
            == batch.substituted[0]
            == (env.game.actions[-1] != action)
        )
        flags.add(env.infos[agent]["substituted"])
    assert flags == {True, False}
    assert step.rewards[0] == pytest.approx(env.game.rewards())


def test_the_parallel_env():
    env = elfer_env.parallel_env(players=2, illegal="substitute")
    env.reset(seed=0)
    infos = env.step({"player_0": 99, "player_1": 21})[4]
    assert [info["substituted"] for info in infos.values()] == [True, False]
    assert env.game.actions == (40, 21)


def test_the_one_seat_envs_never_forfeit_and_keep_their_keys():
    options = {"players": 2, "illegal": "substitute"}
    single, vector = gymnasium.make(ID, **options), gymnasium.make_vec(ID, 1, **options)
    assert single.reset(seed=0)[1]["substituted"] is False
    assert vector.reset(seed=0)[1]["substituted"].tolist() == [False]
    done = False
    while not done:
        _, reward, done, _, info = single.step(70)
        _, rewards, _, _, infos = vector.step([70])
        assert (
            (info["substituted"], info["forfeited"])
            == (infos["substituted"][0], False)
            == (True, False)
        )
    assert rewards[0] == reward
    with pytest.raises(IllegalActionError, match="whole number"):
        vector.step([0.5])
    assert "substituted" not in gymnasium.make(ID).reset()[1]


class Wild:
    """Illegal in every second decision."""

    def __init__(self):
        self.asked = 0

    def act(self, observation):
        self.asked += 1
        return -1 if self.asked % 2 else int(observation["action_mask"].argmax())


def test_an_evaluation_counts_each_sides_replaced_decisions():
    result = evaluate(agent := Wild(), "random", players=2, games=20, illegal="substitute")
    assert (result.illegal_rate, result.opponents_illegal_rate) == (
        -(-agent.asked // 2) / agent.asked,
        0,
    )
    result = evaluate("random", Wild(), players=2, games=20, illegal="substitute")
    assert (result.illegal_rate, result.opponents_illegal_rate) == (0, pytest.approx(0.5, abs=0.01))


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_an_opponents_illegal_move_is_blamed_on_it_or_substituted_with_a_word(make, caplog):
    def play(illegal):
        env = make(ID, opponents=Wild(), variant="ratefix", seat=3, illegal=illegal)
        env.reset(seed=0)
        env.reset()

    with pytest.raises(IllegalActionError, match=r"Wild .* played an illegal move"):
        play("forfeit")
    play("substitute")
    assert "an opponent's illegal move was substituted" in caplog.text
