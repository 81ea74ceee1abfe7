"""Independent jobs on local processes or on Ray. Jobs carry their input and return their output."""

import io
import logging
import multiprocessing
import os
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import threadpoolctl

from elfer_env.errors import ElferError, quoted, require, whole_number

RETRIES = 5

Job = Callable[[], Any]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run(job: Job | bytes) -> Any:
    with threadpoolctl.threadpool_limits(1, "blas"):  # the workers already fill the cores
        return (cloudpickle.loads(job) if isinstance(job, bytes) else job)()


def _follow_parent() -> None:
    """A worker leaves Ctrl-C and standard output to its parent, and does not outlive it."""
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on `count` local processes (by default one a core), or on a Ray cluster."""

    count: int | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None:
            whole_number("workers", self.count, 1, 1024)
        if self.ray is not None:
            require("ray")

    def run(self, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Any]]:
        """Each job's name and result, as it finishes. A job whose worker dies is run again."""
        count = min(self.count or cores(), len(jobs))
        if self.ray is not None and jobs:
            return _on_ray(jobs, self.ray)
        if count > 1:
            return _on_processes(dict(jobs), count)
        return ((name, _run(job)) for name, job in jobs.items())


def _on_processes(jobs: dict[str, Job], count: int) -> Iterator[tuple[str, Any]]:
    # A pool for each worker, because one death breaks a pool and all the jobs running in it.
    context = multiprocessing.get_context("spawn")
    new_pool = partial(futures.ProcessPoolExecutor, 1, context, _follow_parent)
    idle, waiting = [new_pool() for _ in range(count)], [(name, 0) for name in reversed(jobs)]
    running: dict[futures.Future[Any], tuple[futures.ProcessPoolExecutor, str, int]] = {}
    try:
        while waiting or running:
            while idle and waiting:
                pool, (name, deaths) = idle.pop(), waiting.pop()
                job = cloudpickle.dumps(jobs[name])
                try:
                    future = pool.submit(_run, job)
                except futures.BrokenExecutor:  # it died while idle
                    pool = new_pool()
                    future = pool.submit(_run, job)
                running[future] = pool, name, deaths
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                pool, name, deaths = running.pop(future)
                idle.append(pool)
                if not isinstance(future.exception(), futures.BrokenExecutor):
                    yield name, future.result()
                elif deaths < RETRIES:
                    waiting.append((name, deaths + 1))
                else:
                    raise ElferError(
                        f"the worker for {name} died {deaths + 1} times. Is it out of memory, or "
                        'does your script lack an `if __name__ == "__main__":` guard?'
                    )
    finally:
        for pool, _, _ in running.values():
            for process in list(pool._processes.values()):  # public only from Python 3.14
                process.kill()
        for pool in [*idle, *(each[0] for each in running.values())]:
            pool.shutdown(cancel_futures=True)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the user's own modules that a job refers to, which other machines do not have."""

    own: set[str]

    def reducer_override(self, value: Any) -> Any:
        name = getattr(value, "__module__", None) if callable(value) else None
        path = getattr(sys.modules.get(name or ""), "__file__", None) or ""
        installed = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
        is_own = path.endswith(".py") and not path.startswith(installed)
        if name and is_own and name.partition(".")[0] != "elfer_env" and "-packages" not in path:
            self.own.add(name)
            cloudpickle.register_pickle_by_value(sys.modules[name])
        return super().reducer_override(value)


def _with_own_code(job: Job) -> bytes:
    packer = _Packer(data := io.BytesIO())
    packer.own = set()
    try:
        packer.dump(job)
    finally:
        for name in packer.own:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    return data.getvalue()


def _on_ray(jobs: Mapping[str, Job], address: str) -> Iterator[tuple[str, Any]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if connects := not ray.is_initialized():
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise ElferError(
                f"no Ray cluster at {quoted(address)}: {error}".splitlines()[0]
            ) from None
    try:
        task = ray.remote(max_retries=RETRIES)(_run)
        running = {task.remote(_with_own_code(job)): name for name, job in jobs.items()}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError as error:
                raise ElferError(f"Ray lost {running[done]}: {type(error).__name__}") from None
            yield running.pop(done), result
    finally:
        if connects:
            ray.shutdown()
