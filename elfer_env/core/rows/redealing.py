"""Whole rounds, from the deal on, drawn uniformly from those that agree with a seat's history.

`resampling` says who holds the unseen cards now. Here each card that another seat has held also
gets a place in the shuffled deck, among those that the seat had taken by the time it laid the card.
The engine then replays the round, and one that goes another way is drawn again. That happens only
in `number_change`, where a card can stop fitting, so the observation forgets that a seat lacked it.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import CARDS, DRAW
from elfer_env.core.common import kernels, rounds
from elfer_env.core.common.state import NOBODY
from elfer_env.core.compiled.cardset import is_empty, load, pop
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.game import Game
from elfer_env.core.history import Move, SeatHistory
from elfer_env.core.rng import below
from elfer_env.core.rows.resampling import Plan, Position, draw_world
from elfer_env.errors import ElferError

_TRIES, _CALLS = 10_000, 10_000
_UNSEEN = -1
_KNOWN, _WORLD, _ROUND = range(3)


class _Past(NamedTuple):
    seat: int
    first_player: int
    #: [place in the shuffled deck]: its card if the seat saw it, and who took it into their hand.
    cards: Ints
    takers: Ints
    #: [move]: its seat, its action, and the places that were taken when it was over.
    moves: Ints


@inlined
def _put(order: Bytes, past: _Past, rng: Array, card: int, seat: int, before: int) -> None:
    count = chosen = 0
    for place in range(before):
        if past.takers[place] == seat and order[place] == _UNSEEN:
            count += 1
            chosen = place if below(rng, count) == 0 else chosen
    order[chosen] = card


@jit
def _shuffle(games: Array, plan: Plan, past: _Past, rng: Array) -> None:
    games[_WORLD] = games[_ROUND] = games[_KNOWN]
    world, order = games[_WORLD], games[_ROUND].shuffled
    draw_world(world, plan, rng)
    top = world.shuffled_size - world.pile_size
    for place in range(world.shuffled_size):
        order[place] = past.cards[place] if place < top else world.shuffled[place]
    for move in past.moves:
        if move[1] < CARDS and move[0] != past.seat:
            _put(order, past, rng, move[1], move[0], move[2])
    for seat in range(world.players):
        hand = load(world.hands[seat])
        while seat != past.seat and not is_empty(hand):
            card, hand = pop(hand)
            _put(order, past, rng, card, seat, top + 0)


@jit
def _goes_as_seen(games: Array, past: _Past) -> bool:
    game = games[_ROUND]
    game.first_player, game.over = past.first_player, False
    if not (rounds.start(game) and game.player == past.first_player):
        return False
    for move in past.moves:
        if not rounds.is_legal(game, move[1]):
            return False
        rounds.apply(game, move[1])
        if game.shuffled_size - game.pile_size != move[2]:
            return False
    return load(game.drawn) == load(games[_KNOWN].drawn)


@jit
def _find(games: Array, plan: Plan, past: _Past, rng: Array) -> bool:
    for _ in range(_TRIES):
        _shuffle(games, plan, past, rng)
        if _goes_as_seen(games, past):
            return True
    return False


def _past(history: SeatHistory, players: int) -> _Past:
    takers = [seat for seat in range(players) for _ in history.hand]
    unseen = [_UNSEEN] * len(history.hand)
    cards = [
        c for seat in range(players) for c in (history.hand if seat == history.seat else unseen)
    ]
    moves = []
    for move in cast(Sequence[Move], history.moves):
        if move.action == DRAW:
            laid = [] if move.laid is None else [move.laid]
            cards += [_UNSEEN if card is None else card for card in move.kept] + laid
            takers += [move.player] * len(move.kept) + [NOBODY] * len(laid)
        moves.append((move.player, move.action, len(cards)))
    places = np.array([cards, takers], np.int64)
    return _Past(
        history.seat,
        history.first_player,
        places[0],
        places[1],
        np.array(moves, np.int64).reshape(-1, 3),
    )


def redealt(history: SeatHistory, observation: Bytes, rng: Array) -> Game:
    """A round of which that seat has this history, and now this observation."""
    position = Position(observation, history.seat, len(history.hand))
    rules, past = position.rules, _past(history, position.rules.players)
    games = rules.family.states(position.games.tobytes() * 3)
    taken = games["shuffled_size"][0] - games["pile_size"][0]
    plan = position.any_plan(rng)
    if len(past.cards) != taken or not any(_find(games, plan, past, rng) for _ in range(_CALLS)):
        raise ElferError("no round agrees with this history")
    start = rules.family.states(games[_ROUND:].tobytes())
    start["over"] = False
    kernels.start_one(start)
    actions = bytes(past.moves[:, 1].tolist())
    return Game._at(rules, games[_ROUND:].tobytes(), start.tobytes(), actions)
