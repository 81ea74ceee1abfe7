"""Exact answers: best responses and equilibria on small decks, endgames, and guesses in ratefix."""

from collections.abc import Callable
from dataclasses import dataclass

from elfer_env.agents.base import Agent
from elfer_env.agents.loading.registry import AgentLike, load_for
from elfer_env.agents.solved import BestGuessAgent, EquilibriumAgent, ResponseAgent
from elfer_env.core.game import Game
from elfer_env.core.illegal import illegal_policy
from elfer_env.core.outcome import even_share, win_share
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, require, whole_number
from elfer_env.evaluation.head_to_head import Evaluation, evaluate
from elfer_env.evaluation.reach_probs import ReachProbs
from elfer_env.evaluation.results import GuessesResult
from elfer_env.options import Illegal
from elfer_env.solver.endgame import endgame_values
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
"""The rules of four decks that can be solved, by name."""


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
        """The share of the rounds that the response wins."""
        return float(win_share(self.exploitability, 2))


@dataclass(frozen=True)
class Solution:
    """An equilibrium of a small deck, as `solve` finds it."""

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
    illegal: Illegal = "raise",
    progress: Callable[[float], None] = lambda done: None,
) -> BestResponse:
    """Compute the best opponent of an agent, over the whole tree of a two-player row game.

    The tree is kept for the next call.

    Args:
        agent: Anything that `load_agent` takes.
        rules: A small deck for two players; by default `mini`.
        seed: For an agent whose probabilities have to be sampled.
        illegal: With `substitute`, the agent's illegal moves are replaced. With `raise` they are
            refused.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.

    Raises:
        TooLargeError: If the deck is past the solver's limit.
        ElferError: If the agent has a memory, chooses at random, and does not define `step_probs`.
    """
    check_size(rules := rules_from(rules, {}))
    loaded, substitutes = load_for(rules, agent, seed), illegal_policy(illegal) == "substitute"
    tree = tree_of(rules)
    survey = ReachProbs(
        tree, loaded._with_substitutes() if substitutes else loaded, substitutes, progress
    )
    with within_memory(rules):
        responses = [respond(tree, reach) for reach in survey.reach_probs()]
    first, last = responses[0], responses[-1]
    opening, following = (sum(pair) / 2 for pair in zip(first.rewards, last.rewards, strict=True))
    player = ResponseAgent(
        f"the best response to {loaded.name}", rules, (first.policy, last.policy)
    )
    return BestResponse((opening, following), player, len(tree.infosets), survey.is_sampled)


def exact_exploitability(agent: AgentLike, seed: int = 0, rules: Rules = MINI) -> float:
    """Compute the reward that a best response expects against an agent, averaged over the seats.

    Args:
        agent: Anything that `load_agent` takes.
        seed: For an agent whose probabilities have to be sampled.
        rules: A small deck for two players; by default `mini`.

    Returns:
        From 0, at an equilibrium, to 1.

    Raises:
        TooLargeError: If the deck is past the solver's limit.
    """
    return best_response(agent, rules, seed=seed).exploitability


def solve(rules: Rules = MINI, tolerance: float = TOLERANCE) -> Solution:
    """Find an equilibrium with CFR+.

    Args:
        rules: A small deck for two players; by default `mini`.
        tolerance: Stop once the average strategy is exploitable by no more than this, or after
            10,000 iterations.

    Returns:
        The strategy as an agent, and the game's value.

    Raises:
        TooLargeError: If the deck is past the solver's limit.
    """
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
    #: The same, averaged over all tricks of the rounds that it played.
    trick_share: float
    evaluation: Evaluation
    #: Plays those guesses.
    agent: Agent

    @property
    def gain(self) -> float:
        """The share of a trick above the even one."""
        return self.trick_share - even_share(self.evaluation.rules)

    def to_dict(self) -> GuessesResult:
        """The figures as `elfer exploit --json` prints them, under `per_trick`."""
        return {
            "gain": self.gain,
            "trick_share": self.trick_share,
            "first_trick": self.first_trick,
            "games": self.evaluation.games,
            "win_rate": self.evaluation.win_rate,
            "ci95": [*self.evaluation.ci95],
        }


def best_guesses(
    agent: AgentLike,
    rules: Rules,
    *,
    games: int = 20_000,
    seed: int = 0,
    progress: Callable[[float], None] = lambda done: None,
) -> BestGuesses:
    """In `ratefix`, play the best guess of each trick against copies of an agent.

    Args:
        agent: One without a memory, which states its probabilities in `action_probs`.
        games: The rounds over whose tricks the gain is averaged.
        seed: Fixes the deals and the agent's random choices.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.

    Raises:
        ElferError: If the game is not `ratefix`, or the agent does not state its probabilities.
    """
    if (rules := rules_from(rules, {})).is_row_game:
        raise ElferError(f"guesses are made in ratefix, not in {rules.variant}")
    guesser, seen = BestGuessAgent(load_for(rules, agent, seed)), Game(rules, 0).observe(0)
    first = guesser.trick_probs(seen["observation"][None], seen["action_mask"][None]).max()
    result = evaluate(guesser, agent, rules, games=games, seed=seed, progress=progress)
    return BestGuesses(float(first), float(guesser.tricks / guesser.guesses), result, guesser)


def cfr_exploitability(iterations: int) -> float:
    """Run OpenSpiel's own CFR+ on `mini`, as a check on our solver."""
    require("pyspiel")
    from open_spiel.python.algorithms import cfr

    from elfer_env.openspiel import load_game

    solver = cfr.CFRPlusSolver(load_game(MINI))
    for _ in range(whole_number("iterations", iterations, 1)):
        solver.evaluate_and_update_policy()
    return exact_exploitability(solver.average_policy())
