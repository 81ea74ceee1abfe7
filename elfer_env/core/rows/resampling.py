"""Whole games drawn uniformly from those that agree with one seat's observation.

Cards that some seat is known not to hold are placed first. `_plan` counts the ways to do that,
by how many of them each holder gets, and `draw_world` walks back through those counts. So nothing
is ever rejected, and a draw always ends. The other cards are simply shuffled.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Ints, State
from elfer_env.core.cards import CARDS
from elfer_env.core.common.families import FAMILIES, undealt
from elfer_env.core.common.layout import as_bytes
from elfer_env.core.common.state import NOBODY, seat_after
from elfer_env.core.compiled.cardset import add, is_empty, load, read_plane, same_colours, store
from elfer_env.core.compiled.jit import inlined, jit
from elfer_env.core.game import Game
from elfer_env.core.positions import Positions
from elfer_env.core.rng import fraction, generator, shuffle
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import (
    DRAWN,
    FITS,
    HAS_LAID,
    LACKS,
    LAID_BY,
    PILE_SIZE,
    TABLE,
    TURN,
    WAITING,
)
from elfer_env.core.rows.seen_rules import family_in, rules_of
from elfer_env.errors import ElferError, whole_number

MAX_WORLDS = 1_000_000

#: Holders are the seats counted from the observer. Its own hand is known, so 0 is the pile.
_PILE = 0
_COMPACT_SHAPES = [(family.compact.WHOLE.size,) for family in FAMILIES]
_NOT_V0 = "this is not an observation of a row game in the encoding v0, without observe_score"


class Plan(NamedTuple):
    """How to hand out the unseen cards."""

    #: Which seat the observer has in the games.
    seat: int
    #: [holder]: unseen cards that it takes.
    room: Ints
    #: The cards that any holder may get.
    free: Ints
    #: The others, and [card, holder] whether that holder may get it.
    bound: Ints
    allowed: Array
    #: A tally is `counts @ strides`: how many bound cards each holder has got.
    strides: Ints
    #: [tally]: the chance that a blind deal of that many bound cards gives it, and is allowed.
    probs: Array
    #: The tallies of all bound cards, with their running total of chance.
    finals: Ints
    totals: Array


@inlined
def _count(strides: Ints, tally: int, holder: int) -> int:
    return int(tally % strides[holder + 1] // strides[holder])


@jit
def _tally(
    room: Ints, unseen: int, allowed: Array, strides: Ints, probs: Array, reached: Ints
) -> tuple[int, int]:
    """Fill `probs`, and list the tallies card by card. Returns where the last card's are."""
    probs[0], reached[0], start, end = 1.0, 0, 0, 1
    for card in range(len(allowed)):
        layer, start = reached[start:end], end
        for tally in layer:
            for holder in range(len(room)):
                places = room[holder] - _count(strides, tally, holder)
                if allowed[card, holder] and places > 0:
                    after = tally + strides[holder]
                    if probs[after] == 0:
                        reached[end], end = after, end + 1
                    probs[after] += probs[tally] * places / (unseen - card)
    return start, end


def _plan(seat: int, room: Ints, unseen: Ints, allowed: Array) -> Plan:
    is_free = allowed.all(axis=1)
    free, bound, allowed = unseen[is_free], unseen[~is_free], allowed[~is_free]
    strides = np.cumprod([1, *(1 + np.minimum(room, allowed.sum(axis=0)))])
    probs, reached = np.zeros(strides[-1]), np.empty(strides[-1], np.int64)
    finals = reached[slice(*_tally(room, len(unseen), allowed, strides, probs, reached))]
    totals = np.cumsum(probs[finals])
    return Plan(seat, room, free, bound, allowed, strides, probs, finals, totals)


@inlined
def _draw_holder(plan: Plan, rng: Array, tally: int, card: int) -> int:
    total, chosen = 0.0, _PILE
    for holder in range(len(plan.room)):
        count = _count(plan.strides, tally, holder)
        if plan.allowed[card, holder] and count > 0:
            weight = plan.probs[tally - plan.strides[holder]] * (plan.room[holder] - count + 1)
            total += weight
            if fraction(rng) * total < weight:
                chosen = holder
    return chosen


@jit
def draw_world(game: State, plan: Plan, rng: Array) -> None:
    """Add the unseen cards to a copy of the game that `Position` set up."""
    final = np.searchsorted(plan.totals, fraction(rng) * plan.totals[-1], side="right")
    tally = all_bound = plan.finals[min(final, len(plan.finals) - 1)]
    pile, in_pile = game.shuffled[game.shuffled_size - game.pile_size :], 0
    for card in range(len(plan.bound) - 1, -1, -1):
        holder = _draw_holder(plan, rng, tally, card)
        tally -= plan.strides[holder]
        if holder == _PILE:
            pile[in_pile], in_pile = plan.bound[card], in_pile + 1
        else:
            add(game.hands[seat_after(game, plan.seat, holder)], plan.bound[card])
    shuffle(rng, plan.free, len(plan.free))
    used = 0
    for holder in range(len(plan.room)):
        for _ in range(plan.room[holder] - _count(plan.strides, all_bound, holder)):
            if holder == _PILE:
                pile[in_pile], in_pile = plan.free[used], in_pile + 1
            else:
                add(game.hands[seat_after(game, plan.seat, holder)], plan.free[used])
            used += 1
    shuffle(rng, pile, in_pile)


@jit
def _set_up(games: Array, seen: Bytes, seat: int, holders: Bytes, is_over: bool) -> bool:
    """Write all that is known. False if no game gets here, or none could be played to its end."""
    game, table, fits = games[0], read_plane(seen, TABLE), read_plane(seen, FITS)
    store(game.table, table)
    store(game.fits, fits)
    store(game.drawn, read_plane(seen, DRAWN))
    is_set = game.first_card_sets_number and not is_empty(table)
    store(game.starters, fits - same_colours(table) if is_set else load(game.starting_cards))
    for steps in range(game.players):
        store(game.lacks[seat_after(game, seat, steps)], read_plane(seen, LACKS + steps * CARDS))
    for card in range(CARDS):
        layer = seen[LAID_BY + card]
        game.laid_by[card] = seat_after(game, seat, layer - 1) if layer else NOBODY
        game.waiting[card] = seen[WAITING + card]
        if holders[card]:
            add(game.hands[seat_after(game, seat, holders[card] - 1)], card)
    game.player = game.first_player = seat_after(game, seat, seen[TURN] + 0)
    game.has_laid, game.pile_size = seen[HAS_LAID], seen[PILE_SIZE]
    game.over, game.forfeited = is_over, NOBODY
    unreachable = load(game.deck) - same_colours(table | fits)
    has_opened = not (game.has_laid and is_empty(table))
    return engine.fitting(game) == fits and is_empty(unreachable) and has_opened


@jit
def _draw_worlds(games: Array, plan: Plan, rng: Array) -> None:
    for index in range(len(games)):
        draw_world(games[index], plan, rng)


class Position:
    """An observation as a game without its unseen cards, and the plans to deal them.

    Given a full state in place of an observation, it leaves only the pile's order unseen.
    """

    def __init__(self, seen: Bytes, seat: int = 0, hand_size: int | None = None) -> None:
        if (family := family_in(seen)) is None:
            raise ElferError(_NOT_V0)
        layout = family.state if len(seen) == family.state.size else family.observation
        self.rules = rules = rules_of(layout.checked(seen[None])[0], hand_size)
        seat = whole_number("seat", seat, 0, rules.players - 1)
        parts = layout.split(seen)
        holders, sizes = parts.get("holder", parts["hand"]), parts["hand_sizes"][: rules.players]
        unseen = np.flatnonzero((parts["deck"] > parts["table"]) & (holders == 0))
        room = sizes - np.bincount(holders, minlength=rules.players + 1)[1 : rules.players + 1]
        is_sound = room[0] == 0 and room.min() >= 0 and parts["turn"] < rules.players
        room[_PILE] = parts["pile_size"]
        self.games = family.states(undealt(rules))
        is_sound &= room.sum() == len(unseen) <= self.games["shuffled_size"][0]
        is_sound &= tuple(np.flatnonzero(parts["deck"])) == rules.deck
        is_sound &= max(holders.max(), parts["laid_by"].max()) <= rules.players
        is_sound &= not (holders[parts["deck"] <= parts["table"]]).any()
        is_sound &= (parts["table"] <= parts["deck"]).all()
        is_over = not sizes[np.array(rules.sides)].any(axis=1).all()
        is_sound = is_sound and (is_over or sizes[parts["turn"]] > 0)
        if "calls" in parts:
            self.games["calls"] = np.roll(parts["calls"], seat)
            self.games["calling"] = parts["calling"]
            is_sound &= not parts["calls"][sizes == 0].any()
            is_sound &= not (parts["calling"] and (parts["has_laid"] or not parts["table"].any()))
        self.plans: list[Plan] = []
        if is_sound and _set_up(self.games, seen, seat, holders, is_over):
            allowed = np.ascontiguousarray(parts["lacks"][: rules.players].T == 0)
            allowed[:, _PILE] = True
            is_opening = rules.setup.eleven_opens and not parts["table"].any()
            cases = _openings(allowed, parts, holders) if is_opening else [allowed]
            plans = (_plan(seat, room, unseen, case[unseen]) for case in cases)
            self.plans = [plan for plan in plans if len(plan.finals)]
        if not self.plans:
            raise ElferError("no game agrees with this observation")

    def _plan_probs(self) -> Array:
        weights = np.array([plan.totals[-1] for plan in self.plans])
        return np.asarray(weights / weights.sum())

    def any_plan(self, rng: Array) -> Plan:
        """One of them, by how many games it stands for."""
        if len(self.plans) == 1:
            return self.plans[0]
        return self.plans[np.random.default_rng(rng).choice(len(self.plans), p=self._plan_probs())]

    def worlds(self, count: int, rng: Array) -> Positions:
        chooser = np.random.default_rng(rng)
        games = self.rules.family.states(self.games.tobytes() * count)
        games["number"] = -1  # no seed deals them
        edges = np.cumsum(chooser.multinomial(count, self._plan_probs()))[:-1]
        for plan, part in zip(self.plans, np.split(games, edges), strict=True):
            _draw_worlds(part, plan, rng)
        data = games.view(np.uint8).reshape(count, -1).take(chooser.permutation(count), axis=0)
        return Positions._of([self.rules], np.zeros(count, np.int64), data)

    def legal_actions(self) -> list[int]:
        """The observer's, which the unseen cards do not change."""
        game = Game._at(self.rules, self.games.tobytes())
        return game.legal_actions() if game.current_player == self.plans[0].seat else []


def _openings(allowed: Array, parts: Mapping[str, Array], holders: Bytes) -> list[Array]:
    """One case for each 11 that the opener may be about to lay: those above it are in the pile."""
    cases: list[Array] = []
    opener, seats = int(parts["turn"]), np.arange(allowed.shape[1])
    for eleven in np.flatnonzero(parts["fits"]):
        if holders[eleven]:
            return [*cases, allowed] if holders[eleven] - 1 == opener else cases
        if opener != 0:
            cases.append(allowed.copy())
            cases[-1][eleven] = seats == opener
        allowed[eleven] = seats == _PILE
    return cases


def resample(
    observation: Mapping[str, Any] | Bytes,
    count: int = 1,
    *,
    seed: int | None = None,
    seat: int = 0,
) -> list[Game]:
    """Draw whole games that agree with one seat's observation of a row game.

    Every arrangement of the unseen cards that agrees with it is equally likely. Nothing is read
    into which cards the others chose to lay, or into their calls.

    Args:
        observation: The array, or the dict that holds it.
        seed: Fixes the draw.
        seat: The seat that the observer has in those games.

    Returns:
        Games in each of which `game.observe(seat)` is `observation`.

    Raises:
        ElferError: If no game agrees with the observation.
    """
    count = whole_number("count", count, 1, MAX_WORLDS)
    position = Position(as_bytes("an observation", _array_in(observation)), seat)
    return position.worlds(count, generator(seed, "resample")).to_games()


def resample_batch(
    observations: Bytes | Sequence[Mapping[str, Any] | Bytes] | Mapping[str, Bytes],
    count: int = 1,
    *,
    seed: int | None = None,
    seat: int | Ints = 0,
) -> Positions:
    """Like `resample`, for many observations of the row games at once.

    Args:
        observations: [game, size], or a list of what `resample` takes.
        count: How many worlds to draw for each. In all there may be a million.
        seed: Fixes the draw.
        seat: The seat that the observer has in the worlds: one for all, or [game].

    Returns:
        `count` worlds for the first observation, then `count` for the next, and so on.

    Raises:
        ElferError: If no game agrees with one of the observations.
    """
    given: Any = _array_in(observations)
    given = [*map(_array_in, given)] if isinstance(given, list | tuple) else given
    if np.iterable(given) and np.shape(next(iter(given), 0)) in _COMPACT_SHAPES:
        raise ElferError(_NOT_V0)
    batch = as_bytes("an observation", given)
    if batch.ndim != 2 or not len(batch):
        raise ElferError(f"expected observations [game, size], not {list(batch.shape)}")
    if np.shape(seat) not in ((), (len(batch),)):
        raise ElferError(f"expected one seat or {len(batch)}, not shape {np.shape(seat)}")
    count = whole_number("count", count, 1, MAX_WORLDS // len(batch))
    rng, parts = generator(seed, "resample"), []
    for index, (seen, own) in enumerate(zip(batch, np.resize(seat, len(batch)), strict=True)):
        try:
            parts.append(Position(seen, own).worlds(count, rng))
        except ElferError as error:
            raise ElferError(f"observation {index}: {error}") from None
    return parts[0] if len(parts) == 1 else Positions.concatenate(parts)


def _array_in(observation: Any) -> Any:
    return observation["observation"] if isinstance(observation, Mapping) else observation
