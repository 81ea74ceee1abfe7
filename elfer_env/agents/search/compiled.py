"""Rollouts inside compiled code, by `blocker` or a reader network. Each seat sees its own view."""

from elfer_env.agents.scripted import blocker_action
from elfer_env.core.arrays import Bytes, State
from elfer_env.core.cards import ACTIONS
from elfer_env.core.common import rounds
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.outcome import has_won
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import OBSERVATION, observe, reveal
from elfer_env.networks.compiled.dense import likeliest_action
from elfer_env.networks.compiled.reader import InferenceBuffers, forward, judge

_SEEN = OBSERVATION.size


@inlined
def reader_move(buffers: InferenceBuffers, game: State) -> int:
    """The network's likeliest action for the seat to move."""
    mask = buffers.seen[_SEEN : _SEEN + ACTIONS]  # it has room for a full state
    rounds.look(game, game.player + 0, buffers.seen, mask)
    forward(buffers, buffers.seen, buffers.logits)
    return likeliest_action(buffers.logits, mask)


@jit
def finish_turn(buffers: InferenceBuffers, game: State, seat: int) -> bool:
    """Play on for as long as it is that seat's turn. Returns whether it had a choice."""
    had_choice = False
    while not game.over and game.player == seat:
        action = engine.forced_action(game)
        if action == NO_ACTION:
            action, had_choice = reader_move(buffers, game), True
        engine.apply(game, action)
    return had_choice


@inlined
def show_all(game: State, seat: int, out: Bytes) -> None:
    """The full state, for the judge."""
    observe(game, seat, out)
    reveal(game, seat, out)


@jit
def win_prob(buffers: InferenceBuffers, game: State, seat: int, style: int) -> float:
    """Of a seat that has just ended its turn, or of any once the round is over."""
    if game.over:
        return 1.0 if has_won(game, seat) else 0.0
    show_all(game, seat, buffers.seen)
    return judge(buffers, buffers.seen, style)


@jit
def blocker_rollout(game: State) -> None:
    """Play to the end with `blocker` in every seat."""
    while not game.over:
        action = rounds.forced_action(game)
        rounds.apply(game, blocker_action(game) if action == NO_ACTION else action)
