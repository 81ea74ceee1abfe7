"""Plays the games of a report, under either protocol, and keeps them for `--resume`."""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from elfer_env.agents.loading.registry import Factory
from elfer_env.core.rules import Rules
from elfer_env.errors import whole_number
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, Plan, gathered
from elfer_env.evaluation.reports.entries import Entrants, Entry
from elfer_env.options import Illegal
from elfer_env.runs import OVERSHOOT as OVERSHOOT

#: For each task, under both protocols.
GAMES = 10_000
MAX_GAMES = 1_000_000


class Task(NamedTuple):
    """One game against one opponent."""

    name: str
    rules: Rules
    against: str = ""


@dataclass
class Contender:
    """A row of a report: who plays each task, with an agent for each seed."""

    name: str
    players: dict[Task, Entry]

    @property
    def entries(self) -> list[Entry]:
        """Each set of agents once. Those for different games may share a name."""
        return [*{(*map(id, entry.makers),): entry for entry in self.players.values()}.values()]

    @property
    def is_slow(self) -> bool:
        return any(agent.is_slow for entry in self.entries for agent in entry.agents)

    @property
    def sees_hidden_cards(self) -> bool:
        return any(agent.sees_hidden_cards for entry in self.entries for agent in entry.agents)


class Selection(NamedTuple):
    """Which games a report was asked for. What is empty was left open."""

    players: Sequence[int]
    variant: str | None
    deck: Mapping[str, Any]


@dataclass
class Measured:
    """A row's results."""

    contender: Contender
    #: For each task.
    games: int
    #: For each seed, what the protocol's `measure` returned.
    results: dict[Task, list[dict[str, Any]]]

    @functools.cached_property
    def copies(self) -> set[int]:
        """The places of the seeds that only repeat an earlier one."""
        found, players = set[int](), self.contender.players
        for entry in self.contender.entries:
            own = (self.results[task] for task in players if players[task].makers == entry.makers)
            found |= entry.copies([*zip(*own, strict=True)])
        return found

    def distinct(self, task: Task) -> list[dict[str, Any]]:
        """The task's results without those of the copies."""
        return [each for seed, each in enumerate(self.results[task]) if seed not in self.copies]


class Benchmark(ABC):
    """What the planner needs of a protocol, or of one of its tracks."""

    #: For each task: the most games that a slow agent plays, unless it is told otherwise.
    search_games = MAX_GAMES
    #: Of a match.
    rounds = 1

    @abstractmethod
    def contenders(self, agents: Entrants, selection: Selection) -> list[Contender]:
        """The rows, each with the tasks that it plays."""

    @abstractmethod
    def measure(self, maker: Factory, task: Task, games: int, illegal: Illegal) -> dict[str, Any]:
        """Play one task with one seed's agent. It may run in another process."""

    @abstractmethod
    def part_name(self, row: int, task: Task, seed: int) -> str:
        """The name under which that result is stored."""

    @abstractmethod
    def plan(self, rows: Sequence[Measured], parts: Sequence[str], illegal: Illegal) -> Plan:
        """What must be the same for the work to resume. The rows have no results yet."""

    @abstractmethod
    def write(self, rows: Sequence[Measured], folder: Path, illegal: Illegal) -> Any:
        """Write the report into `folder`, and return the content of its JSON file."""


def run(
    benchmark: Benchmark,
    contenders: Sequence[Contender],
    out: Path,
    *,
    games: int = GAMES,
    search_games: int | None = None,
    illegal: Illegal = "raise",
    resume: bool = False,
    overwrite: bool = False,
    workers: Workers,
    progress: Callable[[float], None] = lambda done: None,
) -> Any:
    """Play every seed of every row on its tasks, and write the report."""
    games = whole_number("games", games, 1, MAX_GAMES)
    slow = min(games, benchmark.search_games) if search_games is None else search_games
    slow = whole_number("search_games", slow, 1, MAX_GAMES)
    rows = [Measured(each, slow if each.is_slow else games, {}) for each in contenders]
    makers = {id(m): m for each in contenders for entry in each.entries for m in entry.makers}
    parts, names = {}, defaultdict(list)
    for index, row in enumerate(rows):
        for task, entry in row.contender.players.items():
            for seed, maker in enumerate(entry.makers):
                names[index, task].append(name := benchmark.part_name(index, task, seed))
                job = partial(benchmark.measure, maker, task, row.games, illegal)
                parts[name] = Part(job, [[*makers].index(id(maker))], task.rules, benchmark.rounds)
    plan = benchmark.plan(rows, [*parts], illegal)
    with gathered(
        out,
        plan,
        [*makers.values()],
        parts,
        resume=resume,
        overwrite=overwrite,
        workers=workers,
        progress=progress,
    ) as (folder, done):
        for (index, task), own in names.items():
            rows[index].results[task] = [done[name] for name in own]
        return benchmark.write(rows, folder, illegal)
