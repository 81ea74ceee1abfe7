"""`elfer-benchmark-1`: fixed games, opponents and deals, for agents or their training seeds."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.loading.registry import Factory, Shipped, load_agent
from elfer_env.core.arrays import Array
from elfer_env.core.rules import Rules, in_words, rules_from
from elfer_env.core.variants import VARIANTS, variant_name
from elfer_env.errors import ElferError, warn
from elfer_env.evaluation.curves import drawing, plot_curves, save_for_papers
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.evaluation.parts import Plan
from elfer_env.evaluation.reports.entries import HAS_COPIES, Entry
from elfer_env.evaluation.reports.tables import caption, grids, plot_heat_map, save_tables
from elfer_env.evaluation.reports.tasks import GAMES, MAX_GAMES, Contender, Measured, Task
from elfer_env.evaluation.reports.tracks.base import Track
from elfer_env.evaluation.stats import (
    MAX_ALL_PAIRS,
    difference,
    interquartile_mean,
    over_seeds,
    plain_mean,
)
from elfer_env.files import stamp
from elfer_env.options import Illegal
from elfer_env.version import __version__

REPORT_VERSION = 1

# Changing any of these makes a new protocol, beside this one.
PROTOCOL = "elfer-benchmark-1"
ENV_VERSION = "v0"
SEED = 1111
#: The opponent beside the scripted ones, in the games that it plays.
NETWORK = "pretrained-v0"


def rule_sets_for(
    entries: list[Entry], players: Sequence[int], variant: str | None, deck: Mapping[str, Any]
) -> list[Rules]:
    """Those asked for; else those that the runs trained on; else `classic` with 2 to 6 players."""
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
    fewest, *more = VARIANTS[name].hand_sizes
    rule_sets = [Rules(fewest, name, **deck)]
    with contextlib.suppress(ElferError):  # up to as many as the game and its deck can seat
        for count in more:
            rule_sets.append(Rules(count, name, **deck))
    return rule_sets


class FirstProtocol(Track):
    """A track that is built from the games given. Each is played against the same opponents."""

    search_games = MAX_GAMES

    def __init__(self, rule_sets: Sequence[Rules]) -> None:
        self.tasks = [
            Task(f"{rules}, {name}", rules, name)
            for rules in rule_sets
            for name in (*rules.family.baselines, NETWORK)
            if rules.variant in load_agent(Shipped(name)).variants
        ]

    def contender(self, entry: Entry) -> Contender:
        for agent, task in itertools.product(entry.agents, self.tasks):
            agent.check_rules(task.rules)
        return Contender(entry.name, dict.fromkeys(self.tasks, entry))

    def measure(self, maker: Factory, task: Task, games: int, illegal: Illegal) -> dict[str, Any]:
        result = evaluate(maker, task.opponent, task.rules, games=games, seed=SEED, illegal=illegal)
        scores = {
            "wins": result.wins.mean(axis=1).round(6).tolist(),
            "penalty": result.mean_penalty,
        }
        return scores | ({"illegal_rate": result.illegal_rate} if illegal == "substitute" else {})

    def part_name(self, row: int, task: Task, seed: int) -> str:
        return f"{row}-{task.rules.variant}-{task.rules.players}-{task.against}-{seed}"

    def plan(self, rows: Sequence[Measured], parts: Sequence[str], illegal: Illegal) -> Plan:
        return {
            "command": "report",
            "agents": [[agent.name for agent in row.contender.entries[0].agents] for row in rows],
            "tables": [_heading(row, task) for row in rows for task in row.contender.players],
            "env_version": ENV_VERSION,
            **({"illegal": illegal} if illegal != "raise" else {}),
        }


def write(track: Track, rows: Sequence[Measured], folder: Path, illegal: Illegal) -> dict[str, Any]:
    for row in (row for row in rows if row.copies):
        warn(f"{row.contender.name} {HAS_COPIES}")
    cells = [(row, task) for row in rows for task in row.results]
    wins = [(_heading(r, t), [seed["wins"] for seed in r.distinct(t)]) for r, t in cells]
    results = {
        **stamp("report", REPORT_VERSION),
        "protocol": PROTOCOL,
        "protocol_games": GAMES,
        "env_version": ENV_VERSION,
        "package_version": __version__,
        "cells": [_heading(*cell) | _scores(*cell) for cell in cells],
        "comparisons": _comparisons(wins),
    }
    save_tables(folder, results, grids(results), partial(caption, results))
    with drawing(folder / "cross-play.png"):
        save_for_papers(plot_heat_map(results), folder / "cross-play")
    entries = [row.contender.entries[0] for row in rows]
    if curves := {entry.name: entry.runs for entry in entries if entry.runs}:
        with drawing(folder / "curves.png"):
            save_for_papers(plot_curves(curves), folder / "curves")
    return results


def _heading(row: Measured, task: Task) -> dict[str, Any]:
    """What a cell says of who played what."""
    rules = task.rules
    return {
        "agent": row.contender.name,
        "variant": rules.variant,
        "players": rules.players,
        **({"deck": in_words(rules)} if rules != Rules(rules.players, rules.variant) else {}),
        "against": task.against,
        "games": row.games,
        "sees_hidden_cards": row.contender.sees_hidden_cards,
    }


def _scores(row: Measured, task: Task) -> dict[str, Any]:
    seeds = row.distinct(task)
    wins = np.array([seed["wins"] for seed in seeds])
    illegal = [seed["illegal_rate"] for seed in seeds if "illegal_rate" in seed]
    return {
        "seeds": len(seeds),
        "win_rates": [float(np.mean(seed["wins"]).round(6)) for seed in row.results[task]],
        "mean": over_seeds(wins, plain_mean)._asdict(),
        "iqm": over_seeds(wins, interquartile_mean)._asdict(),
        "mean_penalty": float(np.mean([seed["penalty"] for seed in seeds])),
        **({"illegal_rate": float(np.mean(illegal))} if illegal else {}),
    }


def _comparisons(cells: list[tuple[dict[str, Any], list[list[float]]]]) -> list[dict[str, Any]]:
    """The methods against each other, for each game and opponent."""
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
