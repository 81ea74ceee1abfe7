"""The compact encoding of the row games. Trained policies depend on every line.

Each fitting card is a *slot*, described outward along its half-row whatever its colour. The slots
are sorted: the observer's own cards first, then by the foreign cards that it needs there, then the
shortest first. Action 0 is END_TURN or DRAW, and action `k` lays the card of slot `k`.
"""

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Floats
from elfer_env.core.cards import CARDS, DRAW, END_TURN, MAX_PLAYERS, NUMBERS
from elfer_env.core.common.layout import columns
from elfer_env.core.common.state import BOUND, NO_MOVE
from elfer_env.core.compiled.cardset import is_empty, pop, read_plane, size
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.rows.half_rows import DOWN, UP, grows, in_one_turn, length
from elfer_env.core.rows.observation import (
    DECK,
    FITS,
    HAND,
    HAND_SIZES,
    HAS_LAID,
    PILE_SIZE,
    PLAY_ON,
    TABLE,
)

#: More cards than this fit only while a colour can be started with several.
SLOTS = 8

# "Needed" are the foreign cards before the observer's farthest, "wanted" the other way round.
# A "spare" move opens nothing to the other side: whoever runs out of them must give way.
# The scales are those at which SB3's default MLP learnt best.
SLOT = columns(
    held=1, next_held=1, own=1, needed=1, needs_any=1, needed_of_most=1, beyond_own=1, opens=1,
    starts_row=1,
)  # fmt: skip
WHOLE = columns(
    slots=SLOTS * SLOT.size, hand_sizes=MAX_PLAYERS, pile=1, no_pile=1, has_laid=1, can_finish=1,
    left_over=1, play_on=1, needed=1, wanted=1, own_spare=1, foreign_spare=1, lead=1, choices=1,
    most_needed=1,
)  # fmt: skip


@inlined
def _reach(seen: Bytes, card: int, direction: int) -> int:
    """The cards still to come behind a fitting card."""
    table = read_plane(seen, TABLE)
    if not grows(card, direction, table):
        return 0
    return length(card, direction, read_plane(seen, DECK) - table) - 1


@inlined
def _needed(seen: Bytes, card: int, direction: int) -> int:
    needed = foreign = 0
    for depth in range(_reach(seen, card, direction)):
        held = seen[HAND + card + (depth + 1) * direction]
        needed, foreign = foreign if held else needed, foreign + 1 - held
    return needed


@jit
def _sort_slots(seen: Bytes, slots: Array) -> None:
    slots[:], cards = NO_MOVE, read_plane(seen, FITS)
    count = min(size(cards), len(slots))
    while not is_empty(cards):
        card, cards = pop(cards)
        needed = min(_needed(seen, card, DOWN) + _needed(seen, card, UP), 9)
        short = NUMBERS - 1 - _reach(seen, card, DOWN) - _reach(seen, card, UP)
        rank = (seen[HAND + card] * 10 + needed) * NUMBERS + short
        entry = np.int16(rank * CARDS + CARDS - 1 - card)  # among equals, the lowest card first
        for place in range(count):
            if entry > slots[place]:
                slots[place], entry = entry, slots[place]
    for place in range(count):
        slots[place] = CARDS - 1 - slots[place] % CARDS


@jit
def _describe_slot(seen: Bytes, card: int, out: Floats, whole: Floats) -> None:
    """A card that starts a row has two half-rows, which are added up."""
    is_held, down, up = seen[HAND + card], _reach(seen, card, DOWN), _reach(seen, card, UP)
    for direction, reach in ((DOWN, down), (UP, up)):
        own, foreign, needed, wanted, run = is_held + 0, 1 - is_held, 0, 0, 0
        for depth in range(reach):
            held = seen[HAND + card + (depth + 1) * direction]
            run += run == depth and held == is_held
            own, foreign = own + held, foreign + 1 - held
            needed, wanted = (foreign, wanted) if held else (needed, own)
        if reach:
            out[SLOT.next_held] += 2 * seen[HAND + card + direction] - 1
            out[SLOT.own] += (own - is_held) / 2
            out[SLOT.needed] += needed / 2
            out[SLOT.beyond_own] += (foreign - needed) / 2
            out[SLOT.opens] = out[SLOT.opens] > 0 or run == 0
            whole[WHOLE.wanted] += wanted / 16
            whole[WHOLE.own_spare] += is_held * run / 2
            whole[WHOLE.foreign_spare] += (1 - is_held) * run / 6
    out[SLOT.held] = 2 * is_held - 1
    out[SLOT.needs_any] = out[SLOT.needed] > 0
    out[SLOT.starts_row] = down > 0 and up > 0
    whole[WHOLE.needed] += out[SLOT.needed] / 8


@jit
def _describe_position(seen: Bytes, whole: Floats) -> None:
    hand, fits = read_plane(seen, HAND), read_plane(seen, FITS)
    left_over = size(hand) - size(in_one_turn(hand, fits, read_plane(seen, TABLE)))
    for seat in range(MAX_PLAYERS):
        whole[WHOLE.hand_sizes + seat] = seen[HAND_SIZES + seat] / 16
    whole[WHOLE.pile] = seen[PILE_SIZE] / 16
    whole[WHOLE.no_pile] = seen[PILE_SIZE] == 0
    whole[WHOLE.has_laid] = 2 * seen[HAS_LAID]
    whole[WHOLE.can_finish] = (left_over == 0) * 3
    whole[WHOLE.left_over] = left_over / 16
    whole[WHOLE.play_on] = seen[PLAY_ON]
    whole[WHOLE.lead] = min(max((seen[HAND_SIZES + 1] - seen[HAND_SIZES]) / 4, -3), 3)
    whole[WHOLE.choices] = size(hand & fits) / 4
    own_slots = range(0, min(size(hand & fits), SLOTS) * SLOT.size, SLOT.size)
    most = 0.5
    for start in own_slots:
        most = max(most, whole[start + SLOT.needed])
    for start in own_slots:
        whole[start + SLOT.needed_of_most] = 2 * whole[start + SLOT.needed] / most
    whole[WHOLE.most_needed] = most / 2


@jit
def encode(observations: Bytes, out: Floats, moves: Array) -> None:
    """Fill zeroed observations, and `moves` [game, action] with the `v0` action of each."""
    for game in range(len(observations)):
        seen, whole, slots = observations[game], out[game], moves[game, 1:]
        _sort_slots(seen, slots)
        for place in range(SLOTS):
            if slots[place] != NO_MOVE:
                _describe_slot(seen, slots[place] + 0, whole[place * SLOT.size :], whole)
        _describe_position(seen, whole)
        must_draw = whole[WHOLE.choices] == 0 and seen[PILE_SIZE] > 0 and not seen[HAS_LAID]
        moves[game, 0] = DRAW if must_draw else END_TURN
        for column in range(WHOLE.size):
            whole[column] = min(whole[column], BOUND)


def is_as_encoded(observations: Array) -> bool:
    """False for a batch that has been scaled or normalised since."""
    cards = observations[:, WHOLE.hand_sizes : WHOLE.pile] * 16
    return bool((cards % 1 == 0).all() and cards[:, :2].any(axis=1).all())
