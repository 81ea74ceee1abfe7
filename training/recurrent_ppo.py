"""Stock RecurrentPPO on the matches of the `adapt` track: python training/recurrent_ppo.py

Afterwards: elfer report --track adapt --variant ratefix trusted:runs/recurrent_ppo.zip
"""

import torch
import typer
from sb3_contrib import RecurrentPPO

from elfer_env import evaluate
from elfer_env.agents.populations import population
from elfer_env.solo.sb3 import ElferVecEnv

# Every compact action of ratefix is legal, so it does not matter that RecurrentPPO has no masks.
MATCH = {"variant": "ratefix", "players": 3, "rounds": 3}


def main(steps: int = 500_000, seed: int = 0, out: str = "runs/recurrent_ppo.zip"):
    torch.set_num_threads(1)
    regulars = population("regulars", "ratefix")
    opponents = {"opponent_pool": regulars, "same_opponent": True}
    # An episode is a match, and so the LSTM keeps its state from round to round.
    env = ElferVecEnv(64, encoding="compact", round_rewards=True, **opponents, **MATCH)
    policy = {"lstm_hidden_size": 32, "net_arch": [32]}
    settings = {"n_steps": 39, "batch_size": 624, "n_epochs": 2, "learning_rate": 5e-3}
    model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs=policy, seed=seed, **settings)
    model.learn(steps).save(out)
    rates = [evaluate(f"trusted:{out}", each, games=300, **MATCH).win_rate for each in regulars]
    print(f"{sum(rates) / len(rates):.1%} of its matches against the regulars")


if __name__ == "__main__":
    typer.run(main)
