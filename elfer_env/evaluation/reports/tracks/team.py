"""`team`: can a pair find a language, and can it talk with strangers?"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from elfer_env.agents.loading.registry import Factory, Shipped
from elfer_env.agents.mixture import Mixture
from elfer_env.agents.populations import population
from elfer_env.core.arrays import Array
from elfer_env.core.rules import Rules
from elfer_env.evaluation.jobs import Job
from elfer_env.evaluation.reports.entries import Entry, copies_among
from elfer_env.evaluation.reports.tasks import Measured, Task
from elfer_env.evaluation.reports.tracks.base import LEAST_SEEDS
from elfer_env.evaluation.reports.tracks.scoring import RankedTrack
from elfer_env.evaluation.stats import Estimate
from elfer_env.options import Illegal

_RULES = Rules(variant="partners")
SELF, MUTED, CROSS = (Task(name, _RULES, "blocker") for name in ("self", "muted", "cross"))
STRANGERS = [Task(name, _RULES, "blocker") for name in population("strangers", "partners")]


class Team(RankedTrack):
    name = "team"
    about = (
        "A pair's win rate in percent in partners, against a pair of blocker. Self, the score, is "
        "with a copy of the agent, and muted is the same without their calls. Cross is with the "
        "method's other seeds. Those three count single rounds. Strangers counts matches of five "
        "rounds, with partners that were held out from training."
    )
    tasks = (SELF, MUTED, CROSS, *STRANGERS)
    columns = {"score": [SELF], "muted": [MUTED], "cross": [CROSS], "strangers": STRANGERS}
    leading = ("score", "cross", "strangers")
    labels = {"score": SELF.name}
    budget = 10_000_000
    sparring = (*RankedTrack.sparring, *population("regulars", "partners"))
    generalises = has_specialists = False
    rounds = 5
    #: A language often appears late, and all at once.
    pruning_points = (0.6,)

    def rounds_of(self, task: Task) -> int:
        return self.rounds if task in STRANGERS else 1

    def job(
        self, makers: Sequence[Factory], seed: int, task: Task, games: int, illegal: Illegal
    ) -> Job:
        maker, partner = makers[seed], Shipped(task.name) if task in STRANGERS else None
        if task == CROSS:
            return partial(self._with_other_seeds, makers, seed, games, illegal)
        if task == MUTED:
            maker = maker.with_prefixes(["muted"])
        return partial(self._play, maker, partner, task, games, illegal)

    def _with_other_seeds(
        self, makers: Sequence[Factory], seed: int, games: int, illegal: Illegal
    ) -> dict[str, Any]:
        copies = copies_among(makers)
        if len(makers) - len(copies) < LEAST_SEEDS:
            return {"blocks": []}
        others = [make for place, make in enumerate(makers) if place not in {seed, *copies}]
        return self._play(makers[seed], Mixture(others), CROSS, games, illegal)

    def independent(self, task: Task, values: Array) -> Array:
        """In `cross` each seed is half of the others' pairs. These are the jackknife's values."""
        if task != CROSS or (seeds := len(values)) < LEAST_SEEDS:
            return values
        off = values.mean(axis=1, keepdims=True) - values.mean()
        return values + off * seeds / (seeds - 2)  # type: ignore[no-any-return]

    def extra_keys(self, row: Measured, values: Mapping[Task, Array]) -> dict[str, Any]:
        gains = (1 + values[SELF] - values[MUTED]) / 2  # an estimate is of values from 0 to 1
        figure = self.estimate(gains, math.inf)
        return {"worth_of_calls": {k: round(2 * v - 1, 6) for k, v in figure._asdict().items()}}

    def extra_columns(self, row: Mapping[str, Any]) -> dict[str, str]:
        return {"lost when muted": self.shown(Estimate(**row["worth_of_calls"]))}

    def protocol_violations(self, entry: Entry) -> Iterator[str]:
        yield from super().protocol_violations(entry)
        if any(config.get("network") == "listener" for config in entry.configs):
            yield "was given the convention of caller"
