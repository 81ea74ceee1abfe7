"""An output folder that keeps each finished job, so that an interrupted command can go on."""

import contextlib
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from elfer_env.agents.errors import AgentError
from elfer_env.agents.loading.registry import Factory, is_built_in
from elfer_env.agents.network import NetworkAgent
from elfer_env.agents.pretrained import as_begun
from elfer_env.errors import ElferError, warn
from elfer_env.evaluation.jobs import Job, Workers
from elfer_env.files import (
    claimed,
    read_stamped,
    stamp,
    visible_files,
    write_atomically,
    write_json,
)

PLAN_FILE = "plan.json"
PLAN_VERSION = PART_VERSION = 2

UNNOTED = "{} was begun by a release that did not note what {} was like"

Plan = dict[str, Any]


class Part(NamedTuple):
    job: Job
    #: The places, among all agents, of those that play in it.
    agents: Collection[int]


def read_plan(folder: Path) -> Plan:
    """Empty if there is none."""
    path = folder / PLAN_FILE
    return read_stamped(path, "plan", PLAN_VERSION) if path.exists() else {}


def agents_as_begun(agents: Any, folder: Path, resume: bool) -> Any:
    """`pretrained` goes on meaning what it did when the work in `folder` began."""
    plan = read_plan(folder) if resume else {}
    return as_begun(agents, plan.get("agents")) if plan else agents


def check_identities(folder: Path, before: Any, now: Mapping[str, str]) -> None:
    if not isinstance(before, dict):
        raise ElferError(f"{folder} is damaged: it does not say which agents it was begun with")
    for name in {**now, **before}:
        if before.get(name) != now.get(name):
            raise ElferError(f"{name} has changed since {folder} was begun, so that cannot resume")


@contextlib.contextmanager
def planned(
    folder: Path,
    plan: Plan,
    identities: Mapping[str, str],
    resume: bool,
    migrate: Callable[[Plan], None],
) -> Iterator[None]:
    """Claim `folder` for `plan`. Work in it is resumed only under the same plan and agents.

    `migrate` deals with a stored plan of version 1, which has no identities.
    """
    plan = json.loads(json.dumps(plan))
    with claimed(folder, resume=resume):
        stored = read_plan(folder)
        if not stored and visible_files(folder):
            raise ElferError(f"{folder} holds other files, and nothing to resume")
        before = stored.pop("identities", None)
        named = json.loads(re.sub(r'@[0-9a-f]{12}"', '"', json.dumps(stored)))  # as version 1 did
        if changed := [
            key for key in {**plan, **named} if stored and named.get(key) != plan.get(key)
        ]:
            raise ElferError(f"{folder} was begun with other {changed[0]}, so it cannot resume")
        if before is not None:
            check_identities(folder, before, identities)
        else:
            if stored:
                migrate(stored)
            write_json(
                folder / PLAN_FILE,
                {**stamp("plan", PLAN_VERSION), **plan, "identities": identities},
            )
        yield


@contextlib.contextmanager
def gathered(
    folder: Path,
    plan: Plan,
    makers: Sequence[Factory],
    parts: Mapping[str, Part],
    *,
    resume: bool,
    workers: Workers,
    progress: Callable[[float], None],
) -> Iterator[dict[str, Any]]:
    """Hold `folder`, and yield every part's result: as stored there, else computed and stored."""
    paths = {name: folder / "parts" / f"{name}.json" for name in parts}
    names = [make(0).name for make in makers]

    def migrate(stored: Plan) -> None:
        digests = "".join(re.findall(r"@[0-9a-f]{12}", str(stored["agents"])))
        for place, make in enumerate(makers):
            if not _is_as_in_version_1(make, digests):
                warn(f"{UNNOTED.format(folder, names[place])}, so its games are played again")
                for name in (name for name, part in parts.items() if place in part.agents):
                    paths[name].unlink(missing_ok=True)

    # Two seeds' runs may have the same name.
    identities = {
        name: " ".join(m.identity for m, n in zip(makers, names, strict=True) if n == name)
        for name in names
    }
    with planned(folder, plan, identities, resume, migrate):
        results = {name: _read_part(path) for name, path in paths.items() if path.exists()}
        try:
            for name, result in workers.run(
                {k: part.job for k, part in parts.items() if k not in results}
            ):
                write_atomically(
                    paths[name], json.dumps(stamp("part", PART_VERSION) | {"result": result})
                )
                results[name] = result
                progress(len(results) / len(parts))
        except AgentError as error:
            raise error.saved(folder / "failure.json") from error
        yield results


def _is_as_in_version_1(make: Factory, digests: str) -> bool:
    """Version 1 knew the package's agents by name, and stored networks by this digest."""
    agent = make(0)
    if make.is_code or not isinstance(agent, NetworkAgent):
        return not make.is_code and is_built_in(agent.name)
    tensors = (tensor.tobytes() for _, tensor in sorted(agent.weights.tensors.items()))
    return hashlib.sha256(b"".join(tensors)).hexdigest()[:12] in digests


def _read_part(path: Path) -> dict[str, Any]:
    result = read_stamped(path, "part", PART_VERSION).get("result")
    if not result:
        raise ElferError(f"{path}: holds no result. Delete it to have it played again")
    return result if isinstance(result, dict) else {"penalties": result}  # version 1
