"""A grid of training runs from one TOML file."""

import contextlib
import itertools
import math
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from elfer_env.agents import registry
from elfer_env.errors import ElferError
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import planned
from elfer_env.files import PathLike, about, plain_keys, write_atomically
from elfer_env.settings import Count, OneOrMore, Settings
from elfer_env.training.config import TrainConfig, make_config, overridden, read_table

MAX_RUNS = 10_000


class _Axes(Settings):
    seeds: Annotated[list[Count], OneOrMore, Field(min_length=1)] = [0]
    grid: dict[str, Annotated[list[Any], OneOrMore, Field(min_length=1)]] = {}
    cases: dict[str, dict[str, Any]] = {}


def _folder_name(parts: list[str]) -> str:
    name = re.sub(r"[^\w=,.+-]+", "_", ",".join(filter(None, parts)))
    return name.strip("._")[:150] or "default"


def expand(path: PathLike, **overrides: Any) -> dict[str, TrainConfig]:
    """Every case at every point of the grid with every seed, by the run's folder."""
    table = overridden(read_table(path), overrides)
    with about(path):
        if "seed" in table:  # as in a run's own config; `seeds` says more
            table.setdefault("seeds", table.pop("seed"))
        axes = _Axes.parse({key: table.pop(key) for key in _Axes.model_fields if key in table})
        grid, cases = plain_keys("grid", axes.grid), axes.cases or {"": {}}
        seeds = grid.pop("seed", axes.seeds)
        varied = {*grid, *(key for case in cases.values() for key in plain_keys("a case", case))}
        if clash := sorted(varied & set(overridden({}, overrides))):
            raise ElferError(f"varies {clash[0]}, so that cannot be overridden")
        if (count := len(cases) * len(seeds) * math.prod(map(len, grid.values()))) > MAX_RUNS:
            raise ElferError(f"asks for {count:,} runs; the limit is {MAX_RUNS:,}")
        runs = {}
        for case, seed, *values in itertools.product(cases, seeds, *grid.values()):
            point = dict(zip(grid, values, strict=True))
            settings = overridden(overridden({"threads": 1, **table}, cases[case]), point)
            config = make_config(settings | {"seed": seed, "out": None})
            name = _folder_name([case, *(f"{key}={value}" for key, value in point.items())])
            runs[f"{name}/seed-{config.seed}"] = config
        if len(set(map(str.lower, runs))) < count:
            raise ElferError("names the same run twice")
    return runs


def _train(config: TrainConfig, agents: dict[str, registry.Factory]) -> dict[str, bytes]:
    """Train in a folder of the worker's own, and return its files."""
    from elfer_env.training.launch import train

    registry.PROVIDED.update(agents)
    try:
        with tempfile.TemporaryDirectory(prefix="elfer-") as scratch:
            folder = train(config, out=scratch)
            paths = (path for path in folder.rglob("[!.]*") if path.is_file())
            return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    finally:
        registry.PROVIDED.clear()


def sweep(
    config: PathLike,
    out: PathLike,
    *,
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
    **overrides: Any,
) -> list[Path]:
    """Train every run of a sweep file into `out`, which `report` takes. Returns the run folders.

    A run appears whole or not at all. `resume` keeps those that are there.
    """
    runs, folder, pool = expand(config, **overrides), Path(out), Workers(workers, ray)
    names = {name for run in runs.values() for name in run.agent_names()}
    agents = {name: registry.agent_factory(name) for name in names}
    plan = {"command": "sweep", "settings": [[name, run.to_table()] for name, run in runs.items()]}
    with planned(folder, plan, resume):
        jobs = {
            k: partial(_train, run, agents) for k, run in runs.items() if not (folder / k).exists()
        }
        for done, (name, files) in enumerate(pool.run(jobs), len(runs) - len(jobs) + 1):
            staging = (folder / name).with_name(".partial")
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(staging)
            for relative, data in files.items():
                write_atomically(staging / relative, data)
            staging.rename(folder / name)
            progress(done / len(runs))
    return [folder / name for name in runs]
