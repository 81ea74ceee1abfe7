"""The benchmark protocol: fixed tables, opponents and deals, for agents or their training seeds."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.registry import Factory, load_agent
from elfer_env.core.arrays import Array
from elfer_env.core.decks import deck_options, in_words
from elfer_env.core.rules import Rules, rules_from
from elfer_env.core.state import MAX_PLAYERS
from elfer_env.core.variants import variant_name
from elfer_env.errors import ElferError, choice, listed, require, warn, whole_number
from elfer_env.evaluation.arena import illegal_policy
from elfer_env.evaluation.curves import plot_curves, save_for_papers
from elfer_env.evaluation.entries import HAS_COPIES, Entrants, Entry, find_entries
from elfer_env.evaluation.exhibits import latex, markdown, plot_heat_map
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, agents_as_begun, gathered
from elfer_env.evaluation.stats import (
    MAX_ALL_PAIRS,
    difference,
    interquartile_mean,
    over_seeds,
    plain_mean,
)
from elfer_env.files import PathLike, stamp, write_atomically, write_json
from elfer_env.version import __version__

REPORT_VERSION = 1

# Changing any of these makes a new protocol, beside this one.
PROTOCOL = "elfer-benchmark-1"
ENV_VERSION = "v0"
SEED = 1111
GAMES = 10_000
ROW_OPPONENTS = ("random", "greedy", "blocker", "pretrained-v0")
OPPONENTS = {"mini": ROW_OPPONENTS[:3], "ratefix": ("random", "counter")}


def _tables(
    entries: list[Entry], players: Sequence[int], variant: str | None, deck: dict[str, Any]
) -> list[Rules]:
    """Those asked for; else each run's first table; else every table of `classic`."""
    if not (players or variant or deck) and all(entry.runs for entry in entries):
        trained = {rules_from(None, run["rules"]) for entry in entries for run in entry.runs}
        for rules in trained:
            if rules != Rules(rules.players, rules.variant, own_deck=rules.own_deck):
                raise ElferError(
                    f"a run was trained on {rules}, and the protocol has no house rules: pass "
                    "--players to measure it under the usual ones"
                )
        if len({(rules.variant, rules.players) for rules in trained}) < len(trained):
            raise ElferError(
                "the runs were trained on different decks: name one with --players, --colours, "
                "--numbers and --hand-size"
            )
        return sorted(trained, key=lambda rules: (rules.variant, rules.players))
    name = variant_name(variant or "classic")
    if players:
        return [Rules(count, name, **deck) for count in sorted(set(players))]
    tables = [Rules(2, name, **deck)]
    with contextlib.suppress(ElferError):  # up to as many as the game and its deck can seat
        for count in range(3, MAX_PLAYERS + 1):
            tables.append(Rules(count, name, **deck))
    return tables


def _place(rules: Rules) -> dict[str, Any]:
    """What a cell says of its table."""
    is_usual = rules == Rules(rules.players, rules.variant)
    deck = {} if is_usual else {"deck": in_words(rules)}
    return {"variant": rules.variant, "players": rules.players, **deck}


def _play(maker: Factory, against: str, rules: Rules, games: int, illegal: str) -> dict[str, Any]:
    result = evaluate(maker, against, rules, games=games, seed=SEED, illegal=illegal)
    scores = {"wins": result.wins.mean(axis=1).round(6).tolist(), "penalty": result.mean_penalty}
    return scores | ({"illegal_rate": result.illegal_rate} if illegal == "substitute" else {})


def report(
    agents: Entrants,
    out: PathLike,
    *,
    players: int | Sequence[int] = (),
    variant: str | None = None,
    colours: int | None = None,
    numbers: tuple[int, int] | str | None = None,
    hand_size: int | None = None,
    games: int = GAMES,
    search_games: int | None = None,
    illegal: str = "raise",
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
    track: str | None = None,
) -> dict[str, Any]:
    """Run the protocol, write tables, JSON and plots into `out`, and return the JSON's content.

    Args:
        agents: Anything that `load_agent` takes, and folders of runs. A dict groups them by
            method: `{"mine": [seed_0, seed_1], "ours": "runs/sweep/ppo"}`.
        players: Only the protocol's tables for these numbers of players.
        colours, numbers, hand_size: A deck of your own, which is marked in the report.
        games: For each cell. Any other number than the protocol's is marked in the report.
        search_games: The same for search agents, which are a thousand times slower.
        illegal: As in `evaluate`. A report with `substitute` is marked.
        track: `play`, `learn`, `solve` or `adapt`: that track of `elfer-benchmark-2`, with its
            leaderboard. The arguments for tables and decks then pick among its tasks.
    """
    require("matplotlib")
    agents = [] if agents == {} else listed(agents)
    players = [] if players is None else listed(players)
    players = [whole_number("players", each, 2, MAX_PLAYERS) for each in players]
    whole_number("the number of agents", len(agents), int(track is None), 1000)
    if track is not None:
        from elfer_env.evaluation.tracks import TRACKS, contenders, scoring  # late: it is slow

        chosen, deck = (
            TRACKS[choice("track", track, TRACKS)],
            deck_options(colours, numbers, hand_size),
        )
        tasks = contenders.tasks_at(chosen, players, variant, deck)
        return scoring.score(
            chosen,
            contenders.contenders(chosen, tasks, agents_as_begun(agents, Path(out), resume)),
            Path(out),
            games=games,
            search_games=search_games,
            illegal=illegal_policy(illegal),
            resume=resume,
            workers=Workers(workers, ray),
            progress=progress,
        )
    sizes = {False: games, True: games if search_games is None else search_games}
    pool, folder = Workers(workers, ray), Path(out)
    entries = find_entries(agents_as_begun(agents, folder, resume))
    tables = _tables(entries, players, variant, deck_options(colours, numbers, hand_size))
    illegal = illegal_policy(illegal)
    makers: list[Factory] = []
    parts: dict[str, Part] = {}
    cells: list[tuple[dict[str, Any], list[str]]] = []
    for index, entry in enumerate(entries):
        is_slow = any(agent.is_slow for agent in entry.agents)
        peeks = any(agent.sees_hidden_cards for agent in entry.agents)
        count = whole_number("games", sizes[is_slow], 1, 1_000_000)
        for rules in tables:
            for agent in entry.agents:
                agent.check_rules(rules)
            for against in OPPONENTS.get(rules.variant, ROW_OPPONENTS):
                load_agent(against).check_rules(rules)
                seeds = {
                    f"{index}-{rules.variant}-{rules.players}-{against}-{seed}": Part(
                        partial(_play, maker, against, rules, count, illegal), [len(makers) + seed]
                    )
                    for seed, maker in enumerate(entry.makers)
                }
                parts |= seeds
                cell = {"agent": entry.name, **_place(rules), "against": against, "games": count}
                cells.append((cell | {"sees_hidden_cards": peeks}, list(seeds)))
        makers += entry.makers
    plan = {
        "command": "report",
        "agents": [[make(0).name for make in entry.makers] for entry in entries],
        "tables": [cell for cell, _ in cells],
        "env_version": ENV_VERSION,
        **({"illegal": illegal} if illegal != "raise" else {}),
    }
    with gathered(
        folder, plan, makers, parts, resume=resume, workers=pool, progress=progress
    ) as done:
        repeated = set[str]()
        for entry in entries:
            own = [names for cell, names in cells if cell["agent"] == entry.name]
            by_seed = [*zip(*own, strict=True)]
            if copies := entry.copies([[done[name] for name in names] for names in by_seed]):
                warn(f"{entry.name} {HAS_COPIES}")
                repeated |= {name for seed in copies for name in by_seed[seed]}
        results = {
            **stamp("report", REPORT_VERSION),
            "protocol": PROTOCOL,
            "protocol_games": GAMES,
            "env_version": ENV_VERSION,
            "package_version": __version__,
            "cells": [
                cell
                | _scores([done[name] for name in names if name not in repeated])
                | {"win_rates": [round(float(np.mean(done[name]["wins"])), 6) for name in names]}
                for cell, names in cells
            ],
            "comparisons": _comparisons(
                [(c, [done[n]["wins"] for n in names if n not in repeated]) for c, names in cells]
            ),
        }
        write_json(folder / "report.json", results)
        write_atomically(folder / "report.md", markdown(results))
        write_atomically(folder / "report.tex", latex(results))
        save_for_papers(plot_heat_map(results), folder / "cross-play")
        if curves := {entry.name: entry.runs for entry in entries if entry.runs}:
            save_for_papers(plot_curves(curves), folder / "curves")
    return results


def _scores(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    wins = np.array([seed["wins"] for seed in seeds])
    illegal = [seed["illegal_rate"] for seed in seeds if "illegal_rate" in seed]
    return {
        "seeds": len(wins),
        "mean": over_seeds(wins, plain_mean)._asdict(),
        "iqm": over_seeds(wins, interquartile_mean)._asdict(),
        "mean_penalty": float(np.mean([seed["penalty"] for seed in seeds])),
        **({"illegal_rate": float(np.mean(illegal))} if illegal else {}),
    }


def _comparisons(cells: list[tuple[dict[str, Any], list[list[float]]]]) -> list[dict[str, Any]]:
    """The methods against each other, for each table and opponent."""
    columns: dict[tuple[Any, ...], dict[str, Array]] = {}
    for cell, wins in cells:
        place = tuple((k, cell[k]) for k in ("variant", "players", "deck", "against") if k in cell)
        columns.setdefault(place, {})[cell["agent"]] = np.array(wins)
    found = []
    for place, methods in columns.items():
        pairs = [*itertools.combinations(methods, 2)]
        best = max(methods, key=lambda name: methods[name].mean())
        for one, other in pairs:
            if len(methods) <= MAX_ALL_PAIRS or best in (one, other):
                gap, p_value = difference(methods[one], methods[other], len(pairs))
                found.append(
                    {
                        **dict(place),
                        "agent": one,
                        "minus": other,
                        **gap._asdict(),
                        "p_value": p_value,
                    }
                )
    return found
