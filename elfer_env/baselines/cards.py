"""Networks for the row games. Stored runs depend on every line."""

from typing import Any

import torch
from torch import Tensor, nn

from elfer_env.core.rows.observation import OBSERVATION

#: The observation begins with planes of one value a card, and ends with a few counts.
PLANES, COUNTS = divmod(OBSERVATION.size, 80)
REACH = 10


def _scale() -> Tensor:
    return nn.Buffer(1 / torch.tensor(OBSERVATION.high).clamp(max=20).float(), persistent=False)


class Convolution(nn.Module):
    """Filters along a colour's cards. They are read only at the cards that fit, to save time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = _scale()
        self.filters = nn.Linear((2 * REACH + 1) * PLANES, width)
        self.card = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.table = nn.Sequential(nn.Linear(width + COUNTS, width), nn.ReLU())
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))
        self.rest = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3))

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        count = len(observations)
        game, card = observations[:, OBSERVATION["fits"]].nonzero(as_tuple=True)
        planes = observations[:, :-COUNTS].reshape(count, PLANES, 4, 20).permute(0, 2, 3, 1)
        padded = nn.functional.pad(planes, (0, 0, REACH, REACH)).reshape(count, 4, -1)
        windows = padded.unfold(2, self.filters.in_features, PLANES)[game, card // 20, card % 20]
        cards = self.card(self.filters(windows * self.scale[:-COUNTS:80].repeat(2 * REACH + 1)))
        cards = self.compare(cards, game, count)
        pooled = cards.new_zeros(count, cards.shape[1]).index_add(0, game, cards / 4)
        table = self.table(
            torch.cat([pooled, observations[:, -COUNTS:] * self.scale[-COUNTS:]], dim=1)
        )
        scores = self.score(torch.cat([cards, table.index_select(0, game)], dim=1))[:, 0]
        rest = self.rest(table)
        logits = scores.new_zeros(count, 80).index_put((game, card), scores)
        return torch.cat([logits, rest[:, :2]], dim=1), rest[:, 2]

    def compare(self, cards: Tensor, game: Tensor, count: int) -> Any:
        return cards


class Attention(Convolution):
    """Each card that fits is a token, and attends to the others before it is scored."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.size = width // 2
        self.asks, self.answer = nn.Linear(width, 3 * self.size), nn.Linear(self.size, width)

    def compare(self, cards: Tensor, game: Tensor, count: int) -> Any:
        fitting = torch.bincount(game, minlength=count)
        exists = torch.arange(max(int(fitting.max()), 1), device=game.device) < fitting[:, None]
        slots = exists.flatten().nonzero()[:, 0]
        tokens = cards.new_zeros(exists.numel(), 3 * self.size)
        tokens = tokens.index_copy(0, slots, self.asks(cards)).view(*exists.shape, -1)
        query, key, value = tokens.chunk(3, 2)
        mixed = nn.functional.scaled_dot_product_attention(query, key, value, exists[:, None])
        return cards + self.answer(mixed.flatten(0, 1).index_select(0, slots))


class GRU(nn.Module):
    """A plain layer over the whole observation, and a memory."""

    recurrent = True

    def __init__(self, inputs: int, actions: int, width: int) -> None:
        super().__init__()
        self.scale = _scale()
        self.read, self.cell = nn.Linear(inputs, width), nn.GRUCell(width, width)
        self.out = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, actions + 1)
        )

    def forward(self, observations: Tensor, memory: Tensor | None) -> tuple[Tensor, ...]:
        now = self.read(observations * self.scale).relu()
        after = self.cell(now, memory)
        out = self.out(torch.cat([now, after], dim=1))
        return out[:, :-1], out[:, -1], after


class CompactGRU(nn.Module):
    """For the compact encoding. Each seat of each game has a memory of its own."""

    recurrent = True

    def __init__(self, inputs: int, actions: int, width: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(inputs, width), nn.ReLU())
        self.cell = nn.GRUCell(width, width)
        self.policy, self.value = nn.Linear(2 * width, actions), nn.Linear(2 * width, 1)

    def forward(self, observations: Tensor, memory: Tensor | None) -> tuple[Tensor, ...]:
        now = self.read(observations)
        after = self.cell(now, memory)
        both = torch.cat([now, after], dim=1)
        return self.policy(both), self.value(both), after
