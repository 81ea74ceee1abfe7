"""Magnetic mirror descent, as Rudolph et al. build it on PPO (arXiv 2502.08938).

The magnet is the uniform policy, so its pull is the entropy bonus, which stays high to the end.
"""

from pydantic import Field
from torch import Tensor

from elfer_env.core.arrays import Array, Ints
from elfer_env.networks.torch_policy import Outputs, as_array
from elfer_env.settings import Number
from elfer_env.training.algorithms.selfplay import Batch, SelfPlay, masked_log_probs
from elfer_env.training.config import SelfPlayConfig


class MagneticMirrorDescent(SelfPlay):
    """PPO, plus the backward KL from the new policy to the one that played."""

    class Config(SelfPlayConfig):
        """`backward_kl` is the weight of that term. The entropy bonus stays constant."""

        entropy: Number = Field(0.05, ge=0)
        final_entropy: Number = Field(default_factory=lambda given: given.get("entropy", 0), ge=0)
        backward_kl: Number = Field(0.05, ge=0)

    def remember(self, rows: Ints, outputs: Outputs) -> dict[str, Array]:
        return {"old_logits": as_array(outputs.logits)}

    def loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, dict[str, Tensor]]:
        loss, metrics = super().loss(batch, outputs)
        new = masked_log_probs(outputs.logits, batch["mask"])
        old = masked_log_probs(batch["old_logits"], batch["mask"])
        kl = (new.softmax(1) * (new - old)).sum(1).mean()
        return loss + self.config.backward_kl * kl, metrics | {"backward_kl": kl}
