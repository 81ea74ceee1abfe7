"""Independent jobs on local processes or on Ray. Jobs carry their input and return their output."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import cloudpickle
import loky
import threadpoolctl

from elfer_env.agents.loading.trusted import with_own_code
from elfer_env.errors import ElferError, quoted, require, warn, whole_number
from elfer_env.version import __version__

RETRIES = 5
#: Seconds. On Windows a wait without a limit does not notice Ctrl-C.
_PATIENCE = 0.25

Job = Callable[[], Any]


class Needs(NamedTuple):
    """What a job takes up."""

    threads: int = 1
    gpus: int = 0


def cores() -> int:
    """Those that this process may use, within its container's quota."""
    return int(loky.cpu_count())


def may_start_processes() -> bool:
    """A worker of a `multiprocessing.Pool` may not."""
    return not multiprocessing.current_process().daemon


def _run(job: Job) -> Any:
    with threadpoolctl.threadpool_limits(1, "blas"):  # the workers already fill the cores
        return job()


def _follow_parent(lifeline: Any) -> None:
    """A worker leaves Ctrl-C and standard output to its parent, and does not outlive it."""
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        try:
            lifeline.recv()  # nothing is ever sent, so this ends when the parent does
        finally:
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _give_up(name: str) -> NoReturn:
    raise ElferError(f"a worker died {RETRIES + 1} times in a row. Is it out of memory?") from None


@dataclass(frozen=True)
class Workers:
    """Where jobs run: on `count` local processes (by default all that fit), or on a Ray cluster."""

    count: int | None = None
    ray: str | None = None

    def __post_init__(self) -> None:
        if self.count is not None:
            whole_number("workers", self.count, 1, 1024)
        if self.ray is not None:
            require("ray")
            if self.count is not None:
                warn("workers is ignored: a Ray cluster runs as many jobs as fit")

    def run(
        self,
        jobs: Mapping[str, Job],
        needs: Mapping[str, Needs] | None = None,
        if_killed: Callable[[str], Any] = _give_up,
    ) -> Iterator[tuple[str, Any]]:
        """Each job's name and result, as it finishes. A job whose worker dies is run again.

        If that keeps happening, `if_killed` gives its result from its name.
        """
        needs = needs or dict.fromkeys(jobs, Needs())
        if self.ray is not None and jobs:
            return _on_ray(jobs, needs, self.ray, if_killed)
        threads = max((needs[name].threads for name in jobs), default=1)
        count = min(self.count or cores() // threads, len(jobs))
        if count > 1 and may_start_processes():
            return _on_processes(dict(jobs), count, if_killed)
        return ((name, _run(job)) for name, job in jobs.items())


def _on_processes(
    jobs: dict[str, Job], count: int, if_killed: Callable[[str], Any]
) -> Iterator[tuple[str, Any]]:
    lifeline, _own_end = multiprocessing.Pipe(duplex=False)
    deaths = 0
    while jobs:
        pool = loky.ProcessPoolExecutor(count, initializer=_follow_parent, initargs=(lifeline,))
        try:
            tried = [*jobs][: 1 if deaths > 1 else None]  # alone, to find the one that is to blame
            running = {pool.submit(_run, jobs[name]): name for name in tried}
            while running:
                for future in futures.wait(running, _PATIENCE, futures.FIRST_COMPLETED).done:
                    result, name, deaths = future.result(), running.pop(future), 0
                    del jobs[name]
                    yield name, result
        except loky.process_executor.TerminatedWorkerError:
            if (deaths := deaths + 1) > RETRIES:
                del jobs[tried[0]]
                yield tried[0], if_killed(tried[0])
                deaths = 0
        finally:
            pool.shutdown(kill_workers=True)


def _on_ray(
    jobs: Mapping[str, Job],
    needs: Mapping[str, Needs],
    address: str,
    if_killed: Callable[[str], Any],
) -> Iterator[tuple[str, Any]]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    def run_there(job: bytes, ours: str = __version__) -> Any:  # a local function travels as it is
        from elfer_env import ElferError, __version__

        if __version__ != ours:
            raise ElferError(f"a Ray node has elfer-env {__version__}, and this machine {ours}")
        return _run(cloudpickle.loads(job))

    if connects := not ray.is_initialized():
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:  # another version among them
            reason = " ".join(str(error).split())[:300]
            raise ElferError(f"cannot use the Ray cluster at {quoted(address)}: {reason}") from None
    running = {}
    try:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        if any(needs[name].gpus for name in jobs) and not any(node.get("GPU") for node in nodes):
            raise ElferError(f"the jobs need a GPU, and the Ray cluster at {address} has none")
        # A job that asks for more than any node has would wait for ever.
        most = max(1, *(node.get("CPU", 0) for node in nodes))
        task = ray.remote(max_retries=RETRIES)(run_there)
        for name, job in jobs.items():
            sized = task.options(num_cpus=min(needs[name].threads, most), num_gpus=needs[name].gpus)
            running[sized.remote(with_own_code(job))] = name
        while running:
            for done in ray.wait(list(running), timeout=_PATIENCE)[0]:
                name = running.pop(done)  # Ray may abort if a job is cancelled just as it ends
                try:
                    result = ray.get(done)
                except ray.exceptions.RayTaskError as error:
                    raise error.cause from None
                except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                    result = if_killed(name)
                except ray.exceptions.RayError as error:
                    raise ElferError(f"Ray lost {name}: {type(error).__name__}") from None
                yield name, result
    finally:
        for unfinished in running:
            ray.cancel(unfinished, force=True)
        if connects:
            ray.shutdown()
