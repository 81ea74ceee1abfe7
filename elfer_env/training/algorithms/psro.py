"""Policy-space response oracles (Lanctot et al., 2017), with PPO as the oracle."""

import copy
from collections import Counter
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from elfer_env.agents.adapters.torch_agent import TorchAgent
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.cards import MAX_PLAYERS
from elfer_env.core.outcome import even_share, win_shares
from elfer_env.core.rng import derive
from elfer_env.errors import ElferError
from elfer_env.evaluation.arena import Arena, rotations
from elfer_env.evaluation.head_to_head import evaluate
from elfer_env.networks.torch_policy import Outputs, Policy, as_array
from elfer_env.settings import Count, Flag, Number
from elfer_env.training import ranks
from elfer_env.training.algorithms.meta_solvers import maximin, symmetric_equilibrium
from elfer_env.training.algorithms.selfplay import Batch, SelfPlay, masked_log_probs
from elfer_env.training.config import League, SelfPlayConfig


class _Population(nn.Module):
    """The first network and the responses so far. As a module it is checkpointed."""

    def __init__(self, network: nn.Module, capacity: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(copy.deepcopy(network) for _ in range(capacity))
        self.members.requires_grad_(requires_grad=False)
        self.size = nn.Buffer(torch.tensor(1))
        #: [member, member]: the win rate above the even share, against copies of the other.
        self.payoffs = nn.Buffer(torch.zeros(capacity, capacity))


class PolicySpaceResponseOracles(SelfPlay):
    """PSRO. Each response trains against an equilibrium of the population, and then joins it.

    In the last part of the budget the network learns to play as the final equilibrium does, so that
    the run's agent is one network without a memory. Neither the opponents' moves nor the rounds
    that measure the payoffs count as decisions.
    """

    takes_compact = False

    class Config(SelfPlayConfig):
        """Its own settings.

        It trains that many `responses`, each from the last one if `warm_start`, and measures each
        payoff on `payoff_games`. A share `distillation` of the budget is left for the last part.
        """

        league: League = {}
        entropy: Number = Field(0.02, ge=0)
        final_entropy: Number = Field(default_factory=lambda given: given.get("entropy", 0), ge=0)
        responses: Count = Field(8, ge=1, le=100)
        warm_start: Flag = True
        payoff_games: Count = Field(600, ge=1, le=1_000_000)
        distillation: Number = Field(0.2, gt=0, lt=1)

    def __init__(self, config: Any, *rest: Any) -> None:
        if config.league or config.averaging or ranks.count() > 1:
            raise ElferError("psro takes no league and no averaging, and runs in one process")
        #: [game, seat]: numbers from 0 to 1, which pick the members for this round.
        self._lots = np.zeros((config.num_envs, MAX_PLAYERS))
        #: By a lineup of three or more different members, or of two pairs: each one's gain.
        self._mixed_gains: dict[tuple[int, ...], Array] = {}
        super().__init__(config, *rest)
        if self.policy.is_recurrent:
            raise ElferError("psro trains no recurrent network")
        self._members = [Policy(each, self.run.encoding) for each in self._population.members]
        self._actions = config.rule_sets()[0].actions
        self._solve()

    def make_heads(self) -> dict[str, nn.Module]:
        self._population = _Population(self.network, self.config.responses + 1)
        return {"population": self._population}

    @property
    def _phase(self) -> float:
        """It rises by 1 for each response, and by 1 more over the distillation."""
        responses, rest = self.config.responses, self.config.distillation
        spent = self.run.spent
        return float(min(spent / (1 - rest), 1) * responses + max(spent - 1 + rest, 0) / rest)

    @property
    def _distils(self) -> bool:
        return int(self._population.size) > int(self.config.responses)

    def learning_rate_share(self) -> float:
        return min(int(self._population.size) - self._phase, 1)

    def _solve(self) -> None:
        size, sides = int(self._population.size), len(self.config.rule_sets()[0].sides)
        if sides == 2:
            weights = maximin(as_array(self._population.payoffs[:size, :size]))
        else:
            weights = symmetric_equilibrium(self._payoff, size, sides)
        self._edges = weights.cumsum()[:-1]

    def _payoff(self, member: int, others: tuple[int, ...]) -> float:
        lineup = tuple(sorted((member, *others)))
        (most, copies), *rest = Counter(lineup).most_common()
        if copies == len(lineup):
            return 0
        if copies == len(others):  # the copies share what the lone member loses
            gain = float(self._population.payoffs[rest[0][0], most])
            return -gain / copies if member == most else gain
        if lineup not in self._mixed_gains:
            self._mixed_gains[lineup] = self._measured(lineup)
        return float(self._mixed_gains[lineup][member])

    def _measured(self, lineup: tuple[int, ...]) -> Array:
        """[member]: its mean gain in a seat. The seats are shuffled for each deal."""
        rules, seed = self.config.rule_sets()[0], derive(self.config.seed, "payoff", lineup)
        agents, deals = self._agents(), np.arange(-(-self.config.payoff_games // rules.players))
        orders = np.random.default_rng(seed).permuted(np.tile(lineup, (len(deals), 1)), axis=1)
        lineups, numbers = rotations(orders, deals)
        arena = Arena(rules, agents, [derive(seed, i) for i in range(len(agents))], "raise")
        shares = win_shares(rules, arena.play(lineups, seed, numbers))
        wins = np.bincount(lineups.ravel(), shares.ravel())
        return np.asarray(wins / np.bincount(lineups.ravel()).clip(1) - even_share(rules))

    def _agents(self) -> list[TorchAgent]:
        members = self._population.members[: int(self._population.size)]
        return [TorchAgent(each, temperature=1, encoding=self.run.encoding) for each in members]

    def _add_response(self) -> None:
        population, rules = self._population, self.config.rule_sets()[0]
        new = int(population.size)
        population.members[new].load_state_dict(self.network.state_dict())
        population.size.add_(1)
        agents = self._agents()

        def payoff(one: int, other: int) -> float:
            games, seed = self.config.payoff_games, int(self.rng.integers(2**62))
            result = evaluate(agents[one], agents[other], rules, games=games, seed=seed)
            return float(result.win_rate - even_share(rules))

        for old in range(new):
            population.payoffs[new, old] = gain = payoff(new, old)
            population.payoffs[old, new] = -gain if len(rules.sides) == 2 else payoff(old, new)
        self._solve()
        if not self.config.warm_start:
            self.network.load_state_dict(population.members[0].state_dict())

    def collect(self) -> dict[str, Array]:
        while not self._distils and self._phase >= int(self._population.size):
            self._add_response()
        return super().collect()

    def before_rounds(self, rows: Ints) -> None:
        self._lots[rows] = self.rng.random((len(rows), MAX_PLAYERS))
        for side in self.games.rules[0].sides:  # a pair is two copies of one member
            self._lots[rows[:, None], side] = self._lots[rows, side[0], None]

    def _equilibrium_logits(self, rows: Ints, seats: Ints, observation: Bytes) -> Array:
        members = np.searchsorted(self._edges, self._lots[rows, seats], "right")
        logits = np.empty((len(rows), self._actions), np.float32)
        for member in np.unique(members):
            own = members == member
            logits[own] = as_array(self._members[member](observation[own]).logits)
        return logits

    @torch.no_grad()
    def decide(self, rows: Ints, seats: Ints) -> None:
        """In the distillation every seat's moves are kept, and else the response's."""
        is_kept = np.isin(seats, self.games.rules[0].sides[0]) | self._distils
        if len(others := rows[~is_kept]):
            observation, mask = self.games.observe(others, seats[~is_kept])
            logits = self._equilibrium_logits(others, seats[~is_kept], observation)
            self.games.apply(others, self.choose(logits, mask)[0])
        if is_kept.any():
            super().decide(rows[is_kept], seats[is_kept])

    def assess(
        self, rows: Ints, seats: Ints, observations: Array, masks: Bytes
    ) -> tuple[Outputs, dict[str, Array]]:
        outputs, columns = super().assess(rows, seats, observations, masks)
        if self._distils:
            logits = self._equilibrium_logits(rows, seats, observations)
            outputs = outputs._replace(logits=self.tensor(logits))
        return outputs, columns | {"played_logits": as_array(outputs.logits)}

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, dict[str, Tensor]]:
        if not self._distils:
            return super().loss(batch, outputs)
        played = masked_log_probs(batch["played_logits"], batch["mask"]).exp()
        policy_loss = -(played * masked_log_probs(outputs.logits, batch["mask"])).sum(1).mean()
        value_loss = nn.functional.mse_loss(outputs.values, batch["target"])
        metrics = {"policy_loss": policy_loss, "value_loss": value_loss}
        return policy_loss + self.config.value_weight * value_loss, metrics
