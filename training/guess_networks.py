"""Networks for `ratefix` that know that guesses are ordered: python training/guess_networks.py

A plain MLP has an output of its own for each guess, and so learns nothing about 31 from trying 30.
These networks draw a smooth curve over the distance from the expected total instead.
"""

import torch
import typer
from torch import nn

from elfer_env import Rules, load_agent
from elfer_env.evaluation.exact import best_guesses
from elfer_env.training import train

OBSERVATION = Rules(variant="ratefix").family.observation
NUMBERS = torch.arange(80) % 20 + 1.0


def next_total(seen):
    """The mean [game, 1] of the next trick's total, and roughly its standard deviation."""
    unseen, players = 1 - seen["seen"].float(), seen["players"][:, None]
    mean, square = (unseen @ torch.stack([NUMBERS, NUMBERS**2], 1) / unseen.sum(1, True)).split(
        1, 1
    )
    return players * mean, (players * (square - mean**2)).clamp(min=1).sqrt()


class Smooth(nn.Module):
    """One curve for all tricks, through `width` points from 0 to 2 standard deviations."""

    def __init__(self, actions, width):
        super().__init__()
        self.guesses, self.points = torch.arange(actions), nn.Parameter(torch.zeros(width))
        self.value = nn.Linear(6, 1)

    def forward(self, observations):
        seen, last = OBSERVATION.split(observations), len(self.points) - 1
        mean, deviation = next_total(seen)
        place = ((self.guesses - mean).abs() / deviation / 2 * last).clamp(max=last - 0.001)
        # Straight lines between probabilities, so that a guess at an edge can count in part.
        top = self.points.max().detach()
        below, above = ((self.points - top).exp().take(place.long() + step) for step in (0, 1))
        logits = top + (torch.lerp(below, above, place.frac()) + 1e-20).log()
        return logits, self.value(seen["won"] / 40)[:, 0]


class Counts(nn.Module):
    """Its memory counts past guesses by their offset from the expected total.

    A convolution along the offsets reads the counts, so that what it learns about opponents at +3
    also holds at +2. Its outermost taps cover all that lies beyond them. It is mirrored at the
    expected total, so that it also holds at -3.
    """

    recurrent = True
    REACH, TAPS = 12, 5
    #: What remains of a count after a trick: for its own guesses, and then for the others'.
    DECAYS = torch.tensor([0, 0, 0.8, 1])[:, None]

    def __init__(self, actions, width):
        super().__init__()
        self.guesses, self.offsets = (
            torch.arange(actions),
            torch.arange(-self.REACH, self.REACH + 1),
        )
        self.side = torch.where(self.offsets < 0, -1, 1)
        outward = (self.offsets[:, None] - self.offsets) * self.side
        self.taps = outward.clamp(-self.TAPS, self.TAPS) + self.TAPS
        self.filters = nn.Parameter(torch.randn(len(self.DECAYS), 2 * self.TAPS + 1, width) / 4)
        self.distance = nn.Linear(2, width)
        self.out = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.value = nn.Linear(len(self.DECAYS) * len(self.offsets), 1)

    def forward(self, observations, memory):
        seen = OBSERVATION.split(observations)
        mean, deviation = next_total(seen)
        counts, last_middle = memory or (0, mean.round())
        guesses = seen["guesses"][:, : seen["players"][0]]
        places = (guesses - last_middle).clamp(-self.REACH, self.REACH).long() + self.REACH
        new = nn.functional.one_hot(places, len(self.offsets)) * (guesses > 0)[..., None]
        others = new[:, 1:].sum(1, keepdim=True).expand(-1, len(self.DECAYS) - 1, -1)
        counts = self.DECAYS * counts + torch.cat([new[:, :1], others], 1)
        shares, middle = (counts / (counts.sum(2, keepdim=True) + 1)).flatten(1), mean.round()

        read = shares @ self.filters[:, self.taps].reshape(shares.shape[1], -1)
        off = 2 * (middle + self.offsets - mean) * self.side / deviation
        distance = self.distance(torch.stack([off, off**2 / 2], 2))
        curve = self.out(read.view_as(distance) + distance)[..., 0]
        offsets = (self.guesses - middle).long()
        logits = curve.gather(1, offsets.clamp(-self.REACH, self.REACH) + self.REACH)
        logits = logits - 20 * (offsets.abs() > self.REACH)
        return logits, self.value(shares)[:, 0], (counts, middle)


def main(steps: int = 250_000, out: str = "runs/guess_networks"):
    rules = Rules(3, "ratefix")
    learning = {"learning_rate": 0.3, "entropy": 0.005, "batch_size": 2048, "league": {}}
    rewards = {"trick_rewards": True, "gamma": 0.01}
    train(**vars(rules), steps=steps, network=Smooth, width=11, out=out, **learning, **rewards)
    gain = best_guesses(load_agent(f"trusted:{out}", temperature=1), rules, games=300).gain
    print(f"The best guess gains {gain:.4f} of a trick")


if __name__ == "__main__":
    typer.run(main)
