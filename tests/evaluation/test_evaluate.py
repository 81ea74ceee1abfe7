import itertools
import sys
from pathlib import Path

import numpy as np
import pytest

from elfer_env import Agent, Game, Record, Rules, evaluate, load_agent
from elfer_env.evaluation import AgentError
from elfer_env.evaluation.ratings import rate
from elfer_env.evaluation.stats import (
    Estimate,
    estimate,
    interquartile_mean,
    over_seeds,
    plain_mean,
)


def test_an_agent_has_exactly_its_even_share_against_its_twin_even_in_rounds_without_a_choice():
    for rules in (Rules(5), Rules(6, "junior"), Rules(variant="mini")):
        result = evaluate("blocker", "blocker", rules, games=599)
        assert (result.games, result.win_rate) == (600, pytest.approx(1 / rules.players))


@pytest.mark.parametrize("variant", ["classic", "free_start", "ratefix"])
def test_the_figures_follow_from_the_records_of_held_out_deals(variant, tmp_path):
    rules = Rules(3, variant)
    result = evaluate("random", None, rules, games=12, rounds=2, seed=5, record=tmp_path)
    wins, penalties = [], []
    for match in range(4):
        for seat in range(3):
            records = [
                Record.load(tmp_path / f"deal-{2 * match + r:06}-seat-{seat}.json") for r in (0, 1)
            ]
            first, second = (record.game for record in records)
            assert records[0].names[seat] == "random"
            assert first.deal == Game(rules, 5, number=2 * match, held_out=True).deal
            if variant == "free_start":
                assert second.deal.first_player == (first.deal.first_player + 1) % 3
            totals = np.add(first.penalties, second.penalties)
            wins.append((totals[seat] == totals.min()) / (totals == totals.min()).sum())
            penalties.append(totals[seat])
    assert (result.win_rate, result.mean_penalty) == pytest.approx(
        (np.mean(wins), np.mean(penalties))
    )


class Faulty(Agent):
    def __init__(self, fault):
        self.fault, self.blocker = fault, load_agent("blocker")

    def act(self, observation):
        return self.fault() if observation["action_mask"][18] else self.blocker.act(observation)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: 10, "illegal move: R11"),
        (lambda: 1.5, "whole number"),
        (sys.exit, "raised SystemExit"),
    ],
)
def test_a_faulty_agent_is_reported_with_the_record_of_that_game(fault, cause):
    with pytest.raises(AgentError, match=cause) as caught:
        evaluate(Faulty(fault), games=200)
    assert 18 in caught.value.record.game.legal_actions()


def test_intervals_cover_the_truth_on_real_games():
    wins = evaluate("blocker", "random", players=3, games=60_000).wins.mean(axis=1)
    samples = np.random.default_rng(0).choice(wins, (3000, 300))
    covered = [each.low <= wins.mean() <= each.high for each in map(estimate, samples)]
    assert 0.93 <= np.mean(covered) <= 0.97


@pytest.mark.parametrize("spread", [0.01, 0.04])
@pytest.mark.parametrize(
    ("seeds", "statistic"),
    [(2, plain_mean), (3, plain_mean), (5, plain_mean), (5, interquartile_mean)],
)
def test_intervals_over_seeds_cover_the_truth(seeds, statistic, spread):
    rng, covered = np.random.default_rng(0), []
    for _ in range(3000 if statistic is plain_mean else 500):
        luck = rng.normal(0, 0.05, 100) + rng.normal(0, 0.05, (seeds, 100))
        result = over_seeds(0.6 + rng.normal(0, spread, (seeds, 1)) + luck, statistic, 300, np.inf)
        covered.append(result.low <= 0.6 <= result.high)
    assert 0.94 <= np.mean(covered) <= 0.99


def test_only_a_symmetric_interval_is_shown_as_one():
    assert Estimate(0.849, 0.23, 1).percent() == "84.9 [23.0, 100.0]"
    assert Estimate(0.5, 0.4, 0.6).percent() == "50.0 ± 10.0"


def test_a_clean_sweep_has_a_wide_interval_that_narrows_with_more_games():
    def winners_rating(games):
        return rate(np.tile([0, 1], (games, 1)), np.tile([1, 0], (games, 1)), np.arange(games))[0]

    few, many = winners_rating(5), winners_rating(500)
    assert few.low < few.mean < few.high - 100
    assert few.high > many.low > few.low


def test_the_differences_of_equal_agents_all_hold_zero_in_19_of_20_tournaments():
    rng, pairs = np.random.default_rng(0), [*itertools.combinations(range(6), 2)]
    held = [
        all(
            (each := estimate(wins[a] - wins[b], -1, comparisons=len(pairs))).low < 0 < each.high
            for a, b in pairs
        )
        for wins in rng.random((400, 6, 50))
    ]
    assert np.mean(held) >= 0.94


def test_an_interval_is_never_a_point():
    assert estimate(np.ones(100)).ci95 == (pytest.approx(0.964, abs=0.001), 1)
    assert estimate(np.ones(1)).ci95 == (0, 1)


def test_ratings_recover_the_strengths_that_made_the_games():
    rng, truth = np.random.default_rng(0), np.array([-150, 0, 150])
    lineups = rng.integers(3, size=(6000, 4))
    noisy = truth[lineups] * np.log(10) / 400 + rng.gumbel(size=lineups.shape)
    ratings = rate(lineups, noisy == noisy.max(axis=1, keepdims=True), np.arange(6000), 100)
    for rating, true in zip(ratings, truth, strict=True):
        assert rating.low < true < rating.high < rating.low + 30


def test_one_opponent_for_each_seat(tmp_path, elfer):
    result = evaluate("random", ["blocker", "greedy"], games=3, record=tmp_path / "r")
    assert (result.rules.players, result.against) == (3, "blocker, greedy")
    assert Record.load(tmp_path / "r/deal-000000-seat-2.json").names == (
        "blocker",
        "greedy",
        "random",
    )
    shown = elfer.json(
        "eval", "random", "--against", "blocker", "--against", "greedy", "--games", 3
    )
    assert shown == result.to_dict()
    assert "name one opponent or 3" in elfer.fails(
        "eval", "random", *["--against", "greedy"] * 2, "--players", 4
    )


def test_an_agent_against_itself_is_recorded_once_and_says_so(elfer):
    status, _, notes = elfer.run("eval", "blocker", "--players", 3, "--games", 6, "--record", "r")
    assert (status, len(list(Path("r").iterdir()))) == (0, 2)
    assert "4 rounds repeated another" in notes[0]


@pytest.mark.parametrize(("rounds", "held"), [(3, [1, 2, 3]), (21, [1] * 20 + [21])])
def test_a_matchs_records_hold_its_earlier_rounds(rounds, held, tmp_path):
    result = evaluate("random", variant="mini", games=2, rounds=rounds, record=tmp_path)
    records = [Record.load(path) for path in sorted(tmp_path.glob("*-seat-0.json"))]
    assert [len(record.games) for record in records] == held
    assert [game.actions for game in records[-1].games] == [r.game.actions for r in records]
    winners = records[-1].match.winners
    assert result.wins[0, 0] == (0 in winners) / len(winners)


def test_a_clean_sweep_of_few_games_allows_a_win_rate_that_often_gives_one():
    sweep = np.tile([0, 1], (40, 1)), np.tile([1, 0], (40, 1)), np.arange(40)
    rating_at = lambda rate: 200 * np.log10(rate / (1 - rate))  # noqa: E731
    assert rating_at(0.85) < rate(*sweep)[0].low < rating_at(0.95)  # 0.95 ** 40 is 13%
