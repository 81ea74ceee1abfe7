"""Ratings from tables of any size, on the Elo scale."""

import numpy as np

from elfer_env.core.arrays import Array, Ints
from elfer_env.evaluation.stats import Estimate

_ELO = 400 / np.log(10)


def _fit(tables: Array, games: Array, wins: Array) -> Array:
    """Luce's model: a seat wins with its strength over the sum of the table's strengths.

    `tables` [table, agent] counts seats. One drawn game against an average agent keeps the rating
    of an agent that never wins finite.
    """
    ratings = np.zeros(len(wins))
    for _ in range(200):  # Newton's method
        strengths = np.exp(ratings)
        shares = tables * strengths / (tables @ strengths)[:, None]
        drawn = strengths / (1 + strengths)
        expected = games @ shares
        curvature = np.diag(expected + drawn * (1 - drawn)) - (shares.T * games) @ shares
        step = np.linalg.solve(curvature, wins + 0.5 - expected - drawn)
        ratings += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    return np.asarray(_ELO * (ratings - ratings.mean()))


def rate(lineups: Ints, wins: Array, deals: Ints, resamples: int = 400) -> list[Estimate]:
    """Each agent's rating about a mean of zero, with an interval bootstrapped over the deals.

    Args:
        lineups: [game, seat]: agent numbers.
        wins: [game, seat]: shares of the win.
        deals: [game]: deal numbers from 0 up.
    """
    agents, count = lineups.max() + 1, deals.max() + 1
    seated, table_of = np.unique(np.sort(lineups, axis=1), axis=0, return_inverse=True)
    tables = np.array([np.bincount(row, minlength=agents) for row in seated])
    wins_by_deal = np.zeros((count, agents))
    np.add.at(wins_by_deal, (deals[:, None], lineups), wins)

    def fit(weights: Array) -> Array:
        games = np.bincount(table_of.ravel(), weights[deals], len(tables))
        return _fit(tables, games, weights @ wins_by_deal)

    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(resamples)
    )
    margins = 1.96 * np.std([fit(draw) for draw in draws], axis=0, ddof=1)
    pairs = zip(fit(np.ones(count)).tolist(), margins.tolist(), strict=True)
    return [Estimate(rating, rating - margin, rating + margin) for rating, margin in pairs]
