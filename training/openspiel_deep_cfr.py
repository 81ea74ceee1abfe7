"""OpenSpiel's Deep CFR on a small deck: python training/openspiel_deep_cfr.py"""

import typer
from open_spiel.python.pytorch.deep_cfr import DeepCFRSolver

from elfer_env import Rules
from elfer_env.evaluation.exact import exact_exploitability
from elfer_env.openspiel import load_game


def main(steps: int = 9, numbers: str = "7-14", points: int = 3, seed: int = 0):
    rules = Rules(players=2, colours=1, numbers=numbers, hand_size=3)
    solver = DeepCFRSolver(
        load_game(rules),
        policy_network_layers=(64, 64),
        advantage_network_layers=(64, 64),
        num_iterations=steps // points,
        num_traversals=500,
        learning_rate=3e-3,
        batch_size_advantage=128,
        batch_size_strategy=256,
        memory_capacity=200_000,
        policy_network_train_steps=1500,
        advantage_network_train_steps=300,
        reinitialize_advantage_networks=False,
        seed=seed,
    )
    for point in range(1, points + 1):
        solver.solve()  # each call goes on from the last
        gain = exact_exploitability(solver, rules=rules)  # the solver is a policy
        print(f"{point * (steps // points)} iterations: exploitability {gain:.4f}")


if __name__ == "__main__":
    typer.run(main)
