"""RLlib's PPO with its stock model, which knows no masks, in one seat.

RLlib pins an older Gymnasium, so it gets a venv of its own: make .venv-rllib
"""

import os
import tempfile

import torch
import typer

from elfer_env.evaluation import RunLog
from elfer_env.solo import ElferGymEnv
from elfer_env.training import TorchAgent

from local_ray import loopback_environment

TABLE, BATCH = {"players": 2, "illegal": "substitute"}, 4000


def configure(seed):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.tune import register_env

    register_env("elfer", lambda _: ElferGymEnv(encoding="compact", skip_forced=True, **TABLE))
    return (
        PPOConfig()
        .environment("elfer")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
        .rl_module(model_config={"fcnet_hiddens": [64, 64], "vf_share_layers": False})
        .training(gamma=1.0, lambda_=0.9, lr=3e-3, num_epochs=4, use_kl_loss=False)
        .training(train_batch_size_per_learner=BATCH, minibatch_size=1000, entropy_coeff=0.01)
        .debugging(seed=seed, log_level="ERROR")
    )


def main(steps: int = 120_000, seed: int = 0, out: str = "runs/rllib"):
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(loopback_environment(home))
        import ray

        ray.init("local", num_cpus=1, include_dashboard=False, logging_level="error")
        try:
            algorithm = configure(seed).build_algo()
            with RunLog(out, "RLlib PPO", seed, against="random", games=2000, **TABLE) as log:
                for _ in range(updates := max(steps // BATCH, 1)):
                    algorithm.train()
                module = algorithm.get_module()
                network = torch.nn.Sequential(module.encoder.actor_encoder.net, module.pi.net)
                agent = TorchAgent(network, encoding="compact", masked=False)
                print(f"{log.measure(agent, updates * BATCH):.1%} against random")
        finally:
            ray.shutdown()


if __name__ == "__main__":
    typer.run(main)
