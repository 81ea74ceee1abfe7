"""Slow calls side by side, which stop when the caller does."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from multiprocessing.pool import ThreadPool
from typing import Any, TypeVar

T = TypeVar("T")
_own = threading.local()


def pause(seconds: float = 0) -> None:
    """Wait. On a thread of `in_threads`, raise as soon as nobody waits for the result."""
    if getattr(_own, "stop", threading.Event()).wait(seconds):
        raise CancelledError


def in_threads(work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    """`work` on each item. A failure or Ctrl-C ends it at once, whatever is still under way."""
    stop, results = threading.Event(), dict[int, T]()

    def run(index: int) -> BaseException | None:
        _own.stop = stop
        try:
            results[index] = work(items[index])
        except BaseException as error:  # the pool would lose a SystemExit, and wait for ever
            return error
        return None

    # Not `ThreadPoolExecutor`, whose threads Python waits for when it exits.
    with ThreadPool(min(threads, len(items))) as pool:
        try:
            for error in pool.imap_unordered(run, range(len(items))):
                if error is not None:
                    raise error
        finally:
            stop.set()
    return [results[index] for index in range(len(items))]


class Throttle:
    """Limits the requests that are under way to what a server turns out to take."""

    def __init__(self) -> None:
        self._changed, self._busy, self._limit = threading.Condition(), 0, float("inf")

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._busy + 1 <= self._limit)
            self._busy += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._busy -= 1
            self._changed.notify_all()

    def slow_down(self) -> bool:
        """After "too many requests". False if this one was alone, so that fewer will not help."""
        with self._changed:
            self._limit = max(min(self._limit, self._busy // 2), 1)
            return self._busy > 1

    def speed_up(self) -> None:
        """After an answer. One more request is tried after about ten for each that is under way."""
        with self._changed:
            self._limit += 0.1 / self._limit
