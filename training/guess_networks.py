"""Networks for `ratefix` that know that guesses are ordered: python training/guess_networks.py"""

import typer

from elfer_env import Rules, load_agent
from elfer_env.baselines.guesses import OBSERVATION, Hindsight, Smooth
from elfer_env.evaluation.exact import best_guesses
from elfer_env.training import train

__all__ = ["OBSERVATION", "Hindsight", "Smooth"]  # runs name the networks here too


def main(steps: int = 250_000, out: str = "runs/guess_networks"):
    rules = Rules(3, "ratefix")
    learning = {"learning_rate": 0.3, "entropy": 0.005, "batch_size": 2048, "league": {}}
    rewards = {"trick_rewards": True, "gamma": 0.01}
    train(**vars(rules), steps=steps, network=Smooth, width=11, out=out, **learning, **rewards)
    gain = best_guesses(load_agent(out, temperature=1), rules, games=300).gain
    print(f"The best guess gains {gain:.4f} of a trick")


if __name__ == "__main__":
    typer.run(main)
