"""Neural fictitious self-play (Heinrich and Silver, 2016), with another learner for the response.

The paper's is DQN, with a replay memory and a target network. This one is Watkins's Q(lambda) on
each batch as it comes: a return stops at a move that the response would not have chosen.
"""

import copy
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.cards import MAX_PLAYERS
from elfer_env.errors import ElferError
from elfer_env.networks.base import UNREACHABLE
from elfer_env.networks.torch_policy import Outputs, Policy, as_array
from elfer_env.settings import Count, Number
from elfer_env.training.algorithms.reservoir import Reservoir
from elfer_env.training.algorithms.selfplay import Batch, SelfPlay, masked_log_probs
from elfer_env.training.algorithms.trajectories import lambda_advantages
from elfer_env.training.config import League, SelfPlayConfig


class FictitiousSelfPlay(SelfPlay):
    """NFSP with Watkins's Q(lambda) in place of DQN.

    The network is the average of a best response's past play, and is the run's agent.
    """

    has_critic = takes_compact = False

    class Config(SelfPlayConfig):
        """Its own settings.

        The response plays a share `anticipation` of the rounds, and a share `epsilon` of its moves
        are random. `reservoir` is how many of its decisions are kept for the average.
        """

        league: League = {}
        learning_rate: Number = Field(3e-3, gt=0)
        gae_lambda: Number = Field(0.5, ge=0, le=1)
        anticipation: Number = Field(0.25, gt=0, le=1)
        epsilon: Number = Field(0.06, ge=0, le=1)
        reservoir: Count = Field(50_000, ge=1, le=1_000_000)

    def __init__(self, config: Any, *rest: Any) -> None:
        super().__init__(config, *rest)
        #: [game, seat]: who plays the response in this round.
        self._responds = np.zeros((config.num_envs, MAX_PLAYERS), bool)
        self._response = Policy(self.heads["response"], self.run.encoding)

    def make_heads(self) -> dict[str, nn.Module]:
        rules = self.config.rule_sets()[0]
        self._kept = Reservoir(self.config.reservoir, rules.family.observation.size, rules.actions)
        return {"response": copy.deepcopy(self.network), "reservoir": self._kept}

    def before_rounds(self, rows: Ints) -> None:
        self._responds[rows] = self.rng.random((len(rows), MAX_PLAYERS)) < self.config.anticipation

    def assess(
        self, rows: Ints, seats: Ints, observations: Array, masks: Bytes
    ) -> tuple[Outputs, dict[str, Array]]:
        outputs, columns = super().assess(rows, seats, observations, masks)
        if self.policy.is_recurrent:
            raise ElferError("nfsp trains no recurrent network: its reservoir holds lone decisions")
        responds = self._responds[rows, seats]
        q_values = np.where(masks, as_array(self._response(observations).logits), -np.inf)
        best = q_values.max(axis=1, keepdims=True)
        explores = self.rng.random(best.shape) < self.config.epsilon
        response = np.where(explores | (q_values == best), 0, UNREACHABLE)
        logits = np.where(responds[:, None], response, as_array(outputs.logits)).astype(np.float32)
        columns |= {"value": best[:, 0], "responds": responds & ~explores[:, 0]}
        self._is_best = q_values == best
        return outputs._replace(logits=self.tensor(logits)), columns

    def choose(self, logits: Floats, mask: Bytes) -> tuple[Ints, Floats]:
        self._actions, log_probs = super().choose(logits, mask)
        return self._actions, log_probs

    def remember(self, rows: Ints, outputs: Outputs) -> dict[str, Array]:
        return {"is_greedy": self._is_best[np.arange(len(rows)), self._actions]}

    def advantages(self, decisions: dict[str, Array]) -> Floats:
        lambdas = float(self.config.gae_lambda) * decisions["is_greedy"]
        return lambda_advantages(decisions, self.config.gamma, lambdas)

    def update(self, batch: dict[str, Array]) -> dict[str, float]:
        self._kept.add(batch, np.flatnonzero(batch["responds"]), self.rng)
        return super().update(batch)

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, dict[str, Tensor]]:
        q_values = self._response(as_array(batch["observation"])).logits
        chosen = q_values.gather(1, batch["action"][:, None])[:, 0]
        losses = {
            "q_loss": nn.functional.mse_loss(chosen, batch["target"]),
            "value_loss": nn.functional.mse_loss(outputs.values, batch["target"]),
            "average_loss": chosen.new_zeros(()),
        }
        if kept := self._kept.sample(len(chosen), self.rng):
            logits = self.policy(as_array(kept["observation"])).logits
            log_probs = masked_log_probs(logits, kept["mask"])
            losses["average_loss"] = nn.functional.nll_loss(log_probs, kept["action"])
        total = losses["q_loss"] + losses["average_loss"]
        return total + self.config.value_weight * losses["value_loss"], losses
