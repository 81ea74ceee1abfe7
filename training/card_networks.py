"""Networks for the raw observation, as on the `learn` track: python training/card_networks.py

The same as: elfer train --network elfer_env.baselines.cards:Convolution ...
"""

import typer

from elfer_env import OBSERVATION, evaluate
from elfer_env.baselines.cards import GRU, Attention, Convolution
from elfer_env.training import train

__all__ = ["GRU", "OBSERVATION", "Attention", "Convolution"]  # runs name the networks here too


def main(steps: int = 1_000_000, out: str = "runs/card_networks"):
    sizes = {"width": 64, "num_envs": 512, "batch_size": 8192, "minibatch_size": 512}
    train(players=2, steps=steps, network=Convolution, out=out, **sizes)
    result = evaluate(out, "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
