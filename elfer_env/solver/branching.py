"""From a position to all that can follow it. The engine plays every move.

Positions lie on a stack, as games with a frame each. Place 0 is for the one being worked on.
"""

import numpy as np

from elfer_env.core.arrays import Array, Bytes, State
from elfer_env.core.cards import DRAW
from elfer_env.core.common.families import undealt
from elfer_env.core.common.state import NO_ACTION, NOBODY, card_at
from elfer_env.core.compiled.cardset import has, is_empty, load, pop
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.rng import below, shuffle
from elfer_env.core.rows import engine
from elfer_env.core.rules import Rules
from elfer_env.solver.events import drawn, event_of

_FRAME = np.dtype(
    [
        ("chance", np.float64),  # of the deal and the draws
        ("moves", np.int32),
        ("kept", np.int32),  # the top cards that a draw under way has settled on
        ("event", np.int32, (2,)),  # by seat: the last move, as it saw it
        # By seat, as of its last choice: its sequence, its view, and the moves up to there.
        ("sequence", np.int32, (2,)),
        ("views", np.int32, (2,)),
        ("told", np.int32, (2,)),
    ]
)


def new_stack(rules: Rules) -> tuple[Array, Array]:
    """Games and frames, enough for every branch along the longest round."""
    height = 2 + (rules.most_moves + len(rules.deck)) * (len(rules.deck) + 1)
    games = np.empty(height, rules.family.dtype)
    games[:2] = rules.family.states(undealt(rules) * 2)
    return games, np.zeros(height, _FRAME)


@jit
def deal(game: State, order: Bytes) -> bool:
    """False if seat 0 does not open: the other deals are the same game with the seats swapped."""
    for place in range(len(order)):
        game.shuffled[place] = order[place]
    game.first_player, game.over, game.forfeited = 0, False, NOBODY
    return bool(engine.start(game) and game.player == 0)


@inlined
def _play(games: Array, frames: Array, at: int, action: int) -> None:
    games[at], frames[at] = games[0], frames[0]
    engine.apply(games[at], action)
    frames[at].moves += 1
    frames[at].event[0] = frames[at].event[1] = event_of(games[0].player + 0, action, 0)


@inlined
def _put_on_top(games: Array, at: int, place: int, other: int) -> None:
    games[at] = games[0]
    cards = games[at].shuffled
    cards[place], cards[other] = cards[other], cards[place]


@jit
def _draws(games: Array, frames: Array, at: int) -> int:
    """Try the draw with each card as its next. If the engine takes more, it stays under way."""
    game, settled = games[0], frames[0].kept + 0
    top, seat = game.shuffled_size - game.pile_size, game.player + 0
    for place in range(top + settled, game.shuffled_size):
        card, frames[at] = card_at(game, place), frames[0]
        _put_on_top(games, at, top + settled, place)
        engine.apply(games[at], DRAW)
        frame, is_kept = frames[at], not has(load(games[at].table), card)
        if is_kept and settled and card < card_at(game, top + settled - 1):
            continue  # the ascending order stands for all
        frame.chance *= (settled + 1 if is_kept else 1) / (game.pile_size - settled)
        if game.pile_size - games[at].pile_size > settled + 1:
            _put_on_top(games, at, top + settled, place)
            frame.kept += 1
        else:
            frame.kept, frame.moves = 0, frame.moves + 1
            frame.event[0] = frame.event[1] = event_of(seat, DRAW, settled + is_kept)
            for taken in range(settled + 1):
                shown = drawn(card_at(games[at], top + taken), taken)
                frame.event[seat] += shown
                frame.event[1 - seat] += 0 if is_kept or taken < settled else shown
        at += 1
    return at


@jit
def branch(games: Array, frames: Array, at: int) -> int:
    """Put what follows a position in its place and above, by action. Returns the place after."""
    games[0], frames[0] = games[at], frames[at]
    cards, other = engine.playable(games[0]), engine.other_action(games[0])
    if other == DRAW:
        return _draws(games, frames, at)
    while not is_empty(cards):
        card, cards = pop(cards)
        _play(games, frames, at, card)
        at += 1
    if other != NO_ACTION:
        _play(games, frames, at, other)
        at += 1
    return at


@jit
def probe(games: Array, frames: Array, cards: Bytes, rng: Array, probes: int) -> float:
    """Knuth's estimate of the positions below a deal: along random paths, multiply the branches."""
    total = 0.0
    for _ in range(probes):
        shuffle(rng, cards, len(cards))
        frames[1].kept, width = 0, 1.0 if deal(games[1], cards) else 0.0
        total += width
        while width and not games[1].over:
            count = branch(games, frames, 1) - 1
            width *= count
            if count:
                chosen = 1 + below(rng, count)
                games[1], frames[1] = games[chosen], frames[chosen]
                if frames[1].kept == 0:
                    total += width
    return total / probes
