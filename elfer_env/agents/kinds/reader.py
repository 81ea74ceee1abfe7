"""The reader: a deeper half-row network that also guesses who holds what, and has a judge.

The judge is a second tower of the same shape. It tells from open hands how likely the observer is
to win. The policy never consults it: it is there for `lookahead` training and for `expert`.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from elfer_env.agents.kinds import half_rows, open_hands, tells
from elfer_env.agents.kinds.base import Layers
from elfer_env.agents.kinds.half_rows import MOST_ROWS, POOL_SCALE, most_rows, unknown_variant
from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cards import ACTIONS, END_TURN
from elfer_env.core.jit import jit
from elfer_env.core.state import MAX_PLAYERS, NO_ACTION

if TYPE_CHECKING:
    from elfer_env.agents.weights import Architecture

VARIANTS = half_rows.VARIANTS
OUTPUTS: tuple[str, ...] = ("score", "end_and_value", "believe", "verdict")
#: Beliefs cover this many cards of a half-row. Holder 0 is the pile, the rest are the other seats.
DEPTH, HOLDERS = 10, MAX_PLAYERS


class Features(NamedTuple):
    #: [half-row, feature]
    rows: Floats
    #: [game, feature]
    tables: Floats
    #: [half-row]: its game, ascending.
    games: Ints
    #: [half-row]: the open card if the observer holds it, and else NO_ACTION.
    held: Ints
    #: [half-row, tells.END.size]
    ends: Ints


class Reading(NamedTuple):
    logits: Any
    values: Any
    #: [half-row, DEPTH * HOLDERS]: the log of how much likelier than blind each holder is.
    beliefs: Any
    seen: Features


def _tower(name: str, row: int, whole: int, width: int) -> dict[str, tuple[int, int]]:
    return {
        f"{name}context": (width, whole),
        f"{name}embed": (width, row),
        f"{name}refine": (width, width),
        f"{name}gather": (2 * width, width + whole),
        f"{name}think": (2 * width, 2 * width),
    }


def layers_of(width: int) -> dict[str, tuple[int, int]]:
    return {
        **_tower("", tells.ROW.size, tells.WHOLE.size, width),
        "advise": (width, 2 * width),
        "weigh": (width, width),
        "score": (1, width),
        "end_and_value": (2, 2 * width),
        "believe": (DEPTH * HOLDERS, width),
        **_tower("judge_", open_hands.ROW.size, open_hands.WHOLE.size, width),
        "verdict": (1, 2 * width),
    }


def layers(shape: "Architecture") -> dict[str, tuple[int, int]]:
    return layers_of(shape.width)


def _room_for(batch: Bytes, row: int, whole: int) -> Features:
    if (most := most_rows(batch)) < 0:
        raise unknown_variant("reader")
    most += MOST_ROWS
    return Features(
        np.empty((most, row), np.float32),
        np.empty((len(batch), whole), np.float32),
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty((most, tells.END.size), np.int64),
    )


def _first(count: int, seen: Features) -> Features:
    rows, tables, games, held, ends = seen
    return Features(rows[:count], tables, games[:count], held[:count], ends[:count])


@jit
def _fill(observations: Bytes, history: bool, past: Ints, out: Features) -> int:
    at = 0
    for game, seen in enumerate(observations):
        rows, table, held, ends = out.rows[at:], out.tables[game], out.held[at:], out.ends[at:]
        for _ in range(tells.describe(seen, history, rows, table, held, ends, past)):
            out.games[at], at = game, at + 1
    return at


@jit
def _fill_open(states: Bytes, styles: Ints, out: Features) -> int:
    at = 0
    for game, state in enumerate(states):
        rows, table, ends = out.rows[at:], out.tables[game], out.ends[at:]
        for _ in range(open_hands.describe(state, styles[game], rows, table, ends)):
            out.games[at], at = game, at + 1
    return at


def _through_tower(net: Layers, name: str, seen: Features) -> tuple[Any, Any]:
    """Each half-row in the light of the whole table, and the table in the light of them all."""
    whole = net.array(seen.tables)
    context = net.take(net.linear(f"{name}context", whole), seen.games)
    rows = net.relu(net.linear(f"{name}embed", net.array(seen.rows)) + context)
    rows = net.relu(net.linear(f"{name}refine", rows))
    pooled = net.sum_by(seen.games, rows, len(seen.tables), ascending=True) * POOL_SCALE
    table = net.relu(net.linear(f"{name}gather", net.join([pooled, whole], 1)))
    return rows, table + net.relu(net.linear(f"{name}think", table))


def read(net: Layers, observations: Bytes, history: bool) -> Reading:
    count, seen = len(observations), _room_for(observations, tells.ROW.size, tells.WHOLE.size)
    seen = _first(_fill(observations, history, np.empty(tells.PAST.size, np.int64), seen), seen)
    rows, table = _through_tower(net, "", seen)
    advice = net.take(net.linear("advise", table), seen.games)
    weighed = net.relu(net.linear("weigh", rows) + advice)
    choices, outputs = np.flatnonzero(seen.held != NO_ACTION), net.linear("end_and_value", table)
    scores = net.join([net.take(net.linear("score", weighed), choices), outputs[:, :1]], 0)
    cards = seen.games[choices] * ACTIONS + seen.held[choices]
    slots = np.concatenate([cards, np.arange(END_TURN, count * ACTIONS, ACTIONS)])
    logits = net.sum_by(slots, scores, count * ACTIONS).reshape(count, ACTIONS)
    return Reading(logits, outputs[:, 1], net.linear("believe", weighed), seen)


def judge(net: Layers, states: Bytes, styles: Ints) -> Any:
    """[game]: the log-odds that the observer wins, from full states just after its turn."""
    seen = _room_for(states, open_hands.ROW.size, open_hands.WHOLE.size)
    seen = _first(_fill_open(states, styles, seen), seen)
    return net.linear("verdict", _through_tower(net, "judge_", seen)[1])[:, 0]


def forward(net: Layers, observations: Bytes, shape: "Architecture") -> tuple[Any, Any]:
    return read(net, observations, shape.history)[:2]
