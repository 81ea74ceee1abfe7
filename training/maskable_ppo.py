"""Stable-Baselines3's MaskablePPO on the native VecEnv: python training/maskable_ppo.py"""

import typer
from sb3_contrib import MaskablePPO

from elfer_env import evaluate
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import HalfRowPolicy


def main(steps: int = 200_000, out: str = "runs/maskable_ppo.zip"):
    env = ElferVecEnv(256, players=2, opponents="blocker", skip_forced=True)
    settings = {"n_steps": 32, "batch_size": 1024, "n_epochs": 2, "learning_rate": 3e-3}
    model = MaskablePPO(HalfRowPolicy, env, gamma=1.0, seed=0, **settings)
    model.learn(steps)
    model.save(out)
    # The zip is a pickle, so it loads only under "trusted:". The same name works in `elfer eval`.
    result = evaluate(f"trusted:{out}", "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
