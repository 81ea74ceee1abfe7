"""`rounds=N` on every env, and what the single-seat envs tell about the opponents."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from pettingzoo.test import api_test, parallel_api_test

import elfer_env
from elfer_env import (
    Agent,
    BatchEnv,
    ElferError,
    Game,
    Match,
    Mixture,
    RecurrentAgent,
    RoundEnd,
    Rules,
    evaluate,
)
from elfer_env.solo import ElferGymEnv, ElferVectorEnv

from helpers import SETUPS, same

#: Many of its rounds offer a seat no choice.
TINY_DECK = Rules(2, "junior", colours=1, numbers=(1, 7), hand_size=2)
ANY_RULES = st.sampled_from(SETUPS) | st.just(TINY_DECK)
OPTIONS = st.fixed_dictionaries(
    {
        "rounds": st.integers(2, 4),
        "reward": st.sampled_from(["win", "points"]),
        "round_rewards": st.booleans(),
        "observe_score": st.booleans(),
        "encoding": st.sampled_from(["v0", "compact"]),
        "skip_forced": st.booleans(),
    }
)


class First(Agent):
    def act_batch(self, observations, action_masks):
        return action_masks.argmax(axis=1)


class Listener(RecurrentAgent):
    """Plays as `First`, and notes what it is told and how often it has been asked."""

    wants_moves = True

    def __init__(self):
        super().__init__()
        self.told = []

    def initial_memory(self):
        return 0

    def step(self, observation, memory):
        self.told.append((memory, observation["moves"]))
        return observation["action_mask"].argmax(), memory + 1


def aec_steps(env):
    """Each decision with the first legal action, as (seat, observation, info), and the returns."""
    steps, returns = [], np.zeros(env.rules.players)
    for agent in env.agent_iter():
        seen, reward, terminated, _, info = env.last()
        returns[seat := int(agent[-1])] += reward
        if not terminated:
            assert env.observation_space(agent).contains(seen)
            steps.append((seat, seen["observation"], info))
        env.step(None if terminated else seen["action_mask"].argmax())
    return steps, returns, info


@given(ANY_RULES, st.integers(0, 99), OPTIONS)
def test_an_episode_is_a_match_with_its_rewards(rules, seed, options):
    options |= {"encoding": "v0", "skip_forced": False}
    match, expected = Match(rules, options["rounds"], seed), []
    while not match.is_over:
        game = match.next_round() if match.game.is_over else match.game
        seat = game.current_player
        expected.append((seat, game.observe(seat), len(match.games) - 1, match.totals))
        game.apply(game.legal_actions()[0])
    (env := elfer_env.env(rules, **options)).reset(seed)
    steps, returns, last = aec_steps(env)
    for (seat, seen, info), (mover, plain, index, totals) in zip(steps, expected, strict=True):
        assert (seat, info["round"], tuple(info["totals"])) == (mover, index, totals)
        score = [index, *np.roll(totals, -seat) / 100, *[0] * (6 - rules.players)]
        assert np.allclose(seen, [*plain["observation"], *score * options["observe_score"]])
    assert tuple(last["totals"]) == match.totals
    if options["round_rewards"] or options["reward"] == "points":
        paid = np.sum([game.rewards(options["reward"]) for game in match.games], axis=0)
    else:
        share = np.isin(range(rules.players), match.winners) / len(match.winners)
        paid = share - (1 - share) / (rules.players - 1)
    assert returns == pytest.approx(paid)


@given(ANY_RULES, st.integers(0, 99), OPTIONS)
def test_a_batch_plays_the_matches_of_the_aec_env(rules, seed, options):
    batch, env = BatchEnv(rules, 1, seed, **options), elfer_env.env(rules, **options)
    step = batch.reset()
    for episode in range(2):
        env.reset(None if episode else seed)
        steps, returns, last = aec_steps(env)
        for at, (seat, seen, info) in enumerate(steps):
            assert step.player[0] == seat
            assert np.array_equal(step.observation[0], seen)
            if at:
                assert not step.done[0]
                assert (batch.round[0], *batch.totals[0]) == (info["round"], *info["totals"])
            step = batch.step(step.action_mask.argmax(axis=1), out=step)
            returns -= step.rewards[0]
        assert step.done[0]
        assert np.array_equal(batch.totals[0], last["totals"])
        assert returns == pytest.approx(0 * returns, abs=1e-5)


def test_the_slots_of_a_batch_take_the_matches_in_turn_and_may_stand_still():
    rule_sets = [Rules(2, "junior"), Rules(4, "free_start")]
    batch = BatchEnv(rule_sets, 2, 0, rounds=3, autoreset=False, observe_score=True)
    step, paid = batch.reset(), 0
    assert step.game_number.tolist() == [0, 3]
    for _ in range(700):
        paid += (step := batch.step(step.action_mask.argmax(axis=1))).rewards
    assert (step.player.tolist(), step.game_number.tolist()) == ([-1, -1], [2, 5])
    for slot, rules in enumerate(rule_sets):
        (env := elfer_env.env(rules, rounds=3)).reset(0, {"game_number": 3 * slot})
        assert paid[slot, : rules.players] == pytest.approx(aec_steps(env)[1])
    assert batch.reset().game_number.tolist() == [6, 9]


def gym_steps(env, seed=None):
    (seen, info), reward, done = env.reset(seed=seed), 0.0, False
    steps = [(seen, reward, info)]
    while not done:
        seen, reward, done, _, info = env.step(info["action_mask"].argmax())
        steps.append((seen, reward, info))
    return steps


@given(ANY_RULES, st.integers(0, 99), OPTIONS)
def test_the_three_single_seat_envs_play_the_same_matches(rules, seed, options):
    pytest.importorskip("stable_baselines3")
    from elfer_env.solo.sb3 import ElferVecEnv

    pool = [First(), Listener(), rules.family.baselines[-1]]
    options |= {"opponent_pool": pool, "moves": True, "reveal_opponents": True, "rules": rules}
    one, many = ElferGymEnv(**options), ElferVectorEnv(1, **options)
    sb3 = ElferVecEnv(1, seed=seed, **options)
    (seen, infos), theirs = many.reset(seed=seed), sb3.reset()
    keys = ("round", "totals", "moves", "opponents")

    def check(info, *others):
        for other, key in ((other, key) for other in others for key in keys):
            assert other[key] == info[key] if key == "moves" else np.all(other[key] == info[key])

    for episode in range(2):
        first, *steps = gym_steps(one, None if episode else seed)
        assert np.array_equal(seen[0], first[0])
        check(first[2], {key: infos[key][0] for key in keys}, sb3.reset_infos[0])
        for at, (expected, reward, info) in enumerate(steps, 1):
            assert np.array_equal(info["opponents"], first[2]["opponents"])
            actions = many.action_masks().argmax(axis=1)
            seen, rewards, done, _, infos = many.step(actions)
            theirs, their_rewards, _, (their_info,) = sb3.step(actions)
            assert done[0] == (at == len(steps))
            assert np.array_equal(theirs, seen)
            assert np.array_equal(infos["final_obs"][0] if done[0] else seen[0], expected)
            assert rewards[0] == their_rewards[0] == pytest.approx(reward, abs=1e-6)
            check(info, {key: infos.get("final_info", infos)[key][0] for key in keys}, their_info)
        assert their_info["episode"]["r"] == pytest.approx(sum(s[1] for s in steps), abs=1e-5)
        assert their_info["penalty"] == info["penalty"] == info["totals"][info["seat"]]


@pytest.mark.parametrize("rules", [Rules(3, "free_start"), Rules(2), Rules(3, "ratefix")], ids=str)
def test_it_is_the_match_that_evaluate_plays_with_the_same_moves_and_memories(rules, monkeypatch):
    learner, opponent = Listener(), Listener()
    result = evaluate(learner, opponent, rules, games=1, rounds=3, seed=5)
    monkeypatch.setattr(  # an env never deals the held-out games by itself
        "elfer_env.envs.session.Game", lambda *given, **more: Game(*given, **more, held_out=True)
    )
    own, theirs = [], Listener()
    for seat in range(rules.players):
        options = {"seat": seat, "opponents": theirs, "moves": True, "skip_forced": True}
        *steps, (_, reward, info) = gym_steps(ElferGymEnv(rules, rounds=3, **options), 5)
        share = result.wins[0, seat]
        assert reward == pytest.approx(share - (1 - share) / (rules.players - 1))
        assert isinstance(info["moves"][-1], RoundEnd)
        own += [(at, each[2]["moves"]) for at, each in enumerate(steps)]
    assert sorted(map(repr, own)) == sorted(map(repr, learner.told))
    assert sorted(map(repr, theirs.told)) == sorted(map(repr, opponent.told))


def test_moves_hide_the_cards_that_others_drew_and_kept():
    steps = gym_steps(ElferGymEnv(players=2, opponents="greedy", rounds=4, moves=True), 0)
    moves = [(info["seat"], m) for *_, info in steps for m in info["moves"] if m[-1] and len(m) > 2]
    assert {move.player == seat for seat, move in moves} == {True, False}
    assert all((move.player == seat) == (None not in move.kept) for seat, move in moves)


def test_revealed_opponents_name_the_members_that_play():
    members = Listener(), Listener()
    pool = ["random", Mixture(members)]
    env = ElferGymEnv(players=2, opponent_pool=pool, rounds=2, reveal_opponents=True)
    assert env.opponent_names == ["random", "Listener", "Listener"]
    found = set()
    for seed in range(20):
        (index,) = gym_steps(env, seed)[0][2]["opponents"]
        assert [bool(member.told) for member in members] == [index == 1, index == 2]
        found.add(index)
        for member in members:
            member.told.clear()
    assert found == {0, 1, 2}


@pytest.mark.parametrize("per", ["match", "round"])
def test_revealing_the_opponents_does_not_change_the_games(per):
    options = {"opponents": Mixture(["greedy", "blocker"], per=per), "rounds": 2}
    envs = [ElferGymEnv(reveal_opponents=each, **options) for each in (False, True)]
    for seed in range(6):
        assert np.array_equal(*(gym_steps(env, seed)[-1][2]["totals"] for env in envs))


def test_same_opponent_draws_one_for_all_seats():
    options = {"opponent_pool": ["random", "greedy"], "reveal_opponents": True}
    for same_opponent, count in ((True, 2), (False, 8)):
        infos = ElferVectorEnv(64, same_opponent=same_opponent, **options).reset(seed=0)[1]
        assert len(np.unique(infos["opponents"], axis=0)) == count
    with pytest.raises(ElferError, match="for an opponent_pool"):
        ElferGymEnv(same_opponent=True)


@pytest.mark.parametrize("round_rewards", [False, True])
@pytest.mark.parametrize("reward", ["win", "points"])
@pytest.mark.parametrize("variant", ["classic", "ratefix"])
def test_a_forfeit_ends_the_match_and_never_pays(variant, reward, round_rewards):
    options = {"players": 2, "variant": variant, "reward": reward, "round_rewards": round_rewards}
    (single := ElferGymEnv(**options)).reset(seed=0)
    worst = single.step(-1)[1] * (5 if round_rewards or reward == "points" else 1)
    env, envs = ElferGymEnv(rounds=5, **options), ElferVectorEnv(2, rounds=5, **options)
    env.reset(seed=0), envs.reset(seed=0)
    _, paid, done, _, info = env.step(-1)
    assert (paid, done, info["forfeited"]) == (pytest.approx(worst), True, True)
    assert envs.step([-1, -1])[1] == pytest.approx([worst] * 2)
    assert np.array_equal(env.reset()[0], env.reset(options={"game_number": 5})[0])


@pytest.mark.parametrize("options", [{}, {"round_rewards": True, "observe_score": True}])
def test_the_libraries_checkers_pass(options):
    api_test(elfer_env.env(players=3, rounds=2, **options), 600)
    parallel_api_test(elfer_env.parallel_env(players=3, rounds=2, **options), 60)
    more = {"moves": True, "reveal_opponents": True}
    check_env(gymnasium.make("elfer/ElferRaus-v0", rounds=2, **options, **more).unwrapped)


def test_the_parallel_env_plays_the_match_of_the_aec_env():
    options = {"rules": Rules(3, "ratefix"), "rounds": 3, "round_rewards": True}
    (env := elfer_env.parallel_env(**options)).reset(1)
    (aec := elfer_env.env(**options)).reset(1)
    returns, last = aec_steps(aec)[1:]
    while env.agents:
        _, rewards, *_, infos = env.step(dict.fromkeys(env.agents, 3))
        returns -= [*rewards.values()]
    assert returns == pytest.approx([0] * 3)
    assert same(infos["player_2"], last | {"penalty": last["totals"][2]})


def test_a_copy_in_mid_match_goes_on_alike():
    env = ElferGymEnv(players=2, rounds=3, moves=True, opponents=Mixture(["random", "greedy"]))
    info = env.reset(seed=0)[1]
    while info["round"] == 0:
        info = env.step(info["action_mask"].argmax())[4]
    ends = []
    for each in (copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env):
        while not (step := each.step(each.action_masks().argmax()))[2]:
            pass
        ends.append((*step[4]["totals"], step[4]["moves"]))
    assert ends[0] == ends[1] == ends[2]


def test_bad_options_are_refused():
    for make in (elfer_env.env, elfer_env.parallel_env, ElferGymEnv, ElferVectorEnv):
        for rounds in (0, 1001, 2.5):
            with pytest.raises(ElferError, match="rounds must be"):
                make(rounds=rounds)
    with pytest.raises(ElferError, match="a game_number that 3 divides"):
        elfer_env.env(rounds=3).reset(options={"game_number": 4})
