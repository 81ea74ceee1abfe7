"""MaskablePPO with SubprocVecEnv, against a pretrained opponent."""

import gymnasium
import torch
import typer
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import SubprocVecEnv

from elfer_env import evaluate


def make_env():
    # The prefix imports elfer_env, which each worker must do to register the id.
    options = {"players": 2, "opponents": "pretrained-easy", "skip_forced": True}
    return gymnasium.make("elfer_env:elfer/ElferRaus-v0", encoding="compact", **options)


def main(steps: int = 50_000, out: str = "runs/subprocess_envs.zip"):
    torch.set_num_threads(1)
    env = SubprocVecEnv([make_env] * 2)
    settings = {"n_steps": 1024, "batch_size": 512, "n_epochs": 2, "learning_rate": 3e-3}
    model = MaskablePPO("MlpPolicy", env, gamma=1.0, gae_lambda=0.9, seed=0, **settings)
    model.learn(steps)
    env.close()
    model.save(out)
    result = evaluate(f"trusted:{out}", "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
