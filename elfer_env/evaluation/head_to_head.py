"""One agent against copies of another, on every deal from every seat."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.agents.registry import AgentLike, default_opponent, load_agent
from elfer_env.core.arrays import Array
from elfer_env.core.chance import derive
from elfer_env.core.match import MAX_ROUNDS, next_starter
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, whole_number
from elfer_env.evaluation.arena import Arena, rotations
from elfer_env.evaluation.stats import Estimate, estimate, win_shares
from elfer_env.files import PathLike, stamp, visible_files
from elfer_env.version import ENV_VERSION, __version__

MAX_GAMES = 100_000_000
EVALUATION_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. With `rounds` above 1, a game is a whole match."""

    agent: str
    against: str
    rules: Rules
    seed: int
    rounds: int
    #: [deal, seat]: the agent's share of the win when it had that seat.
    wins: Array = field(repr=False, compare=False)
    mean_penalty: float
    #: The names of those among the two that were handed every card.
    sees_hidden_cards: tuple[str, ...] = ()

    @property
    def games(self) -> int:
        return self.wins.size

    @property
    def estimate(self) -> Estimate:
        return estimate(self.wins.mean(axis=1))

    @property
    def win_rate(self) -> float:
        return self.estimate.mean

    @property
    def ci95(self) -> tuple[float, float]:
        return self.estimate.ci95

    def to_dict(self) -> dict[str, Any]:
        return {
            **stamp("evaluation", EVALUATION_VERSION),
            "agent": self.agent,
            "against": self.against,
            "sees_hidden_cards": list(self.sees_hidden_cards),
            **vars(self.rules),
            "seed": self.seed,
            "rounds": self.rounds,
            "games": self.games,
            "deals": len(self.wins),
            "win_rate": self.win_rate,
            "ci95": list(self.ci95),
            "even_share": 1 / self.rules.players,
            "mean_penalty": self.mean_penalty,
            "env_version": ENV_VERSION,
            "package_version": __version__,
        }


def deals_per_batch(rules: Rules, *agents: Agent) -> int:
    """Fewer for search agents, so that progress shows and an interruption loses little."""
    is_slow = any(hasattr(agent, "budget") for agent in agents)
    return (64 if is_slow else 2048) // rules.players


def evaluate(
    agent: AgentLike,
    against: AgentLike = None,
    rules: Rules | None = None,
    *,
    games: int = 10_000,
    seed: int = 0,
    rounds: int = 1,
    record: PathLike | None = None,
    progress: Callable[[float], None] = lambda done: None,
    **rule_fields: Any,
) -> Evaluation:
    """Play `agent` against copies of `against` on held-out deals.

    Args:
        against: By default `blocker`, or `counter` in `ratefix`.
        games: Rounded up to a multiple of the players, since each deal is played from each seat.
        rounds: Play matches of this many rounds, which the lowest total penalty wins.
        record: A folder to write every round's record into.
        progress: Called with the share that is done.
    """
    rules = rules_from(rules, rule_fields)
    seed, rounds = whole_number("seed", seed), whole_number("rounds", rounds, 1, MAX_ROUNDS)
    deals = -(-whole_number("games", games, 1, MAX_GAMES) // rules.players)
    against = default_opponent(rules) if against is None else against
    agents = [load_agent(each, derive(seed, i)) for i, each in enumerate((agent, against))]
    for each in agents:
        each.check_rules(rules)
    if record is not None and Path(record).exists() and visible_files(Path(record)):
        raise ElferError(f"{record} is not empty: name a new folder for the records")
    wins, total_penalty = [], 0
    size = deals_per_batch(rules, *agents)
    for start in range(0, deals, size):
        batch = np.arange(start, min(start + size, deals))
        lineups, matches = rotations([0] + [1] * (rules.players - 1), batch)
        totals, starters = np.zeros_like(lineups), None
        for index in range(rounds):
            arena = Arena(rules, agents, lineups, seed, matches * rounds + index, starters)
            totals += arena.penalties
            starters = next_starter(rules, arena.first_players)
            if record is not None:
                _write_records(arena, Path(record))
        wins.append(win_shares(totals)[lineups == 0].reshape(-1, rules.players))
        total_penalty += int(totals[lineups == 0].sum())
        progress(min(start + size, deals) / deals)
    names = (agents[0].name, agents[1].name)
    mean_penalty = total_penalty / (deals * rules.players)
    peeking = tuple(each.name for each in agents if each.sees_hidden_cards)
    return Evaluation(*names, rules, seed, rounds, np.concatenate(wins), mean_penalty, peeking)


def _write_records(arena: Arena, folder: Path) -> None:
    for row, number in enumerate(arena.numbers):
        seat = row % arena.rules.players
        arena.record(row).save(folder / f"deal-{number:06}-seat-{seat}.json")
