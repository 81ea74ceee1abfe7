"""Exact answers: best responses and equilibria on small decks, endgames, and guesses in ratefix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from elfer_env.agents.base import Agent
from elfer_env.agents.registry import AgentLike, load_for
from elfer_env.agents.solved import BestGuessAgent, EquilibriumAgent, ResponseAgent
from elfer_env.core.game import Game
from elfer_env.core.rows.endgame import endgame_values
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, require, whole_number
from elfer_env.evaluation.arena import illegal_policy
from elfer_env.evaluation.head_to_head import Evaluation, evaluate
from elfer_env.evaluation.reaches import Survey
from elfer_env.solver.strategies import TOLERANCE, equilibrium_of, respond
from elfer_env.solver.tree import (
    TooLargeError,
    check_size,
    estimated_positions,
    tree_of,
    within_memory,
)

__all__ = [
    "LADDER",
    "BestGuesses",
    "BestResponse",
    "Solution",
    "TooLargeError",
    "best_guesses",
    "best_response",
    "cfr_exploitability",
    "endgame_values",
    "estimated_positions",
    "exact_exploitability",
    "solve",
]

MINI = Rules(variant="mini")
#: Each has about ten times the information sets of the last, as the first has those of `mini`.
LADDER = {
    "small": Rules(2, colours=1, numbers=(7, 15), hand_size=3),
    "medium": Rules(2, colours=1, numbers=(6, 15), hand_size=3),
    "large": Rules(2, colours=1, numbers=(6, 16), hand_size=4),
    "huge": Rules(2, colours=1, numbers=(6, 17), hand_size=4),
}


@dataclass(frozen=True)
class BestResponse:
    """The best that an opponent with perfect recall can do against an agent that it knows."""

    #: The reward that it expects when it opens, and when the agent does.
    rewards: tuple[float, float]
    #: Plays the response.
    agent: Agent
    #: Those with a choice, of both seats.
    information_sets: int
    #: Whether the agent's probabilities had to be estimated, which errs towards more exploitable.
    sampled: bool

    @property
    def exploitability(self) -> float:
        """0 at an equilibrium. It is half of NashConv."""
        return max(sum(self.rewards) / 2, 0.0)

    @property
    def win_rate(self) -> float:
        return (1 + self.exploitability) / 2


@dataclass(frozen=True)
class Solution:
    #: The opener's expected reward at an equilibrium, give or take `exploitability`.
    value: float
    exploitability: float
    #: Plays the strategy.
    agent: Agent
    iterations: int
    information_sets: int
    positions: int


def best_response(
    agent: AgentLike,
    rules: Rules = MINI,
    *,
    seed: int = 0,
    illegal: str = "raise",
    progress: Callable[[float], None] = lambda done: None,
) -> BestResponse:
    """Over the whole tree of a two-player row game, which is kept for the next call.

    Args:
        seed: For an agent that has to be sampled.
        illegal: As in `evaluate`.
    """
    check_size(rules := rules_from(rules, {}))
    loaded, substitutes = load_for(rules, agent, seed), illegal_policy(illegal) == "substitute"
    tree = tree_of(rules)
    survey = Survey(
        tree, loaded._with_substitutes() if substitutes else loaded, substitutes, progress
    )
    with within_memory(rules):
        responses = [respond(tree, reach) for reach in survey.reaches()]
    first, last = responses[0], responses[-1]
    opening, following = (sum(pair) / 2 for pair in zip(first.rewards, last.rewards, strict=True))
    player = ResponseAgent(
        f"the best response to {loaded.name}", rules, (first.policy, last.policy)
    )
    return BestResponse((opening, following), player, len(tree.infosets), survey.is_sampled)


def exact_exploitability(agent: AgentLike, seed: int = 0, rules: Rules = MINI) -> float:
    """The reward that a best response expects against `agent`, averaged over the seats."""
    return best_response(agent, rules, seed=seed).exploitability


def solve(rules: Rules = MINI, tolerance: float = TOLERANCE) -> Solution:
    """Run CFR+ until its average strategy is exploitable by `tolerance`, or 10,000 times."""
    agent, tree = EquilibriumAgent(tolerance=tolerance), tree_of(rules_from(rules, {}))
    with within_memory(tree.rules):
        found = equilibrium_of(tree, tolerance)
    return Solution(
        found.value,
        found.exploitability,
        agent,
        found.iterations,
        len(tree.infosets),
        tree.positions,
    )


@dataclass(frozen=True)
class BestGuesses:
    """What the best guess in each trick of `ratefix` gains against copies of an agent."""

    #: Its exact chance of taking the first trick.
    first_trick: float
    #: The same, averaged over all tricks of the games that it played.
    trick_share: float
    evaluation: Evaluation
    #: Plays those guesses.
    agent: Agent

    @property
    def gain(self) -> float:
        """The share of a trick above the even one."""
        return self.trick_share - 1 / self.evaluation.rules.players

    def to_dict(self) -> dict[str, Any]:
        result = self.evaluation
        exact = {
            "gain": self.gain,
            "trick_share": self.trick_share,
            "first_trick": self.first_trick,
        }
        return exact | {"games": result.games, "win_rate": result.win_rate, "ci95": [*result.ci95]}


def best_guesses(
    agent: AgentLike,
    rules: Rules,
    *,
    games: int = 20_000,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
) -> BestGuesses:
    """Against an agent without a memory that states its probabilities."""
    if (rules := rules_from(rules, {})).is_row_game:
        raise ElferError(f"guesses are made in ratefix, not in {rules.variant}")
    guesser, seen = BestGuessAgent(load_for(rules, agent, seed)), Game(rules, 0).observe(0)
    first = guesser.trick_chances(seen["observation"][None], seen["action_mask"][None]).max()
    result = evaluate(guesser, agent, rules, games=games, seed=seed, progress=progress)
    return BestGuesses(float(first), float(guesser.tricks / guesser.guesses), result, guesser)


def as_policy(agent: AgentLike, game: Any) -> Any:
    """`elfer_env.agents.openspiel.as_policy`, as a table."""
    from elfer_env.agents import openspiel

    return openspiel.as_policy(agent, game).to_tabular()


def cfr_exploitability(iterations: int) -> float:
    """On `mini`, that of the average policy of OpenSpiel's own CFR+."""
    require("pyspiel")
    from open_spiel.python.algorithms import cfr

    from elfer_env.openspiel import load_game

    solver = cfr.CFRPlusSolver(load_game(MINI))
    for _ in range(whole_number("iterations", iterations, 1)):
        solver.evaluate_and_update_policy()
    return exact_exploitability(solver.average_policy())
