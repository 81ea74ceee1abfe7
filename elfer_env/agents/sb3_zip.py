"""A MaskablePPO zip as an agent. The zip is a pickle, so only `trusted:PATH` leads here."""

import functools
import io
import random
from pathlib import Path

import numpy as np

from elfer_env.agents.network import PolicyAgent
from elfer_env.agents.tensors import MAX_TENSOR_BYTES
from elfer_env.core.arrays import Bytes, Floats
from elfer_env.core.rules import VARIANTS
from elfer_env.errors import ElferError, require
from elfer_env.files import about, read_bytes


class SB3ZipAgent(PolicyAgent):
    variants = tuple(VARIANTS)

    def __init__(
        self, data: bytes, path: str, seed: int | None = None, temperature: float = 0.0
    ) -> None:
        super().__init__(seed, temperature)
        require("sb3_contrib")
        import torch
        from sb3_contrib import MaskablePPO

        # Loading reseeds the global generators, which are the caller's.
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            with torch.random.fork_rng(devices=[]):
                self._policy = MaskablePPO.load(io.BytesIO(data), device="cpu").policy
        except Exception as error:
            raise ElferError(f"{path}: is no MaskablePPO zip ({error})") from error
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
        self.name = path

    def forward(self, observations: Bytes) -> tuple[Floats, Floats]:
        import torch

        with torch.inference_mode():
            seen = torch.from_numpy(observations)
            logits = self._policy.get_distribution(seen).distribution.logits  # type: ignore[union-attr]
            return logits.numpy(), self._policy.predict_values(seen).numpy().ravel()


def factory(path: str) -> functools.partial[SB3ZipAgent]:
    with about(path):
        data = read_bytes(Path(path), MAX_TENSOR_BYTES)
    return functools.partial(SB3ZipAgent, data, path)
