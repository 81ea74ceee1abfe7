"""Plays the games of a report, and keeps them for `--resume`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from elfer_env.errors import whole_number
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, gathered
from elfer_env.evaluation.reports.tasks import GAMES, MAX_GAMES, Contender, Measured
from elfer_env.evaluation.reports.tracks.base import Track
from elfer_env.options import Illegal


def run(
    track: Track,
    contenders: Sequence[Contender],
    out: Path,
    write: Callable[[Track, Sequence[Measured], Path, Illegal], Any],
    *,
    games: int = GAMES,
    search_games: int | None = None,
    illegal: Illegal = "raise",
    resume: bool = False,
    overwrite: bool = False,
    workers: Workers,
    progress: Callable[[float], None] = lambda done: None,
) -> Any:
    """Play every seed of every row on its tasks, and `write` the report."""
    games = whole_number("games", games, 1, MAX_GAMES)
    slow = min(games, track.search_games) if search_games is None else search_games
    slow = whole_number("search_games", slow, 1, MAX_GAMES)
    rows = [Measured(each, slow if each.is_slow else games, {}) for each in contenders]
    makers = {id(m): m for each in contenders for entry in each.entries for m in entry.makers}
    parts, names = {}, defaultdict(list)
    for index, row in enumerate(rows):
        for task, entry in row.contender.players.items():
            places = [[*makers].index(id(maker)) for maker in entry.makers]  # seeds may meet
            for seed in range(len(entry.makers)):
                names[index, task].append(name := track.part_name(index, task, seed))
                job = track.job(entry.makers, seed, task, row.games, illegal)
                parts[name] = Part(job, places)
    plan = track.plan(rows, [*parts], illegal)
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
        return write(track, rows, folder, illegal)
