"""Networks for `ratefix` that know that guesses are ordered. Stored runs depend on every line.

A plain MLP has an output of its own for each guess, and so learns nothing about 31 from trying 30.
These networks draw a smooth curve over the distance from the expected total instead.
"""

from typing import Any

import torch
from torch import Tensor, nn

from elfer_env.core.cards import CARDS, NUMBERS
from elfer_env.core.ratefix.observation import OBSERVATION


def _fields(observations: Any) -> dict[str, Any]:
    return OBSERVATION.split(observations)


def _next_total(seen: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """The mean [game, 1] of the next trick's total, and roughly its standard deviation."""
    unseen, players = 1 - seen["seen"].float(), seen["players"][:, None]
    numbers = torch.arange(CARDS, device=unseen.device) % NUMBERS + 1.0
    powers = torch.stack([numbers, numbers**2], 1)
    mean, square = (unseen @ powers / unseen.sum(1, True)).split(1, 1)
    return players * mean, (players * (square - mean**2)).clamp(min=1).sqrt()


class Smooth(nn.Module):
    """One curve for all tricks, through `width` points from 0 to 2 standard deviations."""

    def __init__(self, actions: int, width: int) -> None:
        super().__init__()
        self.guesses = nn.Buffer(torch.arange(actions), persistent=False)
        self.points = nn.Parameter(torch.zeros(width))
        self.value = nn.Linear(6, 1)

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        seen, last = _fields(observations), len(self.points) - 1
        mean, deviation = _next_total(seen)
        place = ((self.guesses - mean).abs() / deviation / 2 * last).clamp(max=last - 0.001)
        # Straight lines between probabilities, so that a guess at an edge can count in part.
        top = self.points.max().detach()
        below, above = ((self.points - top).exp().take(place.long() + step) for step in (0, 1))
        logits = top + (torch.lerp(below, above, place.frac()) + 1e-20).log()
        return logits, self.value(seen["won"] / 40)[:, 0]


class Hindsight(nn.Module):
    """Its memory adds up the tricks that each offset from the expected total would have taken.

    One small MLP scores every offset from its own sum and its neighbours'. So the network cannot
    learn its training opponents by heart: it never sees where they guess.
    """

    recurrent = True
    REACH = 12

    def __init__(self, actions: int, width: int) -> None:
        super().__init__()
        self.guesses = nn.Buffer(torch.arange(actions), persistent=False)
        self.offsets = nn.Buffer(torch.arange(-self.REACH, self.REACH + 1), persistent=False)
        self.score = nn.Sequential(nn.Linear(5, width), nn.ReLU(), nn.Linear(width, 1))
        self.value = nn.Linear(1, 1)

    def chances(self, theirs: Tensor, deviation: Tensor) -> Any:
        """[game, offset], against the others' offsets [game, seat], for a normal total."""
        gaps = theirs[:, :, None] - self.offsets
        below, above = gaps.where(gaps < 0, -99).amax(1), gaps.where(gaps > 0, 99).amin(1)
        low, high = (
            torch.special.ndtr((self.offsets + gap / 2) / deviation) for gap in (below, above)
        )
        return (high - low) / (1 + (gaps == 0).sum(1))

    def forward(self, observations: Tensor, memory: Any) -> tuple[Any, ...]:
        seen = _fields(observations)
        mean, deviation = _next_total(seen)
        middle, theirs = mean.round(), seen["guesses"][:, 1 : seen["players"][0]]
        taken, tricks, last_middle = memory or (0, 0, middle)
        is_shown = theirs[:, :1] > 0
        taken = taken + is_shown * self.chances(theirs - last_middle, deviation)
        tricks = tricks + is_shown.float()

        best = taken.amax(1, keepdim=True)
        behind = 3 * (taken - best) / (tricks + 1).sqrt()
        around = nn.functional.avg_pool1d(behind, 3, 1, 1, count_include_pad=False)
        off = 2 * (middle + self.offsets - mean).abs() / deviation
        features = behind, around, off, off**2 / 2, (tricks + 1).rsqrt().expand_as(off)
        curve = self.score(torch.stack(features, 2))[..., 0]
        offsets = (self.guesses - middle).long()
        logits = curve.gather(1, offsets.clamp(-self.REACH, self.REACH) + self.REACH)
        logits = logits - 1000 * (offsets.abs() > self.REACH)
        return logits, self.value(best / (tricks + 1))[:, 0], (taken, tricks, middle)
