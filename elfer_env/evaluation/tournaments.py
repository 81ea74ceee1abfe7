"""Every agent against every other, and at mixed tables, all on the same deals."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.registry import AgentLike, Factory, agent_factory
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.chance import derive
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, listed, whole_number
from elfer_env.evaluation.arena import Arena, deals_per_batch, illegal_policy, rotations
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, agents_as_begun, gathered
from elfer_env.evaluation.ratings import rate
from elfer_env.evaluation.stats import estimate, win_shares
from elfer_env.files import PathLike, as_csv, stamp, write_atomically, write_json
from elfer_env.version import __version__

TOURNAMENT_VERSION = 1
MAX_AGENTS = 64
MAX_TOTAL_GAMES = 20_000_000


@dataclass
class _Table:
    """The games of one pairing, or of the mixed tables. Arrays are [game, seat] or [game]."""

    name: str
    lineups: Ints
    deals: Ints
    parts: list[str] = field(default_factory=list)
    penalties: Array = field(init=False)

    def wins_of(self, agent: int) -> Array:
        """[deal]: the agent's mean share of the win for each seat that it had; NaN if none."""
        by_deal = (self.deals[-1] + 1, -1)
        seated = (self.lineups == agent).reshape(by_deal)
        shares = win_shares(self.penalties).reshape(by_deal)
        with np.errstate(invalid="ignore"):
            wins: Array = (shares * seated).sum(axis=1) / seated.sum(axis=1)
        return wins


def _tables(agents: int, players: int, deals: int, seed: int) -> dict[Any, _Table]:
    pairs = itertools.combinations if players == 2 else itertools.permutations
    numbers = np.arange(deals)
    tables: dict[Any, _Table] = {
        (one, rest): _Table(f"{one}-vs-{rest}", *rotations([one] + [rest] * (players - 1), numbers))
        for one, rest in pairs(range(agents), 2)
    }
    if players > 2:
        rng = np.random.default_rng(derive(seed, "mixed"))
        # As evenly as the seats allow, and in a new order for each deal.
        drawn = [rng.permutation(np.resize(rng.permutation(agents), players)) for _ in numbers]
        turned = [np.roll(lineup, seat) for lineup in drawn for seat in range(players)]
        tables["mixed"] = _Table("mixed", np.array(turned), np.repeat(numbers, players))
    return tables


def _play(
    rules: Rules,
    makers: dict[int, Factory],
    lineups: Ints,
    deals: Ints,
    seed: int,
    part: str,
    illegal: str,
) -> dict[str, Any]:
    arena = Arena(rules, [*makers.values()], [derive(seed, part, i) for i in makers], illegal)
    penalties = arena.play(np.searchsorted(list(makers), lineups), seed, deals)
    decisions = np.transpose([list(makers), arena.asked, arena.replaced])
    return {"penalties": penalties.tolist(), "agent_asked_replaced": decisions.tolist()}


def tournament(
    agents: Sequence[AgentLike],
    out: PathLike,
    rules: Rules | None = None,
    *,
    games: int = 2000,
    seed: int = 0,
    illegal: str = "raise",
    resume: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
    **rule_fields: Any,
) -> dict[str, Any]:
    """Play a tournament, write `results.json` and `games.csv` into `out`, and return the results.

    Args:
        games: For each pairing, and for the mixed tables.
        illegal: As in `evaluate`.
        resume: Keep the finished work in `out`.
        workers: Local processes; by default one a core. The results do not depend on it.
        ray: The address of a Ray cluster to run on instead.
    """
    rules, folder, pool = (
        rules_from(rules, rule_fields, tournament),
        Path(out),
        Workers(workers, ray),
    )
    illegal = illegal_policy(illegal)
    agents = listed(agents)
    count = whole_number("the number of agents", len(agents), 2, MAX_AGENTS)
    games = whole_number("games", games, 1, MAX_TOTAL_GAMES // (count * count))
    agents = agents_as_begun(agents, folder, resume)
    seed, makers = whole_number("seed", seed), [agent_factory(agent) for agent in agents]
    loaded = [make(seed=0) for make in makers]
    names = [agent.name for agent in loaded]
    for agent in loaded:
        agent.check_rules(rules)
        if names.count(agent.name) > 1:
            raise ElferError(f"{agent.name} is in the tournament twice")
    tables = _tables(count, rules.players, -(-games // rules.players), seed)
    parts: dict[str, Part] = {}
    for table in tables.values():
        seated = {index: makers[index] for index in np.unique(table.lineups).tolist()}
        size = rules.players * deals_per_batch(rules, *(loaded[index] for index in seated))
        for start in range(0, len(table.deals), size):
            part, rows = f"{table.name}-{start}", slice(start, start + size)
            arguments = (rules, seated, table.lineups[rows], table.deals[rows], seed, part, illegal)
            parts[part] = Part(partial(_play, *arguments), seated)
            table.parts.append(part)
    settings = {
        "env_version": rules.env_version,
        "rules": vars(rules),
        "games": games,
        "seed": seed,
    }
    settings |= {"illegal": illegal} if illegal != "raise" else {}
    plan = {"command": "tournament", "agents": names, **settings}
    with gathered(
        folder, plan, makers, parts, resume=resume, workers=pool, progress=progress
    ) as done:
        for table in tables.values():
            table.penalties = np.concatenate([done[part]["penalties"] for part in table.parts])
        decisions = np.zeros((count, 2), np.int64)
        for agent, *counts in (
            row for part in done.values() for row in part.get("agent_asked_replaced", ())
        ):
            decisions[agent] += counts
        rates = (decisions[:, 1] / decisions[:, 0].clip(1)).tolist()
        results = {
            **stamp("tournament", TOURNAMENT_VERSION),
            "package_version": __version__,
            "agents": names,
            "sees_hidden_cards": [agent.name for agent in loaded if agent.sees_hidden_cards],
            **settings,
            "illegal_rate": dict(zip(names, rates, strict=True)),
            **_summary(names, tables, rules.players),
        }
        _write_games(folder / "games.csv", names, list(tables.values()))
        write_json(folder / "results.json", results)
    return results


def _summary(names: list[str], tables: dict[Any, _Table], players: int) -> dict[str, Any]:
    everyone, every_table = range(len(names)), list(tables.values())
    against = {
        (one, rest): (tables.get((one, rest)) or tables[rest, one]).wins_of(one)
        for one, rest in itertools.permutations(everyone, 2)
    }
    # Against the whole field. Against itself an agent has the even share, without playing.
    overall = [
        (np.sum([against[one, rest] for rest in everyone if rest != one], 0) + 1 / players)
        / len(names)
        for one in everyone
    ]
    ratings = rate(
        np.concatenate([table.lineups for table in every_table]),
        np.concatenate([win_shares(table.penalties) for table in every_table]),
        np.concatenate([table.deals for table in every_table]),
    )
    mixed = {names[one]: tables["mixed"].wins_of(one) for one in everyone if "mixed" in tables}
    mixed = {name: wins[~np.isnan(wins)] for name, wins in mixed.items()}
    pairs = [*itertools.combinations(sorted(everyone, key=lambda i: -ratings[i].mean), 2)]
    return {
        "cross_play": {
            names[one]: {
                names[rest]: estimate(against[one, rest])._asdict()
                for rest in everyone
                if rest != one
            }
            for one in everyone
        },
        "mixed": {name: estimate(wins)._asdict() for name, wins in mixed.items() if len(wins)},
        "ratings": {name: rating._asdict() for name, rating in zip(names, ratings, strict=True)},
        "differences": [
            {
                "agent": names[a],
                "minus": names[b],
                **estimate(overall[a] - overall[b], -1, comparisons=len(pairs))._asdict(),
            }
            for a, b in pairs
        ],
    }


def _write_games(path: Path, names: list[str], tables: list[_Table]) -> None:
    seats = range(tables[0].lineups.shape[1])
    columns = [f"{what}_{seat}" for what in ("agent", "win", "penalty") for seat in seats]
    rows = (
        [table.name, deal, *(names[agent] for agent in lineup), *wins, *penalties]
        for table in tables
        for deal, lineup, wins, penalties in zip(
            table.deals.tolist(),
            table.lineups.tolist(),
            win_shares(table.penalties).round(4).tolist(),
            table.penalties.tolist(),
            strict=True,
        )
    )
    write_atomically(path, as_csv(["table", "deal", *columns], rows))
