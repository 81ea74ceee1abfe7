"""Stock RecurrentPPO on the matches of the `adapt` track: python training/recurrent_ppo.py

Afterwards: elfer eval trusted:runs/recurrent_ppo.zip --variant ratefix --players 3 --rounds 3
"""

import torch
import typer
from sb3_contrib import RecurrentPPO

from elfer_env import Mixture, evaluate
from elfer_env.agents.populations import population
from elfer_env.solo.sb3 import ElferVecEnv

# Every compact action of ratefix is legal, so it does not matter that RecurrentPPO has no masks.
MATCH = {"variant": "ratefix", "players": 3, "rounds": 3}


def main(steps: int = 500_000, seed: int = 0, out: str = "runs/recurrent_ppo.zip"):
    torch.set_num_threads(1)
    regulars = Mixture(population("regulars", "ratefix"), name="the regulars")
    # An episode is a match, and so the LSTM keeps its state from round to round.
    env = ElferVecEnv(64, opponents=regulars, encoding="compact", round_rewards=True, **MATCH)
    policy = {"lstm_hidden_size": 32, "net_arch": [32]}
    settings = {"n_steps": 39, "batch_size": 624, "n_epochs": 2, "learning_rate": 5e-3}
    model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs=policy, seed=seed, **settings)
    model.learn(steps).save(out)
    result = evaluate(f"trusted:{out}", regulars, games=2000, **MATCH)
    print(f"{result.win_rate:.1%} of its matches against {result.against}")


if __name__ == "__main__":
    typer.run(main)
