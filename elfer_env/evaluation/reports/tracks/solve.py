"""`solve`: how near to an equilibrium on a fixed budget?"""

import copy
import math
from collections.abc import Sequence
from typing import Any

from elfer_env.agents.action_probs import UnstatedError
from elfer_env.agents.base import Agent
from elfer_env.agents.loading.registry import Factory
from elfer_env.agents.network import PolicyAgent
from elfer_env.core.rules import Rules
from elfer_env.errors import warn
from elfer_env.evaluation.exact import LADDER, best_guesses, best_response
from elfer_env.evaluation.reports.tasks import Task
from elfer_env.evaluation.reports.tracks.base import SEED, TUNING
from elfer_env.evaluation.reports.tracks.scoring import RankedTrack
from elfer_env.options import Illegal

_TASKS = [
    *(Task(name, LADDER[name]) for name in ("small", "medium", "large", "huge")),
    Task("ratefix", Rules(3, "ratefix")),
]
#: A way to play that is this far behind after that many games is not measured further. The gain
#: of each trick is exact, so the luck of those games moves their mean by far less.
_HOPELESS, _PILOT = 0.1, 300


def exploitability(
    agent: Agent, rules: Rules, games: int, illegal: Illegal = "raise", seed: int = SEED
) -> float:
    """A policy network may mean to sample or to take its likeliest action, so the lower counts."""
    ways = [agent]
    if isinstance(agent, PolicyAgent) and agent.temperature == 0 and not agent.gives_q_values:
        ways.append(sampling := copy.copy(agent))
        sampling.temperature = 1.0
    if rules.is_row_game:
        responses = (best_response(way, rules, seed=seed, illegal=illegal) for way in ways)
        return min(response.exploitability for response in responses)
    if len(ways) > 1 and games > _PILOT:
        gains = [best_guesses(way, rules, games=_PILOT, seed=seed).gain for way in ways]
        ways = [way for way, gain in zip(ways, gains, strict=True) if gain < min(gains) + _HOPELESS]
    return max(min(best_guesses(way, rules, games=games, seed=seed).gain for way in ways), 0.0)


class Solve(RankedTrack):
    name = "solve"
    about = (
        "Exact exploitability, multiplied by 1,000: what the best possible opponent gains against "
        "the agent, so lower is better. It is given for four small decks, and for one trick of "
        "ratefix with three players. The column decks is the mean of the four, and the score is "
        "that of all five."
    )
    tasks = _TASKS
    columns = {"score": _TASKS, "decks": _TASKS[:-1]} | {task.name: [task] for task in _TASKS}
    leading = ("decks", "ratefix")
    budget = 250_000
    generalises = False
    lower_is_better = True
    scale, unit = 1000, "exploitability (thousandths; lower is better)"
    pruning_points = ()  # exploitability does not fall steadily

    def validation_game(self, rules: Rules) -> Rules:
        """A deck's figure is over all of its deals, so one other deck stands in for all four."""
        return Rules(2, colours=1, numbers=(7, 17), hand_size=4) if rules.is_row_game else rules

    def validate(self, agent: Agent, rules: Rules, effort: float) -> float:
        return exploitability(agent, rules, int(300 * effort), seed=TUNING)

    def deals(self, tasks: Sequence[Task], games: int) -> float:
        return math.inf  # the figures are exact, and only the seeds differ

    def measure(self, maker: Factory, task: Task, games: int, illegal: Illegal) -> dict[str, Any]:
        try:
            value = exploitability(maker(SEED), task.rules, games, illegal)
        except UnstatedError as error:
            warn(f"{task.name} is left out: {error}")
            return {"blocks": []}
        return {"blocks": [value] * 2}  # as two blocks alike, it has no luck of the deal
