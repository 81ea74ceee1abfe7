"""A report's rows: agents, and runs that differ in nothing but their seed."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elfer_env.agents.registry import AgentLike, Factory, agent_factory, load_agent
from elfer_env.errors import ElferError
from elfer_env.evaluation.parts import PLAN_FILE, read_plan
from elfer_env.files import about, parse_toml, read_text
from elfer_env.runs import RunFolder


@dataclass
class Entry:
    name: str
    #: One for each seed.
    makers: list[Factory]
    runs: list[dict[str, Any]] = field(default_factory=list)


def _recipe(run: RunFolder) -> str:
    if not run.has(run.RUN) or not (record := run.record())["finished"]:
        raise ElferError(f"{run.path} is unfinished: resume it, or name its weights file")
    with about(run.path / run.CONFIG):
        config = parse_toml(read_text(run.path / run.CONFIG))
    settings = sorted((k, v) for k, v in config.items() if k not in ("seed", "out"))
    return repr([settings, record.get("identities", {})])


def _check_sweeps(folder: Path) -> None:
    """A sweep that was stopped would pass for one with fewer seeds."""
    folder = folder.resolve()
    for plan in (*folder.glob(f"*/{PLAN_FILE}"), folder / PLAN_FILE, folder.parent / PLAN_FILE):
        if not (plan.parent / ".lock").exists() and not any(plan.parent.glob("*/seed-*")):
            continue  # somebody else's file of that name
        planned = [plan.parent / name for name, _ in read_plan(plan.parent).get("settings", ())]
        if missing := [run for run in planned if run.is_relative_to(folder) and not run.exists()]:
            raise ElferError(
                f"{plan.parent} is an unfinished sweep, without {len(missing)} of its runs: resume "
                "it, or name the finished runs one by one"
            )


def find_entries(agents: Sequence[AgentLike]) -> list[Entry]:
    entries, recipes = [], dict[str, list[Path]]()
    for agent in agents:
        runs = []
        if isinstance(agent, str | os.PathLike) and os.path.isdir(agent):  # noqa: PTH112
            _check_sweeps(Path(agent))
            runs = RunFolder.under(Path(agent))
        for run in runs:
            seeds = recipes.setdefault(_recipe(run), [])
            if any(map(run.path.samefile, seeds)):
                raise ElferError(f"{run.path} is in the report twice")
            seeds.append(run.path)
        if not runs:
            maker = agent_factory(agent)
            # Seeded once more: a figure for a paper needs an agent whose seed can be set.
            entries.append(Entry(load_agent(maker(0), 0).name, [maker]))
    for folders in recipes.values():
        names = [folder.resolve().name for folder in folders]
        if all(name.startswith("seed-") for name in names):
            names = [folders[0].resolve().parent.name]
        stems = {re.sub(r"[-_ ]*(seed)?[-_ ]*\d+$", "", name) or name for name in names}
        name = names[0] if len(set(names)) == 1 else "+".join(sorted(stems))
        name = str(folders[0]) if name in (entry.name for entry in entries) else name
        records = [RunFolder(folder).record() for folder in folders]
        entries.append(Entry(name, [*map(agent_factory, folders)], records))
    if len({entry.name for entry in entries}) < len(entries):
        raise ElferError("an agent is in the report twice")
    return entries
