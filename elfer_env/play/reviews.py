"""Reviews that are computed in the background. Those that were asked for last go first."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from elfer_env.core.game import Game
from elfer_env.evaluation.grading.moves import has_better_move
from elfer_env.evaluation.grading.reviews import review
from elfer_env.evaluation.results import Review, ReviewedSeat

#: How many reviews are kept, and how many are computed at a time. The others wait where they are.
_KEPT, _AT_ONCE = 100, 2


@dataclass(eq=False)
class _Job:
    progress: float = 0.0
    result: Review | None = None
    error: Exception | None = None


def _for_the_page(game: Game, seat: ReviewedSeat) -> dict[str, Any]:
    """The page has its own words, so it gets actions and the numbers of the worst moves."""
    parse = game.rules.family.parse_action
    decisions = [
        {**each, "played": parse(each["played"]), "best": parse(each["best"])}
        | {"has_better": has_better_move(each["loss"])}
        for each in seat["decisions"]
    ]
    mistakes = {each["move"]: each["loss"] for each in seat["decisions"] if each["mistake"]}
    worst = sorted(mistakes, key=lambda move: -mistakes[move])[: len(seat["worst"])]
    return {**seat, "decisions": decisions, "worst": worst}


class Reviews:
    def __init__(self, worlds: int) -> None:
        self._worlds, self._changed = worlds, threading.Condition()
        self._jobs: OrderedDict[Hashable, _Job] = OrderedDict()

    def _run(self, job: _Job, game: Game) -> None:
        def wait_for_turn(progress: float) -> None:
            job.progress = progress
            with self._changed:
                while job in (open_jobs := self._open()) and job not in open_jobs[-_AT_ONCE:]:
                    self._changed.wait()
            if job not in open_jobs:
                raise CancelledError

        try:
            with contextlib.suppress(CancelledError):
                job.result = review(game, worlds=self._worlds, progress=wait_for_turn)
        except Exception as error:
            job.error = error
        with self._changed:
            self._changed.notify_all()

    def _open(self) -> list[_Job]:
        return [job for job in self._jobs.values() if not (job.result or job.error)]

    def ask(self, key: Hashable, game: Game, seat: int | None) -> dict[str, Any]:
        """The `progress`, and once it is done the `seats`: all, or the one that is named."""
        with self._changed:
            job = self._jobs.pop(key, None)
            if job and job.error:
                raise job.error
            if job is None:
                threading.Thread(target=self._run, args=(job := _Job(), game), daemon=True).start()
            self._jobs[key] = job
            if len(self._jobs) > _KEPT:
                self._jobs.popitem(last=False)
            self._changed.notify_all()
        if job.result is None:
            return {"progress": job.progress, "seats": None}
        shown = [each for each in job.result["seats"] if seat in (None, each["seat"])]
        return {"progress": 1, "seats": [_for_the_page(game, each) for each in shown]}
