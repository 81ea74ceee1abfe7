"""What the search agents share: a budget, and one search for each decision."""

from typing import Self, TypeAlias

import numpy as np

from elfer_env.agents.base import CompiledAgent, muted, off_turn
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import SILENT
from elfer_env.core.rows.resampling import Position
from elfer_env.errors import ElferError, whole_number

MAX_BUDGET = 100_000

#: The best action, and the share of its rollouts that were won.
Verdict: TypeAlias = tuple[int, float]

#: The three games that a search works in: what the seat knows, a whole world, and a rollout in it.
KNOWN, WORLD, TRIAL = range(3)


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

    def checked(self, observations: Bytes, action_masks: Bytes) -> tuple[Bytes, Bytes]:
        observations, masks = super().checked(observations, action_masks)
        return observations, muted(masks)

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        observations, masks = self.checked(observations, action_masks)
        actions: Ints = masks.argmax(axis=1)
        for game in np.flatnonzero(masks.sum(axis=1) != 1):
            actions[game] = self._decide(observations[game], masks[game])[0]
        return actions

    def win_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        pairs = zip(*self.checked(observations, action_masks), strict=True)
        return np.array([self._decide(seen, mask)[1] for seen, mask in pairs])

    def _decide(self, seen: Bytes, mask: Bytes) -> Verdict:
        raise NotImplementedError

    def _position(self, seen: Bytes, mask: Bytes) -> Position:
        actions = np.flatnonzero(mask)
        if len(actions) == 0:
            raise off_turn(self.name)
        position = Position(seen)
        if actions.tolist() != [each for each in position.legal_actions() if each <= SILENT]:
            raise ElferError(f"{self.name} was given a mask that does not fit the observation")
        return position
