"""The full-state critic. It sees every hand and the pile, and only ever informs advantages.

What decides a round is who waits for whom, so it is given that and not the raw cards.
"""

import numpy as np
from torch import nn

from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cardset import is_empty, pop, read_plane
from elfer_env.core.half_rows import DOWN, UP, grows, length
from elfer_env.core.jit import jit, jit_allocating
from elfer_env.core.observation import (
    DECK,
    FITS,
    HAND_SIZES,
    HAS_LAID,
    HOLDER,
    PILE_PLACE,
    PILE_SIZE,
    PLAY_ON,
    PLAYERS,
    TABLE,
    VARIANT,
)
from elfer_env.core.rules import MAX_PLAYERS

# Columns for each seat. _WAITS_FOR has one for every seat.
_SIZE, _FITTING, _FREE, _HARMLESS, _NEEDED, _LONGEST, _FROM_PILE, _DEEPEST = range(8)
_BLOCKED, _STOPS, _WAITS_FOR = 8, 9, 10
_SEAT = _WAITS_FOR + MAX_PLAYERS
_REST = MAX_PLAYERS * _SEAT
_OPPONENTS = 6
CRITIC_FEATURES = _REST + 18 + _OPPONENTS


@jit
def _describe_half_row(state: Bytes, card: int, direction: int, count: int, out: Floats) -> None:
    present, foreign_beyond = 0, 0
    first = state[HOLDER + card] - 1
    for farthest in range(count - 1, -1, -1):
        seat = state[HOLDER + card + farthest * direction] - 1
        foreign_beyond += seat != first and seat >= 0
        if seat < 0 or present >> seat & 1:
            continue
        present |= 1 << seat
        own, needed, run, waits_for = seat * _SEAT, 0, 0, 0
        for depth in range(farthest + 1):
            at = card + depth * direction
            holder = state[HOLDER + at] - 1
            if holder == seat:
                run += needed == 0
                continue
            needed += 1
            if holder < 0:
                out[own + _FROM_PILE] += 1 / 5
                out[own + _DEEPEST] = max(out[own + _DEEPEST], state[PILE_PLACE + at] / 10)
            elif not waits_for >> holder & 1:
                waits_for |= 1 << holder
                out[own + _WAITS_FOR + holder] += 1 / 3
                out[holder * _SEAT + _STOPS] += 1 / 8
        out[own + _NEEDED] += needed / 12
        out[own + _LONGEST] = max(out[own + _LONGEST], needed / 5)
        out[own + _FREE] += run / 4
        out[own + _HARMLESS] += (run if run == count else max(run - 1, 0)) / 2
    if first >= 0:
        out[first * _SEAT + _FITTING] += 1 / 2
        out[first * _SEAT + _BLOCKED] += foreign_beyond / 10
    else:  # a draw stops at the first card that fits
        out[_REST + 4] = max(out[_REST + 4], 1 / max(state[PILE_PLACE + card], 1))
        out[_REST + 5] += 1 / 4


@jit_allocating
def critic_features(states: Bytes, opponents: Ints) -> Floats:
    """[game, CRITIC_FEATURES] from full states and the league member that each game is against."""
    features = np.zeros((len(states), CRITIC_FEATURES), np.float32)
    for game in range(len(states)):
        state, out = states[game], features[game]
        fits, table = read_plane(state, FITS), read_plane(state, TABLE)
        unlaid = read_plane(state, DECK) - table
        while not is_empty(fits) and not is_empty(table):
            card, fits = pop(fits)
            for direction in (DOWN, UP):
                if grows(card, direction, table):
                    _describe_half_row(state, card, direction, length(card, direction, unlaid), out)
        for seat in range(state[PLAYERS]):
            out[seat * _SEAT + _SIZE] = state[HAND_SIZES + seat] / 10
            # A seat does not wait for itself, so that column says whether it waits for nobody.
            out[seat * _SEAT + _WAITS_FOR + seat] = out[seat * _SEAT + _NEEDED] == 0
        out[_REST + 0] = state[HAS_LAID]
        out[_REST + 1] = state[PILE_SIZE] / 20
        out[_REST + 2] = state[PILE_SIZE] == 0
        out[_REST + 3] = state[PLAY_ON]
        out[_REST + 6 + state[PLAYERS] - 2] = 1
        out[_REST + 11 + min(state[VARIANT], 6)] = 1
        out[_REST + 18 + min(opponents[game], _OPPONENTS - 1)] = 1
    return features


def build_critic(width: int = 64) -> nn.Module:
    """Predicts what the hidden cards add to the network's own value, so it starts at zero.

    Alone, these features say too little of the player's own options, and the policy learns less.
    """
    last = nn.Linear(width, 1)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    hidden = (
        nn.Linear(CRITIC_FEATURES, width),
        nn.ReLU(True),
        nn.Linear(width, width),
        nn.ReLU(True),
    )
    return nn.Sequential(*hidden, last, nn.Flatten(0))
