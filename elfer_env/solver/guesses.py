"""A trick of `ratefix`, exactly: the chance that each guess takes it."""

import numpy as np

from elfer_env.core.arrays import Array, Bytes
from elfer_env.core.cards import CARDS, NUMBERS
from elfer_env.core.compiled.jit import jit_allocating
from elfer_env.core.ratefix.observation import OBSERVATION, PLAYERS, SEEN

# Among tied seats the lot decides. Give each a uniform number, and let the highest win: against a
# number x, another seat loses with the chance `farther + x * as_close`. The product over five such
# seats has degree five in x, which these three points integrate exactly.
_POINTS, _WEIGHTS = (each / 2 for each in np.polynomial.legendre.leggauss(3))
_POINTS += 0.5


def from_seat(observations: Bytes, steps: int) -> Bytes:
    """What the seat that many steps on observes. All of it is public."""
    players, turned = int(observations[0, PLAYERS]), observations.copy()
    parts = OBSERVATION.split(turned)
    for name in ("won", "guesses"):
        parts[name][:, :players] = np.roll(parts[name][:, :players], -steps, axis=1)
    takers = parts["taken_by"]
    takers[:] = np.where(takers > 0, (takers - 1 - steps) % players + 1, 0)
    return turned


def trick_probs(observations: Bytes, others: Array) -> Array:
    """[game, guess], given each other seat's chances of guessing, `others` [game, seat, guess]."""
    probs = np.zeros((len(others), others.shape[2]))
    _weigh(total_probs(observations), np.ascontiguousarray(others, np.float64), probs)
    return probs


def total_probs(observations: Bytes) -> Array:
    """[game, total], for a batch with one number of players."""
    totals = np.empty((len(observations), NUMBERS * int(observations[0, PLAYERS]) + 1))
    _fill_totals(observations, totals)
    return totals


@jit_allocating
def _fill_totals(observations: Bytes, totals: Array) -> None:
    """The chance of each total. A trick's cards are any of the unseen ones, all equally likely."""
    players = totals.shape[1] // NUMBERS
    for game, seen in enumerate(observations):
        ways = np.zeros((players + 1, NUMBERS * players + 1))
        ways[0, 0] = 1
        for card in range(CARDS):
            if seen[SEEN + card]:
                continue
            number = card % NUMBERS + 1
            for count in range(players, 0, -1):
                for total in range(NUMBERS * (count - 1) + 1):
                    ways[count, total + number] += ways[count - 1, total]
        all_ways = ways[players].sum()
        for total in range(totals.shape[1]):
            totals[game, total] = ways[players, total] / all_ways


@jit_allocating
def _weigh(totals: Array, others: Array, probs: Array) -> None:
    seats, guesses = others.shape[1:]
    farther, takes = np.empty(seats), np.empty(len(_POINTS))
    for game in range(len(others)):
        for total, likelihood in enumerate(totals[game]):
            if likelihood == 0:
                continue
            farther[:] = 1
            for miss in range(guesses):
                under, over = total - miss, total + miss if miss else guesses
                for point in range(len(takes)):
                    takes[point] = _WEIGHTS[point] * likelihood
                for seat in range(seats):
                    as_close = others[game, seat, under] if under >= 0 else 0.0
                    as_close += others[game, seat, over] if over < guesses else 0.0
                    farther[seat] -= as_close
                    for point in range(len(takes)):
                        takes[point] *= farther[seat] + _POINTS[point] * as_close
                chance = takes.sum()
                if chance <= 0:
                    break
                if under >= 0:
                    probs[game, under] += chance
                if over < guesses:
                    probs[game, over] += chance
