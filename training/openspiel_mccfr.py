"""OpenSpiel's external-sampling MCCFR on a small deck: python training/openspiel_mccfr.py"""

import numpy as np
import typer
from open_spiel.python.algorithms.external_sampling_mccfr import ExternalSamplingSolver

from elfer_env import Rules, evaluate
from elfer_env.evaluation.exact import exact_exploitability
from elfer_env.openspiel import load_game


def main(steps: int = 9000, numbers: str = "7-14", points: int = 3, seed: int = 0):
    rules = Rules(players=2, colours=1, numbers=numbers, hand_size=3)
    np.random.seed(seed)  # noqa: NPY002  (OpenSpiel draws from the global generator)
    solver = ExternalSamplingSolver(load_game(rules))
    for point in range(1, points + 1):
        for _ in range(steps // points):
            solver.iteration()
        gain = exact_exploitability(solver.average_policy(), rules=rules)
        print(f"{point * (steps // points)} iterations: exploitability {gain:.4f}")
    result = evaluate(solver.average_policy(), "random", rules, games=1000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
