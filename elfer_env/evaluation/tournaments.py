"""Every agent against every other, and in mixed lineups, all on the same deals."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.agents.loading.registry import AgentLike, Factory, agent_factory, default_opponent
from elfer_env.agents.seats import seat_order
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.illegal import illegal_policy
from elfer_env.core.outcome import even_share, win_reward, win_shares
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, listed, whole_number
from elfer_env.evaluation.arena import Arena, deals_per_batch, rotations
from elfer_env.evaluation.curves import drawing, plot_cross_play, save_for_papers
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.parts import Part, Workspace
from elfer_env.evaluation.ratings import rate
from elfer_env.evaluation.results import TournamentResult
from elfer_env.evaluation.stats import estimate
from elfer_env.files import (
    PathLike,
    about,
    as_csv,
    check_stamp,
    expanded,
    read_stamped,
    stamp,
    write_atomically,
    write_json,
)
from elfer_env.options import Illegal, RuleFields
from elfer_env.settings import RulesSettings, Stored
from elfer_env.version import __version__

TOURNAMENT_VERSION = 1
MAX_AGENTS = 64
MAX_TOTAL_GAMES = 20_000_000


@dataclass
class _Pairing:
    """The games of one pairing, or of the mixed lineups. Arrays are [game, seat] or [game]."""

    name: str
    rules: Rules
    lineups: Ints
    deals: Ints
    #: The names of the parts in which it is played.
    parts: list[str] = field(default_factory=list)
    penalties: Array = field(init=False, repr=False)

    @property
    def shares(self) -> Array:
        return win_shares(self.rules, self.penalties)

    def wins_of(self, agent: int) -> Array:
        """[deal]: the agent's mean share of the win for each seat that it had; NaN if none."""
        by_deal = (self.deals[-1] + 1, -1)
        seated = (self.lineups == agent).reshape(by_deal)
        shares = self.shares.reshape(by_deal)
        with np.errstate(invalid="ignore"):
            wins: Array = (shares * seated).sum(axis=1) / seated.sum(axis=1)
        return wins


def _pairings(agents: int, rules: Rules, deals: int, seed: int) -> dict[Any, _Pairing]:
    sides, numbers = len(rules.sides), np.arange(deals)
    pairs = itertools.combinations if sides == 2 else itertools.permutations
    pairings: dict[Any, _Pairing] = {}
    for one, rest in pairs(range(agents), 2):
        games = rotations(np.take([one, rest], seat_order(rules)), numbers)
        pairings[one, rest] = _Pairing(f"{one}-vs-{rest}", rules, *games)
    if sides > 2:
        rng = np.random.default_rng(derive(seed, "mixed"))
        # As evenly as the seats allow, and in a new order for each deal.
        drawn = [rng.permutation(np.resize(rng.permutation(agents), sides)) for _ in numbers]
        lineups = np.tile(drawn, len(rules.sides[0]))
        pairings["mixed"] = _Pairing("mixed", rules, *rotations(lineups, numbers))
    return pairings


def _partnerships(agents: int, rules: Rules, deals: int) -> dict[Any, _Pairing]:
    """Each agent with each, against the agent whose number follows theirs."""
    order, pairings = seat_order(rules, has_partner=True), {}
    for one, other in itertools.combinations_with_replacement(range(agents), 2):
        games = rotations(np.take([one, agents, other], order), np.arange(deals))
        pairings[one, other] = _Pairing(f"{one}-with-{other}", rules, *games)
    return pairings


def _play(
    batch: _Pairing, makers: dict[int, Factory], seed: int, illegal: Illegal
) -> dict[str, Any]:
    seeds = [derive(seed, batch.name, index) for index in makers]
    arena = Arena(batch.rules, [*makers.values()], seeds, illegal)
    penalties = arena.play(np.searchsorted(list(makers), batch.lineups), seed, batch.deals)
    decisions = np.transpose([list(makers), arena.asked, arena.replaced])
    return {"penalties": penalties.tolist(), "agent_asked_replaced": decisions.tolist()}


def _parts(
    played: list[_Pairing], makers: list[Factory], agents: list[Agent], seed: int, illegal: Illegal
) -> dict[str, Part]:
    """A job for each batch of each pairing's games."""
    parts = {}
    for pairing in played:
        seated = {index: makers[index] for index in np.unique(pairing.lineups).tolist()}
        size = pairing.rules.players * deals_per_batch(pairing.rules, *(agents[i] for i in seated))
        for start in range(0, len(pairing.deals), size):
            name, rows = f"{pairing.name}-{start}", slice(start, start + size)
            batch = _Pairing(name, pairing.rules, pairing.lineups[rows], pairing.deals[rows])
            job = partial(_play, batch, seated, seed, illegal)
            parts[name] = Part(job, [agents[index].name for index in seated])
            pairing.parts.append(name)
    return parts


def _check_agents(agents: list[Agent], names: list[str], rules: Rules) -> None:
    for agent in agents:
        agent.check_rules(rules)
        if names.count(agent.name) > 1:
            raise ElferError(
                f"{agent.name} is in the tournament twice. An object can be given another .name"
            )


def tournament(
    agents: Sequence[AgentLike],
    out: PathLike,
    rules: Rules | None = None,
    *,
    against: AgentLike | None = None,
    games: int = 2000,
    seed: int = 0,
    illegal: Illegal = "raise",
    resume: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    progress: Callable[[float], None] = lambda done: None,
    **rule_fields: Unpack[RuleFields],
) -> TournamentResult:
    """Play every agent against every other, and write `results.json` and `games.csv`.

    In `partners` each agent plays as a pair with a copy of itself. For the cross-play matrix, each
    is also the partner of each other. That is drawn as `cross-play.png`.

    Args:
        agents: From 2 to 64 of anything that `load_agent` takes.
        out: A new or empty folder.
        rules: The game to play; by default `classic` with four players.
        against: In `partners`, the opposing pair of that matrix; by default `blocker`.
        games: Rounds for each pairing, and for the mixed lineups.
        seed: Fixes the deals and the agents' random choices.
        illegal: `raise` stops at an illegal move. `substitute` plays a legal one instead, and
            counts it.
        resume: Keep the finished work in `out`, and do only the rest.
        overwrite: Replace the tournament that is in `out`, once the new one is finished.
        workers: The number of local processes; by default one for each core. The results do not
            depend on it.
        ray: The address of a Ray cluster to run on instead.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.
        **rule_fields: The arguments of `Rules`, in place of `rules`.

    Returns:
        The content of `results.json`.

    Raises:
        AgentError: If an agent raises an exception or plays an illegal move.
    """
    rules, illegal = rules_from(rules, rule_fields, tournament), illegal_policy(illegal)
    work = Workspace(expanded(out), resume, overwrite, Workers(workers, ray), progress)
    agents, seed = listed(agents), whole_number("seed", seed)
    count = whole_number("the number of agents", len(agents), 2, MAX_AGENTS)
    games = whole_number("games", games, 1, MAX_TOTAL_GAMES // (count * count))
    if rules.setup.partners:
        agents = [*agents, default_opponent(rules) if against is None else against]
    elif against is not None:
        raise ElferError(
            f"against is for the pairs of the variant partners, not for {rules.variant}"
        )
    makers = [agent_factory(agent) for agent in work.agents_as_begun(agents, rules)]
    loaded = [make(seed=0) for make in makers]
    everyone = [agent.name for agent in loaded]
    names, deals = everyone[:count], -(-games // rules.players)
    _check_agents(loaded, names, rules)

    pairings = _pairings(count, rules, deals, seed)
    pairs = _partnerships(count, rules, deals) if rules.setup.partners else {}
    played = [*pairings.values(), *pairs.values()]
    parts = _parts(played, makers, loaded, seed, illegal)
    settings = {
        "env_version": rules.env_version,
        "rules": vars(rules),
        "games": games,
        "seed": seed,
    }
    if illegal != "raise":
        settings["illegal"] = illegal
    plan = {"command": "tournament", "agents": everyone, **settings}
    with work.gathered(plan, makers, parts) as (folder, done):
        for pairing in played:
            pairing.penalties = np.concatenate([done[part]["penalties"] for part in pairing.parts])
        results = {
            **stamp("tournament", TOURNAMENT_VERSION),
            "package_version": __version__,
            "agents": names,
            "sees_hidden_cards": [agent.name for agent in loaded if agent.sees_hidden_cards],
            **settings,
            "illegal_rate": _illegal_rates(names, done.values()),
            **_summary(names, pairings, rules),
        }
        if pairs:
            together = _wins(pairs, itertools.product(range(count), repeat=2))
            results |= {"against": everyone[-1], "as_partners": _matrix(names, together)}
        _write_games(folder / "games.csv", everyone, played)
        write_json(folder / "results.json", results)
        if pairs:
            with drawing(work.out / "cross-play.png"):
                figure = plot_cross_play(results["as_partners"], everyone[-1])
                save_for_papers(figure, folder / "cross-play")
    return cast(TournamentResult, results)


class _Cell(Stored):
    mean: float


class _Stored(Stored):
    agents: list[str]
    rules: RulesSettings
    cross_play: dict[str, dict[str, _Cell]]


def payoff_matrix(results: TournamentResult | PathLike) -> Array:
    """A tournament as a matrix game, for a meta-solver such as PSRO's.

    Args:
        results: What `tournament` returned, or its folder.

    Returns:
        [agent, agent], in the order of `results["agents"]`: the mean `win` reward of the row's
        agent, with the column's agent in every opponent's seat. The diagonal is exactly 0.
    """
    if isinstance(results, str | os.PathLike):
        found = read_stamped(Path(results, "results.json"), "tournament", TOURNAMENT_VERSION)
    else:
        found = check_stamp(results, "tournament", TOURNAMENT_VERSION)
    with about("the tournament"):
        stored = _Stored.parse(found)
    names, rules = stored.agents, stored.rules.rules
    payoffs = np.zeros((len(names), len(names)))
    for (row, one), (column, rest) in itertools.permutations(enumerate(names), 2):
        if (cell := stored.cross_play.get(one, {}).get(rest)) is None:
            raise ElferError(f"the tournament is damaged: {one} never met {rest}")
        payoffs[row, column] = win_reward(cell.mean, len(rules.sides))
    return payoffs


def _illegal_rates(names: list[str], parts: Iterable[dict[str, Any]]) -> dict[str, float]:
    agent, asked, replaced = np.concatenate([part["agent_asked_replaced"] for part in parts]).T
    rates = np.bincount(agent, replaced) / np.bincount(agent, asked).clip(1)
    return dict(zip(names, rates.tolist(), strict=False))


def _summary(names: list[str], pairings: dict[Any, _Pairing], rules: Rules) -> dict[str, Any]:
    everyone, all_pairings = range(len(names)), list(pairings.values())
    against = _wins(pairings, itertools.permutations(everyone, 2))
    # Against the whole field. Against itself an agent has the even share, without playing.
    overall = [
        (np.sum([against[one, rest] for rest in everyone if rest != one], 0) + even_share(rules))
        / len(names)
        for one in everyone
    ]
    sides = [side[0] for side in rules.sides]  # a pair counts as one player
    ratings = rate(
        np.concatenate([pairing.lineups[:, sides] for pairing in all_pairings]),
        np.concatenate([pairing.shares[:, sides] for pairing in all_pairings]),
        np.concatenate([pairing.deals for pairing in all_pairings]),
    )
    mixed = {names[one]: pairings["mixed"].wins_of(one) for one in everyone if "mixed" in pairings}
    mixed = {name: wins[~np.isnan(wins)] for name, wins in mixed.items()}
    pairs = [*itertools.combinations(sorted(everyone, key=lambda i: -ratings[i].mean), 2)]
    return {
        "cross_play": _matrix(names, against),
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


def _wins(pairings: dict[Any, _Pairing], pairs: Iterable[Any]) -> dict[Any, Array]:
    """Of each pair's first agent. Where their order makes no difference, only one was played."""
    return {(a, b): (pairings.get((a, b)) or pairings[b, a]).wins_of(a) for a, b in pairs}


def _matrix(names: list[str], wins: dict[Any, Array]) -> dict[str, dict[str, Any]]:
    matrix: dict[str, dict[str, Any]] = {name: {} for name in names}
    for (one, other), each in wins.items():
        matrix[names[one]][names[other]] = estimate(each)._asdict()
    return matrix


def _write_games(path: Path, names: list[str], pairings: list[_Pairing]) -> None:
    seats = range(pairings[0].lineups.shape[1])
    columns = [f"{what}_{seat}" for what in ("agent", "win", "penalty") for seat in seats]
    rows = (
        [pairing.name, deal, *(names[agent] for agent in lineup), *wins, *penalties]
        for pairing in pairings
        for deal, lineup, wins, penalties in zip(
            pairing.deals.tolist(),
            pairing.lineups.tolist(),
            pairing.shares.round(4).tolist(),
            pairing.penalties.tolist(),
            strict=True,
        )
    )
    write_atomically(path, as_csv(["table", "deal", *columns], rows))
