"""Means and intervals. The unit is always the deal or the seed, never the single game."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from elfer_env.core.arrays import Array

#: With more methods than this, each is compared with the best alone.
MAX_ALL_PAIRS = 8


class Estimate(NamedTuple):
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def ci95(self) -> tuple[float, float]:
        return self.low, self.high

    def shown(self, scale: float = 1, digits: int = 0) -> str:
        """With ± where that is true of both ends as rounded, and else with the ends."""
        mean, low, high = (scale * each for each in self)
        if abs((high - mean) - (mean - low)) < 10**-digits:
            return f"{mean:.{digits}f} ± {(high - low) / 2:.{digits}f}"
        return f"{mean:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"

    def percent(self) -> str:
        return self.shown(100, 1)


def estimate(
    per_deal: Array, lowest: float = 0.0, highest: float = 1.0, comparisons: int = 1
) -> Estimate:
    """Student's interval for independent values that lie between `lowest` and `highest`.

    The intervals of that many `comparisons` all hold together 95 times in 100 (Bonferroni).
    """
    count, mean, tail = len(per_deal), float(per_deal.mean()), 0.025 / comparisons
    if count < 2:
        return Estimate(mean, lowest, highest)
    margin = float(special.stdtrit(count - 1, 1 - tail) * np.std(per_deal, ddof=1) / count**0.5)
    if np.ptp(per_deal) < 1e-12:
        # No spread was seen, yet a share of deals this large could differ and have been missed.
        missed = 1 - tail ** (1 / count)
        return Estimate(mean, mean - missed * (mean - lowest), mean + missed * (highest - mean))
    return Estimate(mean, max(mean - margin, lowest), min(mean + margin, highest))


def win_shares(penalties: Array) -> Array:
    """[..., seat]: 1 for the lowest penalty, split in a tie."""
    best = penalties == penalties.min(axis=-1, keepdims=True)
    shares: Array = best / best.sum(axis=-1, keepdims=True)
    return shares


def interquartile_mean(values: Array) -> Array:
    """Over the last axis, without its lowest and highest quarter (rounded down)."""
    from scipy import stats  # late: it takes half a second

    return np.asarray(stats.trim_mean(values, 0.25, axis=-1))


def plain_mean(values: Array) -> Array:
    """Over the last axis."""
    return np.asarray(values.mean(axis=-1))


def over_seeds(wins: Array, statistic: Callable[[Array], Array], resamples: int = 2000) -> Estimate:
    """A statistic of the training seeds' win rates, from wins [seed, deal] on the same deals.

    To the variance over the seeds (for the IQM, bootstrapped) comes the luck of the shared deals.
    Each part has its own Student's t (Banerjee, 1961). Degrees of freedom that are worked out from
    the variances give too narrow an interval whenever two or three seeds happen to agree.
    """
    seeds, deals = wins.shape
    if seeds == 1 or deals == 1 or np.ptp(wins, axis=0).max() == 0:
        return estimate(wins.mean(axis=0))
    rates = wins.mean(axis=1)
    of_seeds = rates.var(ddof=1) / seeds
    if statistic is not plain_mean and seeds >= 4:  # with fewer, no quarter is cut off
        drawn = rates[np.random.default_rng(0).integers(seeds, size=(resamples, seeds))]
        of_seeds = statistic(drawn).var() * seeds / (seeds - 1)
    shared = max(np.cov(wins)[~np.eye(seeds, dtype=bool)].mean(), 0) / deals
    margin = float(special.stdtrit([seeds - 1, deals - 1], 0.975) ** 2 @ [of_seeds, shared]) ** 0.5
    value = float(statistic(rates))
    return Estimate(value, max(value - margin, 0), min(value + margin, 1))


def difference(one: Array, other: Array, comparisons: int = 1) -> tuple[Estimate, float]:
    """The gap between two methods' mean win rates, and its p-value, from wins [seed, deal].

    As in `over_seeds`, the seeds and the shared deals have their own Student's t. The seeds' is
    Welch's where both methods have three or more, below which that is not to be trusted. The
    interval and the p-value are adjusted for that many `comparisons` (Bonferroni).
    """
    from scipy import optimize

    deals = min(one.shape[1], other.shape[1])
    both = one[:, :deals], other[:, :deals]
    by_deal = both[0].mean(axis=0) - both[1].mean(axis=0)
    gap, varied = float(by_deal.mean()), [wins for wins in both if len(wins) > 1]
    if deals < 2 or (np.ptp(by_deal) < 1e-12 and not varied):
        blind = estimate(by_deal, -1, comparisons=comparisons)
        return blind, min(1.0, 2 * comparisons * 0.5**deals) if gap else 1.0
    rates = [wins.mean(axis=1) for wins in varied]
    # The seeds' own luck on each deal is already in the spread of their rates.
    own = sum(
        (w - r[:, None]).var(axis=0, ddof=1).mean() / len(w)
        for w, r in zip(varied, rates, strict=True)
    )
    variances = [
        *(r.var(ddof=1) / len(r) for r in rates),
        max(by_deal.var(ddof=1) - own, 0) / deals,
    ]
    freedoms: list[float] = [*(len(r) - 1 for r in rates), deals - 1]
    if len(rates) == 2 and min(freedoms[:2]) >= 2 and (pooled := sum(variances[:2])) > 0:
        freedoms[:2] = [pooled**2 / (np.square(variances[:2]) / freedoms[:2]).sum()] * 2

    def margin(level: float) -> float:
        return float(np.sqrt(special.stdtrit(freedoms, level / 2 / comparisons) ** 2 @ variances))

    if margin(1) >= abs(gap):
        p_value = 1.0
    elif margin(1e-9) <= abs(gap):
        p_value = 1e-9
    else:
        p_value = 10 ** optimize.brentq(lambda power: margin(10**power) - abs(gap), -9, 0)
    return Estimate(gap, max(gap - margin(0.05), -1), min(gap + margin(0.05), 1)), p_value
