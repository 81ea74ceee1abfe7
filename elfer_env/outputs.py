"""Where commands write: each output has one writer, and nothing old goes before the new is safe."""

import contextlib
import itertools
import json
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from elfer_env.errors import ElferError
from elfer_env.files import PathLike, expanded, writing, written_atomically

LOCK = ".lock"
#: Inside a folder: the unfinished work that is to take the place of its files.
REPLACEMENT = ".replacement"
_STAGING, _LEASE = ".elfer-partial", ".lease"
#: How long a job that was killed on another machine still holds its output.
LEASE_SECONDS = 20


def visible_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


@contextlib.contextmanager
def new_folder(stem: str) -> Iterator[Path]:
    """Make the first of runs/stem-1, runs/stem-2, ... that is free. If it stays empty, it goes."""
    Path("runs").mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):  # so jobs that start together each get their own
            (folder := Path("runs", f"{stem}-{number}")).mkdir()
            break
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


@contextlib.contextmanager
def _locked(folder: Path, refusal: str, waits: bool = True) -> Iterator[None]:
    """Each lock covers the other's gap.

    The system's lock lasts while its job is suspended, but on some cluster disks it holds nobody
    off. The lease works on any disk, and only waiting shows whether its holder is still alive.
    """
    lock = filelock.FileLock(folder / LOCK, timeout=0.2, blocking=waits)
    patience = LEASE_SECONDS + 1 if waits else 0.2  # the first try only clears a dead job's lease
    lease = filelock.SoftFileLease(folder / _LEASE, lease_duration=LEASE_SECONDS, timeout=patience)
    with contextlib.ExitStack() as stack:
        with writing(folder):
            try:
                stack.enter_context(lock)
                stack.enter_context(lease)
            except filelock.Timeout:
                raise ElferError(refusal) from None
        yield


@contextlib.contextmanager
def claimed(out: PathLike, if_used: str | None) -> Iterator[Path]:
    """Hold a folder against other writers. With the advice `if_used`, it must be new or empty."""
    (folder := expanded(out)).mkdir(parents=True, exist_ok=True)
    with _locked(folder, f"{folder} is in use by another process"):
        if if_used and visible_files(folder):
            raise ElferError(f"{folder} is not empty: {if_used}")
        for left_by_a_kill in folder.glob(".*.????????.partial"):
            left_by_a_kill.unlink()
        yield folder


@contextlib.contextmanager
def reserved(out: PathLike, if_used: str | None) -> Iterator[Path]:
    """Hold a file's name against other writers. With the advice `if_used`, it must be new."""
    target = expanded(out)
    if target.is_dir():  # such as ".", which has no name
        raise ElferError(f"{target} exists: choose a new name")
    for other in target.parent.glob(f".*{_STAGING}"):  # what killed writers left
        with contextlib.suppress(OSError, ElferError):
            # One that holds no work yet may belong to a writer that is just taking its lock.
            if any(not path.name.startswith((LOCK, _LEASE)) for path in other.iterdir()):
                with _locked(other, "its writer is alive", waits=False):
                    shutil.rmtree(other)
    refusal = f"{target} is being written by another process"
    with contextlib.ExitStack() as once_unlocked, _locked(_staging(target), refusal):
        once_unlocked.callback(shutil.rmtree, _staging(target), ignore_errors=True)
        if if_used and target.exists():
            raise ElferError(f"{target} exists: {if_used}")
        yield target


def _staging(target: Path) -> Path:
    target = target.resolve()  # so that every name of one file has the same lock
    return target.with_name(f".{target.name}{_STAGING}")


@contextlib.contextmanager
def staged(out: PathLike) -> Iterator[Path]:
    """Yields where to write a new file or folder, which becomes `out` once it is whole."""
    with reserved(out, "choose a new name") as target, writing(target):
        remove(new := _staging(target) / target.name)  # a killed writer's
        yield new
        new.rename(target)


def check_replaceable(folder: Path, own: Collection[str], what: str) -> None:
    """Only files with the names in `own` are ever deleted."""
    if foreign := [path for path in visible_files(folder) if path.name not in own]:
        raise ElferError(f"{foreign[0]} is not part of a {what}, so {folder} was not overwritten")


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(folder: Path, own: Collection[str], what: str) -> Iterator[Path]:
    """Yields where to write what takes the place of a claimed folder's files, once it is whole."""
    check_replaceable(folder, own, what)
    (new := folder / REPLACEMENT).mkdir(exist_ok=True)
    yield new
    for name in own:
        remove(folder / name)
    for name in own:
        if (new / name).exists():
            (new / name).rename(folder / name)
    remove(new)


def write_json_lines(out: PathLike, lines: Iterable[Any], progress: Callable[[int], None]) -> int:
    """A new file, whole or not at all. Returns how many lines it has."""
    count = 0
    with staged(out) as new, written_atomically(new) as file:
        for count, line in enumerate(lines, 1):
            file.write(json.dumps(line).encode() + b"\n")
            progress(count)
    return count
