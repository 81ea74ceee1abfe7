"""Short rules that the tracks' learners have to beat. `benchmarks/heuristics.py` tuned them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from elfer_env.agents.base import Agent, RecurrentAgent, off_turn, one_hot
from elfer_env.agents.scripted import expected_totals
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.encoding import compacted
from elfer_env.core.ratefix.observation import GUESSES, PLAYERS
from elfer_env.core.rows.compact import SLOT, SLOTS, WHOLE
from elfer_env.core.rows.family import ROWS
from elfer_env.core.variants import ROW_GAMES
from elfer_env.solver.guesses import total_probs, trick_probs


class _Heuristic(Agent):
    def checked(self, observations: Any, action_masks: Any) -> tuple[Bytes, Bytes]:
        observations, masks = super().checked(observations, action_masks)
        if not masks.any(axis=1).all():
            raise off_turn(self.name)
        return observations, masks


class StallerAgent(_Heuristic):
    """Scores each card by what lies behind it, and likes moves that open nothing to the others."""

    name = "staller"
    variants = ROW_GAMES
    #: For the columns of a card in the compact encoding, and for ending the turn.
    WEIGHTS = {
        "next_held": 0.0,
        "own": 0.0,
        "needed": 2.0,
        "needs_any": 0.0,
        "needed_of_most": 0.0,
        "beyond_own": -1.0,
        "opens": 0.0,
        "starts_row": 0.0,
    }
    STOP = 20.0

    def act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        observations, masks = self.checked(observations, action_masks)
        compact = compacted(ROWS, observations, 1 + SLOTS)
        cards = compact.observations[:, : SLOTS * SLOT.size].reshape(len(masks), SLOTS, SLOT.size)
        scores = sum(weight * cards[..., getattr(SLOT, k)] for k, weight in self.WEIGHTS.items())
        stop = np.where(compact.observations[:, WHOLE.can_finish], -1e9, self.STOP)
        scores = np.where(compact.masks(masks), np.column_stack([stop, scores]), -np.inf)
        return compact.plain(scores.argmax(axis=1))

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        return one_hot(self.act_batch(observations, action_masks), action_masks)


class SpreaderAgent(_Heuristic):
    """In ratefix, guesses evenly within a fixed share of the total's standard deviation."""

    name = "spreader"
    variants = ("ratefix",)
    REACH = 0.67

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        observations, masks = self.checked(observations, action_masks)
        off = abs(np.arange(masks.shape[1]) - expected_totals(observations)[:, None])
        deviation = np.sqrt((total_probs(observations) * off**2).sum(axis=1, keepdims=True))
        # A guess at the edge counts with the part of it that lies inside.
        weights = np.clip(self.REACH * deviation + 0.5 - off, 1e-12, 1) * masks
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        sums = self.action_probs(observations, action_masks).cumsum(axis=1)
        return np.asarray((sums > self.rng.random((len(sums), 1)) * sums[:, -1:]).argmax(axis=1))


class ResponderAgent(_Heuristic, RecurrentAgent):
    """In ratefix, best-responds to the others' past guesses, as fictitious play does.

    It counts them by their distance from the expected total. A guess also counts a little for its
    neighbours, and old ones fade.
    """

    name = "responder"
    variants = ("ratefix",)
    BLUR, DECAY, PRIOR, PRIOR_SPREAD = 0.7, 0.95, 1.0, 3.0
    _OFFSETS = np.arange(-20, 21)

    def initial_memory(self) -> Array:
        """The counts, and then the rounded expected total of the last trick."""
        prior = special.softmax(-0.5 * (self._OFFSETS / self.PRIOR_SPREAD) ** 2)
        return np.append(self.PRIOR * prior, 0)

    def step_batch(
        self, observations: Bytes, action_masks: Bytes, memories: Sequence[Any], moves: Any = ()
    ) -> tuple[Ints, Sequence[Any]]:
        seen, masks = self.checked(observations, action_masks)
        counts, last = np.split(np.array(memories), [-1], axis=1)
        guesses = seen[:, GUESSES + 1 : GUESSES + seen.item(0, PLAYERS), None]
        bells = special.softmax(
            -0.5 * ((last[:, None] + self._OFFSETS - guesses) / self.BLUR) ** 2, 2
        )
        counts = self.DECAY * counts + (bells * (guesses > 0)).sum(axis=1)
        middle = np.floor(expected_totals(seen) + 0.5).astype(np.int64)[:, None]
        others = np.zeros(masks.shape)
        places = (middle + self._OFFSETS).clip(0, masks.shape[1] - 1)
        np.put_along_axis(others, places, counts, axis=1)
        others /= others.sum(axis=1, keepdims=True)
        chances = trick_probs(seen, np.repeat(others[:, None], guesses.shape[1], axis=1))
        return np.where(masks, chances, -1).argmax(axis=1), [*np.hstack([counts, middle])]
