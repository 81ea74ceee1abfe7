"""Search over resampled worlds, with `blocker` playing every seat in the rollouts."""

import math
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np

from elfer_env.agents.base import CompiledAgent, off_turn
from elfer_env.agents.scripted import blocker_card
from elfer_env.core.arrays import Array, Bytes, Ints, State
from elfer_env.core.bits.cardset import load
from elfer_env.core.cards import ACTIONS
from elfer_env.core.jit import jit, jit_allocating
from elfer_env.core.layout import as_bytes
from elfer_env.core.rows import engine
from elfer_env.core.rows.observation import OBSERVATION, STATE
from elfer_env.core.rows.resampling import Plan, Position, draw_world
from elfer_env.core.state import NO_ACTION
from elfer_env.errors import ElferError, whole_number

MAX_BUDGET = 100_000
EXPLORATION = 0.7

#: The best action, and the share of its rollouts that were won.
Verdict: TypeAlias = tuple[int, float]

# The three games that a search works in.
_KNOWN, _WORLD, _TRIAL = range(3)


@jit
def blocker_action(game: State) -> int:
    hand, fits, table = load(game.hands[game.player]), load(game.fits), load(game.table)
    card = blocker_card(engine.playable(game), hand, fits, table, load(game.deck), game.has_laid)
    return engine.other_action(game) if card == NO_ACTION else card


@jit
def _roll_out(game: State) -> int:
    """The winner."""
    while not game.over:
        action = engine.forced_action(game)
        engine.apply(game, blocker_action(game) if action == NO_ACTION else action)
    return int(game.player)


@jit_allocating
def _monte_carlo(games: Array, plan: Plan, rng: Array, actions: Ints, worlds: int) -> Verdict:
    wins = np.zeros(len(actions))
    for _ in range(worlds):
        games[_WORLD] = games[_KNOWN]
        draw_world(games[_WORLD], plan, rng)
        for index, action in enumerate(actions):
            games[_TRIAL] = games[_WORLD]
            engine.apply(games[_TRIAL], action)
            wins[index] += _roll_out(games[_TRIAL]) == plan.seat
    favourite, best = blocker_action(games[_KNOWN]), 0
    for index, action in enumerate(actions):
        if wins[index] > wins[best] or (wins[index] == wins[best] and action == favourite):
            best = index
    return actions[best], wins[best] / worlds


_NODE = np.dtype(
    [
        (name, np.int32)
        for name in ("action", "player", "parent", "child", "sibling", "visits", "wins", "offered")
    ]
)


@jit
def _select(tree: Array, node: int, game: State, untried: Bytes) -> int:
    """The child with the best bound among those legal in this world. Clears them in `untried`."""
    best, best_bound, index = 0, -1.0, tree[node].child
    while index:
        child = tree[index]
        if child.player == game.player and untried[child.action]:
            untried[child.action] = 0
            child.offered += 1
            doubt = math.sqrt(math.log(child.offered) / child.visits)
            bound = child.wins / child.visits + EXPLORATION * doubt
            if bound > best_bound:
                best, best_bound = index, bound
        index = child.sibling
    return best


@jit_allocating
def _ismcts(games: Array, plan: Plan, rng: Array, actions: Ints, iterations: int) -> Verdict:
    """Single-observer ISMCTS (Cowling, Powley and Whitehouse, 2012). Forced moves get no node."""
    tree, untried = np.zeros(iterations + 1, _NODE), np.zeros(ACTIONS, np.int8)
    for fresh in range(1, iterations + 1):
        games[_WORLD] = games[_KNOWN]
        game, node = games[_WORLD], 0
        draw_world(game, plan, rng)
        while not game.over and node != fresh:
            action = engine.forced_action(game)
            if action == NO_ACTION:
                engine.write_mask(game, untried)
                child, action = _select(tree, node, game, untried), blocker_action(game)
                if not untried[action]:
                    action = int(untried.argmax())
                if untried[action]:
                    child, new = fresh, tree[fresh]
                    new.action, new.player, new.parent, new.offered = action, game.player, node, 1
                    new.sibling, tree[node].child = tree[node].child, fresh
                node, action = child, tree[child].action + 0
            engine.apply(game, action)
        winner = _roll_out(game)
        while node:
            tree[node].visits += 1
            tree[node].wins += tree[node].player == winner
            node = tree[node].parent
    best = index = tree[0].child
    while index:
        if tree[index].visits >= tree[best].visits:
            best = index
        index = tree[index].sibling
    return tree[best].action, tree[best].wins / tree[best].visits


class SearchAgent(CompiledAgent):
    """Decides game by game, within a budget that is part of its name."""

    is_slow = True
    budget: int

    def __init__(self, seed: int | None = None, budget: int | None = None) -> None:
        super().__init__(seed)
        if budget is not None:
            self.budget = whole_number(f"the budget of {self.name}", budget, 1, MAX_BUDGET)
        self.name = f"{self.name}:{self.budget}"

    @classmethod
    def named(cls, text: str | None, seed: int | None, budget: int | None = None) -> Self:
        """From what follows the colon in `montecarlo:512`."""
        from elfer_env.settings import parse_count

        try:
            return cls(seed, budget if text is None else parse_count(text))
        except ElferError as error:
            raise ElferError(f"{error}; write it like {cls.name}:{cls.budget}") from None

    def _content(self) -> int:
        return self.budget

    def act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        observations, masks = self.checked(observations, action_masks)
        actions: Ints = masks.argmax(axis=1)
        for game in np.flatnonzero(masks.sum(axis=1) != 1):
            actions[game] = self._decide(observations[game], masks[game])[0]
        return actions

    def win_chances(self, observations: Bytes, action_masks: Bytes) -> Array:
        pairs = zip(*self.checked(observations, action_masks), strict=True)
        return np.array([self._decide(seen, mask)[1] for seen, mask in pairs])

    def _decide(self, seen: Bytes, mask: Bytes) -> Verdict:
        raise NotImplementedError

    def _position(self, seen: Bytes, mask: Bytes) -> Position:
        actions = np.flatnonzero(mask)
        if len(actions) == 0:
            raise off_turn(self.name)
        position = Position(seen)
        if actions.tolist() != position.legal_actions():
            raise ElferError(f"{self.name} was given a mask that does not fit the observation")
        return position


class MonteCarloAgent(SearchAgent):
    """Rolls each action out over the same sampled worlds."""

    name = "montecarlo"
    #: Worlds for each decision.
    budget = 512
    _search: Callable[[Array, Plan, Array, Ints, int], Verdict] = staticmethod(_monte_carlo)

    def _decide(self, seen: Bytes, mask: Bytes) -> Verdict:
        actions, position = np.flatnonzero(mask), self._position(seen, mask)
        games = position.rules.family.states(position.games.tobytes() * 3)
        search = self._search if len(actions) > 1 else _monte_carlo  # a tree needs a choice
        return search(games, position.plans[0], self._rng, actions, self.budget)


class ISMCTSAgent(MonteCarloAgent):
    """Information-set Monte Carlo tree search, with a new world in each iteration."""

    name = "ismcts"
    #: Iterations for each decision.
    budget = 1000
    _search = staticmethod(_ismcts)


class ClairvoyantAgent(MonteCarloAgent):
    """SEES EVERY HAND: a reference, not a player. It is montecarlo over the pile's orders."""

    name = "clairvoyant"
    budget = 128
    sees_hidden_cards = True

    def checked(self, observations: Bytes, action_masks: Bytes) -> tuple[Bytes, Bytes]:
        states = as_bytes("a state", observations)
        if states.shape[1:] != (STATE.size,):
            raise ElferError(f"{self.name} needs game.state() in place of the observation")
        return states, super().checked(states[:, : OBSERVATION.size], action_masks)[1]
