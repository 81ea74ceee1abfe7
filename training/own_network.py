"""Self-play with a network of one's own: python training/own_network.py

Afterwards: elfer eval training.own_network:load --players 2
"""

import torch
import typer
from torch import nn

from elfer_env import OBSERVATION, evaluate
from elfer_env.training import TorchAgent, load_weights, train

RUN = "runs/own_network"


class ColourNetwork(nn.Module):
    """One small network for all four colours. Observations in; logits and values out."""

    def __init__(self, width=64):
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


def load(seed=None, run=RUN):
    """The run folder holds only numbers, so it takes this code to make an agent of it."""
    return TorchAgent(load_weights(ColourNetwork(), run), seed)


def main(steps: int = 1_000_000, out: str = RUN):
    train(players=2, steps=steps, make_network=ColourNetwork, out=out)
    result = evaluate(load(run=out), "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
