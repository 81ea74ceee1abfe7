"""Stable-Baselines3's PPO with every default, and no masks: python training/stock_ppo.py

Afterwards: elfer eval trusted:runs/stock_ppo.zip --against random --players 2 --illegal substitute
"""

import typer
from stable_baselines3 import PPO

from elfer_env import evaluate
from elfer_env.solo.sb3 import ElferVecEnv


def main(steps: int = 300_000, seed: int = 0, out: str = "runs/stock_ppo.zip"):
    options = {"players": 2, "illegal": "substitute"}
    env = ElferVecEnv(8, opponents="random", encoding="compact", skip_forced=True, **options)
    PPO("MlpPolicy", env, seed=seed).learn(steps).save(out)
    # The zip is a pickle, so it loads only under "trusted:".
    result = evaluate(f"trusted:{out}", "random", games=2000, **options)
    print(f"{result.win_rate:.1%} against random; {result.illegal_rate:.0%} of its moves illegal")


if __name__ == "__main__":
    typer.run(main)
