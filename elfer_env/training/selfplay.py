"""Masked PPO with self-play and a league."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from elfer_env.agents.lineup import OPEN
from elfer_env.agents.network import sample
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.chance import deal_key, derive, generator
from elfer_env.core.game_array import GameArray
from elfer_env.training import ranks
from elfer_env.training.checkpoint import Learner
from elfer_env.training.config import SelfPlayConfig
from elfer_env.training.critic import build_critic, critic_features
from elfer_env.training.league import League
from elfer_env.training.networks import TorchAgent
from elfer_env.training.run import Run
from elfer_env.training.trajectories import Trajectories


class SelfPlay:
    """Collect a batch of the learner's decisions, update on it, and repeat."""

    Config = SelfPlayConfig

    def __init__(
        self, config: SelfPlayConfig, run: Run, make_network: Callable[[], nn.Module]
    ) -> None:
        self.config, self.run, self.network = config, run, make_network()
        self.critic = build_critic() if config.critic == "state" else None
        self.modules = nn.ModuleDict(
            {"network": self.network} | ({"critic": self.critic} if self.critic else {})
        )
        self.parameters = list(self.modules.to(run.device).parameters())
        self.optimizer = torch.optim.Adam(self.parameters, eps=1e-5, fused=True)
        learner = Learner(self.modules, self.optimizer)
        run.restore(learner)

        # Each rank has deals of its own, and so has each resumption.
        seed = derive(config.seed, "selfplay", ranks.rank(), run.progress.updates)
        self.action_rng, self.order_rng = generator(seed, "actions"), np.random.default_rng(seed)
        self.league = League(config, run.agents, self.network, seed)
        self.league.snapshots, self.lineup = learner.snapshots, self.league.lineup
        self.policy, self.key = TorchAgent(self.network), deal_key(seed)
        self.games = GameArray(config.tables(), config.num_envs, self.lineup.wants_moves)
        self.trajectories = Trajectories(config.num_envs, self.games.seats, config.batch_size)
        self.deal(self.games.rows)

    def train(self) -> None:
        batch = None if self.run.is_done else self.collect()  # compiles before the clock starts
        self.run.begin()
        while not self.run.is_done:
            batch = batch or self.collect()
            self.run.after_update(len(batch["action"]), self.update(batch))
            batch = None

    def collect(self) -> dict[str, Array]:
        """Play until `batch_size` of the learner's decisions have a known consequence."""
        self.modules.eval()
        self.league.before_update(self.network, self.run.progress.updates)
        games, rows = self.games, self.games.rows
        while self.trajectories.closed < self.config.batch_size:
            own, seats = games.waiting_for(rows, self.lineup.seated, OPEN)
            self.lineup.move(games, rows)
            if len(own):
                games.apply(own, self.decide(own, seats))
            games.play_forced(rows)  # a move without a choice never reaches a network
            ended = rows[games.players(rows) < 0]
            self.trajectories.end(ended, games.rewards(ended, self.config.reward))
            self.deal(ended)
        return self.trajectories.take(self.config.gamma, self.config.gae_lambda)

    def deal(self, rows: Ints) -> None:
        self.lineup.forget(rows)
        while len(rows):  # again where nobody had a choice
            self.games.deal(rows, self.key)
            self.games.play_forced(rows)
            rows = rows[self.games.players(rows) < 0]

    def decide(self, rows: Ints, seats: Ints) -> Ints:
        """Sample the learner's actions in these games, and remember them."""
        observation, mask = self.games.observe(rows, seats)
        logits, value = self.policy._checked_forward(observation, mask)
        action, log_prob = sample(self.action_rng, logits, mask, 1.0)
        columns: dict[str, Array] = {
            "observation": observation,
            "mask": mask,
            "action": action,
            "log_prob": log_prob,
        }
        if self.critic:
            columns["state"] = critic_features(self.games.state(rows), self.league.opponents[rows])
            with torch.inference_mode():
                value = value + self.critic(self.tensor(columns["state"])).cpu().numpy()
        self.trajectories.add(rows, seats, value=value, **columns)
        return action

    def update(self, batch: dict[str, Array]) -> dict[str, float]:
        """PPO's gradient steps on one batch. Returns the means of what `loss` reports."""
        self.modules.train()
        self.optimizer.param_groups[0]["lr"] = self.run.learning_rate()
        advantage = batch["advantage"]
        batch["advantage"] = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        # A fixed number of steps, so that ranks with batches of different sizes stay in step.
        parts = self.config.batch_size // self.config.minibatch_size
        reports = defaultdict(list)
        for _ in range(self.config.epochs):
            for rows in np.array_split(self.order_rng.permutation(len(advantage)), parts):
                loss, report = self.loss({k: self.tensor(v[rows]) for k, v in batch.items()})
                self.optimizer.zero_grad()
                loss.backward()
                ranks.average_gradients(self.parameters)
                nn.utils.clip_grad_norm_(self.parameters, self.config.max_grad_norm)
                self.optimizer.step()
                for name, value in report.items():
                    reports[name].append(value.item())
        return {name: float(np.mean(values)) for name, values in reports.items()}

    def loss(self, batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        logits, values = self.network(batch["observation"])
        values = values.view(len(logits))
        # A modest floor: the exponential of a huge negative number is slow on a CPU.
        log_probs = logits.masked_fill(batch["mask"] == 0, -1e4).log_softmax(1)
        log_ratio = log_probs.gather(1, batch["action"][:, None])[:, 0] - batch["log_prob"]
        ratio, advantage, clip = log_ratio.exp(), batch["advantage"], self.config.clip
        policy_loss = -torch.min(
            ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage
        ).mean()
        entropy = -(log_probs.softmax(1) * log_probs).sum() / len(logits)
        value_loss = nn.functional.mse_loss(values, batch["target"])
        if self.critic:
            value_loss = value_loss + nn.functional.mse_loss(
                values.detach() + self.critic(batch["state"]), batch["target"]
            )
        loss = policy_loss - self.run.entropy() * entropy + self.config.value_weight * value_loss
        kl = (ratio - 1 - log_ratio).mean()
        return loss, {
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": entropy,
            "kl": kl,
        }

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.run.device)
