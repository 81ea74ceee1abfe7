"""The compiled walk that lists a game in sequence form.

A seat's *views* form a tree: its dealt hand, then each move as it saw it. A view in which it has a
choice is an *information set*, and each action there is a *sequence*. Sequences 0 and 1 are those
of the opener and the other seat before any choice. A *leaf* is the end of a round.
"""

from typing import NamedTuple

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import ACTIONS
from elfer_env.core.common.layout import columns
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.rows import engine
from elfer_env.solver.branching import branch, deal
from elfer_env.solver.events import action_of

NONE = -1
VIEW = np.dtype([(name, np.int32) for name in ("event", "parent", "child", "sibling", "infoset")])
INFOSET = np.dtype(
    [
        ("parent", np.int32),  # the sequence that leads here
        ("first", np.int32),  # its own sequences follow each other, by action
        ("view", np.int32),
        ("count", np.int8),
        ("seat", np.int8),
        ("depth", np.int16),  # the seat's earlier choices
    ]
)
#: The payoff is the opener's reward times the chance of the cards, for one deal.
LEAF = np.dtype([("sequence", np.int32, (2,)), ("payoff", np.float64)])

#: How far the walk has got.
DONE = columns(views=1, infosets=1, sequences=1, leaves=1, positions=1, deals=1, opened=1, top=1)


class Parts(NamedTuple):
    views: Array
    infosets: Array
    #: [sequence]
    actions: Bytes
    leaves: Array
    #: [infoset, place]: a shuffled deck that leads there.
    orders: Bytes


class Deals(NamedTuple):
    #: [deal, place]
    orders: Bytes
    #: [deal, seat]: the view of its hand.
    views: Ints


@inlined
def child_of(views: Array, view: int, event: int) -> int:
    child = views[view].child + 0
    while child != NONE and views[child].event != event:
        child = views[child].sibling + 0
    return int(child)


@jit
def _view_after(views: Array, done: Ints, view: int, events: Array) -> int:
    for event in events:
        child = child_of(views, view, event + 0)
        if child == NONE:
            child, new = done[DONE.views], views[done[DONE.views]]
            new.event, new.parent, new.child, new.infoset = event, view, NONE, NONE
            new.sibling, views[view].child = views[view].child, child
            done[DONE.views] += 1
        view = child
    return view


@jit
def _choose(parts: Parts, done: Ints, games: Array, frames: Array, path: Array, at: int) -> int:
    """`branch` at a choice. Views are made only up to one, since no others are needed."""
    end = branch(games, frames, at)
    seat, frame = games[0].player + 0, frames[0]
    last = frame.views[seat] + 0
    view = _view_after(parts.views, done, last, path[seat, frame.told[seat] + 1 : frame.moves + 1])
    if parts.views[view].infoset == NONE:
        index, before = done[DONE.infosets], parts.views[last].infoset
        new = parts.infosets[index]
        new.depth = 0 if frame.sequence[seat] == seat else parts.infosets[before].depth + 1
        new.parent, new.first = frame.sequence[seat], done[DONE.sequences]
        new.view, new.count, new.seat, parts.views[view].infoset = view, end - at, seat, index
        for place in range(parts.orders.shape[1]):
            parts.orders[index, place] = games[0].shuffled[place]
        for child in range(at, end):
            parts.actions[new.first + child - at] = action_of(frames[child].event[seat] + 0)
        done[DONE.infosets] += 1
        done[DONE.sequences] += end - at
    for child in range(at, end):
        frames[child].sequence[seat] = parts.infosets[parts.views[view].infoset].first + child - at
        frames[child].views[seat], frames[child].told[seat] = view, frame.moves
    return end


@inlined
def _has_room(parts: Parts, done: Ints, moves: int) -> bool:
    return bool(
        done[DONE.views] + moves < len(parts.views)
        and done[DONE.infosets] < len(parts.infosets)
        and done[DONE.sequences] + ACTIONS < len(parts.actions)
        and done[DONE.leaves] < len(parts.leaves)
    )


@jit
def grow(
    parts: Parts, done: Ints, games: Array, frames: Array, path: Array, deals: Deals, until: int
) -> None:
    """Walk on, depth first, to that many positions or while there is room.

    `path` [seat, move] is for the events.
    """
    while done[DONE.positions] < until and _has_room(parts, done, path.shape[1]):
        at = done[DONE.top]
        game, frame = games[max(at, 1)], frames[max(at, 1)]
        if at == 0:
            if done[DONE.deals] == len(deals.orders):
                return
            order, views = deals.orders[done[DONE.deals]], deals.views[done[DONE.deals]]
            frame.chance, frame.moves, frame.kept = 1.0, 0, 0
            for seat in range(2):
                frame.sequence[seat], frame.views[seat], frame.told[seat] = seat, views[seat], 0
            done[DONE.top] = deal(game, order)
            done[DONE.opened] += done[DONE.top]
            done[DONE.deals] += 1
            continue
        path[0, frame.moves], path[1, frame.moves] = frame.event[0], frame.event[1]
        done[DONE.positions] += frame.kept == 0
        if game.over:
            leaf = parts.leaves[done[DONE.leaves]]
            leaf.sequence[0], leaf.sequence[1] = frame.sequence[0], frame.sequence[1]
            leaf.payoff = frame.chance if game.player == 0 else -frame.chance
            done[DONE.leaves] += 1
            done[DONE.top] -= 1
        elif engine.forced_action(game) == NO_ACTION:
            done[DONE.top] = _choose(parts, done, games, frames, path, at) - 1
        else:
            done[DONE.top] = branch(games, frames, at) - 1
