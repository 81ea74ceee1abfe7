"""What every trainer shares: the budget, the learning curve, and what goes into the run folder."""

import math
import platform
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any

from elfer_env.agents.fingerprint import fingerprint
from elfer_env.agents.weights import CUSTOM, Weights
from elfer_env.core.chance import derive
from elfer_env.errors import ElferError, warn
from elfer_env.evaluation.curves import as_png, plot_curves
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.evaluation.parts import UNNOTED, check_identities
from elfer_env.files import MAX_STORED_BYTES, about, as_csv, as_json, read_bytes, stamp
from elfer_env.runs import RUN_VERSION, RunFolder
from elfer_env.training import checkpoint, ranks
from elfer_env.training.checkpoint import Learner, Progress
from elfer_env.training.networks import TorchAgent, architecture_of, arrays_of
from elfer_env.training.recipe import Recipe
from elfer_env.version import __version__

#: Gets the share of the budget that is spent, and a line of status.
Reporter = Callable[[float, str], None]


class DivergedError(ElferError):
    """The loss or the weights stopped being finite."""


class Run:
    """A trainer calls `restore` and `begin`, then `after_update` until `is_done`.

    Only rank 0 touches files.
    """

    def __init__(self, recipe: Recipe, folder: RunFolder, report: Reporter) -> None:
        self.config, self.agents, self.folder = recipe.config, recipe.agents, folder
        self.device, self.progress = ranks.own_device(self.config.device), Progress()
        self._leads, self._report = ranks.rank() == 0, report
        self._rules, self._against = self.config.tables()[0], next(iter(self.agents))
        self._identities = recipe.identities
        self._curve: list[dict[str, Any]] = []
        if not folder.has(folder.CONFIG):  # at once, so that a resume knows what was asked
            self._save_config()

    @property
    def spent(self) -> float:
        """The share of the budget that is used up."""
        by_steps = self.progress.steps / (self.config.steps or math.inf)
        return min(
            1.0, max(by_steps, self.progress.seconds / 60 / (self.config.minutes or math.inf))
        )

    @property
    def is_done(self) -> bool:
        return self.spent >= 1

    def learning_rate(self) -> float:
        return self.config.learning_rate * (1 - self.spent)

    def entropy(self) -> float:
        return self.config.entropy + (self.config.final_entropy - self.config.entropy) * self.spent

    def restore(self, learner: Learner) -> None:
        """Go on from the checkpoint if there is one. Every rank gets rank 0's learner."""
        folder, path = self.folder, self.folder.path / self.folder.CHECKPOINT
        self._learner, self._network = learner, learner.modules["network"]
        if architecture_of(self._network).network == CUSTOM:
            self._identities["the network"] = fingerprint(
                [type(self._network), repr(self._network)]
            )
        before = folder.record() if self._leads and folder.has(folder.RUN) else {}
        if before.get("updates"):
            self._check_unchanged(before)
        with about(path):
            if self._leads and folder.has(folder.CHECKPOINT):
                self.progress = checkpoint.restore(learner, read_bytes(path, MAX_STORED_BYTES))
            elif before.get("updates"):
                raise ElferError("is missing, so the run cannot resume; --init takes its weights")
            if ranks.count() > 1:
                self.progress = checkpoint.restore(learner, ranks.from_first(self._checkpoint()))
        if self._leads and self.progress.updates:
            self._curve = [p for p in folder.record()["curve"] if p["steps"] <= self.progress.steps]

    def _check_unchanged(self, before: Mapping[str, Any]) -> None:
        if "identities" in before:
            check_identities(self.folder.path, before["identities"], self._identities)
        elif self._identities:
            warn(UNNOTED.format(self.folder.path, " or ".join(self._identities)))

    def begin(self) -> None:
        """Start the clock."""
        if self._leads:
            self._save_config()
            self.folder.log(self.progress.steps + bool(self._curve), {})
            if not self._curve:
                self._measure({})
            self._save()
        self._clock = time.monotonic()

    def after_update(self, steps: int, metrics: Mapping[str, float]) -> None:
        is_finite = all(map(math.isfinite, metrics.values())) and all(
            each.isfinite().all() for each in self._learner.modules.parameters()
        )
        before, now = self.spent, time.monotonic()
        all_steps, seconds, failed = ranks.total(
            steps, (now - self._clock) * self._leads, not is_finite
        )
        if failed:
            raise self.diverged()
        self._clock = now
        self.progress = Progress(
            updates=self.progress.updates + 1,
            steps=self.progress.steps + int(all_steps),
            seconds=self.progress.seconds + seconds,
        )
        if not self._leads:
            return
        speed = all_steps / max(seconds, 1e-9)
        self.folder.log(self.progress.steps, {**metrics, "decisions_per_second": speed})
        if int(self.spent * self.config.eval_points) > int(before * self.config.eval_points):
            self._measure(metrics)
        if self.is_done or now - self._saved >= self.config.checkpoint_seconds:
            self._save()
        rate = self._curve[-1]["win_rate"]
        self._report(self.spent, f"{rate:.1%} against {self._against}, {speed:,.0f} decisions/s")

    def diverged(self) -> DivergedError:
        return DivergedError(
            f"the loss turned NaN in update {self.progress.updates + 1}. {self.folder.path} "
            "keeps the last good checkpoint: resume with a lower learning_rate"
        )

    def finish(self) -> None:
        if self._leads:
            figure = plot_curves({self.config.algo: [self._record()]})
            self.folder.write(self.folder.CURVE, as_png(figure))

    def _measure(self, metrics: Mapping[str, float]) -> None:
        # A seed that nobody types, so that the curve never shows the deals of a final evaluation.
        seed, agents = (
            derive(self.config.seed, "curve"),
            (TorchAgent(self._network), self.agents[self._against]),
        )
        result = evaluate(*agents, self._rules, games=self.config.eval_games, seed=seed)
        scores = {"win_rate": result.win_rate, "mean_penalty": result.mean_penalty}
        interval = {"ci95_low": result.ci95[0], "ci95_high": result.ci95[1]}
        self._curve.append({**self.progress.model_dump(), **scores, **interval, **metrics})
        self.folder.log(
            self.progress.steps, {f"eval/{name}": value for name, value in scores.items()}
        )

    def _save_config(self) -> None:
        if self._leads:
            self.folder.write(
                self.folder.CONFIG, self.config.model_copy(update={"out": None}).to_toml()
            )

    def _summary(self) -> dict[str, Any]:
        return {
            "seed": self.config.seed,
            "reward": self.config.reward,
            **self.progress.model_dump(),
        }

    def _record(self) -> dict[str, Any]:
        libraries = ["torch", "numpy", "numba", *["sb3-contrib"] * (self.config.algo == "sb3")]
        versions = {"elfer-env": __version__, "python": platform.python_version()}
        return {
            **stamp("run", RUN_VERSION),
            "algo": self.config.algo,
            **self._summary(),
            "finished": self.is_done,
            "ranks": ranks.count(),
            "env_version": self._rules.env_version,
            "versions": versions | {name: metadata.version(name) for name in libraries},
            "rules": vars(self._rules),
            "eval_against": self._against,
            "identities": self._identities,
            "curve": self._curve,
        }

    def _checkpoint(self) -> bytes:
        return checkpoint.pack(self._learner, self.progress, self._rules.env_version)

    def _save(self) -> None:
        """The checkpoint goes last: whatever it says was done is in the other files."""
        folder, network, packed = self.folder, self._network, self._checkpoint()
        if len(packed) > MAX_STORED_BYTES:
            raise ElferError("the checkpoint is past the limit of 2 GB: lower width or snapshots")
        weights = Weights(
            architecture_of(network), arrays_of(network), self._summary(), self._rules.env_version
        )
        folder.write(folder.WEIGHTS, weights.to_bytes())
        folder.write(folder.RUN, as_json(self._record()))
        header = list({name: None for point in self._curve for name in point})
        rows = ([point.get(name, "") for name in header] for point in self._curve)
        folder.write(folder.METRICS, as_csv(header, rows))
        folder.write(folder.CHECKPOINT, packed)
        self._saved = time.monotonic()
