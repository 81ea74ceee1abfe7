"""Who the learner plays against and with: itself, its past, and fixed agents."""

from collections.abc import Mapping

import numpy as np
from torch import nn

from elfer_env.agents.adapters.torch_agent import TorchAgent
from elfer_env.agents.lineup import OPEN, Lineup
from elfer_env.agents.loading.registry import Factory, load_agent
from elfer_env.agents.mixture import for_several_seats
from elfer_env.agents.muted import with_prefixes
from elfer_env.agents.network import NetworkAgent, PolicyAgent
from elfer_env.agents.seats import seat_order
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.cards import MAX_PLAYERS
from elfer_env.core.rng import derive
from elfer_env.errors import ElferError
from elfer_env.networks.torch_policy import arrays_of, set_arrays
from elfer_env.training.config import SNAPSHOTS, SelfPlayConfig


def _by_shares(shares: Mapping[str, float], games: int) -> Ints:
    """[game]: which of them has it, from 1, or 0 for the rest."""
    edges = np.round(np.cumsum([*shares.values()]) * games)
    return (np.searchsorted(edges, np.arange(games), "right") + 1) % (len(shares) + 1)


class League:
    """Gives each game slot one opponent, which has every seat of the other sides, and any partner.

    No seat has an edge: the cards or the lot pick the starter, and guesses are sealed.
    """

    def __init__(
        self, config: SelfPlayConfig, agents: Mapping[str, Factory], past: PolicyAgent, seed: int
    ) -> None:
        self.config = config
        self.snapshots: list[dict[str, Array]] = []
        self._rng = np.random.default_rng(derive(seed, "league"))
        self._past = past
        self._past.seed(derive(seed, SNAPSHOTS))
        members = [
            self._past
            if name.lower() == SNAPSHOTS
            else load_agent(for_several_seats(agents[name]), derive(seed, "member", number))
            for number, name in enumerate([*config.league, *(config.partners or ())], 1)
        ]
        self._has_snapshots = self._past in members
        for place in range(len(config.league), len(members)) if config.shuffle_calls else ():
            members[place] = with_prefixes(
                members[place], ["shuffled"], derive(seed, "words", place)
            )
        opponents = _by_shares(config.league, config.num_envs)
        orders = [np.resize(seat_order(rules), MAX_PLAYERS) for rules in config.rule_sets()]
        seats = max(rules.players for rules in config.rule_sets())
        order = np.resize(orders, (config.num_envs, MAX_PLAYERS))[:, :seats]
        seated = np.where(order * opponents[:, None], opponents[:, None] - 1, OPEN)
        if config.partners:  # shuffled, so that each partner meets each opponent
            partners = self._rng.permutation(_by_shares(config.partners, config.num_envs))
            across = config.rule_sets()[0].sides[0][1]
            seated[:, across] = np.where(partners, len(config.league) + partners - 1, OPEN)
        self.lineup = Lineup(members, seated, rounds=config.rounds or 1)

    def seat(self, rows: Ints, seated: Ints) -> None:
        """For new matches, as a trainer's hook has chosen."""
        seated, shape = np.asarray(seated), (len(rows), self.lineup.seated.shape[1])
        is_valid = seated.shape == shape and seated.dtype.kind == "i"
        if not (
            is_valid
            and (seated.min(axis=1) == OPEN).all()
            and seated.max() < len(self.lineup.agents)
        ):
            raise ElferError(
                f"choose_seats must return whole numbers {[*shape]}: indices into members, and "
                "LEARNER at least once in each game"
            )
        self.lineup.seated[rows] = seated

    def before_update(self, network: nn.Module, update: int) -> None:
        """Take a snapshot if one is due, and seat one from the pool."""
        if not self._has_snapshots:
            return
        if update % self.config.snapshot_every == 0 or not self.snapshots:
            if len(self.snapshots) >= self.config.snapshots:  # at random, so that old ones linger
                del self.snapshots[self._rng.integers(len(self.snapshots))]
            self.snapshots.append(arrays_of(network))
        chosen = self.snapshots[self._rng.integers(len(self.snapshots))]
        if isinstance(self._past, TorchAgent):
            set_arrays(self._past.network, chosen)
        elif isinstance(self._past, NetworkAgent):
            self._past.weights.architecture.check(chosen)
            self._past.weights.tensors.update({k: v.astype(np.float32) for k, v in chosen.items()})
