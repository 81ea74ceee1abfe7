"""A round as OpenSpiel walks it, with chance as explicit nodes.

There is one for the starter where the lot decides, one for the holder of each card, and one for
each card drawn. A node never changes, so the states that OpenSpiel clones share it.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, cast

import pyspiel

from elfer_env.core.cards import DRAW
from elfer_env.core.game import Game
from elfer_env.core.history import Move
from elfer_env.core.rules import Rules
from elfer_env.errors import IllegalActionError

CHANCE, TERMINAL = int(pyspiel.PlayerId.CHANCE), int(pyspiel.PlayerId.TERMINAL)
#: Solvers walk the tree of such a deck again and again. With more cards no node comes twice.
_SMALL_DECK, _REMEMBERED = 12, 100_000


class Node:
    player = CHANCE
    #: Once the cards are dealt. During a draw, as it was before.
    game: Game | None = None

    def __init__(self, rules: Rules, is_small: bool) -> None:
        self.rules, self.is_small = rules, is_small
        #: For what is worked out from the node, by whoever does it.
        self.known: dict[Any, Any] = {}

    def __deepcopy__(self, memo: Any) -> "Node":
        return self

    def probs(self) -> dict[int, float]:
        return {}

    def legal_actions(self) -> list[int]:
        return [*self.probs()]

    def child(self, action: int) -> "Node":
        return _remembered_child(self, action) if self.is_small else self._checked_child(action)

    def _checked_child(self, action: int) -> "Node":
        if self.player == CHANCE and action not in (outcomes := self.probs()):
            raise IllegalActionError(
                f"chance cannot choose {action} here, only one of {[*outcomes]}"
            )
        return self._after(action)

    def _after(self, action: int) -> "Node":
        raise NotImplementedError


_remembered_child = functools.lru_cache(_REMEMBERED)(Node._checked_child)


@functools.cache
def root(rules: Rules) -> Node:
    is_small = len(rules.deck) - len(rules.laid_out) <= _SMALL_DECK
    return (_Lot if rules.starter_by_lot else _Dealing)(rules, is_small)


@functools.cache
def _to_deal(rules: Rules) -> tuple[tuple[int, ...], int]:
    """The cards, with the 11s that may open first, and how many those are."""
    elevens = rules.cards_numbered(rules.setup.starting_numbers) if rules.setup.eleven_opens else ()
    return (*elevens, *sorted({*rules.deck} - {*rules.laid_out} - {*elevens})), len(elevens)


class _Lot(Node):
    def probs(self) -> dict[int, float]:
        return dict.fromkeys(range(self.rules.players), 1 / self.rules.players)

    def _after(self, action: int) -> Node:
        return _Dealing(self.rules, self.is_small, action)


class _Dealing(Node):
    """`holders` are those of the cards dealt so far. The pile is holder number `players`."""

    def __init__(
        self, rules: Rules, is_small: bool, starter: int | None = None, holders: bytes = b""
    ) -> None:
        super().__init__(rules, is_small)
        self._starter, self._holders = starter, holders
        self._cards, elevens = _to_deal(rules)
        players, size, unplaced = rules.players, rules.hand_size, len(self._cards) - len(holders)
        rooms = [size - holders.count(seat) for seat in range(players)]
        rooms.append(unplaced - sum(rooms))
        probs = [room / unplaced for room in rooms]
        # In place of a redeal, the deals with every 11 in the pile are cut from the tree.
        if (left := elevens - len(holders)) > 0 and set(holders) <= {players}:
            cut = math.comb(rooms[-1], left) / math.comb(unplaced, left)
            probs = [chance / (1 - cut) for chance in (*probs[:-1], probs[-1] - cut)]
        self._chances = {holder: chance for holder, chance in enumerate(probs) if chance > 1e-12}

    def probs(self) -> dict[int, float]:
        return self._chances

    def _after(self, action: int) -> Node:
        holders = self._holders + action.to_bytes()
        if len(holders) < len(self._cards):
            return _Dealing(self.rules, self.is_small, self._starter, holders)
        *hands, pile = (
            [card for card, at in zip(self._cards, holders, strict=True) if at == holder]
            for holder in range(self.rules.players + 1)
        )
        return _Turn(Game.from_deal(self.rules, hands, pile, self._starter), self.is_small)


class _Turn(Node):
    game: Game

    def __init__(self, game: Game, is_small: bool) -> None:
        super().__init__(game.rules, is_small)
        self.game, self.player = game, TERMINAL if game.is_over else game.current_player

    def legal_actions(self) -> list[int]:
        if "legal" not in self.known:
            self.known["legal"] = self.game.legal_actions()
        return [*self.known["legal"]]

    def _after(self, action: int) -> Node:
        (game := self.game.clone()).apply(action)
        if action == DRAW:
            return _Drawing(self.game, self.is_small, (), sorted(self.game.pile))
        return _Turn(game, self.is_small)


class _Drawing(Node):
    game: Game

    def __init__(self, game: Game, is_small: bool, drawn: tuple[int, ...], left: list[int]) -> None:
        super().__init__(game.rules, is_small)
        self.game, self._drawn, self._left = game, drawn, left

    def probs(self) -> dict[int, float]:
        return dict.fromkeys(self._left, 1 / len(self._left))

    def _after(self, action: int) -> Node:
        """The engine tries the draw with these cards on top. If it takes more, chance goes on."""
        drawn, left = (*self._drawn, action), [card for card in self._left if card != action]
        (game := self.game.with_pile([*drawn, *left])).apply(DRAW)
        if len(game.pile) == len(left):
            return _Turn(game, self.is_small)
        return _Drawing(self.game, self.is_small, drawn, left)


def path_to(game: Game) -> Iterator[int]:
    """The actions, chance's among them, that lead from the root to a game."""
    rules, deal = game.rules, game.deal
    if rules.starter_by_lot:
        yield deal.first_player or 0
    holders = {card: seat for seat, hand in enumerate(deal.hands) for card in hand}
    yield from (holders.get(card, rules.players) for card in _to_deal(rules)[0])
    for move in cast(tuple[Move, ...], game.history):
        yield move.action
        if move.action == DRAW:
            yield from (card for card in (*move.kept, move.laid) if card is not None)
