"""The values that tuning tries for a setting, and how Optuna picks among them."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import optuna
from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter, model_validator

from elfer_env.core.rng import derive
from elfer_env.errors import ElferError, plain_name
from elfer_env.settings import Count, Flag, Number, OneOrMore, Settings

#: The first trials are drawn at random, and the later ones by TPE.
RANDOM_TRIALS = 8
#: A value is at the edge within this share of its range, which then grows by the second share.
_EDGE, _GROWTH = 0.1, 0.25


def is_range(value: Any) -> bool:
    keys = map(plain_name, value) if isinstance(value, dict) else ()
    return not {"low", "high", "choices"}.isdisjoint(keys)


def _as_read(value: Any) -> Any:
    """What a setting would make of a value, as far as that does not depend on the setting."""
    for kind in (Count, Number, Flag) if isinstance(value, str) else ():
        with contextlib.suppress(ValueError):
            return TypeAdapter(kind).validate_python(value)
    return plain_name(value) if isinstance(value, str) else value


_End = Annotated[Number, BeforeValidator(_as_read)]


class Range(Settings):
    """Numbers from `low` to `high`, or else `choices`."""

    low: _End = 0
    high: _End = 0
    log: Flag = False
    #: Your own best guess. If every range has one, they are the first trial.
    first: bool | int | FiniteFloat | str | None = None
    choices: Annotated[list[bool | int | FiniteFloat | str], OneOrMore] = Field([], max_length=100)
    #: Set from the setting's type, since TOML's `0` and `1` say nothing about it.
    whole: Flag = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        is_span = {"low", "high"} <= self.model_fields_set
        if is_span == bool(self.choices):
            raise ElferError("a range has either low and high, or choices")
        if is_span and (self.low >= self.high or (self.log and self.low <= 0)):
            raise ElferError("low must be below high, and above 0 with log")
        if self.first is not None and self.guess is None:
            raise ElferError("first must be within its range")
        return self

    @property
    def guess(self) -> Any:
        """`first` as one of the range's values, however it was spelt, or None."""
        first = _as_read(self.first)
        if self.choices:
            return next((each for each in self.choices if _as_read(each) == first), None)
        is_inside = isinstance(first, int | float) and self.low <= first <= self.high
        return (round(first) if self.whole else first) if is_inside else None

    @property
    def ends(self) -> list[Any]:
        """Values that are valid if all are."""
        return self.choices or [round(x) if self.whole else x for x in (self.low, self.high)]

    def to_dict(self) -> dict[str, Any]:
        if self.choices:
            return {"choices": self.choices}
        return {"low": self.ends[0], "high": self.ends[1], "log": self.log}

    def rounded(self, value: Any) -> Any:
        if self.choices:
            return value
        short = min(max(self._short(value), self.low), self.high)
        return round(short) if self.whole else short

    def _short(self, value: float) -> float:
        """To three digits, so that a recipe is easy to read, or more if the range is narrow."""
        scale = min(abs(value) or math.inf, self.high - self.low)
        return round(value, 2 - math.floor(math.log10(scale)))

    def distribution(self) -> optuna.distributions.BaseDistribution:
        kinds = optuna.distributions
        if self.choices:
            return kinds.CategoricalDistribution(self.choices)
        kind = kinds.IntDistribution if self.whole else kinds.FloatDistribution
        return kind(**self.to_dict())

    def around(self, best: Any) -> Self:
        """This range, or a wider one if the best value is at its edge."""
        if self.choices:
            return self
        low, high, value = (math.log(x) if self.log else x for x in (self.low, self.high, best))
        edge, growth = _EDGE * (high - low), _GROWTH * (high - low)
        if low + edge < value < high - edge:
            return self
        name, end = ("low", low - growth) if value <= low + edge else ("high", high + growth)
        end = self._short(math.exp(end) if self.log else end)
        outward = math.floor if name == "low" else math.ceil
        return self.model_copy(update={name: outward(end) if self.whole else end})


class Trial(Settings):
    """One run with some settings. It has no score if it was pruned or failed."""

    number: Count
    settings: dict[str, bool | int | float | str]
    score: float | None = None
    #: Its scores at the pruning points that it reached.
    early: list[float] = []
    #: If it was among the best: its scores with more seeds. None is a run that failed.
    repeats: list[float | None] = []
    steps: Count = 0
    seconds: float = 0
    error: str | None = None


def suggestions(
    ranges: Mapping[str, Range], trials: Sequence[Trial], count: int, lower_is_better: bool
) -> list[dict[str, Any]]:
    """Settings for the next trials. The same arguments give the same ones, as a resume needs."""
    distributions = {name: each.distribution() for name, each in ranges.items()}
    verbosity, states = optuna.logging.get_verbosity(), optuna.trial.TrialState
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        seed = derive(len(trials), "suggestions") % 2**32
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed),
            direction="minimize" if lower_is_better else "maximize",
        )
        study.add_trials(
            optuna.trial.create_trial(
                state=states.PRUNED if each.score is None else states.COMPLETE,
                value=each.score,
                params=each.settings,
                distributions=distributions,
                intermediate_values=dict(enumerate(each.early)),
            )
            for each in trials
        )
        asked = [study.ask(distributions).params for _ in range(count)]
    finally:
        optuna.logging.set_verbosity(verbosity)
    found = [{name: ranges[name].rounded(each[name]) for name in ranges} for each in asked]
    if not trials and all(each.first is not None for each in ranges.values()):
        found[0] = {name: each.guess for name, each in ranges.items()}
    return found
