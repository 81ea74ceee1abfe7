"""What an agent's calls in `partners` say of the half-row that it needs."""

import textwrap
from collections.abc import Callable
from typing import cast

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.agents.caller import CallerAgent, Convention
from elfer_env.agents.lineup import Lineup
from elfer_env.agents.loading.registry import AgentLike, load_for
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.cards import CALLS, COLOURS, SILENT
from elfer_env.core.game_array import GameArray
from elfer_env.core.rng import deal_key, derive
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, require, whole_number
from elfer_env.evaluation.curves import draw_heat_map, drawing, literal, new_figure, save_figure
from elfer_env.evaluation.results import CallMeanings
from elfer_env.files import PathLike, Stamp, expanded, stamp
from elfer_env.outputs import reserved
from elfer_env.version import __version__

CALLS_VERSION = 1
_RULES, _SIZE = Rules(variant="partners"), 1 + len(CALLS)


def _counts(needed: Ints, said: Ints) -> Ints:
    return np.bincount(needed * _SIZE + said, minlength=_SIZE**2).reshape(_SIZE, _SIZE)


def _bits(counts: Array) -> float:
    joint = counts / counts.sum()
    apart, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), counts > 0
    return round(abs(float(joint[seen] @ np.log2(joint[seen] / apart[seen]))), 4)


def _draw(result: CallMeanings, out: PathLike) -> None:
    counts, figure = np.array(result["counts"]), new_figure(7, 5)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    needs = ["none", *(f"{colour} {side}" for colour in COLOURS for side in ("low", "high"))]
    draw_heat_map(axes := figure.subplots(), shares, (-1, 0, max(shares.max(), 0.4)), needs, [])
    axes.set_xticks(range(_SIZE), ["silent", *"12345678"], rotation=0, ha="center")
    title = "{agent}: mutual information {mutual_information:.2f} bits".format(**result)
    axes.set(xlabel="call (% of each line)", ylabel=f"half-row: {result['meaning']}")
    axes.set_title(literal(textwrap.fill(title, 60)))
    save_figure(figure, out)


def call_meanings(
    agent: AgentLike,
    against: AgentLike = "blocker",
    *,
    meaning: str = "most needed",
    games: int = 2000,
    seed: int = 0,
    out: PathLike | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> CallMeanings:
    """Count each call of an agent against the half-row that `caller` would name in its place.

    Args:
        agent: Anything that `load_agent` takes. It plays `partners` with a copy of itself.
        against: The other pair.
        meaning: Count against the half-row that a `Convention` with this meaning would name.
        games: The number of rounds.
        seed: Fixes the deals and the agents' random choices.
        out: A new PNG file, to draw the counts in.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.
    """
    count, seed = whole_number("games", games, 1, 100_000), whole_number("seed", seed)
    rule = CallerAgent(convention=Convention(meaning))
    seats = [load_for(_RULES, each, derive(seed, i)) for i, each in enumerate([agent, against] * 2)]
    if out is None:
        return _measure(seats, rule, count, seed, progress)
    require("matplotlib")
    if expanded(out).suffix.lower() != ".png":
        raise ElferError(f"{out} is not the name of a new PNG file")
    with reserved(out, "name a new PNG file") as picture:
        result = _measure(seats, rule, count, seed, progress)
        with drawing(picture):
            _draw(result, picture)
    return result


def _measure(
    seats: list[Agent], rule: CallerAgent, count: int, seed: int, progress: Callable[[float], None]
) -> CallMeanings:
    tables = GameArray([_RULES], count, keeps_history=True)
    lineup, rows = Lineup(seats, np.tile(np.arange(4), (count, 1))), tables.rows
    tables.deal(rows, deal_key(seed, held_out=True))
    found = []
    tables.play_forced(rows)
    while len(rows):
        movers = tables.players(rows)
        is_call = tables.states["calling"][rows] & (movers % 2 == 0)
        own, movers = rows[is_call], movers[is_call]
        needed = rule.act_batch(*tables.observe(own, movers)) - SILENT
        lineup.move(tables, rows)
        found.append([own * 4 + movers, needed, tables.states["calls"][own, movers]])
        tables.play_forced(rows)
        rows = rows[tables.players(rows) >= 0]
        progress(1 - len(rows) / count)
    caller, needed, said = np.hstack(found)
    needed, said = (each[caller.argsort(kind="stable")] for each in (needed, said))
    return {
        **cast(Stamp, stamp("calls", CALLS_VERSION)),
        "agent": seats[0].name,
        "against": seats[1].name,
        "meaning": rule.convention.meaning,
        "seed": seed,
        "games": count,
        "counts": _counts(needed, said).tolist(),
        "mutual_information": _bits(_counts(needed, said)),
        # Each caller's calls stay together, since they repeat and so are fewer than they seem.
        "by_chance": _bits(_counts(needed, np.roll(said, len(said) // 2))),
        "env_version": _RULES.env_version,
        "package_version": __version__,
    }
