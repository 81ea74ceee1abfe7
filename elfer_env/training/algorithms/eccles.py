"""PPO with biases towards signalling and listening (Eccles et al., 2019, arXiv 1912.05676).

The paper trains a second policy to say what the listener would do without the message. Here the
network itself is asked, with its partner's call replaced by silence.
"""

from typing import Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from elfer_env.core.partners.compact import ACTIONS, FIRST_CALL
from elfer_env.errors import ElferError
from elfer_env.networks.kinds import KINDS
from elfer_env.networks.talker import PARTNERS_CALL
from elfer_env.networks.torch_policy import Outputs
from elfer_env.settings import Number
from elfer_env.training.algorithms.selfplay import Batch, SelfPlay, masked_log_probs
from elfer_env.training.config import SelfPlayConfig

#: The moves of a minibatch that are scored a second time. More would only take longer.
_COMPARED = 128


class SignallingAndListening(SelfPlay):
    """Calls should differ between positions, and a partner's call should change the move."""

    class Config(SelfPlayConfig):
        """The two terms' weights, and the entropy that a call should have in one position."""

        signalling: Number = Field(0.01, ge=0)
        listening: Number = Field(0.01, ge=0)
        call_entropy: Number = Field(1.0, ge=0)

        @model_validator(mode="after")
        def _check_calls(self) -> Self:
            kind = KINDS.get(self.architecture().network)
            is_compact = (
                self.encoding == "compact" if self.encoding else hasattr(kind, "in_compact")
            )
            if not (self.rule_sets()[0].setup.partners and is_compact):
                raise ElferError("eccles is for partners, with a network on the compact encoding")
            return self

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, dict[str, Tensor]]:
        loss, metrics = super().loss(batch, outputs)
        is_call = batch["mask"][:, FIRST_CALL] != 0
        calls, moves = is_call.nonzero()[:, 0], (~is_call).nonzero()[:_COMPARED, 0]
        signalling = listening = torch.zeros_like(loss)
        if len(calls):
            said = outputs.logits.index_select(0, calls)[:, FIRST_CALL:ACTIONS].log_softmax(1)
            overall, entropy = said.exp().mean(0) + 1e-9, -(said.exp() * said).sum(1)
            off_target = (entropy - self.config.call_entropy).square().mean()
            signalling = -(overall * overall.log()).sum() - off_target
        if len(moves):
            unheard, mask = batch["observation"][moves], batch["mask"][moves]
            unheard[:, PARTNERS_CALL] = 0
            with torch.no_grad():
                without = self.policy(unheard.numpy(force=True), batch["memory"][moves]).logits
            gaps = (masked_log_probs(each, mask).exp() for each in (outputs.logits[moves], without))
            listening = torch.sub(*gaps).abs().sum(1).mean()
        bonus = self.config.signalling * signalling + self.config.listening * listening
        return loss - bonus, metrics | {"signalling": signalling, "listening": listening}
