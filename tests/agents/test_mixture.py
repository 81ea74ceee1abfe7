"""A population as one agent."""

import json

import numpy as np
import pytest
from open_spiel.python.algorithms import exploitability, policy_aggregator

from elfer_env import (
    Agent,
    ElferError,
    Mixture,
    RecurrentAgent,
    RoundEnd,
    Rules,
    evaluate,
    load_agent,
)
from elfer_env.agents.openspiel import as_policy
from elfer_env.evaluation import RunLog, payoff_matrix, report, tournament
from elfer_env.evaluation.exact import MINI, best_response, exact_exploitability
from elfer_env.openspiel import load_game
from elfer_env.solo import ElferGymEnv
from elfer_env.training import train

from helpers import TINY


class Guesses(Agent):
    def __init__(self, guess):
        super().__init__()
        self.guess = guess

    def act(self, observation):
        return self.guess


class Watcher(RecurrentAgent):
    """Notes every guess of the others, with its match's memory and its round."""

    wants_moves = True

    def __init__(self):
        super().__init__()
        self.matches = []

    def initial_memory(self):
        self.matches.append([[]])
        return self.matches[-1]

    def step(self, observation, memory):
        for move in observation["moves"]:
            if isinstance(move, RoundEnd):
                memory.append([])
            elif move.player != observation["moves"].seat:
                memory[-1].append((move.player, move.action))
        return 20, memory


@pytest.mark.parametrize("per", ["match", "round"])
def test_each_seat_draws_one_member_by_the_weights(per):
    mixture = Mixture([Guesses(5), Guesses(6), Guesses(7)], [3, 1, -1e-17], per=per)
    evaluate(watcher := Watcher(), mixture, Rules(3, "ratefix"), games=300, rounds=2)
    drawn = np.array([[sorted(set(each)) for each in match] for match in watcher.matches])[..., 1]
    assert drawn.shape == (300, 2, 2)  # so a seat never changed within a round
    assert set(drawn.ravel()) == {5, 6}
    assert (drawn == 5).mean() == pytest.approx(0.75, abs=0.05)
    assert (drawn[..., 0] != drawn[..., 1]).mean() == pytest.approx(0.375, abs=0.07)
    changed = (drawn[:, 0] != drawn[:, 1]).mean()
    assert changed == (0 if per == "match" else pytest.approx(0.375, abs=0.07))


@pytest.mark.parametrize("resets", [False, True])
def test_a_member_has_the_memory_and_the_moves_that_it_has_alone(resets):
    alone, inside = Watcher(), Watcher()
    alone.resets_each_round = inside.resets_each_round = resets
    for agent in (alone, Mixture([Mixture([inside])])):
        evaluate(agent, "counter", Rules(3, "ratefix"), games=6, rounds=3)
    assert len(alone.matches) == (18 if resets else 6)
    assert sorted(alone.matches) == sorted(inside.matches)


def test_a_seed_fixes_its_play_in_each_env_that_shares_it():
    def episodes(*envs):
        seen = [[env.reset(seed=0)[0]] for env in envs]
        for _ in range(100):
            for env, own in zip(envs, seen, strict=True):
                observation, _, done, *_ = env.step(env.action_masks().argmax())
                own.append(env.reset()[0] if done else observation)
        return np.array(seen)

    shared = Mixture(["random", "greedy"])
    one, other = episodes(ElferGymEnv(opponents=shared), ElferGymEnv(opponent_pool=[shared]))
    (fresh,) = episodes(ElferGymEnv(opponents=Mixture(["random", "greedy"], seed=7)))
    assert np.array_equal(one, other)
    assert np.array_equal(one, fresh)


class Extreme(Agent):
    def __init__(self, place):
        super().__init__()
        self.place = place

    def act_batch(self, observations, action_masks):
        return [mask.nonzero()[0][self.place] for mask in action_masks]

    def action_probs(self, observations, action_masks):
        return np.eye(82)[self.act_batch(observations, action_masks)]


class Average(Agent):
    def act_batch(self, observations, action_masks):
        raise NotImplementedError

    def action_probs(self, *batch):
        return 0.7 * Extreme(0).action_probs(*batch) + 0.3 * Extreme(-1).action_probs(*batch)


def test_its_exploitability_is_that_of_openspiels_aggregated_policy():
    game, members, weights = load_game(MINI), [Extreme(0), Extreme(-1)], [0.7, 0.3]
    mixture = Mixture(members, weights)
    policies = [as_policy(each, game).to_tabular() for each in members]
    theirs = policy_aggregator.PolicyAggregator(game).aggregate(
        [0, 1], [policies] * 2, [weights] * 2
    )
    expected = exploitability.exploitability(game, theirs)
    assert exact_exploitability(mixture) == pytest.approx(expected, abs=1e-9)
    ours = as_policy(mixture, game).to_tabular()
    assert exploitability.exploitability(game, ours) == pytest.approx(expected, abs=1e-9)
    assert abs(exact_exploitability(Average()) - expected) > 1e-3


def test_its_best_response_wins_what_was_computed():
    inner = Mixture(["equilibrium", Extreme(-1)])
    mixture = Mixture([inner, "random", Extreme(0)], [2, 1, 1])
    response = best_response(mixture)
    flat = Mixture(["equilibrium", Extreme(-1), "random", Extreme(0)])
    assert response.exploitability == pytest.approx(exact_exploitability(flat))
    low, high = evaluate(response.agent, mixture, MINI, games=6000).ci95
    assert low < response.win_rate < high


def test_it_is_a_runs_result_and_an_opponent_in_training(tmp_path):
    mixture = Mixture(["blocker", "pretrained-easy", Extreme(0)], [2, 1, 1])
    with RunLog(tmp_path / "psro", "PSRO", 0, MINI, games=20, exact=True) as log:
        log.measure(Mixture(["blocker", Extreme(0)]), 1)
    with RunLog(tmp_path / "run", "PSRO", 0, players=2, games=20) as log:
        log.measure(mixture, 1)
    stored = f"trusted:{tmp_path / 'run'}"
    assert load_agent(stored).weights.tolist() == [0.5, 0.25, 0.25]
    rates = [evaluate(each, players=2, games=2000).win_rate for each in (stored, mixture)]
    assert rates[0] == pytest.approx(rates[1], abs=0.04)
    found = report([f"trusted:{tmp_path / 'psro'}"], tmp_path / "report", games=20, workers=1)
    assert "PSRO" in json.dumps(found)
    run = train(agents={"past": mixture}, league={"past": 0.5}, out=tmp_path / "next", **TINY)
    assert json.loads((run / "run.json").read_text())["finished"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([],), "at least one agent"),
        ((["blocker", "nobody"],), "unknown agent"),
        ((["blocker", "clairvoyant"],), "sees every hand"),
        *(
            ((["blocker", "greedy"], weights), "weights must be 2 numbers")
            for weights in ([1], [1, -1], [0, 0], [1, np.nan], [1, np.inf], "ab", ["1", "2"])
        ),
    ],
)
def test_a_refusal_names_its_cause(arguments, cause):
    with pytest.raises(ElferError, match=cause):
        Mixture(*arguments)


def test_large_mixtures_have_short_names_of_their_own():
    names = {Mixture(["random"] * 9, np.roll(range(9), shift)).name for shift in range(3)}
    assert [*map(len, names)] == [16] * 3


def test_it_plays_only_what_all_its_members_play():
    with pytest.raises(ElferError, match="counter cannot play classic"):
        evaluate(Mixture(["random", "counter"]))


@pytest.mark.parametrize("players", [2, 3])
def test_a_payoff_matrix_has_the_rows_reward_against_the_column(players, tmp_path):
    agents = ["blocker", "random", Mixture(["blocker", "greedy"])]
    payoffs = payoff_matrix(tournament(agents, tmp_path, players=players, games=300, workers=1))
    assert payoffs.shape == (3, 3)
    assert not payoffs.diagonal().any()
    rate = evaluate("blocker", agents[1], players=players, games=300).win_rate
    assert payoffs[0, 1] == pytest.approx(rate - (1 - rate) / (players - 1), abs=0.15)
    assert np.allclose(payoffs, -payoffs.T) == (players == 2)
