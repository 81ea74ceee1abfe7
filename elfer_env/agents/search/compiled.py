"""Rollouts inside compiled code, by `blocker` or a reader network. Each seat sees its own view."""

from elfer_env.agents.scripted import blocker_action
from elfer_env.core.arrays import Bytes, Floats, State
from elfer_env.core.common import rounds
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.compiled.cardset import is_empty, pop
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.outcome import has_won
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import observe, reveal
from elfer_env.networks.compiled.reader import InferenceBuffers, forward, judge


@inlined
def likeliest(game: State, logits: Floats) -> int:
    best, cards = engine.other_action(game), engine.playable(game)
    while not is_empty(cards):
        card, cards = pop(cards)
        if best == NO_ACTION or logits[card] > logits[best]:
            best = card
    return best


@jit
def finish_turn(buffers: InferenceBuffers, game: State, seat: int) -> bool:
    """Play on for as long as it is that seat's turn. Returns whether it had a choice."""
    had_choice = False
    while not game.over and game.player == seat:
        action = engine.forced_action(game)
        if action == NO_ACTION:
            observe(game, seat, buffers.seen)
            forward(buffers, buffers.seen, buffers.logits)
            action, had_choice = likeliest(game, buffers.logits), True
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
