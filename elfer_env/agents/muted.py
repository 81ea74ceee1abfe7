"""`muted:AGENT`, which shows what an agent's calls are worth."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from elfer_env.agents.action_probs import stated_probs, stated_step_probs
from elfer_env.agents.asking import actions_of, steps_of
from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.overrides import overrides
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import SILENT, WITH_CALLS
from elfer_env.core.matches import SCORE_SIZE
from elfer_env.core.partners.compact import FIRST_CALL, WHOLE
from elfer_env.core.rules import Rules

_AS_THE_AGENT = (
    *("variants", "is_slow", "sees_hidden_cards"),
    *("wants_moves", "resets_each_round", "_sees_forced_moves"),
)


def _silence(observations: Bytes, masks: Bytes) -> tuple[int, Array]:
    """The action that makes no call in their encoding, and [game] whether a call is due."""
    masks = np.asarray(masks)
    if np.shape(observations)[1] in (WHOLE.size, WHOLE.size + SCORE_SIZE):
        return FIRST_CALL, masks[:, FIRST_CALL] != 0
    if masks.shape[1] == WITH_CALLS:
        return SILENT, masks[:, SILENT] != 0
    return SILENT, np.zeros(len(masks), bool)


def _silenced(actions: Ints, observations: Bytes, masks: Bytes) -> Ints:
    silent, is_call = _silence(observations, masks)
    return np.where(is_call, silent, actions)


def _silenced_probs(probs: Array, observations: Bytes, masks: Bytes) -> Array:
    silent, is_call = _silence(observations, masks)
    return np.where(is_call[:, None], np.arange(probs.shape[1]) == silent, probs)


class _Muted(Agent):
    def __init__(self, agent: Agent) -> None:
        self.agent, self.name = agent, f"muted:{agent.name}"
        vars(self).update({name: getattr(agent, name, False) for name in _AS_THE_AGENT})

    def seed(self, seed: int | None) -> None:
        self.agent.seed(seed)

    def check_rules(self, rules: Rules) -> None:
        is_own = self.name == f"muted:{self.agent.name}"
        self.agent.check_rules(rules)  # from which `pretrained` takes its name
        self.name = f"muted:{self.agent.name}" if is_own else self.name

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        actions = actions_of(self.agent, observations, action_masks)
        return _silenced(actions, observations, action_masks)

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array | None:
        probs = stated_probs(self.agent, observations, action_masks)
        return None if probs is None else _silenced_probs(probs, observations, action_masks)

    @property
    def _is_deaf(self) -> bool:
        return self.agent._is_deaf

    def identity(self) -> str | None:
        stated = self.agent.identity()
        return None if stated is None else f"muted:{stated}"

    def _has_written_features(self) -> bool:
        return self.agent._has_written_features()

    def _usage(self) -> Counter[str]:
        return self.agent._usage()

    def _with_substitutes(self) -> Agent:
        return type(self)(self.agent._with_substitutes())


class _RecurrentMuted(RecurrentAgent, _Muted):
    agent: RecurrentAgent

    def initial_memory(self) -> Any:
        return self.agent.initial_memory()

    def _memory_at(self, seat: int | None) -> Any:
        if overrides(self, _RecurrentMuted, "initial_memory"):
            return self.initial_memory()
        return self.agent._memory_at(seat)

    def _step_batch(
        self, observations: Bytes, action_masks: Bytes, memories: Sequence[Any], moves: Any = ()
    ) -> tuple[Ints, Sequence[Any]]:
        actions, after = steps_of(self.agent, observations, action_masks, memories, moves)
        return _silenced(actions, observations, action_masks), after

    def step_probs(
        self, observations: Bytes, action_masks: Bytes, memories: Sequence[Any], moves: Any = ()
    ) -> tuple[Array, Sequence[Any]] | None:
        known = stated_step_probs(self.agent, observations, action_masks, memories, moves)
        return known and (_silenced_probs(known[0], observations, action_masks), known[1])


def muted_agent(make: Callable[..., Agent], **options: Any) -> Agent:
    """Each of its calls is replaced by silence. It still hears those of the others."""
    agent = make(**options)
    return (_RecurrentMuted if isinstance(agent, RecurrentAgent) else _Muted)(agent)
