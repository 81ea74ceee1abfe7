"""The full-state critic. It sees every hand and the pile, and only ever informs advantages.

What decides a round is who waits for whom, so it is given that and not the raw cards.
"""

import numpy as np
from torch import nn

from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cards import CALLS, MAX_PLAYERS
from elfer_env.core.common.layout import columns
from elfer_env.core.compiled.cardset import is_empty, pop, read_plane
from elfer_env.core.compiled.jit import jit
from elfer_env.core.partners import observation as partners
from elfer_env.core.partners.engine import SEATS
from elfer_env.core.rows.half_rows import DOWN, UP, grows, length
from elfer_env.core.rows.observation import (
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
from elfer_env.core.rules import Rules

_VARIANTS, _OPPONENTS = 7, 6  # any more share the last column

SEAT = columns(
    cards=1, fitting=1, free=1, harmless=1, needed=1, longest=1, from_pile=1, deepest=1, blocked=1,
    stops=1, waits_for=MAX_PLAYERS,
)  # fmt: skip
WHOLE = columns(
    seats=MAX_PLAYERS * SEAT.size, has_laid=1, pile=1, no_pile=1, play_on=1, next_fit=1,
    fits_in_pile=1, players=MAX_PLAYERS - 1, variant=_VARIANTS, opponent=_OPPONENTS,
)  # fmt: skip
#: In `partners`, these follow: a column for each seat and call, and whether a call is due.
_HEARD = SEATS * len(CALLS) + 1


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
        own, needed, run, waits_for = seat * SEAT.size, 0, 0, 0
        for depth in range(farthest + 1):
            at = card + depth * direction
            holder = state[HOLDER + at] - 1
            if holder == seat:
                run += needed == 0
                continue
            needed += 1
            if holder < 0:
                out[own + SEAT.from_pile] += 1 / 5
                out[own + SEAT.deepest] = max(out[own + SEAT.deepest], state[PILE_PLACE + at] / 10)
            elif not waits_for >> holder & 1:
                waits_for |= 1 << holder
                out[own + SEAT.waits_for + holder] += 1 / 3
                out[holder * SEAT.size + SEAT.stops] += 1 / 8
        out[own + SEAT.needed] += needed / 12
        out[own + SEAT.longest] = max(out[own + SEAT.longest], needed / 5)
        out[own + SEAT.free] += run / 4
        out[own + SEAT.harmless] += (run if run == count else max(run - 1, 0)) / 2
    if first >= 0:
        out[first * SEAT.size + SEAT.fitting] += 1 / 2
        out[first * SEAT.size + SEAT.blocked] += foreign_beyond / 10
    else:  # a draw stops at the first card that fits
        out[WHOLE.next_fit] = max(out[WHOLE.next_fit], 1 / max(state[PILE_PLACE + card], 1))
        out[WHOLE.fits_in_pile] += 1 / 4


def critic_features(states: Bytes, opponents: Ints) -> Floats:
    """[game, size] from full states and the league member that each game is against."""
    features = np.zeros((len(states), WHOLE.size), np.float32)
    _describe_each(partners.without_calls(states), opponents, features)
    if states.shape[1] != partners.STATE.size:
        return features
    seen = partners.STATE.split(states)
    heard = seen["calls"][:, :, None] == 1 + np.arange(len(CALLS))
    return np.column_stack([features, heard.reshape(len(states), -1), seen["calling"]])


@jit
def _describe_each(states: Bytes, opponents: Ints, features: Floats) -> None:
    for game in range(len(states)):
        _describe(states[game], opponents[game], features[game])


@jit
def _describe(state: Bytes, opponent: int, out: Floats) -> None:
    """Fill one game's zeroed features."""
    fits, table = read_plane(state, FITS), read_plane(state, TABLE)
    unlaid = read_plane(state, DECK) - table
    while not is_empty(fits) and not is_empty(table):
        card, fits = pop(fits)
        for direction in (DOWN, UP):
            if grows(card, direction, table):
                _describe_half_row(state, card, direction, length(card, direction, unlaid), out)
    for seat in range(state[PLAYERS]):
        out[seat * SEAT.size + SEAT.cards] = state[HAND_SIZES + seat] / 10
        # A seat does not wait for itself, so that column says whether it waits for nobody.
        out[seat * SEAT.size + SEAT.waits_for + seat] = out[seat * SEAT.size + SEAT.needed] == 0
    out[WHOLE.has_laid] = state[HAS_LAID]
    out[WHOLE.pile] = state[PILE_SIZE] / 20
    out[WHOLE.no_pile] = state[PILE_SIZE] == 0
    out[WHOLE.play_on] = state[PLAY_ON]
    out[WHOLE.players + state[PLAYERS] - 2] = 1
    out[WHOLE.variant + min(state[VARIANT], _VARIANTS - 1)] = 1
    out[WHOLE.opponent + min(opponent, _OPPONENTS - 1)] = 1


def build_critic(rules: Rules, width: int = 64) -> nn.Module:
    """Predicts what the hidden cards add to the network's own value, so it starts at zero.

    Alone, these features say too little of the player's own options, and the policy learns less.
    """
    last = nn.Linear(width, 1)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    hidden = (
        nn.Linear(WHOLE.size + (_HEARD if rules.setup.partners else 0), width),
        nn.ReLU(True),
        nn.Linear(width, width),
        nn.ReLU(True),
    )
    return nn.Sequential(*hidden, last, nn.Flatten(0))
