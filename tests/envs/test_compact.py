"""The compact encoding: a pure function of `v0` that loses no move."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo import test as checks

import elfer_env
from elfer_env import BatchEnv, ElferError, Game, IllegalActionError, Rules, compact, load_agent
from elfer_env.core.encoding import compacted

from helpers import ALL_RULES, RATEFIX, ROW_RULES, decks, played

ID = "elfer/ElferRaus-v0"
SOME = [
    Rules(2),
    Rules(3, "number_change"),
    Rules(2, "free_start"),
    Rules(6, "junior"),
    Rules(3, "ratefix"),
]


@pytest.mark.parametrize(
    "tables", [ROW_RULES, *([rules] for rules in RATEFIX)], ids=lambda t: str(t[0])
)
def test_a_compact_batch_is_the_plain_one_encoded_and_reaches_every_legal_move(tables):
    plain, short = (BatchEnv(tables, 96, 0, encoding=name) for name in ("v0", "compact"))
    step, shown, agent = plain.reset(), short.reset(), load_agent("random", 0)
    for _ in range(60):
        seen, masks = compact.encode(step.observation, step.action_mask)
        assert np.array_equal(seen, shown.observation) and np.abs(seen).max() <= 5
        assert np.array_equal(masks, shown.action_mask)
        assert np.array_equal(masks.sum(axis=1), step.action_mask.sum(axis=1))
        actions = agent.act_batch(*step[:2])
        chosen = compact.action_from_v0(step.observation, actions)
        assert masks[np.arange(96), chosen].all()
        assert np.array_equal(compact.action_to_v0(step.observation, chosen), actions)
        step, shown = plain.step(actions), short.step(chosen, out=shown)
        assert np.array_equal(step.rewards, shown.rewards)


@given(st.sampled_from(ALL_RULES), st.integers(0, 999), st.integers(0, 60))
def test_the_legal_compact_actions_are_the_legal_moves(rules, seed, moves):
    game = played(rules, seed, moves)
    seen = game.observe(game.current_player)
    legal = np.flatnonzero(compact.encode(**seen)[1])
    assert (
        sorted(compact.action_to_v0(seen["observation"], a) for a in legal) == game.legal_actions()
    )


def test_slots_list_the_own_cards_first_and_guesses_start_at_the_expected_total():
    game = Game.from_deal(Rules(variant="mini"), ["R11 R7 R8", "R12 R9 R14"], "R13 R10")
    game.play("R11")
    seen = game.observe(1)["observation"]
    assert [compact.action_to_v0(seen, action) for action in range(3)] == [80, 11, 9]
    seen = Game(Rules(4, "ratefix")).observe(0)["observation"]
    assert [compact.action_to_v0(seen, action) for action in range(4)] == [42, 43, 41, 44]


@pytest.mark.parametrize("rules", SOME, ids=str)
def test_every_env_passes_its_librarys_checks(rules):
    checks.api_test(elfer_env.env(rules, encoding="compact"), num_cycles=60)
    check_env(gymnasium.make(ID, rules=rules, encoding="compact").unwrapped, skip_render_check=True)
    if not rules.is_row_game:
        checks.parallel_api_test(elfer_env.parallel_env(rules, encoding="compact"), num_cycles=30)


@pytest.mark.parametrize("rules", SOME, ids=str)
def test_the_one_seat_envs_play_the_plain_envs_games_illegal_choices_too(rules):
    options, rng = {"rules": rules, "illegal": "substitute"}, np.random.default_rng(0)
    plain, single = (gymnasium.make(ID, encoding=name, **options) for name in ("v0", "compact"))
    many = gymnasium.make_vec(ID, 1, encoding="compact", **options)
    (seen, info), done = plain.reset(seed=1), False
    short, batch = single.reset(seed=1)[0], many.reset(seed=1)[0]
    while not done:
        assert np.array_equal(compact.encode(seen, info["action_mask"])[0], short)
        assert np.array_equal(batch[0], short)
        action = rng.integers(single.action_space.n)
        seen, reward, done, _, info = plain.step(compact.action_to_v0(seen, action))
        short, *outcome, told = single.step(action)
        batch, rewards, _, _, infos = many.step([action])
        assert (outcome, rewards[0]) == ([reward, done, False], pytest.approx(reward))
        assert told["substituted"] == info["substituted"] == infos["substituted"][0]
    assert np.array_equal(infos["final_obs"][0], short)


def test_mistakes_are_named():
    env = elfer_env.env(variant="mini", encoding="compact")
    env.reset(seed=0)
    for action in (8, 9, -1):
        with pytest.raises(IllegalActionError, match="stands for no move"):
            env.step(action)
    with pytest.raises(ElferError, match="expected v0 observations"):
        compact.encode(**env.last()[0])
    with pytest.raises(ElferError, match="no compact action stands for 0"):
        compact.action_from_v0(env.game.observe(0)["observation"], 0)
    with pytest.raises(ElferError, match="did you mean 'compact'"):
        elfer_env.env(encoding="compakt")


@given(decks(), st.integers(0, 99))
def test_a_batch_shows_what_encode_makes_of_the_plain_observation(deck, seed):
    rules, rng = Rules(**deck), np.random.default_rng(seed)
    plain, short = (BatchEnv(rules, 4, seed, encoding=name) for name in ("v0", "compact"))
    seen, step = plain.reset(), short.reset()
    for _ in range(40):
        expected = compacted(rules.family, seen.observation, step.action_mask.shape[1])
        assert np.array_equal(step.observation, expected.observations)
        assert np.array_equal(step.action_mask, expected.masks(seen.action_mask))
        actions = (rng.random(step.action_mask.shape) + step.action_mask).argmax(axis=1)
        seen, step = plain.step(expected.plain(actions)), short.step(actions)


@given(decks(), st.integers(0, 99))
def test_the_aec_env_shows_every_seat_what_encode_makes_of_its_plain_observation(deck, seed):
    env, rng = elfer_env.env(Rules(**deck), encoding="compact"), np.random.default_rng(seed)
    env.reset(seed=seed)
    for agent in env.agent_iter(20):
        for seat, name in enumerate(env.agents):
            plain, seen = env.game.observe(seat), env.observe(name)
            expected = compacted(
                env.rules.family, plain["observation"][None], env.action_space(name).n
            )
            assert np.array_equal(seen["observation"], expected.observations[0])
            assert np.array_equal(
                seen["action_mask"], expected.masks(plain["action_mask"][None])[0]
            )
        if env.game.is_over:
            break
        env.step(rng.choice(env.observe(agent)["action_mask"].nonzero()[0]))
