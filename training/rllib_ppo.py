"""RLlib's PPO on the AEC env, with one policy for both seats.

RLlib pins an older Gymnasium, so it gets a venv of its own: make .venv-rllib
"""

import os
import tempfile

import typer

import elfer_env
from elfer_env.training import HalfRowNetwork, save_weights

from local_ray import loopback_environment


def configure():
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.columns import Columns
    from ray.rllib.core.rl_module.apis import ValueFunctionAPI
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.core.rl_module.torch import TorchRLModule
    from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
    from ray.tune import register_env

    class MaskedModule(TorchRLModule, ValueFunctionAPI):
        def setup(self):
            self.network = HalfRowNetwork()

        def _forward(self, batch, **kwargs):
            logits, _ = self.network(batch[Columns.OBS]["observation"])
            illegal = batch[Columns.OBS]["action_mask"] == 0
            return {Columns.ACTION_DIST_INPUTS: logits.masked_fill(illegal, -1e4)}

        def compute_values(self, batch, embeddings=None):
            return self.network(batch[Columns.OBS]["observation"])[1]

    register_env("elfer", lambda _: PettingZooEnv(elfer_env.env(players=2, skip_forced=True)))
    return (
        PPOConfig()
        .environment("elfer", disable_env_checking=True)  # its check samples without the mask
        .env_runners(num_env_runners=0, batch_mode="complete_episodes")
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(rl_module_spec=RLModuleSpec(MaskedModule))
        .training(gamma=1.0, lambda_=0.9, lr=3e-3, num_epochs=2, use_kl_loss=False)
        .training(train_batch_size_per_learner=2000, minibatch_size=500, entropy_coeff=0.01)
        .debugging(seed=0, log_level="ERROR")
    )


def main(steps: int = 16_000, out: str = "runs/rllib.safetensors"):
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(loopback_environment(home))
        import ray

        ray.init("local", num_cpus=1, include_dashboard=False, logging_level="error")
        try:
            algorithm = configure().build_algo()
            for _ in range(max(steps // 2000, 1)):
                algorithm.train()
            network = algorithm.get_module("shared").network
            save_weights(network, out)  # `elfer eval` takes this file
        finally:
            ray.shutdown()
    print(f"{elfer_env.evaluate(out, 'random', players=2, games=2000).win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
