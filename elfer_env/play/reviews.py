"""Reviews that are computed in the background, for as long as a page asks for them."""

import contextlib
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import CancelledError
from typing import Any

from elfer_env.core.game import Game
from elfer_env.evaluation.grading.reviews import review
from elfer_env.evaluation.results import Review, ReviewedSeat

#: How many reviews are kept, and how many are computed at a time.
_KEPT, _AT_ONCE = 100, 2
#: A review that nobody has asked for in this long is given up.
_PATIENCE_SECONDS = 3


class _Job(threading.Thread):
    def __init__(self, game: Game, worlds: int) -> None:
        super().__init__(daemon=True)
        self.game, self.worlds, self.progress, self.asked = game, worlds, 0.0, time.monotonic()
        self.result: Review | None = None
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            with contextlib.suppress(CancelledError):
                self.result = review(self.game, worlds=self.worlds, progress=self._report)
        except Exception as error:
            self.error = error

    def _report(self, progress: float) -> None:
        self.progress = progress
        if time.monotonic() - self.asked > _PATIENCE_SECONDS:
            raise CancelledError


def _for_the_page(game: Game, seat: ReviewedSeat) -> dict[str, Any]:
    """The page has its own words, so it gets actions and the numbers of the worst moves."""
    parse = game.rules.family.parse_action
    decisions = [
        {**each, "played": parse(each["played"]), "best": parse(each["best"])}
        for each in seat["decisions"]
    ]
    mistakes = {each["move"]: each["loss"] for each in seat["decisions"] if each["mistake"]}
    worst = sorted(mistakes, key=lambda move: -mistakes[move])[: len(seat["worst"])]
    return {**seat, "decisions": decisions, "worst": worst}


class Reviews:
    def __init__(self, worlds: int) -> None:
        self._worlds, self._lock = worlds, threading.Lock()
        self._jobs: OrderedDict[Hashable, _Job] = OrderedDict()

    def ask(self, key: Hashable, game: Game, seat: int | None) -> dict[str, Any]:
        """The `progress`, and once it is done the `seats`: all, or the one that is named."""
        with self._lock:
            job = self._jobs.pop(key, None)
            if job and job.error:
                raise job.error
            if not (job and (job.is_alive() or job.result)):
                if sum(each.is_alive() for each in self._jobs.values()) >= _AT_ONCE:
                    return {"progress": 0, "seats": None}
                (job := _Job(game, self._worlds)).start()
            self._jobs[key], job.asked = job, time.monotonic()
            if len(self._jobs) > _KEPT:
                self._jobs.popitem(last=False)
        if job.result is None:
            return {"progress": job.progress, "seats": None}
        shown = [each for each in job.result["seats"] if seat in (None, each["seat"])]
        return {"progress": 1, "seats": [_for_the_page(game, each) for each in shown]}
