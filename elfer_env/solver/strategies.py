"""Best responses and CFR+ in sequence form. Each array is [sequence], for both seats at once.

A *policy* has each action's probability, and a *reach* the product of a seat's own along the way.
A parent is listed before its information sets, so one pass down or up the list does the work.
"""

import itertools
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from elfer_env.core.arrays import Array
from elfer_env.core.compiled.jit import jit
from elfer_env.errors import ElferError, quoted
from elfer_env.solver.tree import Tree

#: The exploitability at which CFR+ stops by default.
TOLERANCE = 1e-6
MAX_ITERATIONS, _CHECK_EVERY = 10_000, 10
_EQUILIBRIA: weakref.WeakKeyDictionary[Tree, dict[float, "Equilibrium"]] = (
    weakref.WeakKeyDictionary()
)


@jit
def _reach(infosets: Array, seat: int, weights: Array, reach: Array) -> None:
    """Of playing in proportion to `weights`, or evenly where all are zero."""
    reach[seat] = 1
    for infoset in infosets:
        if infoset.seat == seat:
            own, total = range(infoset.first, infoset.first + infoset.count), 0.0
            for sequence in own:
                total += weights[sequence]
            for sequence in own:
                share = weights[sequence] / total if total > 0 else 1 / infoset.count
                reach[sequence] = reach[infoset.parent] * share


@jit
def _add_payoffs(leaves: Array, seat: int, reach: Array, values: Array) -> None:
    """What each of the seat's sequences earns before its next choice."""
    for leaf in leaves:
        own, other = leaf.sequence[seat], leaf.sequence[1 - seat]
        values[own] += (1 - 2 * seat) * leaf.payoff * reach[other]


@jit
def _choose_best(infosets: Array, values: Array, policy: Array) -> None:
    for infoset in infosets[::-1]:
        best = infoset.first + 0
        for sequence in range(infoset.first, infoset.first + infoset.count):
            best = sequence if values[sequence] > values[best] else best
        values[infoset.parent] += values[best]
        policy[best] = True


@jit
def _add_regrets(infosets: Array, seat: int, values: Array, regrets: Array) -> None:
    for infoset in infosets[::-1]:
        if infoset.seat == seat:
            own = range(infoset.first, infoset.first + infoset.count)
            total = weighted = plain = 0.0
            for sequence in own:
                total, plain = total + regrets[sequence], plain + values[sequence]
                weighted += regrets[sequence] * values[sequence]
            value = weighted / total if total > 0 else plain / infoset.count
            for sequence in own:
                regrets[sequence] = max(regrets[sequence] + values[sequence] - value, 0.0)
                values[sequence] = 0
            values[infoset.parent] += value


@jit
def _add_to_average(infosets: Array, seat: int, reach: Array, weight: float, sums: Array) -> None:
    for infoset in infosets:
        if infoset.seat == seat and reach[infoset.parent]:
            for sequence in range(infoset.first, infoset.first + infoset.count):
                sums[sequence] += weight * reach[sequence]


def reach_of(tree: Tree, weights: Array) -> Array:
    reach, weights = np.empty(len(tree.actions)), np.asarray(weights, np.float64)
    for seat in range(2):
        _reach(tree.infosets, seat, weights, reach)
    return reach


class Response(NamedTuple):
    #: What it expects as the opener, and as the other seat.
    rewards: tuple[float, float]
    policy: Array


def respond(tree: Tree, reach: Array) -> Response:
    """The best response in each seat to the other seat's `reach`."""
    values, policy = np.zeros(len(reach)), np.zeros(len(reach), np.bool_)
    for seat in range(2):
        _add_payoffs(tree.leaves, seat, reach, values)
    _choose_best(tree.infosets, values, policy)
    return Response((float(values[0]), float(values[1])), policy)


class Equilibrium(NamedTuple):
    #: The opener's reward, which is right to within `exploitability`.
    value: float
    exploitability: float
    iterations: int
    #: As weights.
    policy: Array


def cfr_plus(tree: Tree) -> Iterator[Array]:
    """The average policy after each iteration, as weights. The seats take turns to update.

    Iteration `t` counts `t * t` in the average, which converges far sooner here than `t`.
    """
    regrets, values, sums = (np.zeros(len(tree.actions)) for _ in range(3))
    reach = reach_of(tree, regrets)
    for iteration in itertools.count(1):
        for seat in range(2):
            _add_payoffs(tree.leaves, seat, reach, values)
            _add_regrets(tree.infosets, seat, values, regrets)
            _reach(tree.infosets, seat, regrets, reach)
            _add_to_average(tree.infosets, seat, reach, float(iteration**2), sums)
        yield sums


def checked_tolerance(tolerance: float) -> float:
    if not isinstance(tolerance, int | float) or not 1e-12 <= tolerance <= 1:
        raise ElferError(f"tolerance must be a number from 1e-12 to 1, not {quoted(tolerance)}")
    return tolerance


def equilibrium_of(tree: Tree, tolerance: float) -> Equilibrium:
    """It is kept as long as the tree is."""
    known = _EQUILIBRIA.setdefault(tree, {})
    if tolerance not in known:
        for iteration, policy in enumerate(cfr_plus(tree), 1):
            if iteration % _CHECK_EVERY:
                continue
            (opening, following), best = respond(tree, reach_of(tree, policy))
            gap = max((opening + following) / 2, 0.0)
            if gap <= tolerance or iteration == MAX_ITERATIONS:
                # Where its own play never leads, as an adviser's may, it takes the best reply.
                policy += best * 1e-200
                known[tolerance] = Equilibrium((opening - following) / 2, gap, iteration, policy)
                break
    return known[tolerance]
