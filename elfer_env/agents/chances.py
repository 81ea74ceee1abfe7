"""How likely an agent is to choose each action: as it states it, or as it is seen to choose."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.agents.base import Agent, RecurrentAgent, certainly
from elfer_env.agents.blame import blaming
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.history import Moves
from elfer_env.core.illegal import as_actions
from elfer_env.errors import ElferError

#: How often an agent that chooses at random without stating how is asked in each position.
SAMPLES = 200
_ROUNDING = 1e-4


class UnstatedError(ElferError):
    """An agent does not say how it chooses, and that cannot be made up for."""


def _checked(agent: Agent, chances: Any, masks: Bytes) -> Array:
    chances = np.asarray(chances, np.float64)
    if chances.shape != masks.shape or not (np.isfinite(chances).all() and chances.min() >= 0):
        raise ElferError(
            f"{agent.name} must state probabilities from 0 to 1, in the masks' shape {masks.shape}"
        )
    totals = chances.sum(axis=1, keepdims=True)
    return np.asarray(chances / np.where(totals > 0, totals, 1))


def _speaks_for(agent: Agent, stating: str, *acting: str) -> bool:
    """What a base class states is not true of a subclass that plays in its own way."""
    owners = (vars(each) for each in (agent, *type(agent).__mro__))
    return stating in next(own for own in owners if not own.keys().isdisjoint((stating, *acting)))


def stated_chances(agent: Agent, observations: Bytes, masks: Bytes) -> Array | None:
    """[game, action], or None from an agent that cannot say without its memory, or at all."""
    if isinstance(agent, RecurrentAgent) or not _speaks_for(
        agent, "action_chances", "act", "act_batch"
    ):
        return None
    with blaming(agent.name):
        known = agent.action_chances(observations, masks)
        return None if known is None else _checked(agent, known, masks)


def sampled_chances(agent: Agent, observations: Bytes, masks: Bytes, samples: int) -> Array:
    counts = np.zeros(masks.shape)
    with blaming(agent.name):
        for _ in range(samples):
            counts += certainly(as_actions(agent.act_batch(observations, masks), len(masks)), masks)
    return counts / samples


def remembered_chances(
    agent: RecurrentAgent,
    observations: Bytes,
    masks: Bytes,
    memories: Sequence[Any],
    moves: Sequence[Moves],
) -> tuple[Array, Sequence[Any]]:
    """Also the next memories. Those given stay as they are, since play branches from them."""
    told = {"moves": moves} if agent.wants_moves else {}
    with blaming(agent.name):
        states = _speaks_for(agent, "step_chances", "step", "step_batch")
        if states and (known := agent.step_chances(observations, masks, memories, **told)):
            return _checked(agent, known[0], masks), known[1]
        (first, after), (second, _) = (
            agent.step_batch(observations, masks, [*map(copy.deepcopy, memories)], **told)
            for _ in range(2)
        )
        if not np.array_equal(first, second):
            raise UnstatedError(
                f"{agent.name} has a memory and chooses at random: define step_chances, so that it "
                "states its probabilities"
            )
        return certainly(as_actions(first, len(masks)), masks), after


def legal_only(
    agent: Agent, chances: Array, masks: Bytes, substitutes: Ints | None = None
) -> Array:
    """What is not on a legal action goes to `substitutes` [game], or without them is refused."""
    legal = chances * masks
    stray = 1 - legal.sum(axis=1)
    if substitutes is not None:
        legal[np.arange(len(legal)), substitutes] += stray * (stray > 1e-12)
    elif stray.max() > _ROUNDING:
        raise ElferError(f"{agent.name} plays illegal moves, so it has no exploitability")
    return np.asarray(legal / legal.sum(axis=1, keepdims=True))
