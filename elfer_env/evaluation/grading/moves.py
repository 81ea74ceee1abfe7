"""One move against the best one: how much it loses, and what kind of mistake that is."""

from typing import NamedTuple

import numpy as np

from elfer_env.agents.loading.registry import load_agent
from elfer_env.core.arrays import Observation
from elfer_env.core.cards import CARDS
from elfer_env.core.rng import derive
from elfer_env.evaluation.grading.values import JUDGE, ActionValues, values_of

LAID, HELD, WRONG_ROW = "laid too much", "held too long", "opened the wrong row"
#: A mistake loses this many standard errors, which noise does about once in 700 moves.
_CLEAR = 3
#: A smaller loss may not show in whole percent. It is no mistake, even if it is exact.
_LEAST_LOSS = 0.01
#: A move and the best one are compared on this many times the worlds that chose the best.
_MORE_WORLDS = 4


def best_action(values: ActionValues, observation: Observation) -> int:
    """The judge's own, unless another leads it by more than the noise."""
    if values.exact:
        return int(np.nanargmax(values.values))
    own = load_agent(JUDGE, 0).act(observation)
    leads = {action: np.subtract(*values.gain(action, own)) for action in values.actions.tolist()}
    return max([own, *leads], key=leads.__getitem__)


def kind_of(played: int, best: int, is_row_game: bool = True) -> str:
    """In a row game, each card that fits lengthens another end of a row."""
    if not is_row_game:
        return "guessed too high" if played > best else "guessed too low"
    return HELD if played >= CARDS else LAID if best >= CARDS else WRONG_ROW


def has_better_move(loss: float) -> bool:
    """Whether a review names the best move beside the one that was played."""
    return loss >= _LEAST_LOSS


class GradedMove(NamedTuple):
    played: int
    best: int
    #: They hold both actions, and were not used to choose between them unless they are exact.
    values: ActionValues

    @property
    def loss(self) -> tuple[float, float]:
        """With its standard error. Noise can make it negative."""
        return self.values.gain(self.best, self.played)

    @property
    def is_mistake(self) -> bool:
        loss, error = self.loss
        return loss > _CLEAR * error and has_better_move(loss)


def grade_move(observation: Observation, played: int, worlds: int, seed: int) -> GradedMove:
    """The highest of noisy values is too high, so the best action is scored on new worlds."""
    values = values_of(observation, worlds, derive(seed, "choose"))
    best = best_action(values, observation)
    if values.exact and values.values[played] >= values.values[best]:
        best = played
    if best != played and not values.exact:
        more = _MORE_WORLDS * worlds
        values = values_of(observation, more, derive(seed, "score"), only=(played, best))
    return GradedMove(played, best, values)
