"""The run folder: the one place that knows its files."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from elfer_env.errors import ElferError, warn
from elfer_env.files import PathLike, about, expanded, read_stamped, write_atomically
from elfer_env.outputs import LOCK, check_replaceable, remove
from elfer_env.settings import RulesSettings, Stored

RUN_VERSION = 1
#: Of a sweep, a tournament or a report: all that it is to do.
PLAN_FILE, PLAN_VERSION = "plan.json", 2
#: The share by which a run's last update may pass its budget of decisions.
OVERSHOOT = 0.05

_Logged = tuple[int, Mapping[str, float]]


class _Point(Stored):
    steps: float
    win_rate: float
    ci95_low: float
    ci95_high: float


class _Record(Stored):
    rules: RulesSettings
    eval_against: str
    finished: bool
    curve: list[_Point] = Field(min_length=1)


class RunFolder:
    CONFIG, RUN, WEIGHTS = "config.toml", "run.json", "weights.safetensors"
    CHECKPOINT, EXPLOIT = "checkpoint.safetensors", "exploit.json"
    #: In place of the weights, for an outside method.
    AGENT = "agent.pickle"
    #: Beside the weights: the code that builds a network of the user's own.
    NETWORK = "network.pickle"
    #: A folder in it for each checkpoint that was kept as an agent.
    KEPT = "checkpoints"
    #: In the run of a best response in `partners`: the run of one that hears no call.
    DEAF = "deaf"
    METRICS, CURVE, BOARD = "metrics.csv", "curve.png", "tensorboard"
    #: In the order of deleting. The config goes first, so that half a run cannot be resumed.
    _ALL = (
        CONFIG,
        CHECKPOINT,
        RUN,
        WEIGHTS,
        AGENT,
        EXPLOIT,
        NETWORK,
        KEPT,
        DEAF,
        METRICS,
        CURVE,
        BOARD,
    )

    def __init__(self, path: PathLike) -> None:
        self.path = expanded(path)
        #: While it holds back: the files and the logged values that are not on the disk.
        self._held: tuple[dict[str, bytes | str], list[_Logged]] | None = None
        self._replaces = False
        self._board: Any = None
        self._unwritten: set[str] = set()

    @classmethod
    def under(cls, path: Path) -> list[Self]:
        """The runs in `path` or up to two levels below, those that have only just begun too."""
        folders = (each for depth in range(3) for each in path.glob("[!.]*/" * depth + "*"))
        runs = map(
            cls, sorted({each.parent for each in folders if each.name in (cls.RUN, cls.CONFIG)})
        )
        return [run for run in runs if run.has(cls.RUN) or run.has(LOCK)]

    def has(self, name: str) -> bool:
        # Not pathlib, which raises for odd names.
        return not self._held and os.path.exists(self.path / name)  # noqa: PTH110

    def record(self) -> dict[str, Any]:
        """The run's seed, versions, progress and curve."""
        path = self.path / self.RUN
        run: dict[str, Any] = read_stamped(path, "run", RUN_VERSION)
        with about(path):
            _Record.parse(run)
        return run

    @property
    def is_unfinished(self) -> bool:
        """As far as its record says; weights play without one."""
        with contextlib.suppress(ElferError):
            return not self.record()["finished"]
        return False

    def check_finished(self) -> None:
        if not (self.has(self.RUN) and self.record()["finished"]):
            raise ElferError(f"{self.path} is unfinished: resume it, or name its weights file")

    @property
    def cost(self) -> int:
        """The decisions that it trained on, with those of the runs that it played with."""
        with contextlib.suppress(ElferError):
            record = self.record()
            return int(record["curve"][-1]["steps"] + record.get("population_steps", 0))
        return 0

    @property
    def kept(self) -> list[Path]:
        """The checkpoints that it kept as agents, the earliest first."""
        folders = (each for each in (self.path / self.KEPT).glob("*") if each.name.isdecimal())
        return sorted(folders, key=lambda each: int(each.name))

    def write(self, name: str, data: bytes | str) -> None:
        if self._held:
            self._held[0][name] = data
            return
        with self._writing(name):
            write_atomically(self.path / name, data)

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        """The run goes on without a file that only repeats its record."""
        try:
            yield
        except OSError as error:
            is_locked = isinstance(error, PermissionError)  # as a spreadsheet does on Windows
            if name not in (self.CURVE, self.BOARD) and not (name == self.METRICS and is_locked):
                raise
            cause = "it is open in another program" if is_locked else error.strerror
            if name not in self._unwritten:
                warn(f"{self.path / name} is not kept up to date: {cause}")
            self._unwritten.add(name)

    def log(self, steps: int, values: Mapping[str, float]) -> None:
        """Write to TensorBoard. The first call drops an earlier attempt's values from there on."""
        if self._held:
            self._held[1].append((steps, values))
            return
        with self._writing(self.BOARD):
            if self._board is None:
                from torch.utils.tensorboard import SummaryWriter

                self._board = SummaryWriter(self.path / self.BOARD, purge_step=steps)
            for name, value in values.items():
                self._board.add_scalar(name, value, steps)

    def close(self) -> None:
        if self._board is not None:
            with self._writing(self.BOARD):
                self._board.close()
            self._board = None

    def delete(self) -> None:
        check_replaceable(self.path, self._ALL, "run")
        self._remove()

    def _remove(self) -> None:
        for name in self._ALL:
            remove(self.path / name)

    def hold_back(self) -> None:
        """From now on the folder seems empty, and what is written stays in memory."""
        self._held = {}, []

    def overwrite(self) -> None:
        """Begin a new run in place of the old. That stays as it is until `commit`."""
        check_replaceable(self.path, self._ALL, "run")
        self.hold_back()
        self._replaces = True

    def commit(self) -> None:
        """The run has shown that its settings work."""
        if self._replaces:
            self._replaces = False
            self._remove()  # with no second check, since a callback may have written here by now
            self._release()

    def _release(self) -> None:
        (files, logged), self._held = self._held or ({}, []), None
        for name, data in files.items():
            self.write(name, data)
        for steps, values in logged:
            self.log(steps, values)


class RunInMemory(RunFolder):
    """A worker's run. It touches no disk, so it leaves nothing behind however it ends."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.hold_back()

    def save(self, path: Path) -> None:
        """It appears whole or not at all."""
        self.path = path.with_name(".partial")
        remove(self.path)
        with contextlib.closing(self):
            self._release()
        self.path.rename(path)


def check_sweeps(folder: Path) -> None:
    """A sweep that was stopped would pass for one with fewer seeds."""
    folder = folder.resolve()
    for plan in (*folder.glob(f"*/{PLAN_FILE}"), folder / PLAN_FILE, folder.parent / PLAN_FILE):
        if not (plan.parent / LOCK).exists() and not any(plan.parent.glob("*/seed-*")):
            continue  # somebody else's file of that name
        stored = read_stamped(plan, "plan", PLAN_VERSION) if plan.exists() else {}
        settings = stored.get("settings", ()) if stored.get("command") == "sweep" else ()
        planned = [plan.parent / name for name, _ in settings]
        if missing := [run for run in planned if run.is_relative_to(folder) and not run.exists()]:
            raise ElferError(
                f"{plan.parent} is an unfinished sweep, without {len(missing)} of its runs: resume "
                "it, or name the finished runs one by one"
            )
