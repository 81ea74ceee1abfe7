"""What a reader network sees: the half-row features, and what the others' moves give away.

Whoever lays a card at the first chance probably waits behind it, unless nothing else fitted. The
observation has no list of moves, but `waiting` and `laid_by` hold most of one. Stored weights
depend on every line.
"""

from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cards import CARDS, MAX_PLAYERS, NUMBERS, card_id
from elfer_env.core.common.layout import columns
from elfer_env.core.compiled.cardset import is_empty, pop, read_plane
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.rows.half_rows import DOWN, UP, grows, in_row, length
from elfer_env.core.rows.observation import (
    DECK,
    DRAWN,
    HAND_SIZES,
    LAID_BY,
    PILE_SIZE,
    PLAYERS,
    TABLE,
    VARIANT,
    WAITING,
)
from elfer_env.networks import half_rows
from elfer_env.networks.compiled.dense import clear

_OTHERS, _ELEVEN, _LOOK_BACK = MAX_PLAYERS - 1, card_id(0, 11), 6
_CLASSIC, _MINI = map(half_rows.VARIANTS.index, ("classic", "mini"))
#: More than any observation can tell of: each of 11 cards in a line has waited at most 127.
_TURNS = 11 * 128

#: A half-row: its open card, the way it grows, and how many cards are still to come.
END = columns(card=1, direction=1, length=1)
#: When each card was laid; for each turn, the cards that were laid in it, and those held back.
PAST = columns(turn_of=CARDS, laid=_TURNS, held=_TURNS)

#: How one of the others laid its cards of a half-row.
TELL = columns(prompt=1, late=1, preferred=1, last_resort=1, extra=1)
#: How one of the others plays.
HABIT = columns(share=1, laid=1, runs=1, extras=1, held=1, laps=1, never_held=1, never_extra=1)

ROW = columns(half_row=half_rows.ROW.size, timing=_OTHERS * TELL.size)
#: The habits in the observer's own place are the others' mean.
WHOLE = columns(summary=half_rows.WHOLE.size, habits=MAX_PLAYERS * HABIT.size, pile_share=1)


@jit
def list_ends(seen: Bytes, ends: Ints) -> int:
    """Fill `ends` [half-row, END.size] in the order of `half_rows.describe`, and count them."""
    cards, table, count = half_rows.open_cards(seen), read_plane(seen, TABLE), 0
    unlaid = read_plane(seen, DECK) - table
    while not is_empty(cards):
        card, cards = pop(cards)
        for direction in range(DOWN, UP + 1, UP - DOWN):
            if grows(card, direction, table):
                ends[count, END.card], ends[count, END.direction] = card, direction
                ends[count, END.length], count = length(card, direction, unlaid), count + 1
    return count


@inlined
def _was_chosen(seen: Bytes, card: int) -> bool:
    """Whether one of the others laid the card from the hand."""
    return bool(seen[LAID_BY + card] > 1 and not seen[DRAWN + card])


@inlined
def _turns_missed(seen: Bytes, card: int) -> int:
    return int(max(seen[WAITING + card] - 1, 0) // seen[PLAYERS])


@jit
def _retrace(seen: Bytes, past: Ints) -> int:
    """Fill `past`, and return this turn's number. That is 0 where rows may begin at any card."""
    if seen[VARIANT] != _CLASSIC and seen[VARIANT] != _MINI:
        return 0
    now = 0
    for eleven in range(_ELEVEN, CARDS, NUMBERS):
        for direction in range(DOWN, UP + 1, UP - DOWN):
            turn = steps = 0
            while in_row(eleven, steps):
                turn += seen[WAITING + eleven + steps]
                past[PAST.turn_of + eleven + steps] = turn
                steps += direction
            now = max(now, turn)
    for turn in range(now + 1):
        past[PAST.laid + turn] = past[PAST.held + turn] = 0
    for card in range(CARDS):
        if _was_chosen(seen, card):
            turn = past[PAST.turn_of + card]
            past[PAST.laid + turn] += 1
            for laps in range(1, _turns_missed(seen, card) + 1):
                past[PAST.held + turn - laps * seen[PLAYERS]] += 1
    return now


@jit
def _describe_timing(seen: Bytes, end: Ints, past: Ints, now: int, row: Floats) -> None:
    direction, players = end[END.direction], seen[PLAYERS]
    farthest = 0
    while farthest < _LOOK_BACK and in_row(end[END.card], -(farthest + 1) * direction):
        card = end[END.card] - (farthest + 1) * direction
        if not seen[LAID_BY + card]:
            break
        farthest += 1
        if now and card % NUMBERS == _ELEVEN:
            break
    for back in range(farthest, 0, -1):
        card = end[END.card] - back * direction
        if not _was_chosen(seen, card):
            continue
        at, missed = ROW.timing + (seen[LAID_BY + card] - 2) * TELL.size, _turns_missed(seen, card)
        for column in range(TELL.size):  # a seat's latest card says most
            row[at + column] /= 2
        row[at + TELL.prompt] += missed == 0
        row[at + TELL.late] += min(missed, 6) / 3
        if now:
            turn = past[PAST.turn_of + card]
            had_more = turn + players > now or past[PAST.laid + turn + players] > 0
            row[at + TELL.preferred] += min(past[PAST.held + turn], 3) / 2
            row[at + TELL.last_resort] += not had_more
            row[at + TELL.extra] += past[PAST.laid + turn] > 1


@jit
def _describe_habits(seen: Bytes, past: Ints, now: int, summary: Floats) -> None:
    for card in range(CARDS):
        if _was_chosen(seen, card):
            at = WHOLE.habits + (seen[LAID_BY + card] - 1) * HABIT.size
            missed = _turns_missed(seen, card)
            summary[at + HABIT.laid] += 1 / 10
            summary[at + HABIT.runs] += (seen[WAITING + card] == 0) / 4
            summary[at + HABIT.held] += (missed > 0) / 4
            summary[at + HABIT.laps] += min(missed, 6) / 12
            if now:
                summary[at + HABIT.extras] += (past[PAST.laid + past[PAST.turn_of + card]] > 1) / 6
    for seat in range(1, seen[PLAYERS]):
        at = WHOLE.habits + seat * HABIT.size
        evidence = min(2 * summary[at + HABIT.laid], 1)
        summary[at + HABIT.never_held] = evidence * (summary[at + HABIT.held] == 0)
        summary[at + HABIT.never_extra] = evidence * (summary[at + HABIT.extras] == 0)
        for column in range(HABIT.size):
            summary[WHOLE.habits + column] += summary[at + column] / (seen[PLAYERS] - 1)


@jit
def describe(
    seen: Bytes, history: bool, rows: Floats, summary: Floats, held: Ints, ends: Ints, past: Ints
) -> int:
    """Like `half_rows.describe`, with all of `summary` written, and `ends` as by `list_ends`."""
    clear(summary, WHOLE.size)
    count = half_rows.describe(seen, history, rows, summary, held)
    for row in range(count):
        clear(rows[row, ROW.timing :], ROW.size - ROW.timing)
    ends[0, END.length] = 0  # a game that is over may have no half-row
    listed, unseen = list_ends(seen, ends), 1e-6 + seen[PILE_SIZE]
    if history:
        now = _retrace(seen, past)
        _describe_habits(seen, past, now, summary)
        for row in range(listed):
            _describe_timing(seen, ends[row], past, now, rows[row])
    for seat in range(1, seen[PLAYERS]):
        unseen += seen[HAND_SIZES + seat]
    for seat in range(1, seen[PLAYERS]):
        summary[WHOLE.habits + seat * HABIT.size + HABIT.share] = seen[HAND_SIZES + seat] / unseen
    summary[WHOLE.pile_share] = seen[PILE_SIZE] / unseen
    return count
