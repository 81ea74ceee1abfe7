"""RLlib's PPO with its stock model behind its own action-masking module, in one seat.

RLlib pins an older Gymnasium, so it gets a venv of its own: make .venv-rllib
"""

import os
import tempfile

import gymnasium
import torch
import typer

from elfer_env.evaluation import RunLog
from elfer_env.solo import ElferGymEnv
from elfer_env.training import TorchAgent

from local_ray import loopback_environment

BATCH = 4000


class WithMask(gymnasium.ObservationWrapper):
    def __init__(self, _):
        super().__init__(ElferGymEnv(players=2, encoding="compact", skip_forced=True))
        mask = gymnasium.spaces.Box(0, 1, (self.action_space.n,))
        self.observation_space = gymnasium.spaces.Dict(
            observations=self.observation_space, action_mask=mask
        )

    def observation(self, observation):
        return {"observations": observation, "action_mask": self.env.action_masks().astype("f")}


def configure(seed):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.examples.rl_modules.classes.action_masking_rlm import ActionMaskingTorchRLModule

    sizes = {"fcnet_hiddens": [64, 64], "vf_share_layers": False}
    return (
        PPOConfig()
        .environment(WithMask, disable_env_checking=True)  # its check samples without the mask
        .env_runners(num_env_runners=0, num_envs_per_env_runner=32)
        .rl_module(rl_module_spec=RLModuleSpec(ActionMaskingTorchRLModule, model_config=sizes))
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
            with RunLog(out, "RLlib PPO", seed, against="random", games=2000, players=2) as log:
                for _ in range(updates := max(steps // BATCH, 1)):
                    algorithm.train()
                module = algorithm.get_module()
                network = torch.nn.Sequential(module.encoder.actor_encoder.net, module.pi.net)
                agent = TorchAgent(network, encoding="compact")
                print(f"{log.measure(agent, updates * BATCH):.1%} against random")
        finally:
            ray.shutdown()


if __name__ == "__main__":
    typer.run(main)
