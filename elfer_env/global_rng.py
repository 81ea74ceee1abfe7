"""The global generators of Python, NumPy and torch, which belong to the caller."""

import contextlib
import os
import random
import sys
import threading
from collections.abc import Iterator

import numpy as np

from elfer_env.errors import warn_once

#: By process too, because a forked child inherits a lock but not the thread that holds it.
_LOCKS: "dict[tuple[int, str], threading.RLock]" = {}


@contextlib.contextmanager
def one_thread_at_a_time(work: str) -> Iterator[None]:
    """For work that uses a library's global state."""
    lock = _LOCKS.setdefault((os.getpid(), work), threading.RLock())
    if not lock.acquire(timeout=5):
        warn_once(f"waiting for another thread's {work}. To work side by side, use processes")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def global_generators(seed: int | None = None) -> Iterator[None]:
    """Whatever seeds them or draws from them inside is undone. They start from `seed`, if given."""
    with one_thread_at_a_time("training"), contextlib.ExitStack() as stack:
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
