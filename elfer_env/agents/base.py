"""What every agent is: an observation goes in, an action comes out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elfer_env.core import observation as rows
from elfer_env.core import ratefix
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import ACTIONS
from elfer_env.core.chance import generator
from elfer_env.core.refusals import as_action
from elfer_env.core.rules import ROW_GAMES, VARIANTS, Rules
from elfer_env.errors import ElferError

#: Follows the name of an agent that sees hidden cards, wherever it is listed.
PEEKS = " (sees every hand)"

_ROW_SHAPE = (rows.OBSERVATION.size, ACTIONS)


class Agent:
    """Override `act`, or `act_batch` for speed; the other then follows."""

    #: By default the name of the class.
    name = "agent"
    #: The games that it can play.
    variants: tuple[str, ...] = tuple(VARIANTS)
    #: True for `clairvoyant` alone, which the arena hands the full state.
    sees_hidden_cards = False

    def __init_subclass__(cls) -> None:
        if cls.name == Agent.name or cls.name in (base.__name__ for base in cls.__mro__):
            cls.name = cls.__name__

    def __init__(self, seed: int | None = None) -> None:
        self.seed(seed)

    def seed(self, seed: int | None) -> None:
        """Restart the agent's own random generator, `self.rng`."""
        self.rng = np.random.default_rng(generator(seed, "agent"))

    def act(self, observation: Mapping[str, Any]) -> int:
        """The action for one dict of `observation` and `action_mask`."""
        if type(self).act_batch is Agent.act_batch:
            raise NotImplementedError(f"{type(self).__name__} must define act or act_batch")
        return int(self.act_batch(*as_batch(observation))[0])

    def act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        """Actions [game] for observations [game, size] and masks [game, action]."""
        pairs = zip(observations, action_masks, strict=True)
        actions = [self.act({"observation": seen, "action_mask": mask}) for seen, mask in pairs]
        return np.array([as_action(action) for action in actions], np.int64)

    def action_chances(self, observations: Bytes, action_masks: Bytes) -> Array | None:
        """[game, action]: exactly how `act_batch` chooses, or None if the agent cannot say."""
        return None

    def win_chances(self, observations: Bytes, action_masks: Bytes) -> Array | None:
        """[game]: the agent's estimate that it wins from a decision, or None if it has none."""
        return None

    def check_rules(self, rules: Rules) -> None:
        """Raise if the agent cannot play under these rules."""
        self._check_variant(rules.variant)

    def _check_variant(self, variant: str) -> None:
        if variant not in self.variants:
            raise ElferError(
                f"{self.name} cannot play {variant}; it plays {', '.join(self.variants)}"
            )

    def checked(self, observations: Any, action_masks: Any) -> tuple[Bytes, Bytes]:
        """A batch as compiled code needs it, for that has no bounds checks."""
        seen = np.ascontiguousarray(observations, np.int8)
        masks = np.ascontiguousarray(action_masks, np.int8)
        if seen.ndim == masks.ndim == 2 and len(seen) == len(masks):
            if seen.shape[1] == ratefix.OBSERVATION.size:
                self._check_variant("ratefix")
                return seen, masks
            if (seen.shape[1], masks.shape[1]) == _ROW_SHAPE:
                if self.variants == ("ratefix",):
                    self._check_variant("the row games")
                return seen, masks
        raise ElferError(
            f"{self.name} expects observations [game, {_ROW_SHAPE[0]}] and masks "
            f"[game, {ACTIONS}], not shapes {seen.shape} and {masks.shape}"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class CompiledAgent(Agent):
    """An agent for the row games whose generator compiled code can use."""

    variants = ROW_GAMES

    def seed(self, seed: int | None) -> None:
        self._rng = generator(seed, "agent")


def certainly(actions: Ints, masks: Bytes) -> Array:
    """The `action_chances` of an agent that leaves nothing to chance."""
    return np.eye(masks.shape[1])[actions]


def as_batch(observation: Mapping[str, Any]) -> tuple[Bytes, Bytes]:
    """One observation as a batch of one."""
    try:
        seen, mask = observation["observation"], observation["action_mask"]
    except (KeyError, IndexError, TypeError):
        raise ElferError('an agent takes a dict of "observation" and "action_mask"') from None
    return np.asarray(seen)[None], np.asarray(mask)[None]


def off_turn(name: str) -> ElferError:
    return ElferError(f"{name} was asked to act with an empty mask: off turn, or after the end")
