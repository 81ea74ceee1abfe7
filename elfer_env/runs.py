"""The run folder: the one place that knows its files."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from elfer_env.errors import ElferError, warn
from elfer_env.files import PathLike, read_stamped, visible_files, write_atomically

RUN_VERSION = 1
#: The share by which a run's last update may pass its budget of decisions.
OVERSHOOT = 0.05


class RunFolder:
    CONFIG, RUN, WEIGHTS = "config.toml", "run.json", "weights.safetensors"
    CHECKPOINT, EXPLOIT = "checkpoint.safetensors", "exploit.json"
    #: In place of the weights, for an outside method.
    AGENT = "agent.pickle"
    #: Beside the weights: the code that builds a network of the user's own.
    NETWORK = "network.pickle"
    METRICS, CURVE, BOARD = "metrics.csv", "curve.png", "tensorboard"

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._board: Any = None
        self._in_use: set[str] = set()

    @classmethod
    def under(cls, path: Path) -> list[Self]:
        """The runs in `path` or up to two levels below, those that have only just begun too."""
        folders = (each for depth in range(3) for each in path.glob("[!.]*/" * depth + "*"))
        runs = map(
            cls, sorted({each.parent for each in folders if each.name in (cls.RUN, cls.CONFIG)})
        )
        return [run for run in runs if run.has(cls.RUN) or run.has(".lock")]

    def has(self, name: str) -> bool:
        return os.path.exists(self.path / name)  # noqa: PTH110  (pathlib raises for odd names)

    def record(self) -> dict[str, Any]:
        """The run's seed, versions, progress and curve."""
        path = self.path / self.RUN
        run: dict[str, Any] = read_stamped(path, "run", RUN_VERSION)
        try:
            needed = ("steps", "win_rate", "ci95_low", "ci95_high")
            max(point[key] + 0 for point in run["curve"] for key in needed)
            run["rules"]["players"], run["rules"]["variant"], run["eval_against"], run["finished"]
        except (KeyError, TypeError, ValueError) as error:
            raise ElferError(f"{path}: is damaged ({type(error).__name__}: {error})") from None
        return run

    @property
    def is_unfinished(self) -> bool:
        """As far as its record says; weights play without one."""
        with contextlib.suppress(ElferError):
            return not self.record()["finished"]
        return False

    def write(self, name: str, data: bytes | str) -> None:
        try:
            write_atomically(self.path / name, data)
        except PermissionError:
            # Windows locks a file that a spreadsheet has open. These two only repeat the record.
            if name not in (self.METRICS, self.CURVE):
                raise
            if name not in self._in_use:
                warn(f"{self.path / name} is open in another program, so it is not kept up to date")
            self._in_use.add(name)

    def log(self, steps: int, values: Mapping[str, float]) -> None:
        """Write to TensorBoard. The first call drops an earlier attempt's values from there on."""
        if self._board is None:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(self.path / self.BOARD, purge_step=steps)
        for name, value in values.items():
            self._board.add_scalar(name, value, steps)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()
            self._board = None

    def delete(self) -> None:
        """Empty the folder. The config goes first, so that half a run cannot be resumed."""
        names = [self.CONFIG, self.CHECKPOINT, self.RUN, self.WEIGHTS, self.AGENT, self.EXPLOIT]
        paths = [
            self.path / name
            for name in (*names, self.NETWORK, self.METRICS, self.CURVE, self.BOARD)
        ]
        if foreign := [path for path in visible_files(self.path) if path not in paths]:
            raise ElferError(
                f"{foreign[0]} is not part of a run, so {self.path} was not overwritten"
            )
        for path in paths:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


class RunInMemory(RunFolder):
    """A worker's run. It touches no disk, so it leaves nothing behind however it ends."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._files: dict[str, bytes | str] = {}
        self._logged: list[tuple[int, Mapping[str, float]]] = []

    def has(self, name: str) -> bool:
        return False

    def write(self, name: str, data: bytes | str) -> None:
        self._files[name] = data

    def log(self, steps: int, values: Mapping[str, float]) -> None:
        self._logged.append((steps, values))

    def save(self, path: Path) -> None:
        """It appears whole or not at all."""
        staging = path.with_name(".partial")
        shutil.rmtree(staging, ignore_errors=True)
        with contextlib.closing(RunFolder(staging)) as folder:
            for name, data in self._files.items():
                folder.write(name, data)
            for steps, values in self._logged:
                folder.log(steps, values)
        staging.rename(path)
