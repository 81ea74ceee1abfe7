"""Self-play with a network of one's own: python training/own_network.py

The same as: elfer train --players 2 --steps 1e6 --network training.own_network:ColourNetwork
"""

import torch
import typer
from torch import nn

from elfer_env import OBSERVATION, evaluate
from elfer_env.training import train


class ColourNetwork(nn.Module):
    """One small network for all four colours. Observations in; logits and values out."""

    def __init__(self, width):
        super().__init__()
        self.colour = nn.Sequential(nn.Linear(60, width), nn.ReLU())
        self.cards = nn.Linear(width, 20)
        self.rest = nn.Sequential(nn.Linear(width + 6, width), nn.ReLU(), nn.Linear(width, 3))

    def forward(self, observations):
        seen = OBSERVATION.split(observations.float())
        planes = [seen[name].view(-1, 4, 20) for name in ("hand", "table", "fits")]
        colours = self.colour(torch.cat(planes, dim=2))
        rest = self.rest(torch.cat([colours.mean(dim=1), seen["hand_sizes"] / 10], dim=1))
        return torch.cat([self.cards(colours).flatten(1), rest[:, :2]], dim=1), rest[:, 2]


def main(steps: int = 1_000_000, out: str = "runs/own_network"):
    train(players=2, steps=steps, network=ColourNetwork, width=64, batch_size=8192, out=out)
    # The run names our class, and "trusted:" lets it be imported.
    result = evaluate(f"trusted:{out}", "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
