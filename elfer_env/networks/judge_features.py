"""What a reader network's judge sees: every hand, just after the observer's turn.

It is shown real hands in training alone, and imagined ones in a search. The pile's order is left
out, so the judge averages over it. Stored weights depend on every line.
"""

from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cards import MAX_PLAYERS
from elfer_env.core.common.layout import columns
from elfer_env.core.compiled.jit import jit
from elfer_env.core.rows.half_rows import in_row
from elfer_env.core.rows.observation import (
    HAND_SIZES,
    HOLDER,
    PILE_SIZE,
    PLAY_ON,
    PLAYERS,
    TABLE,
    VARIANT,
)
from elfer_env.networks.compiled.dense import clear
from elfer_env.networks.half_rows import KNOWN_VARIANTS
from elfer_env.networks.history_features import END, list_ends

#: Who sits in the other seats.
STYLES = ("itself", "blocker", "greedy", "random")
STYLE = columns(**dict.fromkeys(STYLES, 1))
_DEPTH = 10

#: A seat's stake in a half-row. "Needed" are the foreign cards before its farthest.
STAKE = columns(cards=1, needed=1, from_pile=1, first_gap=1, spare=1, is_last=1)
SEAT = columns(
    cards=1, near_end=1, fitting=1, stuck=1, spare=1, needed=1, needing=1, longest=1, from_pile=1,
    can_finish=1, blocks=1,
)  # fmt: skip
ROW = columns(
    holder_at=_DEPTH * (1 + MAX_PLAYERS), stakes=MAX_PLAYERS * STAKE.size, length=1, starts_row=1
)
WHOLE = columns(
    seats=MAX_PLAYERS * SEAT.size, pile=1, last_of_pile=1, no_pile=1, fits_in_pile=1, play_on=1,
    players=MAX_PLAYERS - 1, variant=KNOWN_VARIANTS, style=STYLE.size,
)  # fmt: skip


@jit
def _describe_stake(state: Bytes, end: Ints, seat: int, row: Floats, summary: Floats) -> None:
    own = foreign = in_pile = needed = from_pile = first_gap = run = 0
    for depth in range(end[END.length]):
        holder = state[HOLDER + end[END.card] + depth * end[END.direction]]
        if holder == 1 + seat:
            own, needed, from_pile, run = own + 1, foreign, in_pile, run + (foreign == 0)
            first_gap = first_gap or foreign
        else:
            foreign, in_pile = foreign + 1, in_pile + (holder == 0)
    spare = run if foreign == 0 else max(run - 1, 0)
    stake, at = ROW.stakes + seat * STAKE.size, WHOLE.seats + seat * SEAT.size
    row[stake + STAKE.cards] = own / 4
    row[stake + STAKE.needed] = needed / 4
    row[stake + STAKE.from_pile] = from_pile / 3
    row[stake + STAKE.first_gap] = first_gap / 4
    row[stake + STAKE.spare] = spare / 2
    row[stake + STAKE.is_last] = foreign == needed
    summary[at + SEAT.fitting] += (run > 0) / 3
    summary[at + SEAT.spare] += spare / 4
    summary[at + SEAT.needed] += needed / 16
    summary[at + SEAT.needing] += (needed > 0) / 5
    summary[at + SEAT.longest] = max(summary[at + SEAT.longest], needed / 6)
    summary[at + SEAT.from_pile] += from_pile / 8
    summary[at + SEAT.blocks] += (foreign - in_pile) / 10 if run else 0.0


@jit
def describe(state: Bytes, style: int, rows: Floats, summary: Floats, ends: Ints) -> int:
    """Fill `summary` and `rows` from a full state, and count the rows. There is at least one."""
    clear(summary, WHOLE.size)
    clear(rows[0], ROW.size)
    count, players = list_ends(state, ends), state[PLAYERS]
    for index in range(count):
        row, end = rows[index], ends[index]
        card, direction, present = end[END.card], end[END.direction], 0
        clear(row, ROW.size)
        for depth in range(end[END.length]):
            holder = state[HOLDER + card + depth * direction]
            present |= 1 << holder
            if depth < _DEPTH:
                row[ROW.holder_at + holder * _DEPTH + depth] = 1
        for seat in range(players):
            if present >> seat + 1 & 1:
                _describe_stake(state, end, seat, row, summary)
        row[ROW.length] = end[END.length] / 10
        row[ROW.starts_row] = not (in_row(card, -direction) and state[TABLE + card - direction])
        summary[WHOLE.fits_in_pile] += (state[HOLDER + card] == 0) / 4
    for seat in range(players):
        at = WHOLE.seats + seat * SEAT.size
        summary[at + SEAT.cards] = state[HAND_SIZES + seat] / 10
        summary[at + SEAT.near_end] = 1 / max(state[HAND_SIZES + seat], 1)
        summary[at + SEAT.stuck] = summary[at + SEAT.fitting] == 0
        summary[at + SEAT.can_finish] = summary[at + SEAT.needed] == 0
    summary[WHOLE.pile] = state[PILE_SIZE] / 20
    summary[WHOLE.last_of_pile] = min(state[PILE_SIZE], 4) / 4
    summary[WHOLE.no_pile] = state[PILE_SIZE] == 0
    summary[WHOLE.play_on] = state[PLAY_ON]
    summary[WHOLE.players + players - 2] = 1
    summary[WHOLE.variant + state[VARIANT]] = 1
    summary[WHOLE.style + style] = 1
    return max(count, 1)
