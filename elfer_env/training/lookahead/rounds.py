"""The rounds that `Lookahead` learns from, compiled. At each decision every move is judged."""

import math
from typing import NamedTuple

import numpy as np

from elfer_env.agents.scripted import blocker_action
from elfer_env.agents.search.compiled import (
    finish_turn,
    show_all,
    win_prob,
)
from elfer_env.core.arrays import Array, Bytes, Floats, Ints, State
from elfer_env.core.cards import ACTIONS, MAX_PLAYERS
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.compiled.cardset import is_empty, nth, size
from elfer_env.core.compiled.jit import jit
from elfer_env.core.outcome import has_won
from elfer_env.core.rng import below, fraction
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import STATE
from elfer_env.networks.compiled.dense import likeliest_action
from elfer_env.networks.compiled.reader import InferenceBuffers, forward
from elfer_env.networks.judge_features import STYLE


class Settings(NamedTuple):
    epsilon: float
    gae_lambda: float
    batch_size: int


class Decisions(NamedTuple):
    """Each array is [decision, ...]."""

    #: The full state, which begins with the observation.
    state: Bytes
    mask: Bytes
    #: [decision, action]: the judge's chance of a win, once the policy has finished the turn.
    judged: Floats
    seat: Ints
    style: Ints
    #: The policy's likeliest action, and whether it was played.
    favourite: Ints
    followed: Array
    #: Whether it is its turn's last, with the round going on. `after` is then the full state.
    ends_turn: Array
    after: Bytes
    #: Lambda-returns, as chances of a win: from before the decision, and from after it.
    returns: Floats
    returns_after: Floats

    @classmethod
    def room_for(cls, count: int) -> "Decisions":
        state, after = np.zeros((2, count, STATE.size), np.int8)
        seat, style, favourite = np.zeros((3, count), np.int64)
        followed, ends_turn = np.zeros((2, count), np.bool_)
        mask, judged = np.zeros((count, ACTIONS), np.int8), np.zeros((count, ACTIONS), np.float32)
        returns = np.zeros((2, count), np.float32)
        return cls(
            state, mask, judged, seat, style, favourite, followed, ends_turn, after, *returns
        )


@jit
def _scripted_action(game: State, style: int, rng: Array) -> int:
    if style == STYLE.blocker:
        return blocker_action(game)
    cards, other = engine.playable(game), engine.other_action(game)
    may_stop = other != NO_ACTION and (style == STYLE.random or is_empty(cards))
    pick = below(rng, size(cards) + may_stop)
    return nth(cards, pick) if pick < size(cards) else other


@jit
def _decide(
    buffers: InferenceBuffers, games: Array, row: int, logits: Floats, out: Decisions, at: int
) -> None:
    """Note the decision, and judge each move in the spare last game."""
    game, trial, seat = games[row], len(games) - 1, out.seat[at]
    show_all(game, seat, out.state[at])
    engine.write_mask(game, out.mask[at])
    forward(buffers, out.state[at], logits)
    out.favourite[at] = likeliest_action(logits, out.mask[at])
    for action in range(ACTIONS):
        if out.mask[at, action]:
            games[trial] = games[row]
            engine.apply(games[trial], action)
            finish_turn(buffers, games[trial], seat)
            out.judged[at, action] = win_prob(buffers, games[trial], seat, out.style[at])


@jit
def _explore(rng: Array, logits: Floats, mask: Bytes, favourite: int, epsilon: float) -> int:
    is_blind, chosen, total = fraction(rng) < epsilon, favourite, 0.0
    for action in range(ACTIONS):
        if mask[action]:
            weight = 1.0 if is_blind else math.exp(logits[action] - logits[favourite])
            total += weight
            if fraction(rng) * total < weight:
                chosen = action
    return chosen


@jit
def _look_back(game: State, out: Decisions, first: int, end: int, gae_lambda: float) -> None:
    """The returns are those of the likeliest moves, so a trace stops where another was played."""
    for seat in range(game.players):
        later = judged = 1.0 if has_won(game, seat) else 0.0
        for at in range(end - 1, first - 1, -1):
            if out.seat[at] == seat:
                trust = gae_lambda if out.ends_turn[at] else 1.0
                out.returns_after[at] = judged + trust * (later - judged)
                judged = out.judged[at, out.favourite[at]]
                out.returns[at] = later = out.returns_after[at] if out.followed[at] else judged


@jit
def play_rounds(
    buffers: InferenceBuffers,
    games: Array,
    rows: Ints,
    styles: Ints,
    rng: Array,
    logits: Floats,
    how: Settings,
    out: Decisions,
    at: int,
) -> int:
    """Play these dealt rounds until a batch is noted, from decision `at` on. Returns the new `at`.

    Against a scripted style the learner has one seat. Half of its seats explore.
    """
    for index, row in enumerate(rows):
        if at >= how.batch_size:
            break
        game, style, first, pending = games[row], styles[index], at, False
        learner, explorers = below(rng, game.players + 0), below(rng, 1 << MAX_PLAYERS)
        while not game.over:
            seat, action = game.player + 0, engine.forced_action(game)
            if action == NO_ACTION and style != STYLE.itself and seat != learner:
                action = _scripted_action(game, style, rng)
            elif action == NO_ACTION:
                out.seat[at], out.style[at], out.ends_turn[at] = seat, style, False
                _decide(buffers, games, row, logits, out, at)
                action = out.favourite[at]
                if explorers >> seat & 1:
                    action = _explore(rng, logits, out.mask[at], action, how.epsilon)
                out.followed[at], at, pending = action == out.favourite[at], at + 1, True
            engine.apply(game, action)
            if pending and game.player != seat and not game.over:
                show_all(game, seat, out.after[at - 1])
                out.ends_turn[at - 1], pending = True, False
        _look_back(game, out, first, at, how.gae_lambda)
    return at
