"""An agent's strategy on a whole tree. It is asked in batches, and only where its play leads."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from elfer_env.agents.action_probs import (
    SAMPLES,
    UnstatedError,
    check_initial_memory,
    legal_only,
    probs_with_memory,
    sampled_probs,
    stated_probs,
)
from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.mixture import Mixture, weighted_members
from elfer_env.agents.overrides import is_plain
from elfer_env.agents.solved import EquilibriumAgent, ResponseAgent
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.history import Moves
from elfer_env.solver.strategies import reach_of
from elfer_env.solver.tree import Tree

_BATCH, _SMALL_BATCH = 4096, 256
#: An agent that states nothing is asked at least twice everywhere, and this often in all.
_LEAST_ASKED = 100_000
#: Information sets at one depth, from which it pays to find those that look alike.
_MANY = 100_000


class _ChoosesAtRandomError(Exception):
    pass


class _Line(NamedTuple):
    """One way to get to an information set. The order of a draw's cards makes several."""

    infoset: int
    reach: float
    memory: Any
    moves: Moves


@dataclass
class ReachProbs:
    tree: Tree
    agent: Agent
    substitutes: bool
    progress: Callable[[float], None]
    #: Whether its probabilities are estimates.
    is_sampled = False
    _states = False

    def reach_probs(self) -> Iterator[Array]:
        """[sequence] for the rounds that seat 0 opens, then for seat 1's if they may differ."""
        agent, tree = self.agent, self.tree
        if isinstance(agent, Mixture):
            yield from self._mixed(weighted_members(agent))
        elif is_plain(agent, EquilibriumAgent, ResponseAgent):
            yield from (reach_of(tree, agent.policy(tree, opener)) for opener in range(2))
        elif agent._sees_forced_moves:
            raise UnstatedError(
                f"{agent.name} has a memory of forced moves, which the solver's tree leaves out: "
                "train it with skip_forced=True"
            )
        elif isinstance(agent, RecurrentAgent):  # only its moves tell an agent its seat's number
            check_initial_memory(agent)
            openers = 2 if agent.wants_moves else 1
            yield from (self._with_memory(agent, opener, openers) for opener in range(openers))
        else:
            try:
                yield self._without_memory()
            except _ChoosesAtRandomError:
                self.is_sampled = True
                yield self._without_memory()

    def _mixed(self, members: list[tuple[float, Agent]]) -> Array:
        """[opener, sequence]. An average of the members' policies would let them swap in play."""
        total = np.zeros((1, len(self.tree.actions)))
        for done, (weight, agent) in enumerate(members):
            own = replace(
                self,
                agent=agent,
                progress=lambda part, done=done: self.progress((done + part) / len(members)),  # type: ignore[misc]
            )
            total = total + weight * np.array([*own.reach_probs()])
            self.is_sampled |= own.is_sampled
        return total

    def _start(self) -> Array:
        reach = np.zeros(len(self.tree.actions))
        reach[:2] = 1
        return reach

    def _spread(self, infosets: Ints, probs: Array, masks: Bytes, spare: Ints) -> tuple[Ints, ...]:
        """For each legal action: its row, its sequence and its chance."""
        probs = legal_only(self.agent, probs, masks, spare if self.substitutes else None)
        rows, actions = np.nonzero(masks)
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return rows, self.tree.infosets["first"][infosets][rows] + places, probs[rows, actions]

    def _without_memory(self) -> Array:
        reach, sets = self._start(), self.tree.infosets
        policy, is_known = np.zeros(len(reach)), np.zeros(len(sets), bool)
        size, done, depths = _SMALL_BATCH if self.agent.is_slow else _BATCH, 0, sets["depth"].copy()
        for depth in range(depths.max(initial=-1) + 1):
            level = np.flatnonzero(depths == depth)
            reached = level[reach[sets["parent"][level]] > 0]
            # Without a memory it cannot tell most of them apart, so one answer serves many.
            alike = self.tree.alike[reached] if self._states and len(reached) > _MANY else reached
            asked = np.unique(alike[~is_known[alike]])
            for start in range(0, len(asked), size):
                self.progress((done + len(level) * start / len(asked)) / len(sets))
                seen, masks, spare = self.tree.observe(infosets := asked[start : start + size])
                _, own, probs = self._spread(infosets, self._probs(seen, masks), masks, spare)
                policy[own], is_known[infosets] = probs, True
            before, counts = reach[sets["parent"][reached]], sets["count"][reached]
            firsts, sources = sets["first"][reached], sets["first"][alike]
            for place in range(counts.max(initial=0)):
                has = counts > place
                reach[firsts[has] + place] = before[has] * policy[sources[has] + place]
            done += len(level)
        return reach

    def _probs(self, seen: Bytes, masks: Bytes) -> Array:
        if (probs := stated_probs(self.agent, seen, masks)) is not None:
            self._states = True
            return probs
        few = min(max(_LEAST_ASKED // len(self.tree.infosets), 2), SAMPLES)
        probs = sampled_probs(self.agent, seen, masks, SAMPLES if self.is_sampled else few)
        if not self.is_sampled and (probs % 1).any():
            raise _ChoosesAtRandomError
        return probs

    def _with_memory(self, agent: RecurrentAgent, opener: int, openers: int) -> Array:
        """Depth first, a batch at a time, so that few memories are alive at once."""
        reach, parents = self._start(), self.tree.infosets["parent"]
        by_parent = np.argsort(parents, kind="stable")
        starts = np.searchsorted(parents[by_parent], np.arange(len(reach) + 1))

        def after(sequence: int, weight: float, memory: Any) -> Iterator[_Line]:
            for infoset in by_parent[starts[sequence] : starts[sequence + 1]].tolist():
                tellings = self._tellings(infoset, opener) if agent.wants_moves else [Moves()]
                yield from (_Line(infoset, weight / len(tellings), memory, t) for t in tellings)

        with naming_failures_of(agent.name):
            lines = [line for seat in range(2) for line in after(seat, 1, agent.initial_memory())]
        at_first = fewest = len(lines)
        while lines:
            fewest = min(fewest, len(lines))
            self.progress((opener + 1 - fewest / at_first) / openers)
            infosets, weights, memories, moves = zip(*lines[-_SMALL_BATCH:], strict=True)
            del lines[-_SMALL_BATCH:]
            seen, masks, spare = self.tree.observe(np.array(infosets))
            probs, later = probs_with_memory(agent, seen, masks, list(memories), list(moves))
            spread = self._spread(np.array(infosets), probs, masks, spare)
            for row, sequence, chance in zip(*(each.tolist() for each in spread), strict=True):
                if chance:
                    reach[sequence] += weights[row] * chance
                    lines += after(sequence, weights[row] * chance, later[row])
        return reach

    def _tellings(self, infoset: int, opener: int) -> list[Moves]:
        """What the seat saw since its last choice, with its kept cards in every order."""
        seat = int(self.tree.infosets[infoset]["seat"]) ^ opener
        orders = [
            [move._replace(kept=kept) for kept in itertools.permutations(move.kept)]
            if move.player == seat and len(move.kept) > 1
            else [move]
            for move in self.tree.moves_to(infoset, opener)
        ]
        return [Moves.of(seat, moves) for moves in itertools.product(*orders)]
