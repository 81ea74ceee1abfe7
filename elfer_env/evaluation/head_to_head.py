"""One agent against its opponents, on every deal from every seat."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Unpack, cast

import numpy as np

from elfer_env.agents.errors import ServerError
from elfer_env.agents.loading.registry import AgentLike
from elfer_env.agents.seats import opponents_at
from elfer_env.core.arrays import Array
from elfer_env.core.match import MAX_ROUNDS
from elfer_env.core.outcome import even_share, win_shares
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules
from elfer_env.errors import warn, whole_number
from elfer_env.evaluation.arena import Arena, Recorder, deals_per_batch, of_the_first, rotations
from elfer_env.evaluation.results import EvaluationResult, Tokens, WithPartner, tokens_in
from elfer_env.evaluation.stats import Estimate, estimate
from elfer_env.files import PathLike, Stamp, as_csv, stamp, write_atomically
from elfer_env.options import Illegal, RuleFields
from elfer_env.outputs import LOCK, claimed
from elfer_env.records import Record
from elfer_env.version import __version__

MAX_GAMES = 100_000_000
EVALUATION_VERSION = 1


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate`. With `rounds` above 1, a game is a whole match."""

    agent: str
    #: One name, or one for each opponent in the order of play, with commas between.
    against: str
    rules: Rules
    seed: int
    rounds: int
    #: [deal, seat]: the agent's share of the win when it had that seat.
    wins: Array = field(repr=False, compare=False)
    mean_penalty: float
    #: The names of the agents that were handed every card.
    sees_hidden_cards: tuple[str, ...] = ()
    illegal: Illegal = "raise"
    #: The share of its side's decisions that were replaced, and the same for its opponents.
    illegal_rate: float = 0.0
    opponents_illegal_rate: float = 0.0
    #: How many of a language model's replies were cut off at its limit of tokens.
    cut_off: int = 0
    #: In matches: the agent's win rate in their first rounds, in their second, and so on.
    round_win_rates: tuple[float, ...] = ()
    #: Those of all language models in the games, the opponents included.
    tokens: Tokens = field(default_factory=lambda: tokens_in(Counter()), compare=False)
    #: In `partners`, unless that was a copy of the agent. Wins and penalties are the pair's.
    partner: str | None = None
    #: In matches, [deal, round]: its share of that round's win, on average over its seats.
    round_wins: Array = field(default_factory=lambda: np.zeros((0, 0)), repr=False, compare=False)

    @property
    def games(self) -> int:
        """How many rounds or matches were played."""
        return self.wins.size

    @property
    def estimate(self) -> Estimate:
        """The win rate with its 95% interval."""
        return estimate(self.wins.mean(axis=1))

    @property
    def win_rate(self) -> float:
        """The share of the rounds or matches that the agent won. A shared win counts in part."""
        return self.estimate.mean

    @property
    def ci95(self) -> tuple[float, float]:
        """The ends of the win rate's 95% interval."""
        return self.estimate.ci95

    def save_deals(self, path: PathLike) -> None:
        """Write a CSV file at `path`, with a row for each deal, for paired tests of your own.

        Its columns are the `deal`, the agent's share of the `win` on average, and that share from
        each seat. Evaluations with the same rules, seed and rounds have the same deals.
        """
        header = ["deal", "win", *(f"win_from_seat_{seat}" for seat in range(self.rules.players))]
        rows = np.column_stack([self.wins.mean(axis=1), self.wins])
        lines = ([deal, *row.tolist()] for deal, row in enumerate(rows))
        write_atomically(path, as_csv(header, lines))

    def to_dict(self) -> EvaluationResult:
        """The result as `elfer eval --json` prints it."""
        return {
            **cast(Stamp, stamp("evaluation", EVALUATION_VERSION)),
            "agent": self.agent,
            "against": self.against,
            **cast(WithPartner, {"partner": self.partner} if self.partner else {}),
            "sees_hidden_cards": list(self.sees_hidden_cards),
            **cast(RuleFields, vars(self.rules)),
            "seed": self.seed,
            "rounds": self.rounds,
            "games": self.games,
            "deals": len(self.wins),
            "win_rate": self.win_rate,
            "ci95": list(self.ci95),
            "even_share": even_share(self.rules),
            "mean_penalty": self.mean_penalty,
            "illegal": self.illegal,
            "illegal_rate": self.illegal_rate,
            "opponents_illegal_rate": self.opponents_illegal_rate,
            "cut_off": self.cut_off,
            "tokens": self.tokens,
            "env_version": self.rules.env_version,
            "package_version": __version__,
        }


def evaluate(
    agent: AgentLike,
    against: AgentLike | Sequence[AgentLike] | None = None,
    rules: Rules | None = None,
    *,
    partner: AgentLike | None = None,
    games: int = 10_000,
    seed: int = 0,
    rounds: int = 1,
    illegal: Illegal = "raise",
    record: PathLike | None = None,
    progress: Callable[[float], None] = lambda done: None,
    **rule_fields: Unpack[RuleFields],
) -> Evaluation:
    """Play an agent against its opponents, on deals that training never draws.

    Args:
        agent: Anything that `load_agent` takes.
        against: One agent for all opponents, or a list with one for each in the order of play. By
            default `blocker`, or `counter` in `ratefix`.
        rules: The game to play; by default `classic` with four players.
        partner: In `partners`, who sits across from the agent; by default a second copy of it. The
            result is the pair's.
        games: How many rounds, or matches. It is rounded up to a multiple of the players, since
            each deal is played from each seat.
        seed: Fixes the deals and the agents' random choices.
        rounds: Make each game a match of this many rounds, which the lowest total penalty wins.
        illegal: `raise` stops at an illegal move. `substitute` plays a legal one instead, and
            counts it.
        record: A new folder, to write every round's record into.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.
        **rule_fields: The arguments of `Rules`, in place of `rules`.

    Raises:
        AgentError: If an agent raises an exception or plays an illegal move.
    """
    rules, others, lineup = opponents_at(against, rules, rule_fields, evaluate, partner)
    seed, rounds = whole_number("seed", seed), whole_number("rounds", rounds, 1, MAX_ROUNDS)
    deals = -(-whole_number("games", games, 1, MAX_GAMES) // rules.players)
    arena = Arena(
        rules, [agent, *others], [derive(seed, i) for i in range(len(others) + 1)], illegal
    )
    wins: list[Array] = []
    round_wins: list[Array] = []
    own = slice(0, None, len(others)) if partner is not None else slice(1)  # it and its partner
    own_before, all_before = arena.usage(own), arena.usage(slice(None))
    total_penalty, size = 0, deals_per_batch(rules, *arena.agents)

    def so_far() -> Evaluation:
        name, *names = (each.name for each in arena.agents)
        mate = None if partner is None else names.pop()
        played, by_round = sum(each.size for each in wins), np.concatenate(round_wins)
        return Evaluation(
            name,
            ", ".join(names),
            rules,
            seed,
            rounds,
            np.concatenate(wins),
            total_penalty / played,
            tuple(each.name for each in arena.agents if each.sees_hidden_cards),
            arena.illegal,
            arena.illegal_rate(own),
            arena.illegal_rate(slice(1, 1 + len(names))),
            (arena.usage(own) - own_before)["cut_off"],
            tuple(by_round.mean(axis=0).tolist()),
            tokens_in(arena.usage(slice(None)) - all_before),
            mate,
            by_round,
        )

    with contextlib.nullcontext() if record is None else _recording(record) as recorder:
        for start in range(0, deals, size):
            lineups, matches = rotations(lineup, np.arange(start, min(start + size, deals)))
            try:
                totals = arena.play(lineups, seed, matches, rounds, recorder)
            except ServerError as error:
                error.finished = so_far() if wins else None
                raise
            wins.append(of_the_first(win_shares(rules, totals)))
            round_wins.append(arena.round_wins)
            total_penalty += int(of_the_first(totals).sum())
            progress(min(start + size, deals) / deals)
    return so_far()


@contextlib.contextmanager
def _recording(out: PathLike) -> Iterator[Recorder]:
    of_this_deal: list[object] = []
    repeats = 0

    def save(record: Record, deal: int, seat: int) -> None:
        nonlocal repeats
        if seat == 0:
            of_this_deal.clear()
        played = record.names, [game.actions for game in record.games]
        if played in of_this_deal:
            repeats += 1
        else:
            of_this_deal.append(played)
            record.save(folder / f"deal-{deal:06}-seat-{seat}.json")

    with claimed(out, "name a new folder for the records") as folder:
        yield save
    (folder / LOCK).unlink(missing_ok=True)  # so that every file in it is a record
    if repeats:
        warn(
            f"{repeats:,} rounds repeated another of the same deal move for move, as when an "
            f"agent plays itself. {out} has each once"
        )
