"""Flat Monte Carlo search: every legal action is rolled out in the same worlds."""

from collections.abc import Callable

import numpy as np

from elfer_env.agents.scripted import blocker_action
from elfer_env.agents.search.base import KNOWN, TRIAL, WORLD, SearchAgent, Verdict
from elfer_env.agents.search.compiled import blocker_rollout
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.common import rounds
from elfer_env.core.common.layout import as_bytes
from elfer_env.core.compiled.jit import jit_allocating
from elfer_env.core.outcome import has_won
from elfer_env.core.rows.resampling import Plan, draw_world
from elfer_env.core.rows.seen_rules import family_in
from elfer_env.errors import ElferError


@jit_allocating
def monte_carlo(games: Array, plan: Plan, rng: Array, actions: Ints, worlds: int) -> Verdict:
    wins = np.zeros(len(actions))
    for _ in range(worlds):
        games[WORLD] = games[KNOWN]
        draw_world(games[WORLD], plan, rng)
        for index, action in enumerate(actions):
            games[TRIAL] = games[WORLD]
            rounds.apply(games[TRIAL], action)
            blocker_rollout(games[TRIAL])
            wins[index] += has_won(games[TRIAL], plan.seat)
    favourite, best = blocker_action(games[KNOWN]), 0
    for index, action in enumerate(actions):
        if wins[index] > wins[best] or (wins[index] == wins[best] and action == favourite):
            best = index
    return actions[best], wins[best] / worlds


class MonteCarloAgent(SearchAgent):
    """Rolls each action out over the same sampled worlds."""

    name = "montecarlo"
    #: Worlds for each decision.
    budget = 512
    _search: Callable[[Array, Plan, Array, Ints, int], Verdict] = staticmethod(monte_carlo)

    def _decide(self, seen: Bytes, mask: Bytes) -> Verdict:
        actions, position = np.flatnonzero(mask), self._position(seen, mask)
        games = position.rules.family.states(position.games.tobytes() * 3)
        search = self._search if len(actions) > 1 else monte_carlo  # a tree needs a choice
        return search(games, position.plans[0], self._rng, actions, self.budget)


class ClairvoyantAgent(MonteCarloAgent):
    """SEES EVERY HAND: a reference, not a player. It is montecarlo over the pile's orders."""

    name = "clairvoyant"
    budget = 128
    sees_hidden_cards = True

    def checked(self, observations: Bytes, action_masks: Bytes) -> tuple[Bytes, Bytes]:
        states = as_bytes("a state", observations)
        family = family_in(np.empty(states.shape[1:], np.int8))
        if family is None or states.shape[1] != family.state.size:
            raise ElferError(f"{self.name} needs game.state() in place of the observation")
        return states, super().checked(states[:, : family.observation.size], action_masks)[1]
