"""An output folder that keeps each finished job, so that an interrupted command can go on."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from elfer_env.agents.base import Agent
from elfer_env.agents.network import NetworkAgent
from elfer_env.errors import ElferError
from elfer_env.evaluation.arena import AgentError
from elfer_env.evaluation.jobs import Job, Workers
from elfer_env.files import (
    claimed,
    read_stamped,
    stamp,
    visible_files,
    write_atomically,
    write_json,
)
from elfer_env.version import ENV_VERSION

PLAN_FILE = "plan.json"
PLAN_VERSION = PART_VERSION = 1


def identity(agent: Agent) -> str:
    """A name that changes when a stored network does."""
    if not isinstance(agent, NetworkAgent):
        return agent.name
    tensors = agent.weights.tensors
    digest = hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors)))
    return f"{agent.name}@{digest.hexdigest()[:12]}"


@contextlib.contextmanager
def planned(folder: Path, plan: Mapping[str, Any], resume: bool) -> Iterator[None]:
    """Claim `folder` for `plan`. Work in it is resumed only under the same plan."""
    plan = json.loads(json.dumps({**plan, "env_version": ENV_VERSION}))
    with claimed(folder, resume=resume):
        if (folder / PLAN_FILE).exists():
            stored = read_stamped(folder / PLAN_FILE, "plan", PLAN_VERSION)
            if changed := [key for key in plan if stored.get(key) != plan[key]]:
                raise ElferError(f"{folder} was begun with other {changed[0]}, so it cannot resume")
        elif visible_files(folder):
            raise ElferError(f"{folder} holds other files, and nothing to resume")
        else:
            write_json(folder / PLAN_FILE, stamp("plan", PLAN_VERSION) | plan)
        yield


def gather(
    folder: Path, jobs: Mapping[str, Job], workers: Workers, progress: Callable[[float], None]
) -> dict[str, Any]:
    """Every job's result: from the folder if it is there, else computed and stored."""
    paths = {name: folder / "parts" / f"{name}.json" for name in jobs}
    results = {
        name: read_stamped(path, "part", PART_VERSION, limit=100_000_000).get("result")
        for name, path in paths.items()
        if path.exists()
    }
    try:
        for name, result in workers.run({k: job for k, job in jobs.items() if k not in results}):
            write_atomically(
                paths[name], json.dumps(stamp("part", PART_VERSION) | {"result": result})
            )
            results[name] = result
            progress(len(results) / len(jobs))
    except AgentError as error:
        raise error.saved(folder / "failure.json") from error
    return results
