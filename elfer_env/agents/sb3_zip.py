"""A MaskablePPO zip as an agent. The zip is a pickle, so only `trusted:PATH` leads here."""

import contextlib
import functools
import io
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from elfer_env.agents.network import PolicyAgent
from elfer_env.core.arrays import Bytes, Floats
from elfer_env.core.rules import family_of, variants_of
from elfer_env.errors import ElferError, require
from elfer_env.files import MAX_STORED_BYTES, about, read_bytes


@contextlib.contextmanager
def global_generators_kept() -> Iterator[None]:
    """SB3 and torch seed the global generators, which are the caller's."""
    import torch

    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    devices = range(torch.cuda.device_count() * torch.cuda.is_initialized())
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


class SB3ZipAgent(PolicyAgent):
    def __init__(
        self, data: bytes, path: str, seed: int | None = None, temperature: float = 0.0
    ) -> None:
        super().__init__(seed, temperature)
        require("sb3_contrib")
        from sb3_contrib import MaskablePPO

        try:
            with global_generators_kept():
                model = MaskablePPO.load(io.BytesIO(data), device="cpu")
        except Exception as error:
            raise ElferError(f"{path}: is no MaskablePPO zip ({error})") from error
        self.name, self._data, self._policy = path, data, model.policy.eval()
        family = family_of(np.empty((0, *(model.observation_space.shape or ()))))
        # A wrapper need not say what it did, but the zip holds the last that the model saw.
        with contextlib.suppress(ElferError):
            if family and (
                model._last_obs is None or len(family.observation.checked(model._last_obs))
            ):
                self.variants = variants_of(family)
                return
        raise ElferError(
            f"{path}: was trained on observations that a wrapper such as VecNormalize had scaled, "
            "normalised or reshaped, and would be given plain ones here"
        )

    def _content(self) -> Any:
        return self.temperature, self._data

    def forward(self, observations: Bytes) -> tuple[Floats, Floats]:
        import torch

        with torch.inference_mode():
            seen = torch.from_numpy(observations)
            logits = self._policy.get_distribution(seen).distribution.logits  # type: ignore[union-attr]
            return logits.numpy(), self._policy.predict_values(seen).numpy().ravel()


def factory(path: str) -> functools.partial[SB3ZipAgent]:
    with about(path):
        data = read_bytes(Path(path), MAX_STORED_BYTES)
    return functools.partial(SB3ZipAgent, data, path)
