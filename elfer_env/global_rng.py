"""The global generators of Python, NumPy and torch, which belong to the caller."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """Whatever seeds them or draws from them inside is undone. They start from `seed`, if given."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            devices = range(torch.cuda.device_count() * torch.cuda.is_initialized())
            stack.enter_context(torch.random.fork_rng(devices))
        if seed is not None:
            random.seed(seed)
            np.random.seed(seed % 2**32)  # noqa: NPY002
            if torch:
                torch.manual_seed(seed)
        yield
