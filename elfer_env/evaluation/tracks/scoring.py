"""Plays a track's tasks, and sets the new rows among the published ones."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.registry import Factory
from elfer_env.core.arrays import Array
from elfer_env.errors import whole_number
from elfer_env.evaluation.entries import HAS_COPIES
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, gathered
from elfer_env.evaluation.stats import MAX_ALL_PAIRS, difference
from elfer_env.evaluation.tracks import boards
from elfer_env.evaluation.tracks.base import (
    ENV_VERSION,
    GAMES,
    PROTOCOL,
    SEARCH_GAMES,
    Contender,
    Task,
    Track,
    mean_of,
)
from elfer_env.files import read_stamped, stamp
from elfer_env.version import __version__

TRACK_VERSION = 1
LEADERBOARDS = Path(__file__).parent / "leaderboards"

Row = dict[str, Any]


def published(track: Track) -> list[Row]:
    """The leaderboard. Each row's `role` is `floor`, `baseline`, `reference` or `context`."""
    return list(read_stamped(LEADERBOARDS / f"{track.name}.json", "track", TRACK_VERSION)["rows"])


def _is_slow(contender: Contender) -> bool:
    return any(agent.is_slow for entry in contender.entries for agent in entry.agents)


def score(
    track: Track,
    contenders: Sequence[Contender],
    folder: Path,
    *,
    games: int = GAMES,
    search_games: int | None = None,
    illegal: str = "raise",
    resume: bool = False,
    workers: Workers,
    progress: Callable[[float], None] = lambda done: None,
) -> dict[str, Any]:
    """Write the report into `folder`, and return its JSON's content."""
    games = whole_number("games", games, 1, 1_000_000)
    slow = min(games, SEARCH_GAMES) if search_games is None else search_games
    sizes = [
        whole_number("search_games", slow, 1, 1_000_000) if _is_slow(each) else games
        for each in contenders
    ]
    makers: dict[int, Factory] = {}
    parts, names = {}, [dict[Task, list[str]]() for _ in contenders]
    for index, contender in enumerate(contenders):
        for task, entry in contender.players.items():
            for seed, maker in enumerate(entry.makers):
                makers[id(maker)] = maker
                name = f"{index}-{track.tasks.index(task)}-{seed}"
                parts[name] = Part(partial(track.measure, maker, task, sizes[index], illegal), ())
                names[index].setdefault(task, []).append(name)
    plan = {
        "command": "report",
        "track": f"{PROTOCOL} {track.name}",
        "agents": [[m(0).name for e in each.entries for m in e.makers] for each in contenders],
        "tasks": [*parts],
        "games": sizes,
        "illegal": illegal,
    }
    with gathered(
        folder, plan, [*makers.values()], parts, resume=resume, workers=workers, progress=progress
    ) as done:
        rows = [
            _row(track, each, {t: [done[n] for n in own[t]] for t in own}, size, illegal)
            for each, own, size in zip(contenders, names, sizes, strict=True)
        ]
        results = with_rows(track, rows, published(track))
        boards.save(track, results, folder)
    return results


def _row(
    track: Track,
    contender: Contender,
    measured: Mapping[Task, list[dict[str, Any]]],
    games: int,
    illegal: str,
) -> Row:
    copies = set[int]()
    for entry in contender.entries:
        own = (measured[t] for t, each in contender.players.items() if each.makers == entry.makers)
        copies |= entry.copies([*zip(*own, strict=True)])
    values = {
        task: np.delete([seed["blocks"] for seed in seeds], [*copies], axis=0)
        for task, seeds in measured.items()
        if all(seed["blocks"] for seed in seeds)
    }
    means = {name: mean_of(tasks, values) for name, tasks in track.columns.items()}
    rates = [s["illegal_rate"] for seeds in measured.values() for s in seeds if "illegal_rate" in s]
    departures = _departures(track, contender, values, games, illegal)
    return {
        "agent": contender.name,
        "role": "entry",
        "seeds": len(contender.entries[0].makers) - len(copies),
        "games": games,
        "departures": [*dict.fromkeys(departures), *[HAS_COPIES] * bool(copies)],
        "columns": {
            name: _figure(track, each, track.deals(track.columns[name], games))
            for name, each in means.items()
            if each is not None
        },
        "tasks": {
            task.name: _figure(track, each, track.deals([task], games))
            for task, each in values.items()
        },
        "blocks": None if means["score"] is None else means["score"].round(6).tolist(),
        **({"illegal_rate": float(np.mean(rates))} if rates and illegal != "raise" else {}),
        **track.beside(contender, values, illegal),
    }


def _figure(track: Track, values: Array, deals: float) -> dict[str, float]:
    return {key: round(each, 6) for key, each in track.estimate(values, deals)._asdict().items()}


def _departures(
    track: Track, contender: Contender, values: Mapping[Task, Array], games: int, illegal: str
) -> Iterator[str]:
    for entry in contender.entries:
        if any(agent.sees_hidden_cards for agent in entry.agents):
            yield "sees every hand"
        yield from track.departures(entry)
    if len(values) < len(track.tasks):
        yield f"has {len(values)} of the {len(track.tasks)} tasks"
    if games != (usual := SEARCH_GAMES if _is_slow(contender) else GAMES):
        yield f"played {games:,} games a task, not {usual:,}"
    if illegal != "raise":
        yield "had its illegal moves substituted"


def with_rows(track: Track, new: Sequence[Row], board: Sequence[Row] = ()) -> dict[str, Any]:
    """A report of the rows, best first. Each new method is compared with the best on the board."""

    def rank(row: Row) -> float:
        mean = row["columns"].get("score", {}).get("mean")
        return np.inf if mean is None else mean if track.lower_is_better else -mean

    ours, theirs = (
        sorted((r for r in rows if r["blocks"] and r["role"] in ("entry", "baseline")), key=rank)
        for rows in (new, board)
    )
    pairs = [*itertools.combinations(ours, 2), *itertools.product(ours, theirs[:1])]
    comparisons = []
    for one, other in pairs:
        if len(ours) <= MAX_ALL_PAIRS or one is ours[0]:
            deals = track.deals(track.columns["score"], min(one["games"], other["games"]))
            gap, p_value = difference(
                np.array(one["blocks"]), np.array(other["blocks"]), len(pairs), deals
            )
            pair = {"agent": one["agent"], "minus": other["agent"], "minus_role": other["role"]}
            comparisons.append({**pair, **gap._asdict(), "p_value": p_value})
    return {
        **stamp("track", TRACK_VERSION),
        "protocol": PROTOCOL,
        "track": track.name,
        "env_version": ENV_VERSION,
        "package_version": __version__,
        "rows": sorted([*new, *board], key=rank),
        "comparisons": comparisons,
    }
