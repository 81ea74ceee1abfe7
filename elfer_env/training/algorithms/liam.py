"""Local information agent modelling (Papoudakis et al., 2021, arXiv 2006.09447), on PPO."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from elfer_env.baselines.calls import TalkerWithLSTM
from elfer_env.core.arrays import Array, Ints
from elfer_env.core.partners.compact import FIRST_CALL, WHOLE
from elfer_env.core.partners.engine import SEATS
from elfer_env.core.partners.translation import WORDS, last_words
from elfer_env.errors import ElferError
from elfer_env.networks.torch_policy import Outputs
from elfer_env.settings import Number
from elfer_env.training.algorithms.selfplay import Batch, SelfPlay
from elfer_env.training.config import SelfPlayConfig

_UNKNOWN = -1


class LocalInformationAgentModelling(SelfPlay):
    """The memory learns only to reconstruct the partner's observation, and its next call.

    The policy reads the memory, and sends no gradient into it. Only training sees the partner's
    cards.
    """

    class Config(SelfPlayConfig):
        """`encoder_learning_rate` is that of the memory and its decoder."""

        encoder_learning_rate: Number = Field(0.003, gt=0)

    def make_heads(self) -> dict[str, nn.Module]:
        if not isinstance(self.network, TalkerWithLSTM):
            raise ElferError("liam needs the network elfer_env.baselines.calls:TalkerWithLSTM")
        self.network.detaches_memory = True
        self._encoder_layers = [self.network.read, self.network.lstm]
        size = self.network.lstm.hidden_size
        layers = nn.Linear(size, 2 * size), nn.ReLU(), nn.Linear(2 * size, WHOLE.calls + WORDS)
        return {"decoder": nn.Sequential(*layers)}

    def make_optimizer(self) -> torch.optim.Optimizer:
        model = [*nn.ModuleList([*self._encoder_layers, self.heads]).parameters()]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in self.parameters if each not in set(model)]},
            {"params": model, "lr": self.config.encoder_learning_rate},
        ]
        return torch.optim.Adam(groups, self.config.learning_rate, eps=1e-5, fused=True)

    def remember(self, rows: Ints, outputs: Outputs) -> dict[str, Array]:
        across = (self.games.players(rows) + 2) % SEATS
        view = self.look(rows, across)[0][:, : WHOLE.calls]
        return {"partners_view": view, "round": self.games.numbers(rows)}

    def update(self, batch: dict[str, Array]) -> dict[str, float]:
        # A call ends the seat's turn, so its next decision shows what the partner has answered.
        following = batch["following"]
        is_answered = (batch["mask"][:, FIRST_CALL] != 0) & (following >= 0)
        is_answered &= batch["round"][following] == batch["round"]
        answers = last_words(batch["observation"])[following, 2]
        return super().update(batch | {"answer": np.where(is_answered, answers, _UNKNOWN)})

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, dict[str, Tensor]]:
        loss, metrics = super().loss(batch, outputs)
        view, logits = self.heads["decoder"](outputs.extras[0]).split([WHOLE.calls, WORDS], 1)
        view_loss = nn.functional.mse_loss(view, batch["partners_view"])
        call_loss = nn.functional.cross_entropy(
            logits, batch["answer"], ignore_index=_UNKNOWN, reduction="sum"
        ) / (batch["answer"] != _UNKNOWN).sum().clamp(min=1)
        metrics |= {"view_loss": view_loss, "call_loss": call_loss}
        return loss + view_loss + call_loss, metrics
