"""OpenSpiel's policies as agents, and agents as its policies."""

from elfer_env.errors import require

require("pyspiel")

import functools
from typing import Any

import numpy as np
from open_spiel.python import policy as policies

from elfer_env.agents.base import RecurrentAgent, as_batch
from elfer_env.agents.chances import (
    SAMPLES,
    legal_only,
    remembered_chances,
    sampled_chances,
    stated_chances,
)
from elfer_env.agents.recall import RecallAgent
from elfer_env.agents.registry import AgentLike, load_for
from elfer_env.core.arrays import Array, Bytes
from elfer_env.core.cards import ACTIONS
from elfer_env.core.chance import generator
from elfer_env.core.game import Game
from elfer_env.core.history import SeatHistory
from elfer_env.core.rows.redealing import redealt
from elfer_env.core.rules import Rules
from elfer_env.core.witness import Witness
from elfer_env.errors import ElferError, quoted
from elfer_env.openspiel import ElferGame, load_game, state_of

__all__ = ["OpenSpielAgent", "as_policy"]

_game_for = functools.cache(load_game)


class OpenSpielAgent(RecallAgent):
    """Plays anything with OpenSpiel's `action_probabilities(state)`. `load_agent` makes one.

    The policy is given a state whose hidden cards are drawn anew, so it cannot see the real ones.
    """

    def __init__(self, policy: Any, seed: int | None = None) -> None:
        super().__init__(seed)
        self.policy, self.name = policy, type(policy).__name__
        self._game = getattr(policy, "game", None)
        if not isinstance(self._game, ElferGame | None):
            raise ElferError(f"{self.name} is a policy for {self._game}, not for elfer_raus")

    def _content(self) -> Any:
        return self.policy

    def check_rules(self, rules: Rules) -> None:
        super().check_rules(rules)
        if self._game and rules != self._game.rules:
            raise ElferError(f"{self.name} is a policy for {self._game.rules}, not for {rules}")

    def chances(self, history: SeatHistory, observation: Bytes) -> Array:
        game = redealt(history, observation, generator(int(self.rng.integers(2**63))))
        self.check_rules(game.rules)
        state, weights = state_of(game, self._game or _game_for(game.rules)), np.zeros(ACTIONS)
        given, legal = dict(self.policy.action_probabilities(state)), state.legal_actions()
        # Deep CFR's are of all actions, so the legal ones need not add up to 1.
        weights[legal] = [given.get(action, 0) for action in legal]
        if not (0 < weights.sum() < np.inf and weights.min() >= 0):
            raise ElferError(f"the probabilities {quoted(given)} choose none of {legal}")
        return weights


class _AgentPolicy(policies.Policy):  # type: ignore[misc]
    def __init__(self, agent: AgentLike, game: ElferGame, seed: int) -> None:
        super().__init__(game, list(range(game.num_players())))
        self.agent = load_for(game.rules, agent, seed)

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        if state.is_chance_node():
            raise ElferError("an agent has no probabilities at a chance node")
        legal = state.legal_actions(state.current_player() if player_id is None else player_id)
        if len(legal) < 2:
            return dict.fromkeys(legal, 1.0)
        game, agent = state.round, self.agent
        seen, masks = as_batch(game.observe(game.current_player))
        if isinstance(agent, RecurrentAgent):
            chances = _after_replay(agent, game)
        elif (chances := stated_chances(agent, seen, masks)) is None:  # type: ignore[assignment]
            repeated = seen.repeat(SAMPLES, 0), masks.repeat(SAMPLES, 0)
            chances = sampled_chances(agent, *repeated, 1).mean(axis=0, keepdims=True)
        return dict(zip(legal, legal_only(agent, chances, masks)[0, legal].tolist(), strict=True))


def _after_replay(agent: RecurrentAgent, game: Game) -> Array:
    """A state holds no memory, so the agent goes through its seat's decisions again."""
    seat = game.current_player
    witness, memories = Witness(seat), [agent.initial_memory()]
    for position in game.positions():
        if position.current_player == seat and position.forced_action is None:
            batch, moves = as_batch(position.observe(seat)), [witness.tell(position)]
            chances, memories[:] = remembered_chances(agent, *batch, memories, moves)
    return chances


def as_policy(agent: AgentLike, game: ElferGame, seed: int = 0) -> policies.Policy:
    """An agent as an OpenSpiel `Policy` for `game`. `to_tabular()` makes a table of it."""
    if not isinstance(game, ElferGame):
        raise ElferError(f"game must be OpenSpiel's elfer_raus, from load_game, not {quoted(game)}")
    return _AgentPolicy(agent, game, seed)
