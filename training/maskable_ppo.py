"""MaskablePPO's own MLP on the native VecEnv: python training/maskable_ppo.py"""

import typer
from sb3_contrib import MaskablePPO

from elfer_env import evaluate
from elfer_env.solo.sb3 import ElferVecEnv


def main(steps: int = 1_000_000, seed: int = 0, out: str = "runs/maskable_ppo.zip"):
    env = ElferVecEnv(256, players=2, opponents="blocker", encoding="compact", skip_forced=True)
    settings = {"n_steps": 32, "batch_size": 1024, "n_epochs": 2, "learning_rate": 3e-3}
    MaskablePPO("MlpPolicy", env, gamma=1.0, seed=seed, **settings).learn(steps).save(out)
    # The zip is a pickle, so it loads only under "trusted:". The same name works in `elfer eval`.
    for opponent in ("random", "blocker"):
        result = evaluate(f"trusted:{out}", opponent, players=2, games=2000)
        print(f"{result.win_rate:.1%} against {opponent}")


if __name__ == "__main__":
    typer.run(main)
