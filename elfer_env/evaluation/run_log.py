"""A run's learning curve and its record, for our trainers and for anybody's training loop."""

import contextlib
import copy
import importlib.util
import platform
import time
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any, Self, Unpack

import tomli_w

from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.loading.registry import (
    AgentLike,
    Factory,
    agent_factory,
    default_opponent,
    load_agent,
)
from elfer_env.agents.loading.trusted import pack_agent
from elfer_env.agents.seats import check_partner
from elfer_env.core.illegal import illegal_policy
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, quoted, require, whole_number
from elfer_env.evaluation.curves import as_png, drawing, plot_curves
from elfer_env.evaluation.exact import best_response
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.files import PathLike, as_csv, as_json, stamp
from elfer_env.options import Illegal, RuleFields
from elfer_env.outputs import claimed
from elfer_env.runs import RUN_VERSION, RunFolder
from elfer_env.solver.tree import check_size
from elfer_env.version import __version__

_OURS = ("steps", "updates", "seconds", "win_rate", "ci95_low", "ci95_high", "mean_penalty")


def as_metrics(values: Mapping[str, Any]) -> dict[str, float]:
    """A user's metrics as numbers, under names that the curve does not use itself."""
    if taken := [name for name in values if name in _OURS]:
        raise ElferError(f"a metric cannot be named {taken[0]!r}: the curve has its own")
    with naming_failures_of("making numbers of the metrics"):
        return {str(name): float(value) for name, value in values.items()}


class Curve:
    """Win rates along a run, always on the same deals."""

    def __init__(
        self,
        rules: Rules,
        against: str,
        opponent: Factory,
        seed: int,
        games: int,
        illegal: Illegal = "raise",
        exact: bool = False,
        partner: Factory | None = None,
    ) -> None:
        if exact:
            check_size(rules)
        check_partner(rules, partner)
        self._partner, self._with = partner, {"eval_partner": partner(0).name} if partner else {}
        self.rules, self.against, self._exact = rules, against, exact
        self.points: list[dict[str, Any]] = []
        self._opponent, self._games, self._illegal = opponent, games, illegal
        # A seed that nobody types, so that the curve never shows the deals of a final evaluation.
        self._seed = derive(seed, "curve")

    def measure(self, agent: AgentLike, progress: Mapping[str, float]) -> dict[str, float]:
        """Add a point. Returns its scores as TensorBoard has them."""
        options = {"games": self._games, "seed": self._seed, "partner": self._partner}
        result = evaluate(agent, self._opponent, self.rules, illegal=self._illegal, **options)  # type: ignore[arg-type]
        scores = {"win_rate": result.win_rate, "mean_penalty": result.mean_penalty}
        if self._illegal == "substitute":
            scores["illegal_rate"] = result.illegal_rate
        if self._exact:
            response = best_response(agent, self.rules, seed=self._seed, illegal=self._illegal)
            scores["exploitability"] = response.exploitability
        self.points.append(
            {**progress, **scores, "ci95_low": result.ci95[0], "ci95_high": result.ci95[1]}
        )
        return {f"eval/{name}": value for name, value in scores.items()}

    def record(self, summary: Mapping[str, Any], libraries: Iterable[str] = ()) -> dict[str, Any]:
        versions = {"elfer-env": __version__, "python": platform.python_version()}
        return {
            **stamp("run", RUN_VERSION),
            **summary,
            "env_version": self.rules.env_version,
            "versions": versions
            | {name: metadata.version(name) for name in (*libraries, "numpy", "numba")},
            "rules": vars(self.rules),
            "eval_against": self.against,
            **self._with,
            "eval_games": self._games,
            "curve": self.points,
        }

    def save(self, folder: RunFolder, record: Mapping[str, Any]) -> None:
        folder.write(folder.RUN, as_json(record))
        header = list({name: None for point in self.points for name in point})
        rows = ([point.get(name, "") for name in header] for point in self.points)
        folder.write(folder.METRICS, as_csv(header, rows))

    def draw(self, folder: RunFolder, label: str) -> None:
        with drawing(folder.path / folder.CURVE):
            folder.write(folder.CURVE, as_png(plot_curves({label: [self.record({})]})))


class RunLog:
    """Writes a run folder for a training loop of your own. Use it in a `with` block.

    The run is finished when the block ends without an error. Its agent is the last one that was
    measured. That is stored as a pickle, so name the folder `trusted:FOLDER` to load it.

    Args:
        out: A new or empty folder.
        method: Its name in a report. Runs with the same method and `settings` are that row's seeds.
        seed: The run's own seed.
        rules: The game that it trains on; by default `classic` with four players.
        settings: Whatever else describes the run, as TOML can hold it.
        against: The learning curve's opponent; by default `blocker`, or `counter` in `ratefix`.
        partner: In `partners`, its partner on that curve; by default a copy of the agent.
        games: Rounds for each point of the curve.
        illegal: `raise` stops at an illegal move. `substitute` plays a legal one instead, and
            counts it.
        exact: Also measure the exact exploitability, on a deck that the solver takes.
        **rule_fields: The arguments of `Rules`, in place of `rules`.

    Raises:
        ElferError: If an argument is not valid, or the folder is not empty.
    """

    def __init__(
        self,
        out: PathLike,
        method: str,
        seed: int,
        rules: Rules | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        against: AgentLike | None = None,
        partner: AgentLike | None = None,
        games: int = 1000,
        illegal: Illegal = "raise",
        exact: bool = False,
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        require("matplotlib")
        rules, seed = rules_from(rules, rule_fields, RunLog), whole_number("seed", seed)
        opponent = agent_factory(default_opponent(rules) if against is None else against)
        self._folder = RunFolder(out)
        self.path = self._folder.path
        self._curve = Curve(
            rules,
            opponent(0).name,
            opponent,
            seed,
            whole_number("games", games, 1),
            illegal_policy(illegal),
            exact,
            None if partner is None else agent_factory(partner),
        )
        self._summary: dict[str, Any] = {"algo": str(method), "method": str(method), "seed": seed}
        given = {
            key: value
            for key, value in (settings or {}).items()
            if value is not None and key not in ("seed", "out")
        }
        config = {"version": 1, "method": str(method), "seed": seed, **vars(rules)}
        try:
            self._config = tomli_w.dumps(config | {"settings": given})
        except TypeError as error:
            raise ElferError(f"settings must be numbers, text, lists or dicts: {error}") from None
        self._stack: contextlib.ExitStack | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.enter_context(claimed(self.path, "give each run a new folder"))
            stack.callback(self._folder.close)
            self._folder.write(self._folder.CONFIG, self._config)
            self._stack, self._started = stack.pop_all(), time.monotonic()
        return self

    def measure(self, agent: AgentLike, steps: int, **metrics: float) -> float:
        """Add a point to the learning curve, and store the agent. Returns its win rate.

        Args:
            agent: Anything that `load_agent` takes.
            steps: The decisions that it has trained on so far. They must rise from call to call.
            **metrics: Numbers of your own, for `metrics.csv` and TensorBoard.
        """
        if self._stack is None:
            raise ElferError("use a RunLog in a with block")
        points, own = self._curve.points, as_metrics(metrics)
        decisions = whole_number("steps", steps)
        if points and decisions <= points[-1]["steps"]:
            raise ElferError(f"steps must rise, and {quoted(steps)} follows {points[-1]['steps']}")
        progress = {"steps": decisions, "seconds": time.monotonic() - self._started}
        began, agent = time.monotonic(), load_agent(agent)
        with naming_failures_of(f"pickling {agent.name}"):
            packed = pack_agent(agent)
        # A copy, because an evaluation reseeds its agent.
        scores = self._curve.measure(copy.deepcopy(agent), progress)
        points[-1] |= own
        self._summary |= progress
        self._folder.write(self._folder.AGENT, packed)
        self._save(finished=False)
        if importlib.util.find_spec("torch") and importlib.util.find_spec("tensorboard"):
            self._folder.log(steps, scores | own)
        self._started += time.monotonic() - began  # the clock is for the training alone
        return float(points[-1]["win_rate"])

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        stack, self._stack = self._stack, None
        with stack or contextlib.nullcontext():
            if error is None:
                if not self._curve.points:
                    raise ElferError(f"{self.path} has no agent: call measure at least once")
                self._save(finished=True)
                self._curve.draw(self._folder, self._summary["method"])

    def _save(self, finished: bool) -> None:
        self._curve.save(self._folder, self._curve.record(self._summary | {"finished": finished}))
