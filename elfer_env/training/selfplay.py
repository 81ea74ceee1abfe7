"""Masked PPO with self-play and a league."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from elfer_env.agents.network import sample
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.chance import derive, generator
from elfer_env.envs.batch import BatchEnv
from elfer_env.training import ranks
from elfer_env.training.checkpoint import Learner
from elfer_env.training.config import SelfPlayConfig
from elfer_env.training.critic import build_critic, critic_features
from elfer_env.training.league import LEARNER, League
from elfer_env.training.networks import TorchAgent
from elfer_env.training.run import Run
from elfer_env.training.trajectories import Trajectories


class SelfPlay:
    """Collect a batch of the learner's decisions, update on it, and repeat."""

    def __init__(self, config: SelfPlayConfig, run: Run, network: nn.Module) -> None:
        self.config, self.run, self.network = config, run, network
        self.critic = build_critic() if config.critic == "state" else None
        modules = nn.ModuleDict(
            {"network": network} | ({"critic": self.critic} if self.critic else {})
        )
        self.parameters = list(modules.to(config.device).parameters())
        self.optimizer = torch.optim.Adam(self.parameters, eps=1e-5, fused=True)
        learner = Learner(modules, self.optimizer)
        run.restore(learner)

        # Each rank has deals of its own, and so has each resumption.
        seed = derive(config.seed, "selfplay", ranks.rank(), run.progress.updates)
        self.action_rng, self.order_rng = generator(seed, "actions"), np.random.default_rng(seed)
        self.league = League(config, network, seed)
        self.league.snapshots = learner.snapshots
        self.policy = TorchAgent(network)
        # skip_forced: a move without a choice never reaches a network.
        self.env = BatchEnv(
            config.tables(), config.num_envs, seed, reward=config.reward, skip_forced=True
        )
        self.step = self.env.reset()
        self.trajectories = Trajectories(
            config.num_envs, self.step.rewards.shape[1], config.batch_size
        )

    def train(self) -> None:
        batch = None if self.run.is_done else self.collect()  # compiles before the clock starts
        self.run.begin(self.network)
        while not self.run.is_done:
            batch = batch or self.collect()
            self.run.after_update(len(batch["action"]), self.update(batch))
            batch = None

    def collect(self) -> dict[str, Array]:
        """Play until `batch_size` of the learner's decisions have a known consequence."""
        self.league.before_update(self.network, self.run.progress.updates)
        actions = np.empty(self.config.num_envs, np.int64)
        while self.trajectories.closed < self.config.batch_size:
            step = self.step
            movers = np.where(step.player == 0, LEARNER, self.league.opponents)
            for number, agent in self.league.members.items():
                if len(games := np.flatnonzero(movers == number)):
                    actions[games] = agent.act_batch(
                        step.observation[games], step.action_mask[games]
                    )
            if len(games := np.flatnonzero(movers == LEARNER)):
                actions[games] = self.decide(games)
            self.step = step = self.env.step(actions)
            ended = np.flatnonzero(step.done)
            self.trajectories.end(ended, step.rewards[ended])
        return self.trajectories.take(self.config.gamma, self.config.gae_lambda)

    def decide(self, games: Ints) -> Ints:
        """Sample the learner's actions in `games`, and remember them."""
        observation, mask = self.step.observation[games], self.step.action_mask[games]
        logits, value = self.policy.forward(observation)
        action, log_prob = sample(self.action_rng, logits, mask, 1.0)
        columns: dict[str, Array] = {
            "observation": observation,
            "mask": mask,
            "action": action,
            "log_prob": log_prob,
        }
        if self.critic:
            columns["state"] = critic_features(self.env.state(games), self.league.opponents[games])
            with torch.inference_mode():
                value = value + self.critic(self.tensor(columns["state"])).cpu().numpy()
        self.trajectories.add(games, self.step.player[games], value=value, **columns)
        return action

    def update(self, batch: dict[str, Array]) -> dict[str, float]:
        """PPO's gradient steps on one batch. Returns the means of what `loss` reports."""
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
                nn.utils.clip_grad_norm_(self.parameters, self.config.max_grad_norm, foreach=True)
                self.optimizer.step()
                for name, value in report.items():
                    reports[name].append(value.item())
        return {name: float(np.mean(values)) for name, values in reports.items()}

    def loss(self, batch: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        logits, values = self.network(batch["observation"])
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
        return torch.from_numpy(array).to(self.config.device)
