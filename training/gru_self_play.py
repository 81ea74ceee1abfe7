"""A GRU in self-play: python training/gru_self_play.py

The same as: elfer train --encoding compact --network training.gru_self_play:GRU ...
"""

import torch
import typer
from torch import nn

from elfer_env import evaluate
from elfer_env.training import train


class GRU(nn.Module):
    """Each seat of each game has a memory of its own."""

    recurrent = True

    def __init__(self, inputs, actions, width):
        super().__init__()
        self.read = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.cell = nn.GRUCell(width, width)
        self.policy, self.value = nn.Linear(2 * width, actions), nn.Linear(2 * width, 1)

    def forward(self, observations, memory):
        now = self.read(observations)
        memory = self.cell(now, memory)
        both = torch.cat([now, memory], dim=1)
        return self.policy(both), self.value(both), memory


def main(steps: int = 1_000_000, out: str = "runs/gru_self_play"):
    sizes = {"width": 64, "num_envs": 256, "batch_size": 8192, "minibatch_size": 1024}
    train(players=2, steps=steps, network=GRU, encoding="compact", eval_points=5, out=out, **sizes)
    for opponent in ("random", "blocker"):
        result = evaluate(f"trusted:{out}", opponent, players=2, games=2000)
        print(f"{result.win_rate:.1%} against {opponent}")


if __name__ == "__main__":
    typer.run(main)
