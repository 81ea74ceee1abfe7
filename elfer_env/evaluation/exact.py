"""Exact exploitability on `mini`, by OpenSpiel's best response over the whole game tree."""

from elfer_env.errors import require

require("pyspiel")

from typing import Any

import numpy as np
import pyspiel
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms import cfr, exploitability

from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.blame import blaming
from elfer_env.agents.registry import AgentLike, load_for
from elfer_env.core.arrays import Array, Observation
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, whole_number
from elfer_env.openspiel import load_game

#: How often an agent that cannot state its probabilities is asked in each position.
SAMPLES = 200
MINI = Rules(variant="mini")


def _chances(agent: Agent, seen: Observation) -> Array:
    observations, masks = seen["observation"][None], seen["action_mask"][None]
    if masks.sum() == 1:
        return masks.ravel().astype(float)
    if (known := agent.action_chances(observations, masks)) is not None:
        return np.asarray(known[0] / known[0].sum(dtype=float))
    actions = agent.act_batch(observations.repeat(SAMPLES, 0), masks.repeat(SAMPLES, 0))
    return np.asarray(np.equal.outer(actions, np.arange(masks.size)).mean(axis=0))


def as_policy(agent: Agent, game: pyspiel.Game) -> Any:
    """An agent as an OpenSpiel `TabularPolicy`."""
    if isinstance(agent, RecurrentAgent):
        raise ElferError(
            f"{agent.name} has a memory, and the exact figure asks about each position on its own"
        )
    policy = spiel_policy.TabularPolicy(game)
    for index, state in enumerate(policy.states):
        seen = state.round.observe(state.current_player())
        with blaming(agent.name):
            chances = _chances(agent, seen)
        if not np.isclose(chances @ seen["action_mask"], 1):
            raise ElferError(f"{agent.name} plays illegal moves, so it has no exploitability")
        policy.action_probability_array[index] = chances
    return policy


def exact_exploitability(agent: AgentLike, seed: int = 0, rules: Rules = MINI) -> float:
    """The reward that a best response expects against `agent` on `mini`, averaged over the seats.

    It is 0 at equilibrium, and the best response wins `(1 + it) / 2` of the games.
    """
    if rules.variant != "mini":
        raise ElferError(f"only mini is small enough for the exact figure, not {rules.variant}")
    game = load_game(rules)
    return float(exploitability.exploitability(game, as_policy(load_for(rules, agent, seed), game)))


def cfr_exploitability(iterations: int) -> float:
    """The same figure for the average policy of OpenSpiel's CFR+."""
    game = load_game(MINI)
    solver = cfr.CFRPlusSolver(game)
    for _ in range(whole_number("iterations", iterations, 1)):
        solver.evaluate_and_update_policy()
    return float(exploitability.exploitability(game, solver.average_policy()))
