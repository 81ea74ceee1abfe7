"""Clones `pretrained` from a Minari data set: python training/behaviour_cloning.py

The data are those of: elfer dataset pretrained --players 2 --encoding compact --episodes 5000
"""

import tempfile

import minari
import numpy as np
import torch
import typer
from torch import nn

from elfer_env import evaluate
from elfer_env.offline import write_dataset
from elfer_env.training import TorchAgent


def main(episodes: int = 5000, epochs: int = 20, seed: int = 0):
    with tempfile.TemporaryDirectory() as out:
        options = {"players": 2, "encoding": "compact", "seed": seed}
        written = write_dataset("pretrained", episodes=episodes, out=out, **options)
        # An episode has one more observation and mask than actions: those after its end.
        steps = [
            (each.observations[:-1], each.infos["action_mask"][:-1], each.actions)
            for each in minari.MinariDataset(f"{written['path']}/data")
        ]
    print(f"{written['steps']:,} decisions in {written['bytes'] / 1e6:.0f} MB")
    seen, masks, actions = (torch.tensor(np.concatenate(each)) for each in zip(*steps, strict=True))

    torch.manual_seed(seed)
    hidden = nn.Linear(seen.shape[1], 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    network = nn.Sequential(*hidden, nn.Linear(128, masks.shape[1]))
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs)
    for _ in range(epochs):
        for picks in torch.randperm(len(actions)).split(256):
            logits = network(seen[picks]).masked_fill(masks[picks] == 0, -1e4)
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, actions[picks]).backward()
            optimizer.step()
        schedule.step()
    result = evaluate(TorchAgent(network, encoding="compact"), "blocker", players=2, games=20_000)
    print(f"{result.estimate.percent()}% against blocker")


if __name__ == "__main__":
    typer.run(main)
