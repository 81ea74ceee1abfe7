"""A GRU in self-play: python training/gru_self_play.py

The same as: elfer train --encoding compact --network elfer_env.baselines.cards:CompactGRU ...
"""

import typer

from elfer_env import evaluate
from elfer_env.baselines.cards import CompactGRU as GRU
from elfer_env.training import train


def main(steps: int = 1_000_000, out: str = "runs/gru_self_play"):
    sizes = {"width": 64, "num_envs": 256, "batch_size": 8192, "minibatch_size": 1024}
    train(players=2, steps=steps, network=GRU, encoding="compact", eval_points=5, out=out, **sizes)
    for opponent in ("random", "blocker"):
        result = evaluate(out, opponent, players=2, games=2000)
        print(f"{result.win_rate:.1%} against {opponent}")


if __name__ == "__main__":
    typer.run(main)
