"""The reader in compiled passes. They compute what `reader.py` does, a game at a time."""

import math
from typing import NamedTuple

import numpy as np

from elfer_env.agents.kinds import open_hands, reader, tells
from elfer_env.agents.kinds.dense import Dense, add_into, clear, linear, outputs_of, relu
from elfer_env.agents.kinds.half_rows import KNOWN_VARIANTS, MOST_ROWS, POOL_SCALE, unknown_variant
from elfer_env.agents.kinds.reader import DEPTH, HOLDERS
from elfer_env.agents.kinds.tells import END
from elfer_env.core.arrays import Bytes, Floats, Ints
from elfer_env.core.cards import ACTIONS, END_TURN
from elfer_env.core.jit import inlined, jit
from elfer_env.core.layout import columns
from elfer_env.core.rows.observation import STATE, VARIANT
from elfer_env.core.state import NO_ACTION

LAYERS = tuple(reader.layers_of(1))
LAYER = columns(**dict.fromkeys(LAYERS, 1))
_CONTEXT, _EMBED, _REFINE, _GATHER, _THINK = range(5)  # counted from a tower's first layer
WORK = columns(
    whole=1, context=1, hidden=1, pooled=1, table=1, advice=1, outputs=1,
    rows=MOST_ROWS, refined=MOST_ROWS,
)  # fmt: skip


class Mind(NamedTuple):
    """A reader, and all that it works in."""

    net: Dense
    history: bool
    work: Floats
    held: Ints
    ends: Ints
    past: Ints
    #: Room for an observation or a full state, and for logits.
    seen: Bytes
    logits: Floats


@jit
def _through_tower(net: Dense, first: int, whole: int, count: int, work: Floats) -> None:
    width, hidden = outputs_of(net, first), work[WORK.hidden]
    pooled, table = work[WORK.pooled], work[WORK.table]
    linear(net, first + _CONTEXT, work[WORK.whole], work[WORK.context])
    clear(pooled, width + whole)
    add_into(pooled[width:], work[WORK.whole], whole, 1.0)
    for row in range(count):
        linear(net, first + _EMBED, work[WORK.rows + row], hidden)
        add_into(hidden, work[WORK.context], width, 1.0)
        relu(hidden, width)
        linear(net, first + _REFINE, hidden, work[WORK.refined + row])
        relu(work[WORK.refined + row], width)
        add_into(pooled, work[WORK.refined + row], width, POOL_SCALE)
    linear(net, first + _GATHER, pooled, table)
    relu(table, 2 * width)
    linear(net, first + _THINK, table, hidden)
    relu(hidden, 2 * width)
    add_into(table, hidden, 2 * width, 1.0)


@jit
def _read(mind: Mind, seen: Bytes) -> int:
    net, work = mind.net, mind.work
    rows, whole = work[WORK.rows :], work[WORK.whole]
    count = tells.describe(seen, mind.history, rows, whole, mind.held, mind.ends, mind.past)
    _through_tower(net, LAYER.context, tells.WHOLE.size, count, work)
    linear(net, LAYER.advise, work[WORK.table], work[WORK.advice])
    return count


@inlined
def _ask_row(net: Dense, work: Floats, row: int, head: int) -> None:
    width, weighed = outputs_of(net, LAYER.weigh), work[WORK.hidden]
    linear(net, LAYER.weigh, work[WORK.refined + row], weighed)
    add_into(weighed, work[WORK.advice], width, 1.0)
    relu(weighed, width)
    linear(net, head, weighed, work[WORK.outputs])


@jit
def think(mind: Mind, seen: Bytes, logits: Floats) -> float:
    """Write the logits, and return the value."""
    net, work = mind.net, mind.work
    clear(logits, ACTIONS)
    for row in range(_read(mind, seen)):
        if mind.held[row] != NO_ACTION:
            _ask_row(net, work, row, LAYER.score)
            logits[mind.held[row]] += work[WORK.outputs, 0]
    linear(net, LAYER.end_and_value, work[WORK.table], work[WORK.outputs])
    logits[END_TURN] = work[WORK.outputs, 0]
    return float(work[WORK.outputs, 1])


@jit
def believe(mind: Mind, seen: Bytes, beliefs: Floats) -> None:
    """Write `beliefs` [card, holder] for the cards that a half-row covers. The last one counts."""
    for row in range(_read(mind, seen)):
        _ask_row(mind.net, mind.work, row, LAYER.believe)
        end, outputs = mind.ends[row], mind.work[WORK.outputs]
        for depth in range(min(end[END.length], DEPTH)):
            card = end[END.card] + depth * end[END.direction]
            for holder in range(HOLDERS):
                beliefs[card, holder] = outputs[depth * HOLDERS + holder]


@jit
def judge(mind: Mind, state: Bytes, style: int) -> float:
    """The chance that the observer wins, from a full state just after its turn."""
    net, work = mind.net, mind.work
    count = open_hands.describe(state, style, work[WORK.rows :], work[WORK.whole], mind.ends)
    _through_tower(net, LAYER.judge_context, open_hands.WHOLE.size, count, work)
    linear(net, LAYER.verdict, work[WORK.table], work[WORK.outputs])
    return 1 / (1 + math.exp(-work[WORK.outputs, 0]))


@jit
def _think_each(mind: Mind, observations: Bytes, logits: Floats, values: Floats) -> bool:
    for game, seen in enumerate(observations):
        if seen[VARIANT] >= KNOWN_VARIANTS:
            return False
        values[game] = think(mind, seen, logits[game])
    return True


class Fused:
    """A reader's weights, ready to run."""

    def __init__(self, net: Dense, history: bool) -> None:
        self.net, self.history, self.room = net, history, net.room

    def mind(self) -> Mind:
        """A new one, since threads must not share theirs."""
        return Mind(
            self.net,
            self.history,
            np.empty((WORK.size, self.room), np.float32),
            np.empty(MOST_ROWS, np.int64),
            np.empty((MOST_ROWS, END.size), np.int64),
            np.empty(tells.PAST.size, np.int64),
            np.empty(STATE.size, np.int8),
            np.empty(ACTIONS, np.float32),
        )

    def __call__(self, observations: Bytes) -> tuple[Floats, Floats]:
        """Unmasked logits [game, action] and values [game], for a checked batch."""
        logits = np.empty((len(observations), ACTIONS), np.float32)
        values = np.empty(len(observations), np.float32)
        if not _think_each(self.mind(), observations, logits, values):
            raise unknown_variant("reader")
        return logits, values
