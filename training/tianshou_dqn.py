"""Tianshou's DQN with its stock MLP, in one seat: python training/tianshou_dqn.py"""

import gymnasium
import numpy as np
import torch
import typer
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

from elfer_env.evaluation import RunLog
from elfer_env.training import TorchAgent


class WithMask(gymnasium.ObservationWrapper):
    """Tianshou's DQN looks for the mask in the observation."""

    def observation(self, observation):
        return {"obs": observation, "mask": self.unwrapped.action_masks()}


def make_env():
    options = {"players": 2, "encoding": "compact", "skip_forced": True}
    return WithMask(gymnasium.make("elfer/ElferRaus-v0", opponents="blocker", **options))


def main(steps: int = 150_000, seed: int = 0, out: str = "runs/tianshou"):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002  (Tianshou draws from the global generator)
    env, envs = make_env(), DummyVectorEnv([make_env] * 64)
    envs.seed(seed)
    net = Net(state_shape=env.observation_space.shape, action_shape=9, hidden_sizes=[64, 64])
    policy = DiscreteQLearningPolicy(model=net, action_space=env.action_space, eps_training=0.2)
    returns = {"gamma": 1.0, "n_step_return_horizon": 4, "target_update_freq": 50}
    dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=1e-3), **returns)
    collector = Collector(dqn, envs, VectorReplayBuffer(200_000, 64), exploration_noise=True)
    training = OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=2048,
        update_step_num_gradient_steps_per_sample=1 / 64,
        batch_size=512,
        show_progress=False,
        verbose=False,
    )
    with RunLog(out, "Tianshou DQN", seed, players=2, against="random", games=2000) as log:
        dqn.run_training(training)
        agent = TorchAgent(net, encoding="compact", recurrent=False)
        print(f"{log.measure(agent, steps):.1%} against random")


if __name__ == "__main__":
    typer.run(main)
