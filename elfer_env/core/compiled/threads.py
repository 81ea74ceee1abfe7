"""Compiled work split over threads. It releases the GIL, and needs no OpenMP."""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait


@functools.cache
def _helpers(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(count, "elfer")


def in_parts(work: Callable[[int, int, int], None], count: int, threads: int) -> None:
    """Call `work(part, start, stop)` for each thread's share of `count` things."""
    edges = [count * part // threads for part in range(threads + 1)]
    own, *others = ((part, *ends) for part, ends in enumerate(itertools.pairwise(edges)))
    futures = [_helpers(len(others), os.getpid()).submit(work, *each) for each in others]
    try:
        work(*own)
        wait(futures)
    except BaseException:
        wait(futures)  # or after Ctrl-C, a helper would still write while the caller goes on
        raise
    for future in futures:
        future.result()
