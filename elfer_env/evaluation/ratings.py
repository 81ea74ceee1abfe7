"""Ratings from games with any number of players, on the Elo scale."""

import numpy as np

from elfer_env.core.arrays import Array, Ints
from elfer_env.evaluation.stats import Estimate

_ELO = 400 / np.log(10)


def _fit(lineups: Array, games: Array, wins: Array, prior: Array) -> Array:
    """Luce's model: a seat wins with its strength over the sum of all seats' strengths.

    `lineups` [lineup, agent] counts seats. `prior` [2, agent] is a part of a win and of a loss
    against an average agent, which keeps the rating of an agent that never wins finite.
    """
    ratings = np.zeros(len(wins))
    for _ in range(200):  # Newton's method
        strengths = np.exp(ratings)
        shares = lineups * strengths / (lineups @ strengths)[:, None]
        drawn = prior.sum(axis=0) * strengths / (1 + strengths)
        expected = games @ shares
        curvature = np.diag(expected + drawn / (1 + strengths)) - (shares.T * games) @ shares
        step = np.linalg.solve(curvature, wins + prior[0] - expected - drawn)
        ratings += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return np.asarray(_ELO * (ratings - ratings.mean()))


def rate(lineups: Ints, wins: Array, deals: Ints, resamples: int = 400) -> list[Estimate]:
    """Each agent's rating about a mean of zero, with an interval bootstrapped over the deals.

    The bootstrap is Bayesian. Half of its draws give an agent one more win, and half one more
    loss, so a clean sweep has an interval too: a very wide one, as nothing bounds that rating.

    Args:
        lineups: [game, seat]: agent numbers.
        wins: [game, seat]: shares of the win.
        deals: [game]: deal numbers from 0 up.
    """
    agents, count = lineups.max() + 1, deals.max() + 1
    seated, lineup_of = np.unique(np.sort(lineups, axis=1), axis=0, return_inverse=True)
    seats = np.array([np.bincount(row, minlength=agents) for row in seated])
    wins_by_deal = np.zeros((count, agents))
    np.add.at(wins_by_deal, (deals[:, None], lineups), wins)

    def fit(weights: Array, prior: Array) -> Array:
        games = np.bincount(lineup_of.ravel(), weights[deals], len(seats))
        return _fit(seats, games, weights @ wins_by_deal, prior)

    rng = np.random.default_rng(0)
    # The floor keeps the fit of a clean sweep from being singular.
    shape = resamples, 2, agents
    priors = rng.exponential(size=shape) * rng.integers(2, size=shape) + 1e-6
    draws = [fit(rng.exponential(size=count), prior) for prior in priors]
    low, high = np.quantile(draws, [0.025, 0.975], axis=0, method="weibull")
    ratings = fit(np.ones(count), np.full((2, agents), 0.5))
    return [
        Estimate(*each)
        for each in np.transpose(
            [ratings, np.minimum(low, ratings), np.maximum(high, ratings)]
        ).tolist()
    ]
