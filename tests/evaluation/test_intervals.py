"""Every interval holds the truth 19 times in 20, also at the ends of its range."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from elfer_env.evaluation.stats import difference, estimate, probability_of_improvement

from helpers import ROOT


@pytest.fixture
def simulations(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import intervals

    return intervals


@pytest.mark.parametrize("count", [5, 40, 500])
def test_a_score_of_zeros_and_ones_is_covered_at_every_rate(count):
    found = np.array([estimate(1.0 * (np.arange(count) < wins)) for wins in range(count + 1)])
    for rate in np.linspace(0.001, 0.999, 200):
        holds = (found[:, 1] <= rate) & (rate <= found[:, 2])
        assert stats.binom.pmf(range(count + 1), count, rate) @ holds > 0.935
    assert found[1, 2] == pytest.approx(stats.binomtest(1, count).proportion_ci().high, rel=0.1)


@pytest.mark.parametrize("rate", [0.005, 0.97])
def test_each_kind_of_interval_covers_near_the_ends(rate, simulations):
    for name, simulate in simulations.INTERVALS.items():
        trials, least = (40, 0.85) if name == "a rating" else (150, 0.92)
        assert simulations.coverage(simulate, rate, 100, trials) >= least, name


@given(st.lists(st.sampled_from([0, 0, 0, 0.25, 0.5, 1]), min_size=1, max_size=300))
def test_an_interval_holds_its_mean_is_never_a_point_and_mirrors(values):
    found, mirrored = estimate(np.array(values)), estimate(1 - np.array(values))
    assert 0 <= found.low <= found.mean <= found.high <= 1
    assert found.low < found.high
    assert found.ci95 == pytest.approx((1 - mirrored.high, 1 - mirrored.low), abs=1e-6)


@given(st.integers(0, 999), st.integers(1, 3), st.floats(0, 0.3), st.integers(1, 4))
def test_a_p_value_agrees_with_its_interval(seed, seeds, rate, comparisons):
    one, other = np.random.default_rng(seed).random((2, seeds, 60)) < [[[rate]], [[0.02]]]
    gap, p_value = difference(1.0 * one, 1.0 * other, comparisons)
    assert (p_value < 0.05) == (gap.low > 0 or gap.high < 0)


def test_the_probability_of_improvement_counts_pairs_of_seeds():
    one, other = np.array([[0.1, 0.3], [0.5, 0.5], [0.9, 0.9]]), np.array([[0.4, 0.4], [0.6, 0.4]])
    assert probability_of_improvement(one, other) == pytest.approx((0 + 1.5 + 2) / 6)
    assert probability_of_improvement(other, one) == pytest.approx(1 - 3.5 / 6)
