"""The half-row network's view of an observation. Stored weights depend on every line of it.

Each way that a row can grow is described outward from its open end, whatever its colour and
direction, so one set of weights serves them all. The rest of the table is one short vector.
"""

from typing import NamedTuple

import numpy as np

from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cards import ACTIONS, CARDS
from elfer_env.core.cardset import CardSet, has, is_empty, pop, read_plane, size
from elfer_env.core.half_rows import DOWN, UP, grows, in_one_turn, in_row, length
from elfer_env.core.jit import inlined, jit, jit_allocating
from elfer_env.core.observation import (
    DECK,
    DRAWN,
    FITS,
    HAND,
    HAND_SIZES,
    HAS_LAID,
    LACKS,
    LAID_BY,
    PILE_SIZE,
    PLAY_ON,
    PLAYERS,
    TABLE,
    VARIANT,
    WAITING,
)
from elfer_env.core.rules import MAX_PLAYERS

_DEPTH = 10

# Columns of a half-row. From _WAIT on they tell of the past, and need `history`.
_OWN, _FOREIGN, _SHAPE, _IN_PILE, _LACKS = 0, _DEPTH, 2 * _DEPTH, 40, 41
_WAIT, _LAST_WAIT, _LAID, _LAST_LAID = 46, 50, 52, 58
ROW_FEATURES = 64

# Columns of the table's vector.
_SIZES, _PLAYERS, _VARIANT, _STUCK, _MISC, _SUMS = 0, 6, 11, 16, 21, 36
TABLE_FEATURES = 48


class Features(NamedTuple):
    #: [half-row, ROW_FEATURES]
    rows: Floats
    #: [half-row]: its game, ascending.
    games: Ints
    #: [game, TABLE_FEATURES]
    tables: Floats
    #: [choice]: the half-rows whose open card the observer holds.
    choices: Ints
    #: [choice]: `game * ACTIONS + card`.
    slots: Ints


@inlined
def _open_cards(seen: Bytes) -> CardSet:
    fits = read_plane(seen, FITS)
    any_card_opens = size(fits) > 12
    return fits & read_plane(seen, HAND) if any_card_opens else fits


@jit
def _describe_cards(seen: Bytes, card: int, direction: int, row: Floats, table: Floats) -> int:
    """Who waits for whom in a half-row. Returns the foreign cards that the observer needs."""
    count = length(card, direction, read_plane(seen, DECK) - read_plane(seen, TABLE))
    own = foreign = own_run = foreign_run = needed = wanted = first_gap = changes = 0
    held_before = seen[HAND + card] != 0
    for depth in range(count):
        held = seen[HAND + card + depth * direction] != 0
        if depth < _DEPTH:
            row[(_OWN if held else _FOREIGN) + depth] = 1
        changes, held_before = changes + (held != held_before), held
        if held:
            own, needed, own_run = own + 1, foreign, own_run + (foreign == 0)
            first_gap = first_gap or foreign
        else:
            foreign, wanted, foreign_run = foreign + 1, own, foreign_run + (own == 0)
    # Moves that open nothing to the other side: a player who runs out of them must give way.
    own_spare = own_run if foreign == 0 else max(own_run - 1, 0)
    foreign_spare = foreign_run if own == 0 else max(foreign_run - 1, 0)
    shape = (
        count / 10,
        own / 4,
        needed / 4,
        1.0 * (needed > 0),
        (foreign - needed) / 4,
        1.0 * (foreign == needed),
        own_run / 2,
        first_gap / 4,
        1.0 * (own == 0),
        1.0 * (direction == UP),
        1.0 * (not (in_row(card, -direction) and seen[TABLE + card - direction])),
        wanted / 4,
        foreign_run / 3,
        changes / 4,
        own_spare / 2,
        foreign_spare / 3,
        1.0 * (own_run == 1 and foreign > 0),
        1.0 * (foreign_run == 1 and own > 0),
        (needed - foreign_run) / 4 if own else 0.0,
    )
    for column, value in enumerate(shape):
        row[_SHAPE + 1 + column] = value
    sums = (
        needed / 16,
        foreign / 16 if own_run else 0.0,
        own_spare / 3,
        (needed > 0) / 6,
        wanted / 16,
        foreign_spare / 8,
        (wanted > 0) / 6,
        (own_run > 0 and foreign > 0) / 3,
        (foreign_run > 0 and own > 0) / 3,
        (own > 0 and foreign == needed > 0) / 3,
        (wanted == own > 0) / 3,
        (own_spare - foreign_spare) / 6 if seen[PILE_SIZE] == 0 else 0.0,
    )
    for column, value in enumerate(sums):
        table[_SUMS + column] += value
    return needed


@jit
def _describe_holders(seen: Bytes, card: int, row: Floats, table: Floats) -> None:
    """Who may hold a foreign fitting card, and so how likely each seat is to be stuck."""
    places = 1e-6 + seen[PILE_SIZE]
    for seat in range(1, min(seen[PLAYERS], MAX_PLAYERS)):
        row[_LACKS + seat - 1] = seen[LACKS + seat * CARDS + card]
        places += (1 - row[_LACKS + seat - 1]) * seen[HAND_SIZES + seat]
    row[_IN_PILE] = seen[PILE_SIZE] / places
    for seat in range(1, min(seen[PLAYERS], MAX_PLAYERS)):
        share = (1 - row[_LACKS + seat - 1]) * seen[HAND_SIZES + seat] / places
        table[_STUCK + seat - 1] *= 1 - share


@jit
def _describe_past(seen: Bytes, card: int, direction: int, out: Floats) -> None:
    """How long the open card has waited, and who built the row up to it."""
    laps = seen[WAITING + card] / seen[PLAYERS]
    out[_WAIT], out[_WAIT + 1] = min(laps, 1), min(laps, 3) / 3
    out[_WAIT + 2], out[_WAIT + 3] = min(laps, 8) / 8, laps >= 1
    for back in range(1, 5):
        before = card - back * direction
        if not (in_row(card, -back * direction) and 0 < seen[LAID_BY + before] <= MAX_PLAYERS):
            break
        if seen[DRAWN + before]:  # that was no choice
            out[_LAST_WAIT + 1] += back == 1
            continue
        laps = seen[WAITING + before] / seen[PLAYERS]
        seat = seen[LAID_BY + before] - 1
        out[_LAID + seat] += 1 / (1 + laps) / back**0.5  # a prompt card tells of more beyond it
        if back == 1:
            out[_LAST_WAIT], out[_LAST_LAID + seat] = min(laps, 4) / 2, 1


@jit
def _describe_table(seen: Bytes, out: Floats) -> None:
    hand, fits, table = read_plane(seen, HAND), read_plane(seen, FITS), read_plane(seen, TABLE)
    players, fewest = min(max(seen[PLAYERS], 2), MAX_PLAYERS), CARDS
    for seat in range(players):
        out[_SIZES + seat] = seen[HAND_SIZES + seat] / 10
        if seat > 0:
            out[_STUCK + seat - 1], fewest = 1, min(fewest, seen[HAND_SIZES + seat])
    out[_PLAYERS + players - 2] = 1
    out[_VARIANT + min(max(seen[VARIANT], 0), 4)] = 1
    at_once = size(in_one_turn(hand, fits, table))
    out[_MISC + 0] = seen[HAS_LAID]
    out[_MISC + 1] = seen[PLAY_ON]
    out[_MISC + 2] = seen[PILE_SIZE] / 20
    out[_MISC + 3] = min(seen[PILE_SIZE], 4) / 4
    out[_MISC + 4] = seen[PILE_SIZE] == 0
    out[_MISC + 5] = fewest / 10
    out[_MISC + 6] = 1 / max(fewest, 1)
    out[_MISC + 7] = at_once == size(hand)
    out[_MISC + 8] = at_once / 5
    out[_MISC + 9] = (size(hand) - at_once) / 8
    out[_MISC + 10] = size(hand & fits) / 4
    out[_MISC + 11] = size(fits - hand) / 8 if size(fits) <= 12 else 0
    out[_MISC + 12] = is_empty(fits - hand)
    out[_MISC + 13] = size(table) / 40


@jit_allocating
def encode(observations: Bytes, history: bool) -> Features:
    """Features of a contiguous batch [game, size]. Every game has at least one half-row."""
    most = 0
    for seen in observations:
        most += 2 * size(_open_cards(seen)) + 1
    rows = np.empty((most, ROW_FEATURES), np.float32)
    tables = np.zeros((len(observations), TABLE_FEATURES), np.float32)
    games, choices, slots = np.empty((3, most), np.int64)
    count, chosen = _fill(observations, history, Features(rows, games, tables, choices, slots))
    return Features(rows[:count], games[:count], tables, choices[:chosen], slots[:chosen])


@inlined
def _clear_row(out: Features, index: int, game: int) -> None:
    out.games[index] = game
    for column in range(ROW_FEATURES):
        out.rows[index, column] = 0


@jit
def _fill(observations: Bytes, history: bool, out: Features) -> tuple[int, int]:
    count = chosen = 0
    for game in range(len(observations)):
        seen, table, first = observations[game], out.tables[game], count
        _describe_table(seen, table)
        cards, hand, laid = _open_cards(seen), read_plane(seen, HAND), read_plane(seen, TABLE)
        most_needed = 0
        while not is_empty(cards):
            card, cards = pop(cards)
            for direction in (DOWN, UP):
                if not grows(card, direction, laid):
                    continue
                _clear_row(out, count, game)
                row = out.rows[count]
                most_needed = max(most_needed, _describe_cards(seen, card, direction, row, table))
                if has(hand, card):
                    out.choices[chosen], out.slots[chosen] = count, game * ACTIONS + card
                    chosen += 1
                else:
                    _describe_holders(seen, card, row, table)
                if history:
                    _describe_past(seen, card, direction, row)
                count += 1
        if count == first:
            _clear_row(out, count, game)
            count += 1
        table[_MISC + 14] = most_needed / 5
        for index in range(first, count):
            # How this half-row's `needed` compares with the worst.
            out.rows[index, _SHAPE] = out.rows[index, _SHAPE + 3] * 4 / max(most_needed, 1)
    return count, chosen
