"""A reader plays on in a game that compiled code holds. Each seat is shown its own view alone."""

from elfer_env.agents.kinds.reader_fused import Mind, judge, think
from elfer_env.core.arrays import Bytes, Floats, State
from elfer_env.core.bits.cardset import is_empty, pop
from elfer_env.core.jit import inlined, jit
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import observe, reveal
from elfer_env.core.state import NO_ACTION


@inlined
def likeliest(game: State, logits: Floats) -> int:
    best, cards = engine.other_action(game), engine.playable(game)
    while not is_empty(cards):
        card, cards = pop(cards)
        if best == NO_ACTION or logits[card] > logits[best]:
            best = card
    return best


@jit
def finish_turn(mind: Mind, game: State, seat: int) -> bool:
    """Play on for as long as it is that seat's turn. Returns whether it had a choice."""
    had_choice = False
    while not game.over and game.player == seat:
        action = engine.forced_action(game)
        if action == NO_ACTION:
            observe(game, seat, mind.seen)
            think(mind, mind.seen, mind.logits)
            action, had_choice = likeliest(game, mind.logits), True
        engine.apply(game, action)
    return had_choice


@inlined
def show_all(game: State, seat: int, out: Bytes) -> None:
    """The full state, for the judge."""
    observe(game, seat, out)
    reveal(game, seat, out)


@jit
def win_chance(mind: Mind, game: State, seat: int, style: int) -> float:
    """Of a seat that has just ended its turn, or of any once the round is over."""
    if game.over:
        return 1.0 if game.player == seat else 0.0
    show_all(game, seat, mind.seen)
    return judge(mind, mind.seen, style)
