"""Tianshou's DQN on the AEC env, against a random seat. Its DQN uses masks; its PPO does not."""

import numpy as np
import torch
import typer
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.multiagent.marl import MultiAgentOffPolicyAlgorithm
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.algorithm.random import MARLRandomDiscreteMaskedOffPolicyAlgorithm
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv, PettingZooEnv
from tianshou.trainer import OffPolicyTrainerParams

import elfer_env
from elfer_env.training import HalfRowNetwork, save_weights


class DuelingQ(torch.nn.Module):
    """Our network's value plus its logits, read as advantages."""

    def __init__(self):
        super().__init__()
        self.network = HalfRowNetwork()

    def forward(self, observations, state=None, info=None):
        logits, values = self.network(torch.as_tensor(observations))
        return values[:, None] + logits, state


def make_env():
    return PettingZooEnv(elfer_env.env(players=2, skip_forced=True))


def main(steps: int = 80_000, out: str = "runs/tianshou.safetensors"):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    np.random.seed(0)  # noqa: NPY002  (Tianshou draws from the global generator)
    env, envs, model = make_env(), DummyVectorEnv([make_env] * 32), DuelingQ()
    envs.seed(0)
    policy = DiscreteQLearningPolicy(model=model, action_space=env.action_space, eps_training=0.3)
    # The next step is often the other seat's, so the returns run to the end of the round.
    dqn = DQN(
        policy=policy, optim=AdamOptimizerFactory(lr=1e-3), gamma=1.0, n_step_return_horizon=80
    )
    opponent = MARLRandomDiscreteMaskedOffPolicyAlgorithm(env.action_space)
    seats = MultiAgentOffPolicyAlgorithm(algorithms=[dqn, opponent], env=env)
    collector = Collector(seats, envs, VectorReplayBuffer(100_000, 32), exploration_noise=True)
    seats.run_training(
        OffPolicyTrainerParams(
            training_collector=collector,
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=2048,
            update_step_num_gradient_steps_per_sample=1 / 256,
            batch_size=1024,
            multi_agent_return_reduction=lambda returns: returns[:, 0],
            show_progress=False,
            verbose=False,
        )
    )
    save_weights(model.network, out)  # `elfer eval` takes this file
    print(f"{elfer_env.evaluate(out, 'random', players=2, games=2000).win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
