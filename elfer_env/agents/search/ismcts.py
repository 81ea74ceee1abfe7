"""Information-set Monte Carlo tree search."""

import math

import numpy as np

from elfer_env.agents.scripted import blocker_action
from elfer_env.agents.search.base import KNOWN, WORLD, Verdict
from elfer_env.agents.search.compiled import blocker_rollout
from elfer_env.agents.search.monte_carlo import MonteCarloAgent
from elfer_env.core.arrays import Array, Bytes, Ints, State
from elfer_env.core.cards import ACTIONS, SILENT
from elfer_env.core.common import rounds
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.compiled.jit import jit, jit_allocating
from elfer_env.core.outcome import has_won
from elfer_env.core.rows import engine
from elfer_env.core.rows.resampling import Plan, draw_world

EXPLORATION = 0.7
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
        games[WORLD] = games[KNOWN]
        game, node = games[WORLD], 0
        draw_world(game, plan, rng)
        while not game.over and node != fresh:
            action = SILENT if rounds.is_calling(game) else engine.forced_action(game)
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
            rounds.apply(game, action)
        blocker_rollout(game)
        while node:
            tree[node].visits += 1
            tree[node].wins += has_won(game, tree[node].player + 0)
            node = tree[node].parent
    best = index = tree[0].child
    while index:
        if tree[index].visits >= tree[best].visits:
            best = index
        index = tree[index].sibling
    return tree[best].action, tree[best].wins / tree[best].visits


class ISMCTSAgent(MonteCarloAgent):
    """Information-set Monte Carlo tree search, with a new world in each iteration."""

    name = "ismcts"
    #: Iterations for each decision.
    budget = 1000
    _search = staticmethod(_ismcts)
