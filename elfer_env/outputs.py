"""Where commands write: each output has one writer, and nothing old goes before the new is safe."""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from elfer_env.errors import ElferError
from elfer_env.files import PathLike, expanded, written_atomically

LOCK = ".lock"
#: Inside a folder: the unfinished work that is to take the place of its files.
REPLACEMENT = ".replacement"
_STAGING = ".elfer-partial"


def visible_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def new_folder(stem: str) -> Path:
    """The first of runs/stem-1, runs/stem-2, ... that does not exist."""
    folders = (Path("runs", f"{stem}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not os.path.lexists(folder))


@contextlib.contextmanager
def claimed(out: PathLike, if_used: str | None) -> Iterator[Path]:
    """Hold a folder against other writers. With the advice `if_used`, it must be new or empty."""
    (folder := expanded(out)).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise ElferError(f"{folder} is in use by another process") from None
    with lock:
        if if_used and visible_files(folder):
            raise ElferError(f"{folder} is not empty: {if_used}")
        for left_by_a_kill in folder.glob(".*.????????.partial"):
            left_by_a_kill.unlink()
        yield folder


@contextlib.contextmanager
def new_claimed(stem: str) -> Iterator[Path]:
    """Claim a `new_folder`, which no other process has picked at the same time."""
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := new_folder(stem)).mkdir(parents=True)
            break
    with claimed(folder, None):
        yield folder


@contextlib.contextmanager
def reserved(out: PathLike, if_used: str | None) -> Iterator[Path]:
    """Hold a file's name against other writers. With the advice `if_used`, it must be new."""
    target = expanded(out)
    if target.is_dir():  # such as ".", which has no name
        raise ElferError(f"{target} exists: choose a new name")
    for other in target.parent.glob(f".*{_STAGING}"):  # what killed writers left
        with contextlib.suppress(OSError), filelock.FileLock(other / LOCK, blocking=False):
            shutil.rmtree(other)
    try:
        lock = filelock.FileLock(_staging(target) / LOCK).acquire(timeout=0.2)
    except filelock.Timeout:
        raise ElferError(f"{target} is being written by another process") from None
    try:
        with lock:
            if if_used and target.exists():
                raise ElferError(f"{target} exists: {if_used}")
            yield target
    finally:
        shutil.rmtree(_staging(target), ignore_errors=True)


def _staging(target: Path) -> Path:
    target = target.resolve()  # so that every name of one file has the same lock
    return target.with_name(f".{target.name}{_STAGING}")


@contextlib.contextmanager
def staged(out: PathLike) -> Iterator[Path]:
    """Yields where to write a new file or folder, which becomes `out` once it is whole."""
    with reserved(out, "choose a new name") as target:
        yield (new := _staging(target) / target.name)
        new.rename(target)


def check_replaceable(folder: Path, own: Collection[str], what: str) -> None:
    """Only files with the names in `own` are ever deleted."""
    if foreign := [path for path in visible_files(folder) if path.name not in own]:
        raise ElferError(f"{foreign[0]} is not part of a {what}, so {folder} was not overwritten")


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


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
