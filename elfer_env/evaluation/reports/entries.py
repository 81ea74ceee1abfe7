"""A report's rows: methods, each with an agent for each of its seeds."""

import functools
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from elfer_env.agents.base import Agent
from elfer_env.agents.loading.code import CODE, comparable
from elfer_env.agents.loading.identity import INIT, MADE_NETWORK, verdicts
from elfer_env.agents.loading.registry import (
    AgentLike,
    Factory,
    agent_factory,
    is_built_in,
    load_agent,
    named_like_a_run,
)
from elfer_env.agents.loading.trusted import network_maker
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, listed, plain_name, warn
from elfer_env.files import about, parse_toml, read_text
from elfer_env.networks.weights import Weights
from elfer_env.runs import RunFolder, check_sweeps

#: By a method's name, its agents or folders of runs: one for each seed.
Methods: TypeAlias = Mapping[str, AgentLike | Sequence[AgentLike]]
Entrants: TypeAlias = Sequence[AgentLike | Methods] | AgentLike | Methods
_NO_PART_OF_A_METHOD = ("seed", "out", "threads", "device", "checkpoint_seconds", "keep")
HAS_COPIES = "has the same agent as several seeds, which count as one"


@dataclass
class Entry:
    name: str
    #: One for each seed.
    makers: list[Factory]
    #: Their records and their settings, if every one is a run.
    runs: list[dict[str, Any]] = field(default_factory=list)
    configs: list[dict[str, Any]] = field(default_factory=list)

    def with_seeds(self, kept: Sequence[int]) -> "Entry":
        """The entry with only the seeds at these places."""
        runs = [self.runs[place] for place in kept if self.runs]
        configs = [self.configs[place] for place in kept if self.runs]
        return Entry(self.name, [self.makers[place] for place in kept], runs, configs)

    @functools.cached_property
    def agents(self) -> list[Agent]:
        return [make(0) for make in self.makers]


def copies_among(makers: Sequence[Factory]) -> set[int]:
    """The places of those that repeat an earlier one: the same bytes, or the same shipped agent."""
    keys = [make.identity() if make.is_shipped else make.digest for make in makers]
    return {place for place, key in enumerate(keys) if key and key in keys[:place]}


def _config(run: RunFolder) -> dict[str, Any]:
    with about(run.path / run.CONFIG):
        return dict(parse_toml(read_text(run.path / run.CONFIG)))


def recipe_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that all seeds of a method share."""
    return {k: comparable(v) for k, v in config.items() if k not in _NO_PART_OF_A_METHOD}


def _settings(run: RunFolder) -> dict[str, Any]:
    run.check_finished()
    return recipe_of(_config(run)) | {"ranks": run.record().get("ranks", 1)}


def _identities(run: RunFolder, is_trusted: bool) -> dict[str, str]:
    """Of the agents and the code that a run's settings name."""
    record, name = run.record(), comparable(_config(run).get("network", ""))
    noted = comparable(record.get("identities", {}))
    name = name if CODE.fullmatch(name) else MADE_NETWORK
    if is_trusted and run.has(run.NETWORK) and "arguments:" not in noted.get(name, ""):
        # Stored runs may not say what the network's arguments were.
        from elfer_env.agents.loading.own_networks import network_identity

        if make := network_maker(run, weights := Weights.load(run.path)):
            game = Rules(**record["rules"]), weights.about.get("encoding", "v0")
            return {**noted, name: network_identity(make, *game, with_source=False)}
    return dict(noted)


class _Method(NamedTuple):
    settings: dict[str, Any]
    identities: dict[str, str]

    def is_like(self, other: "_Method") -> bool:
        """Unless something is known to differ. A run may lack its first weights' identity."""
        both = self.identities, other.identities
        first = {name: own[name] for own in both for name in own if name.startswith(INIT)}
        found = verdicts(first | self.identities, first | other.identities)
        return self.settings == other.settings and False not in found.values()


def _is_trusted(agent: AgentLike) -> bool:
    return isinstance(agent, str) and plain_name(agent.partition(":")[0]) == "trusted"


def folder_of(agent: Any) -> str:
    path = agent.partition(":")[2].strip() if _is_trusted(agent) else agent
    return str(os.path.expanduser(path))  # noqa: PTH111


def runs_in(agent: AgentLike) -> list[tuple[RunFolder, AgentLike]]:
    """The runs that `agent` names, if it is a folder, each with the name that loads it."""
    if not isinstance(agent, str | os.PathLike) or not os.path.isdir(folder_of(agent)):  # noqa: PTH112
        return []
    if isinstance(agent, str) and is_built_in(agent) and RunFolder.under(Path(agent)):
        raise named_like_a_run(agent)
    check_sweeps(folder := Path(folder_of(agent)))
    return [
        (run, f"trusted:{run.path}" if _is_trusted(agent) else run.path)
        for run in RunFolder.under(folder)
    ]


def _entry(name: str | None, members: Sequence[tuple[RunFolder | None, AgentLike]]) -> Entry:
    given = [run.path.resolve() if run else agent for run, agent in members]
    keys = [each if isinstance(each, str | Path) else id(each) for each in given]
    if twice := [each for each, key in zip(given, keys, strict=True) if keys.count(key) > 1]:
        raise ElferError(f"{twice[0]} is in the report twice")
    makers = [agent_factory(agent) for _, agent in members]
    # Seeded once more: a figure for a paper needs an agent whose seed can be set.
    own_name = load_agent(makers[0](0), 0).name
    runs = [run for run, _ in members if run] if all(run for run, _ in members) else []
    return Entry(name or own_name, makers, [run.record() for run in runs], [*map(_config, runs)])


def _name_of(runs: Sequence[RunFolder]) -> str:
    if method := runs[0].record().get("method"):
        return str(method)
    names = [run.path.resolve().name for run in runs]
    if all(name.startswith("seed-") for name in names):
        names = [runs[0].path.resolve().parent.name]
    stems = {re.sub(r"[-_ ]*(seed)?[-_ ]*\d+$", "", name) or name for name in names}
    return names[0] if len(set(names)) == 1 else "+".join(sorted(stems))


def _method(name: str, given: Any) -> Entry:
    members: list[tuple[RunFolder | None, AgentLike]] = []
    for agent in listed(given):
        runs = runs_in(agent)
        if any(_settings(run) != _settings(runs[0][0]) for run, _ in runs):
            raise ElferError(f"{agent} holds several methods, so it cannot be {name} alone")
        members += runs or [(None, agent)]
    if not members:
        raise ElferError(f"the method {name} has no agent")
    return _entry(name, members)


def find_entries(agents: Entrants) -> list[Entry]:
    """Without a method's name, runs that differ in nothing but the seed make one entry."""
    entries, methods = [], list[tuple[_Method, list[tuple[RunFolder, AgentLike]]]]()
    for agent in listed(agents):
        if isinstance(agent, Mapping):
            entries += [_method(str(name), given) for name, given in agent.items()]
        elif runs := runs_in(agent):
            for run, loads in runs:
                method = _Method(_settings(run), _identities(run, _is_trusted(loads)))
                if not any(method.is_like(other) for other, _ in methods):
                    methods.append((method, []))
                next(own for other, own in methods if method.is_like(other)).append((run, loads))
        else:
            entries.append(_entry(None, [(None, agent)]))
    if any(a.settings == b.settings for (a, _), (b, _) in itertools.combinations(methods, 2)):
        warn(
            "runs with the same settings had different code or opponents, so they are listed apart"
        )
    for _, seeds in methods:
        name = _name_of([run for run, _ in seeds])
        is_taken = name in (entry.name for entry in entries)
        entries.append(_entry(str(seeds[0][0].path) if is_taken else name, seeds))
    if len({entry.name for entry in entries}) < len(entries):
        raise ElferError("an agent is in the report twice")
    return entries
