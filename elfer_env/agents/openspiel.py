"""OpenSpiel's policies as agents, and agents as its policies."""

from elfer_env.errors import require

require("pyspiel")

from typing import Any

import numpy as np
from open_spiel.python import policy as policies

from elfer_env.agents.action_probs import (
    SAMPLES,
    check_initial_memory,
    legal_only,
    probs_with_memory,
    sampled_probs,
    stated_probs,
)
from elfer_env.agents.adapters.openspiel import OpenSpielAgent
from elfer_env.agents.base import Agent, RecurrentAgent, as_batch
from elfer_env.agents.loading.registry import AgentLike, load_for
from elfer_env.agents.mixture import Mixture, weighted_members
from elfer_env.core.arrays import Array
from elfer_env.core.game import Game
from elfer_env.core.seat_log import SeatLog
from elfer_env.errors import ElferError, quoted
from elfer_env.openspiel import ElferGame

__all__ = ["OpenSpielAgent", "as_policy"]


class _AgentPolicy(policies.Policy):  # type: ignore[misc]
    def __init__(self, agent: AgentLike, game: ElferGame, seed: int) -> None:
        super().__init__(game, list(range(game.num_players())))
        self.agent = load_for(game.rules, agent, seed)
        _check_memories(self.agent)

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        if state.is_chance_node():
            raise ElferError("an agent has no probabilities at a chance node")
        legal = state.legal_actions(state.current_player() if player_id is None else player_id)
        if len(legal) < 2:
            return dict.fromkeys(legal, 1.0)
        return dict(zip(legal, _probs(self.agent, state.round)[legal].tolist(), strict=True))


def _check_memories(agent: Agent) -> None:
    if isinstance(agent, Mixture):
        for _, member in weighted_members(agent):
            _check_memories(member)
    elif isinstance(agent, RecurrentAgent):
        check_initial_memory(agent)


def _probs(agent: Agent, game: Game) -> Array:
    """[action], for the seat to move."""
    if isinstance(agent, Mixture):
        return _mixed_probs(agent, game)
    seen, masks = as_batch(game.observe(game.current_player))
    if isinstance(agent, RecurrentAgent):
        probs = _after_replay(agent, game)
    elif (probs := stated_probs(agent, seen, masks)) is None:  # type: ignore[assignment]
        repeated = seen.repeat(SAMPLES, 0), masks.repeat(SAMPLES, 0)
        probs = sampled_probs(agent, *repeated, 1).mean(axis=0, keepdims=True)
    return np.asarray(legal_only(agent, probs, masks)[0])


def _mixed_probs(agent: Mixture, game: Game) -> Array:
    """Each member counts by how likely it was to make the seat's earlier moves."""
    priors, members = zip(*weighted_members(agent), strict=True)
    weights = np.array(priors)
    for position, action in zip(game.positions(), game.actions, strict=False):
        if position.current_player == game.current_player and position.forced_action is None:
            weights *= [_probs(member, position)[action] for member in members]
    probs = [_probs(member, game) for member in members]
    return np.asarray(np.average(probs, axis=0, weights=weights if weights.any() else priors))


def _after_replay(agent: RecurrentAgent, game: Game) -> Array:
    """A state holds no memory, so the agent goes through its seat's decisions again."""
    seat = game.current_player
    seat_log = SeatLog(seat, keeps_forced=agent._sees_forced_moves)
    memories = [agent.initial_memory()]
    for position in game.positions():
        if position.current_player == seat and position.forced_action is None:
            batch, moves = as_batch(position.observe(seat)), [seat_log.tell(position)]
            probs, memories[:] = probs_with_memory(agent, *batch, memories, moves)
    return probs


def as_policy(agent: AgentLike, game: ElferGame, seed: int = 0) -> policies.Policy:
    """Turn an agent into an OpenSpiel policy.

    Args:
        agent: Anything that `load_agent` takes.
        game: OpenSpiel's `elfer_raus`, from `load_game`.
        seed: For an agent whose probabilities have to be sampled.

    Returns:
        A `Policy`. Its `to_tabular()` lists the probabilities for every state.
    """
    if not isinstance(game, ElferGame):
        raise ElferError(f"game must be OpenSpiel's elfer_raus, from load_game, not {quoted(game)}")
    return _AgentPolicy(agent, game, seed)
