"""Means and intervals. The unit is always the deal or the seed, never the single game."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from elfer_env.core.arrays import Array


class Estimate(NamedTuple):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def ci95(self) -> tuple[float, float]:
        return self.low, self.high

    def percent(self) -> str:
        return f"{100 * self.mean:.1f} ± {50 * (self.high - self.low):.1f}"


def estimate(per_deal: Array, lowest: float = 0.0, highest: float = 1.0) -> Estimate:
    """Student's interval for independent values that lie between `lowest` and `highest`."""
    count, mean = len(per_deal), float(per_deal.mean())
    if count < 2:
        return Estimate(mean, lowest, highest)
    margin = float(special.stdtrit(count - 1, 0.975) * np.std(per_deal, ddof=1) / count**0.5)
    if np.ptp(per_deal) < 1e-12:
        # No spread was seen, yet a share of deals this large could differ and have been missed.
        missed = 1 - 0.025 ** (1 / count)
        return Estimate(mean, mean - missed * (mean - lowest), mean + missed * (highest - mean))
    return Estimate(mean, max(mean - margin, lowest), min(mean + margin, highest))


def win_shares(penalties: Array) -> Array:
    """[..., seat]: 1 for the lowest penalty, split in a tie."""
    best = penalties == penalties.min(axis=-1, keepdims=True)
    shares: Array = best / best.sum(axis=-1, keepdims=True)
    return shares


def interquartile_mean(values: Array) -> Array:
    """Over the last axis, without its lowest and highest quarter (rounded down)."""
    count = values.shape[-1]
    middle: Array = np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)
    return middle


def plain_mean(values: Array) -> Array:
    """Over the last axis."""
    return np.asarray(values.mean(axis=-1))


def over_seeds(wins: Array, statistic: Callable[[Array], Array], resamples: int = 2000) -> Estimate:
    """A statistic of the training seeds' win rates, from wins [seed, deal] on the same deals.

    The standard error is bootstrapped over the seeds, plus the deals' luck that all seeds share.
    It is scaled by Student's t, because a percentile interval from five seeds is far too narrow.
    """
    seeds, deals = wins.shape
    if seeds == 1 or deals == 1:
        return estimate(wins.mean(axis=0))
    rates = wins.mean(axis=1)
    drawn = rates[np.random.default_rng(0).integers(seeds, size=(resamples, seeds))]
    of_seeds = statistic(drawn).var() * seeds / (seeds - 1)
    shared = max(np.cov(wins)[~np.eye(seeds, dtype=bool)].mean(), 0) / deals
    variance, value = of_seeds + shared, float(statistic(rates))
    freedom = (seeds - 1) * (variance / max(of_seeds, 1e-18)) ** 2  # Satterthwaite
    margin = float(special.stdtrit(max(freedom, 1), 0.975) * variance**0.5)
    return Estimate(value, max(value - margin, 0), min(value + margin, 1))
