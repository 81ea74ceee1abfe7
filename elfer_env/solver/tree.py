"""A game's tree: how large it would be, growing it, and finding one's way in it."""

import contextlib
import functools
import itertools
import math
import threading
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import ACTIONS
from elfer_env.core.compiled.jit import jit
from elfer_env.core.history import Move, SeatHistory
from elfer_env.core.rng import generator
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import OBSERVATION, observe
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError
from elfer_env.solver.branching import deal, new_stack, probe
from elfer_env.solver.events import action_of, as_event, as_move
from elfer_env.solver.growth import DONE, INFOSET, LEAF, NONE, VIEW, Deals, Parts, child_of, grow

MAX_POSITIONS = 100_000_000
#: Positions between two chances for Ctrl-C.
_STRIDE = 1_000_000
_REPLAYED = 1024

_KEPT: dict[Rules, "Tree"] = {}
_LOCK = threading.Lock()


class TooLargeError(ElferError):
    """A deck past the solver's limit."""


class OutOfMemoryError(ElferError, MemoryError):
    """A deck within the solver's limit, whose tree does not fit into this machine's memory."""


@contextlib.contextmanager
def within_memory(rules: Rules) -> Iterator[None]:
    """Give the advice that helps if the solver runs out of memory inside."""
    try:
        yield
    except MemoryError as error:
        _KEPT.clear()
        raise OutOfMemoryError(
            f"there is not enough memory to solve {rules}, which has about "
            f"{estimated_positions(rules):.0e} positions: choose fewer numbers or colours, or a "
            "smaller hand_size"
        ) from error


def _shuffled(rules: Rules) -> list[int]:
    return sorted({*rules.deck} - {*rules.laid_out})


@functools.cache
def estimated_positions(rules: Rules) -> float:
    """Estimate the size of a game's tree, from random paths through it.

    Args:
        rules: A row game for two players.

    Returns:
        The number of positions. The solver takes up to 100 million.
    """
    if not rules_from(rules, {}).is_row_game or rules.players != 2:
        raise ElferError(f"the exact solver is for the row games with two players, not {rules}")
    cards, hand = np.array(_shuffled(rules), np.int8), rules.hand_size
    deals = math.comb(len(cards), hand) * math.comb(len(cards) - hand, hand)
    estimate = functools.partial(probe, *new_stack(rules), cards, generator(0))
    rough = deals * estimate(2000)
    return deals * estimate(200_000) if 0.1 < rough / MAX_POSITIONS < 10 else rough


def check_size(rules: Rules) -> None:
    if (positions := estimated_positions(rules)) > MAX_POSITIONS:
        raise TooLargeError(
            f"too large to solve ({rules}): an estimated {positions:.1e} positions, and the limit "
            f"is {MAX_POSITIONS:.0e}, which is about 15 million information sets"
        )


class Tree:
    """A two-player row game in sequence form. `growth` has the words for its parts."""

    def __init__(self, rules: Rules) -> None:
        self.rules, cards = rules, _shuffled(rules)
        hands = itertools.combinations(cards, rules.hand_size)
        #: Seat `s` starts in view `s + 2 * hands[hand]`.
        self._hands = {hand: index for index, hand in enumerate(hands)}
        parts, done = self._grown(cards)
        self.views, self.infosets, self.actions, self.leaves, self._orders = parts
        self.leaves["payoff"] /= done[DONE.opened]
        self.positions = int(done[DONE.positions])

    def _deals(self, cards: list[int]) -> Deals:
        orders, views = bytearray(), []
        for hand, index in self._hands.items():
            rest = [card for card in cards if card not in hand]
            for other in itertools.combinations(rest, len(hand)):
                orders += bytes((*hand, *other, *(card for card in rest if card not in other)))
                views += [2 * index, 2 * self._hands[other] + 1]
        return Deals(
            np.frombuffer(orders, np.int8).reshape(-1, len(cards)), np.reshape(views, (-1, 2))
        )

    def _grown(self, cards: list[int]) -> tuple[Parts, Ints]:
        deals, stack = self._deals(cards), new_stack(self.rules)
        path = np.zeros((2, self.rules.most_moves + 1), np.int32)
        done = np.zeros(DONE.size, np.int64)
        done[DONE.views], done[DONE.sequences] = 2 * len(self._hands), 2
        parts = Parts(
            np.full(done[DONE.views], NONE, VIEW),
            np.empty(0, INFOSET),
            np.empty(0, np.int8),
            np.empty(0, LEAF),
            np.empty((0, len(cards)), np.int8),
        )

        def resize(spare: int) -> None:
            """In place, so that nothing is ever held twice."""
            counts = (DONE.views, DONE.infosets, DONE.sequences, DONE.leaves, DONE.infosets)
            for part, count in zip(parts, counts, strict=True):
                part.resize((done[count] + spare, *part.shape[1:]), refcheck=False)

        while done[DONE.top] or done[DONE.deals] < len(deals.orders):
            if done[DONE.positions] > 1.5 * MAX_POSITIONS:
                raise TooLargeError(f"too large to solve ({self.rules}), despite its estimate")
            resize(10_000 + done[DONE.positions] // 50)
            grow(parts, done, *stack, path, deals, done[DONE.positions] + _STRIDE)
        resize(0)
        return parts, done

    def observe(self, infosets: Ints) -> tuple[Bytes, Bytes, Ints]:
        """Observations and masks, and the action that would stand in for an illegal one."""
        observations = np.empty((len(infosets), OBSERVATION.size), np.int8)
        masks, spare = np.empty((len(infosets), ACTIONS), np.int8), np.empty_like(infosets)
        games, path = new_stack(self.rules)[0], np.empty(self.rules.most_moves, np.int64)
        views, orders = self.infosets["view"][infosets], self._orders[infosets]
        _replay(games, path, self.views, views, orders, observations, masks, spare)
        return observations, masks, spare

    @functools.cached_property
    def alike(self) -> Array:
        """[information set]: the first one with the same observation. It replays the whole tree."""
        digests = np.empty(len(self.infosets), np.uint64)
        for start in range(0, len(digests), _REPLAYED):
            infosets = np.arange(start, min(start + _REPLAYED, len(digests)))
            _digest(self.observe(infosets)[0].view(np.uint32), digests[start:])
        _, firsts, places = np.unique(digests, return_index=True, return_inverse=True)
        return firsts.astype(np.int32)[places]

    def moves_to(self, infoset: int, opener: int) -> list[Move]:
        """What the seat saw from its last choice on, with `opener` as the seat that began."""
        event, parent, *_ = self.views[self.infosets[infoset]["view"]].item()
        moves = []
        while parent != NONE:
            moves.append(as_move(event, opener))
            event, parent, _, _, earlier = self.views[parent].item()
            if earlier != NONE:
                break
        return moves[::-1]

    def find(self, history: SeatHistory) -> slice:
        """The sequences of the information set that a seat is in."""
        opener, infoset = history.first_player, NONE
        events = [as_event(move, opener) for move in cast(Sequence[Move], history.moves)]
        if history.hand in self._hands:
            root = 2 * self._hands[history.hand] + (history.seat ^ opener)
            infoset = _follow(self.views, root, np.array(events, np.int64))
        if infoset == NONE:
            raise ElferError(f"these moves lead to no choice in {self.rules}")
        first, count = (int(self.infosets[infoset][name]) for name in ("first", "count"))
        return slice(first, first + count)


def tree_of(rules: Rules) -> Tree:
    """Trees are kept until together they pass the limit. Then the least recently used go."""
    with _LOCK:
        if (tree := _KEPT.pop(rules, None)) is None:
            check_size(rules)
            room = MAX_POSITIONS - estimated_positions(rules)
            while sum(each.positions for each in _KEPT.values()) > room:
                del _KEPT[next(iter(_KEPT))]
        with within_memory(rules):
            _KEPT[rules] = tree or Tree(rules)
        return _KEPT[rules]


@jit
def _digest(rows: Array, out: Array) -> None:
    """64 bits of each row. Among a million rows, two share theirs once in 30 million trees."""
    for row in range(len(rows)):
        word = np.uint64(0)
        for part in rows[row]:
            word = (word ^ np.uint64(part)) * np.uint64(0x9E3779B97F4A7C15)
            word ^= word >> np.uint64(29)
        out[row] = word


@jit
def _follow(views: Array, view: int, events: Ints) -> int:
    for event in events:
        view = child_of(views, view, event)
        if view == NONE:
            return NONE
    return int(views[view].infoset)


@jit
def _replay(
    games: Array,
    path: Ints,
    views: Array,
    asked: Array,
    orders: Bytes,
    observations: Bytes,
    masks: Bytes,
    substitutes: Ints,
) -> None:
    game = games[0]
    for row in range(len(asked)):
        view, moves = views[asked[row]], 0
        while view.parent != NONE:
            path[moves], view, moves = action_of(view.event + 0), views[view.parent], moves + 1
        deal(game, orders[row])
        for move in range(moves - 1, -1, -1):
            engine.apply(game, path[move])
        observe(game, game.player + 0, observations[row])
        engine.write_mask(game, masks[row])
        substitutes[row] = engine.substitute(game, 0)
