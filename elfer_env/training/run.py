"""What both trainers share: the budget, the learning curve, and the run folder's files."""

import math
import platform
import time
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from torch import nn
from torch.utils.tensorboard import SummaryWriter

from elfer_env.agents.registry import default_opponent, load_agent
from elfer_env.agents.tensors import MAX_TENSOR_BYTES
from elfer_env.agents.weights import WEIGHTS_FILE
from elfer_env.core.chance import derive
from elfer_env.errors import ElferError
from elfer_env.evaluation.curves import CONFIG_FILE, RUN_FILE, RUN_VERSION, plot_curves, read_run
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.files import about, read_bytes, stamp, write_atomically, write_csv, write_json
from elfer_env.training import checkpoint, ranks
from elfer_env.training.checkpoint import Learner, Progress
from elfer_env.training.config import TrainConfig
from elfer_env.training.networks import TorchAgent, weights_of
from elfer_env.version import ENV_VERSION, __version__

CHECKPOINT_FILE = "checkpoint.safetensors"

#: Gets the share of the budget that is spent, and a line of status.
Reporter = Callable[[float, str], None]


class DivergedError(ElferError):
    """The loss or the weights stopped being finite."""


class Run:
    """A trainer calls `begin`, then `after_update` until `is_done`. Only rank 0 touches files."""

    def __init__(self, config: TrainConfig, folder: Path, report: Reporter) -> None:
        self.config, self.folder, self._report = config, folder, report
        self.progress = Progress()
        self._leads = ranks.rank() == 0
        self._curve: list[dict[str, Any]] = []
        self._board: SummaryWriter | None = None
        rules = config.tables()[0]
        self._against = config.eval_against or default_opponent(rules)
        load_agent(self._against).check_rules(rules)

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
        self._learner, path = learner, self.folder / CHECKPOINT_FILE
        with about(path):
            if self._leads and path.exists():
                self.progress = checkpoint.restore(learner, read_bytes(path, MAX_TENSOR_BYTES))
            elif self._leads and self._has_trained():
                raise ElferError("is missing, so the run cannot resume; --init takes its weights")
            if ranks.count() > 1:
                shared = ranks.from_first(checkpoint.pack(learner, self.progress))
                self.progress = checkpoint.restore(learner, shared)
        if self._leads and self.progress.updates:
            curve = read_run(self.folder)["curve"]
            self._curve = [point for point in curve if point["steps"] <= self.progress.steps]

    def _has_trained(self) -> bool:
        return (self.folder / RUN_FILE).exists() and bool(read_run(self.folder).get("updates"))

    def begin(self, network: nn.Module) -> None:
        """Start the clock. `network` is what gets evaluated and stored."""
        self._network = network
        if self._leads:
            write_atomically(
                self.folder / CONFIG_FILE, self.config.model_copy(update={"out": None}).to_toml()
            )
            self._board = SummaryWriter(self.folder / "tensorboard", purge_step=self.progress.steps)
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
        self._log({**metrics, "decisions_per_second": speed})
        if int(self.spent * self.config.eval_points) > int(before * self.config.eval_points):
            self._measure(metrics)
        if self.is_done or now - self._saved >= self.config.checkpoint_seconds:
            self._save()
        rate = self._curve[-1]["win_rate"]
        self._report(self.spent, f"{rate:.1%} against {self._against}, {speed:,.0f} decisions/s")

    def diverged(self) -> DivergedError:
        return DivergedError(
            f"the loss turned NaN in update {self.progress.updates + 1}. {self.folder} keeps the "
            "last good checkpoint: resume with a lower learning_rate"
        )

    def finish(self) -> None:
        if self._leads:
            plot_curves({self.config.algo: [read_run(self.folder)]}, self.folder / "curve.png")

    def close(self) -> None:
        if self._board is not None:
            self._board.close()

    def _log(self, values: Mapping[str, float]) -> None:
        assert self._board is not None
        for name, value in values.items():
            self._board.add_scalar(name, value, self.progress.steps)

    def _measure(self, metrics: Mapping[str, float]) -> None:
        # A seed that nobody types, so that the curve never shows the deals of a final evaluation.
        seed, rules = derive(self.config.seed, "curve"), self.config.tables()[0]
        result = evaluate(
            TorchAgent(self._network), self._against, rules, games=self.config.eval_games, seed=seed
        )
        scores = {"win_rate": result.win_rate, "mean_penalty": result.mean_penalty}
        interval = {"ci95_low": result.ci95[0], "ci95_high": result.ci95[1]}
        self._curve.append({**self.progress.model_dump(), **scores, **interval, **metrics})
        self._log({f"eval/{name}": value for name, value in scores.items()})

    def _save(self) -> None:
        """The checkpoint goes last: whatever it says was done is in the other files."""
        summary = {
            "seed": self.config.seed,
            "reward": self.config.reward,
            **self.progress.model_dump(),
        }
        weights_of(self._network, summary).save(self.folder / WEIGHTS_FILE)
        libraries = ["torch", "numpy", "numba", *["sb3-contrib"] * (self.config.algo == "sb3")]
        versions = {"elfer-env": __version__, "python": platform.python_version()}
        record = {
            **stamp("run", RUN_VERSION),
            "algo": self.config.algo,
            **summary,
            "finished": self.is_done,
            "ranks": ranks.count(),
            "env_version": ENV_VERSION,
            "versions": versions | {name: metadata.version(name) for name in libraries},
            "rules": vars(self.config.tables()[0]),
            "eval_against": self._against,
            "curve": self._curve,
        }
        write_json(self.folder / RUN_FILE, record)
        header = list(self._curve[-1])
        rows = ([point.get(name, "") for name in header] for point in self._curve)
        write_csv(self.folder / "metrics.csv", header, rows)
        packed = checkpoint.pack(self._learner, self.progress)
        write_atomically(self.folder / CHECKPOINT_FILE, packed)
        self._saved = time.monotonic()
