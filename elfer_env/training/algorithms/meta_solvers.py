"""Equilibria of a population: mixtures of its members that no member gains against."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy import optimize

from elfer_env.core.arrays import Array

#: A member's gain over the even share, when the members in the tuple have the other seats.
Payoff = Callable[[int, tuple[int, ...]], float]
_CLOSE = 1e-6


def maximin(payoffs: Array) -> Array:
    """The mixture of rows whose worst column is best: for two players, an equilibrium."""
    count = len(payoffs)
    # With positive payoffs, the least total weight that earns 1 in each column is that mixture.
    positive = payoffs - payoffs.min() + 1
    weights = optimize.linprog(np.ones(count), -positive.T, -np.ones(count)).x.clip(0)
    return np.asarray(weights / weights.sum())


def _gains(
    payoff: Payoff, members: Sequence[int], support: Sequence[int], others: int
) -> Callable[[Array], Array]:
    """From weights on `support` to each member's gain, when every other seat draws by them."""
    lineups = [*itertools.combinations_with_replacement(support, others)]
    counts = np.array([[Counter(lineup)[each] for each in support] for lineup in lineups])
    orders = [math.factorial(others) / math.prod(map(math.factorial, row)) for row in counts]
    table = np.array([[payoff(member, lineup) for lineup in lineups] for member in members])
    return lambda weights: (table * orders) @ (weights**counts).prod(axis=1)


def _least_exploitable(gains: Callable[[Array], Array], count: int) -> Array:
    """The game is zero-sum, so the highest gain is never below 0, and is 0 at an equilibrium."""
    constraints = [
        {"type": "ineq", "fun": lambda x: x[-1] - gains(x[:-1])},
        {"type": "eq", "fun": lambda x: x[:-1].sum() - 1},
    ]
    found = []
    for start in (np.full(count, 1 / count), *np.eye(count), *(np.eye(count) + 1 / count) / 2):
        end = optimize.minimize(
            lambda x: x[-1],
            np.append(start, gains(start).max()),
            method="SLSQP",
            bounds=[(0, 1)] * count + [(None, None)],
            constraints=constraints,
            tol=_CLOSE**2,
        ).x[:-1]
        found.append(end / end.sum())
        if gains(found[-1]).max() < _CLOSE:  # anything higher is only a local minimum
            break
    return np.asarray(min(found, key=lambda weights: gains(weights).max()))


def symmetric_equilibrium(payoff: Payoff, size: int, players: int) -> Array:
    """Weights [member] for any number of players, each of whom draws a member independently.

    It begins with the last member, and adds the best reply until none gains. So it asks only for
    lineups in which all seats but one have members that were added.
    """
    support = [size - 1]
    while True:
        among = _gains(payoff, support, support, players - 1)
        weights = _least_exploitable(among, len(support))
        gains = _gains(payoff, range(size), support, players - 1)(weights)
        gains[support] = 0
        if gains.max() < _CLOSE:
            return np.bincount(support, weights, size)
        support = sorted([*support, int(gains.argmax())])
