"""The benchmark protocol: fixed tables, opponents and deals, for agents or their training seeds."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.registry import AgentLike, Factory, agent_factory, load_agent
from elfer_env.core.rules import Rules, rules_from, variant_name
from elfer_env.errors import ElferError, require, whole_number
from elfer_env.evaluation.curves import CONFIG_FILE, RUN_FILE, plot_curves, read_run
from elfer_env.evaluation.exhibits import latex, markdown, plot_heat_map
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.evaluation.jobs import Job, Workers
from elfer_env.evaluation.parts import gather, identity, planned
from elfer_env.evaluation.stats import interquartile_mean, over_seeds, plain_mean
from elfer_env.files import (
    PathLike,
    about,
    parse_toml,
    read_text,
    stamp,
    write_atomically,
    write_json,
)
from elfer_env.version import ENV_VERSION, __version__

REPORT_VERSION = 1

# Changing any of these makes a new protocol, beside this one.
PROTOCOL = "elfer-benchmark-1"
SEED = 1111
GAMES = 10_000
ROW_OPPONENTS = ("random", "greedy", "blocker", "pretrained-v0")
OPPONENTS = {"mini": ROW_OPPONENTS[:3], "ratefix": ("random", "counter")}


@dataclass
class _Entry:
    """One row of the report: an agent, or the runs of one recipe."""

    name: str
    makers: list[Factory] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)


def _recipe(folder: Path) -> str:
    with about(folder / CONFIG_FILE):
        config = parse_toml(read_text(folder / CONFIG_FILE))
    return repr(sorted((k, v) for k, v in config.items() if k not in ("seed", "out")))


def _entries(agents: Sequence[AgentLike]) -> list[_Entry]:
    """Run folders that differ in nothing but the seed make one entry. A sweep is searched."""
    entries, recipes = [], dict[str, list[Path]]()
    for agent in agents:
        is_folder = isinstance(agent, str | os.PathLike) and os.path.isdir(agent)  # noqa: PTH112
        patterns = [f"{'[!.]*/' * depth}{RUN_FILE}" for depth in range(3) if is_folder]
        runs = sorted(path.parent for each in patterns for path in Path(agent).glob(each))
        for folder in runs:
            if not read_run(folder)["finished"]:
                raise ElferError(f"{folder} is unfinished: resume it, or name its weights file")
            seeds = recipes.setdefault(_recipe(folder), [])
            if any(map(folder.samefile, seeds)):
                raise ElferError(f"{folder} is in the report twice")
            seeds.append(folder)
        if not runs:
            maker = agent_factory(agent)
            entries.append(_Entry(maker(seed=0).name, [maker]))
    for folders in recipes.values():
        names = [folder.resolve().name for folder in folders]
        if all(name.startswith("seed-") for name in names):
            names = [folders[0].resolve().parent.name]
        stems = {re.sub(r"[-_ ]*(seed)?[-_ ]*\d+$", "", name) or name for name in names}
        name = names[0] if len(set(names)) == 1 else "+".join(sorted(stems))
        name = str(folders[0]) if name in (entry.name for entry in entries) else name
        entries.append(_Entry(name, [*map(agent_factory, folders)], [*map(read_run, folders)]))
    return entries


def _tables(entries: list[_Entry], players: Sequence[int], variant: str | None) -> list[Rules]:
    """Those asked for; else each run's first table; else every table of `classic`."""
    if not players and not variant and all(entry.runs for entry in entries):
        trained = {rules_from(None, run["rules"]) for entry in entries for run in entry.runs}
        for rules in trained:
            if rules != Rules(rules.players, rules.variant):
                raise ElferError(
                    f"a run was trained on {rules}, and the protocol has no house rules: pass "
                    "--players to measure it under the usual ones"
                )
        return sorted(trained, key=lambda rules: (rules.variant, rules.players))
    name = variant_name(variant or "classic")
    counts = sorted(set(players)) or Rules(variant=name).setup.hand_sizes
    return [Rules(count, name) for count in counts]


def _play(maker: Factory, against: str, rules: Rules, games: int) -> dict[str, Any]:
    result = evaluate(maker(seed=0), against, rules, games=games, seed=SEED)
    return {"wins": result.wins.mean(axis=1).round(6).tolist(), "penalty": result.mean_penalty}


def report(
    agents: Sequence[AgentLike],
    out: PathLike,
    *,
    players: Sequence[int] = (),
    variant: str | None = None,
    games: int = GAMES,
    search_games: int | None = None,
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> dict[str, Any]:
    """Run the protocol, write tables, JSON and plots into `out`, and return the JSON's content.

    Args:
        agents: Anything that `load_agent` takes, and sweep folders.
        players: Only the protocol's tables for these numbers of players.
        games: For each cell. Any other number than the protocol's is marked in the report.
        search_games: The same for search agents, which are a thousand times slower.
    """
    require("matplotlib")
    whole_number("the number of agents", len(agents), 1, 1000)
    sizes = {False: games, True: search_games or games}
    entries, pool, folder = _entries(agents), Workers(workers, ray), Path(out)
    if len({entry.name for entry in entries}) < len(entries):
        raise ElferError("an agent is in the report twice")
    tables = _tables(entries, players, variant)
    jobs: dict[str, Job] = {}
    cells: list[tuple[dict[str, Any], list[str]]] = []
    for index, entry in enumerate(entries):
        agent = entry.makers[0](seed=0)
        count = whole_number("games", sizes[hasattr(agent, "budget")], 1, 1_000_000)
        for rules in tables:
            agent.check_rules(rules)
            for against in OPPONENTS.get(rules.variant, ROW_OPPONENTS):
                load_agent(against).check_rules(rules)
                stem = f"{index}-{rules.variant}-{rules.players}-{against}"
                seeds = {f"{stem}-{k}": maker for k, maker in enumerate(entry.makers)}
                jobs |= {
                    name: partial(_play, m, against, rules, count) for name, m in seeds.items()
                }
                cell = {"agent": entry.name, "variant": rules.variant, "players": rules.players}
                cell |= {
                    "against": against,
                    "games": count,
                    "sees_hidden_cards": agent.sees_hidden_cards,
                }
                cells.append((cell, list(seeds)))
    members = [[identity(make(seed=0)) for make in entry.makers] for entry in entries]
    plan = {"command": "report", "agents": members, "tables": [cell for cell, _ in cells]}
    with planned(folder, plan, resume):
        parts = gather(folder, jobs, pool, progress)
        results = {
            **stamp("report", REPORT_VERSION),
            "protocol": PROTOCOL,
            "protocol_games": GAMES,
            "env_version": ENV_VERSION,
            "package_version": __version__,
            "cells": [cell | _scores([parts[name] for name in names]) for cell, names in cells],
        }
        write_json(folder / "report.json", results)
        write_atomically(folder / "report.md", markdown(results))
        write_atomically(folder / "report.tex", latex(results))
        plot_heat_map(results, folder / "cross-play.png")
        if curves := {entry.name: entry.runs for entry in entries if entry.runs}:
            plot_curves(curves, folder / "curves.png")
    return results


def _scores(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    wins = np.array([seed["wins"] for seed in seeds])
    return {
        "win_rates": wins.mean(axis=1).round(6).tolist(),
        "mean": over_seeds(wins, plain_mean)._asdict(),
        "iqm": over_seeds(wins, interquartile_mean)._asdict(),
        "mean_penalty": float(np.mean([seed["penalty"] for seed in seeds])),
    }
