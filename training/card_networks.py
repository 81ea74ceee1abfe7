"""Networks for the raw observation, as on the `learn` track: python training/card_networks.py

The same as: elfer train --network training.card_networks:Convolution --critic observation ...
"""

import torch
import typer
from torch import nn

from elfer_env import OBSERVATION, evaluate
from elfer_env.training import train

SCALE = 1 / torch.tensor(OBSERVATION.high).clamp(max=20).float()
#: The observation begins with planes of one value a card, and ends with a few counts.
PLANES, COUNTS = divmod(OBSERVATION.size, 80)
REACH = 10


class Convolution(nn.Module):
    """Filters along a colour's cards. They are read only at the cards that fit, to save time."""

    def __init__(self, width):
        super().__init__()
        self.filters = nn.Linear((2 * REACH + 1) * PLANES, width)
        self.card = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.table = nn.Sequential(nn.Linear(width + COUNTS, width), nn.ReLU())
        self.score = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, 1))
        self.rest = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 3))

    def forward(self, observations):
        count = len(observations)
        game, card = OBSERVATION.split(observations)["fits"].nonzero(as_tuple=True)
        planes = observations[:, :-COUNTS].reshape(count, PLANES, 4, 20).permute(0, 2, 3, 1)
        padded = nn.functional.pad(planes, (0, 0, REACH, REACH)).reshape(count, 4, -1)
        windows = padded.unfold(2, self.filters.in_features, PLANES)[game, card // 20, card % 20]
        cards = self.card(self.filters(windows * SCALE[:-COUNTS:80].repeat(2 * REACH + 1)))
        cards = self.compare(cards, game, count)
        pooled = cards.new_zeros(count, cards.shape[1]).index_add(0, game, cards / 4)
        table = self.table(torch.cat([pooled, observations[:, -COUNTS:] * SCALE[-COUNTS:]], dim=1))
        scores = self.score(torch.cat([cards, table.index_select(0, game)], dim=1))[:, 0]
        rest = self.rest(table)
        logits = scores.new_zeros(count, 80).index_put((game, card), scores)
        return torch.cat([logits, rest[:, :2]], dim=1), rest[:, 2]

    def compare(self, cards, game, count):
        return cards


class Attention(Convolution):
    """Each card that fits is a token, and attends to the others before it is scored."""

    def __init__(self, width):
        super().__init__(width)
        self.size = width // 2
        self.asks, self.answer = nn.Linear(width, 3 * self.size), nn.Linear(self.size, width)

    def compare(self, cards, game, count):
        fitting = torch.bincount(game, minlength=count)
        exists = torch.arange(max(int(fitting.max()), 1)) < fitting[:, None]
        slots = exists.flatten().nonzero()[:, 0]
        tokens = cards.new_zeros(exists.numel(), 3 * self.size)
        tokens = tokens.index_copy(0, slots, self.asks(cards)).view(*exists.shape, -1)
        mixed = nn.functional.scaled_dot_product_attention(*tokens.chunk(3, 2), exists[:, None])
        return cards + self.answer(mixed.flatten(0, 1).index_select(0, slots))


class GRU(nn.Module):
    """A plain layer over the whole observation, and a memory."""

    recurrent = True

    def __init__(self, inputs, actions, width):
        super().__init__()
        self.read, self.cell = nn.Linear(inputs, width), nn.GRUCell(width, width)
        self.out = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Linear(width, actions + 1)
        )

    def forward(self, observations, memory):
        now = self.read(observations * SCALE).relu()
        memory = self.cell(now, memory)
        out = self.out(torch.cat([now, memory], dim=1))
        return out[:, :-1], out[:, -1], memory


def main(steps: int = 1_000_000, out: str = "runs/card_networks"):
    sizes = {"width": 64, "num_envs": 512, "batch_size": 8192, "minibatch_size": 512}
    train(players=2, steps=steps, network=Convolution, critic="observation", out=out, **sizes)
    result = evaluate(f"trusted:{out}", "random", players=2, games=2000)
    print(f"{result.win_rate:.1%} against random")


if __name__ == "__main__":
    typer.run(main)
