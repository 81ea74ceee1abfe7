"""ESCHER (McAleer et al., 2023): Deep CFR whose regrets come from a learnt value of the history.

The paper trains its networks anew in each iteration, which a small budget cannot afford. Here an
iteration is one batch, and the networks go on from where they were. So a ReLU that died would stay
dead, and those of the regrets and the values are made leaky.
"""

import copy
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.errors import ElferError
from elfer_env.networks.torch_policy import Outputs, Policy, as_array
from elfer_env.settings import Count, Number
from elfer_env.training.algorithms.reservoir import Reservoir
from elfer_env.training.algorithms.selfplay import Batch, SelfPlay, masked_log_probs
from elfer_env.training.algorithms.trajectories import lambda_advantages
from elfer_env.training.config import League, SelfPlayConfig

_HIDDEN_UNITS = 32
#: In place of a probability of zero, which has no logarithm.
_TINY = 1e-30


def regret_matching(regrets: Floats, mask: Bytes) -> Floats:
    """In proportion to the positive regrets. Without any, the highest, as in Deep CFR."""
    regrets = np.where(mask, regrets, -np.inf)
    best = regrets.max(axis=1, keepdims=True)
    weights = np.where(best > 0, regrets.clip(0), regrets == best).astype(np.float32)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


class _LeakyReLUs(TorchFunctionMode):
    """Inside it, every ReLU of any network lets a little of a negative input through."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name in ("relu", "relu_"):
            return nn.functional.leaky_relu(
                args[0], inplace=name == "relu_" or any(kwargs.values())
            )
        return func(*args, **kwargs)


class Escher(SelfPlay):
    """ESCHER, a model-free kind of Deep CFR. The network is the average policy.

    In each round one seat explores, and its regrets are stored. The other seats play by regret
    matching, and their policies are stored for the average. Both weigh more the later they come.
    """

    has_critic = takes_compact = False

    class Config(SelfPlayConfig):
        """Its own settings.

        A share `epsilon` of the exploring seat's moves are random. The paper's is 1. `reservoir` is
        how many regrets are kept, and how many policies.
        """

        league: League = {}
        learning_rate: Number = Field(3e-3, gt=0)
        epsilon: Number = Field(1.0, ge=0, le=1)
        reservoir: Count = Field(50_000, ge=1, le=1_000_000)

    def __init__(self, config: Any, *rest: Any) -> None:
        #: [game]: a number from 0 to 1, which picks the seat that explores in this round.
        self._lots = np.zeros(config.num_envs)
        super().__init__(config, *rest)
        self._policies = {
            name: Policy(self.heads[name], self.run.encoding) for name in ("regrets", "q_values")
        }

    def make_heads(self) -> dict[str, nn.Module]:
        rules = self.config.rule_sets()[0]
        # The history's value is that of the observation, plus what the hidden cards change.
        hidden = nn.Linear(rules.family.state.size, _HIDDEN_UNITS)
        change = nn.Linear(_HIDDEN_UNITS, rules.actions)
        for each in change.parameters():
            nn.init.zeros_(each)
        self._scale = self.tensor(1 / np.array(rules.family.state.high, np.float32) / _HIDDEN_UNITS)
        inputs, row = rules.family.observation.size, torch.zeros(rules.actions)
        self._kept = {
            name: Reservoir(self.config.reservoir, inputs, len(row), weight=row[0], **{name: row})
            for name in ("regret", "policy")
        }
        networks = {name: copy.deepcopy(self.network) for name in ("regrets", "q_values")}
        return networks | self._kept | {"hidden": nn.Sequential(hidden, nn.ReLU(), change)}

    def _q_values(self, observation: Bytes, state: Tensor) -> Tensor:
        with _LeakyReLUs():
            change: Tensor = self.heads["hidden"](state * self._scale)
            return self._policies["q_values"](observation).logits + change

    def _regrets(self, observation: Bytes) -> Outputs:
        with _LeakyReLUs():
            return self._policies["regrets"](observation)

    def before_rounds(self, rows: Ints) -> None:
        self._lots[rows] = self.rng.random(len(rows))

    def assess(
        self, rows: Ints, seats: Ints, observations: Array, masks: Bytes
    ) -> tuple[Outputs, dict[str, Array]]:
        if self.policy.is_recurrent:
            raise ElferError("escher trains no recurrent network: it stores lone decisions")
        outputs, state = self._regrets(observations), self.games.state(rows)
        policy = regret_matching(as_array(outputs.logits), masks)
        q_values = as_array(self._q_values(observations, self.tensor(state))) * masks
        value = (policy * q_values).sum(axis=1)
        explores = seats == (self._lots[rows] * self.games.states["players"][rows]).astype(int)
        epsilon = self.config.epsilon * explores[:, None]
        played = (1 - epsilon) * policy + epsilon * masks / masks.sum(axis=1, keepdims=True)
        columns = {"policy": policy, "regret": (q_values - value[:, None]) * masks, "value": value}
        columns |= {"state": state, "explores": explores, "memory": as_array(outputs.memory)}
        self._ratios, self._action_values = policy / played.clip(_TINY), q_values
        logits = np.log(played.clip(_TINY), dtype=np.float32)
        return outputs._replace(logits=self.tensor(logits)), columns

    def choose(self, logits: Floats, mask: Bytes) -> tuple[Ints, Floats]:
        self._actions, log_probs = super().choose(logits, mask)
        return self._actions, log_probs

    def remember(self, rows: Ints, outputs: Outputs) -> dict[str, Array]:
        played = np.arange(len(rows)), self._actions
        traces = self._ratios[played].clip(max=1).astype(np.float32)
        return {"trace": traces, "q_value": self._action_values[played]}

    def advantages(self, decisions: dict[str, Array]) -> Floats:
        # Retrace (Munos et al., 2016): a return runs on as far as the policy would have played so.
        lambdas = float(self.config.gae_lambda) * decisions["trace"]
        return lambda_advantages(decisions, self.config.gamma, lambdas, decisions["q_value"])

    def update(self, batch: dict[str, Array]) -> dict[str, float]:
        batch["weight"] = np.full(len(batch["action"]), self.run.progress.updates + 1, np.float32)
        self._kept["regret"].add(batch, np.flatnonzero(batch["explores"]), self.rng)
        self._kept["policy"].add(batch, np.flatnonzero(~batch["explores"]), self.rng)
        return super().update(batch)

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, dict[str, Tensor]]:
        # Only the exploring seat meets opponents that play the current policy.
        own = {name: column[batch["explores"]] for name, column in batch.items()}
        zero = outputs.values.new_zeros(())
        losses = dict.fromkeys(("q_loss", "regret_loss", "average_loss"), zero)
        if count := len(own["action"]):
            q_values = self._q_values(as_array(own["observation"]), own["state"])
            chosen = q_values.gather(1, own["action"][:, None])[:, 0]
            losses["q_loss"] = nn.functional.mse_loss(chosen, own["target"])
        if kept := self._kept["regret"].sample(count + 1, self.rng):
            regrets = self._regrets(as_array(kept["observation"])).logits
            errors = ((regrets - kept["regret"]) * kept["mask"]).square().sum(1)
            losses["regret_loss"] = errors @ kept["weight"] / kept["weight"].sum()
        if kept := self._kept["policy"].sample(count + 1, self.rng):
            logits = self.policy(as_array(kept["observation"])).logits
            errors = -(kept["policy"] * masked_log_probs(logits, kept["mask"])).sum(1)
            losses["average_loss"] = errors @ kept["weight"] / kept["weight"].sum()
        value_loss = nn.functional.mse_loss(outputs.values, batch["target"])  # for the viewer
        return sum(losses.values(), self.config.value_weight * value_loss), losses
