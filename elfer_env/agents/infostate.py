"""Agents that are a policy over information states: all that their seat has seen of the round."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.agents.base import RecurrentAgent
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import CARDS
from elfer_env.core.history import Move, Moves, RoundEnd, SeatHistory
from elfer_env.core.rows.observation import OBSERVATION
from elfer_env.core.variants import ROW_GAMES


def _history(seat: int, moves: tuple[Move, ...], observation: Bytes) -> SeatHistory:
    own = [move for move in moves if move.player == seat]
    held = {*np.flatnonzero(observation[OBSERVATION["hand"]]).tolist()}
    held |= {move.action for move in own if move.action < CARDS}
    dealt = held - {card for move in own for card in move.kept}
    return SeatHistory(seat, moves[0].player if moves else seat, tuple(sorted(dealt)), moves)


class InfostateAgent(RecurrentAgent):
    """A policy over information states. Override `probs`. Its memory is the round's moves."""

    variants = ROW_GAMES
    wants_moves = True

    def probs(self, history: SeatHistory, observation: Bytes) -> Array:
        """The weights [action] of a seat with this `history` and `observation`; 0 if illegal."""
        raise NotImplementedError

    def initial_memory(self) -> tuple[Move, ...]:
        return ()

    def step_probs(
        self,
        observations: Bytes,
        action_masks: Bytes,
        memories: Sequence[Any],
        moves: Sequence[Moves] = (),
    ) -> tuple[Array, Sequence[Any]]:
        observations, _ = self.checked(observations, action_masks)
        weights, after = np.zeros(action_masks.shape), []
        for game, (memory, new) in enumerate(zip(memories, moves, strict=True)):
            for move in new:
                memory = () if isinstance(move, RoundEnd) else (*memory, move)
            seen = observations[game]
            weights[game] = self.probs(_history(new.seat, memory, seen), seen)
            after.append(memory)
        return weights / weights.sum(axis=1, keepdims=True), after

    def _step_batch(
        self,
        observations: Bytes,
        action_masks: Bytes,
        memories: Sequence[Any],
        moves: Sequence[Moves] = (),
    ) -> tuple[Ints, Sequence[Any]]:
        probs, after = self.step_probs(observations, action_masks, memories, moves)
        return (probs / self.rng.exponential(size=probs.shape)).argmax(axis=1), after
