"""Who the learner plays against: itself, its past, and fixed agents."""

import copy

import numpy as np
from torch import nn

from elfer_env.agents.base import Agent
from elfer_env.agents.registry import load_agent
from elfer_env.core.arrays import Array
from elfer_env.core.chance import derive
from elfer_env.training.config import SNAPSHOTS, SelfPlayConfig
from elfer_env.training.networks import TorchAgent, arrays_of, set_arrays

LEARNER = 0


class League:
    """Gives each game slot one opponent, which has every seat but seat 0.

    No seat has an edge, because the cards or the lot pick the starter.
    """

    def __init__(self, config: SelfPlayConfig, network: nn.Module, seed: int) -> None:
        self.config = config
        self.snapshots: list[dict[str, Array]] = []
        self._rng = np.random.default_rng(derive(seed, "league"))
        self._past = TorchAgent(copy.deepcopy(network), derive(seed, SNAPSHOTS), temperature=1)
        #: By member number, from 1.
        self.members: dict[int, Agent] = {}
        #: [game]: a member's number, or LEARNER for pure self-play.
        self.opponents = np.full(config.num_envs, LEARNER)
        edges = np.round(np.cumsum([0, *config.league.values()]) * config.num_envs).astype(int)
        for number, name in enumerate(config.league, 1):
            self.members[number] = self._member(name, derive(seed, "member", number))
            self.opponents[edges[number - 1] : edges[number]] = number

    def _member(self, name: str, seed: int) -> Agent:
        return self._past if name.lower() == SNAPSHOTS else load_agent(name, seed)

    def before_update(self, network: nn.Module, update: int) -> None:
        """Take a snapshot if one is due, and seat one from the pool."""
        if self._past not in self.members.values():
            return
        if update % self.config.snapshot_every == 0 or not self.snapshots:
            if len(self.snapshots) >= self.config.snapshots:  # at random, so that old ones linger
                del self.snapshots[self._rng.integers(len(self.snapshots))]
            self.snapshots.append(arrays_of(network))
        set_arrays(self._past.network, self.snapshots[self._rng.integers(len(self.snapshots))])
