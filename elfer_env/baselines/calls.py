"""A network for `partners`. Stored runs depend on every line."""

import torch
from torch import Tensor, nn

from elfer_env.core.partners.compact import FIRST_CALL
from elfer_env.core.rows.compact import SLOTS
from elfer_env.networks.talker import PARTNERS_CALL
from elfer_env.networks.torch_modules import TalkerNetwork


class TalkerWithMemory(nn.Module):
    """`talker`, with a GRU that translates the calls between it and its present partner."""

    recurrent = True

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.talker = TalkerNetwork(width)
        self.read, self.cell = nn.Linear(inputs, 2 * width), nn.GRUCell(2 * width, 2 * width)
        self.translate = nn.Linear(2 * width, SLOTS * SLOTS)

    def forward(self, observations: Tensor, memory: Tensor | None) -> tuple[Tensor, ...]:
        after = self.cell(self.read(observations).relu(), memory)
        table, seen = self.translate(after).view(-1, SLOTS, SLOTS), observations.clone()
        seen[:, PARTNERS_CALL] += (table * observations[:, PARTNERS_CALL, None]).sum(1)
        logits, values = self.talker(seen)
        rest, calls = logits.split([FIRST_CALL + 1, SLOTS], 1)
        return torch.cat([rest, calls + (table * calls[:, None]).sum(2)], 1), values, after
