"""A digest of data and of the user's code that it can reach.

It is for what cannot be asked for its moves: a trainer, or an agent that is slow or paid for.
"""

import argparse
import contextlib
import dis
import functools
import hashlib
import importlib.util
import numbers
import re
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

_LITERALS = (str, numbers.Number, np.generic, PurePath, Enum, range, slice, type(None))
_DATA_FILE = re.compile(r".+\.(json|npy|npz|onnx|pkl|pth?|safetensors|toml|yaml|zip)")
#: Of each tensor, since a language model has billions of weights.
_SAMPLE = 100_000
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
#: What code calls on a log, a counter or a cache.
_WRITING = {"append", "extend", "add", "update", "setdefault", "put", "write", "log", "add_scalar"}
#: Attributes of an agent that say nothing of how it plays.
_INCIDENTAL = {"name", "_has_warned", "_model"}
#: A variable's name, and the key if the code spells one out, as in `request["messages"]`.
_Target = tuple[str, Any]


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_users(module: str | None, path: str | None = None) -> bool:
    """Whether a module is the user's own, as against Python's, ours or an installed library's."""
    path = path or getattr(sys.modules.get(module or ""), "__file__", None) or ""
    is_installed = path.startswith(_INSTALLED) or "-packages" in path
    return not is_installed and _package(module) not in {"elfer_env", *sys.stdlib_module_names}


def fingerprint(value: Any) -> str:
    """The same in every process. Comments, random generators, logs and caches do not count."""
    digest, seen, waiting = hashlib.sha256(), {}, [value]
    reader = _Reader(value)
    while waiting:
        value = waiting.pop()
        digest.update(f"<{type(value).__name__}>".encode())
        if isinstance(value, bytes | bytearray):
            digest.update(value)
        elif isinstance(value, _LITERALS):
            digest.update(repr(value).encode(errors="backslashreplace") + _data_file(value))
        # Python shares equal constants or not, as it likes, and no cycle runs through them alone.
        elif isinstance(value, tuple | frozenset | CodeType) or id(value) not in seen:
            seen[id(value)] = value
            parts = reader.parts(value)
            waiting += [len(parts), *parts]
    return digest.hexdigest()[:16]


class _Reader:
    def __init__(self, root: Any) -> None:
        # The agent's own package is read even if it was installed.
        self._home = _package(getattr(root, "__module__", None))
        #: What the code that was read so far writes to as it runs.
        self._written: set[_Target] = set()

    def _unless_written(self, name: str, value: Any) -> Any:
        if keys := {key for written, key in self._written if written == name}:
            is_known = isinstance(value, dict) and None not in keys
            value = {k: v for k, v in value.items() if k not in keys} if is_known else None
        return None if isinstance(value, dict | list | set | deque) and not value else value

    def _note_writes(self, kind: Any) -> None:
        for base in kind.__mro__ if isinstance(kind, type) else ():
            if not self._reads(base.__module__) and _package(base.__module__) != "elfer_env":
                continue
            for name, method in vars(base).items():
                if isinstance(method, FunctionType) and name != "__init__":
                    self._written |= {*_written_by(method.__code__)}

    def _reads(self, module: str | None) -> bool:
        return is_users(module) or _package(module) == self._home != "elfer_env"

    def parts(self, value: Any) -> list[Any]:
        if isinstance(value, dict | list | tuple | deque):
            own = [type(value)] * self._reads(type(value).__module__)
            return [*own, *(value.items() if isinstance(value, dict) else value)]
        if isinstance(value, set | frozenset):
            return sorted(repr(each) for each in value if isinstance(each, (*_LITERALS, tuple)))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, FunctionType | type | ModuleType):
            module = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if self._reads(module):
                return self._code(value)
            held = self._cells(value) if isinstance(value, FunctionType) else []
            settings = [each for each in held if isinstance(each, str | int | float)]
            return [value.__name__, vars(value).get("__wrapped__"), *settings]
        return self._instance(value)

    def _code(self, value: FunctionType | type | ModuleType) -> list[Any]:
        if not isinstance(value, FunctionType):
            self._note_writes(value)
            members = [
                (k, self._unless_written(k, v))
                for k, v in vars(value).items()
                if k[:2] != "__" or callable(v)
            ]
            return [*members, *getattr(value, "__bases__", ())]
        steps = list(_instructions(value.__code__))
        if value.__name__ != "__init__":
            self._written |= {*_written_by(value.__code__)}
        names = sorted(
            {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        )
        attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        defaults = [value.__defaults__, value.__kwdefaults__]
        used = self._used(value.__globals__, names, attributes, set())
        return [value.__code__, *defaults, *self._cells(value), *used, *map(_source, imported)]

    def _cells(self, function: FunctionType) -> list[Any]:
        cells = []
        names = function.__code__.co_freevars
        for name, cell in zip(names, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # one that is not filled yet
                cells.append(self._unless_written(name, cell.cell_contents))
        return cells

    def _used(
        self, space: Mapping[str, Any], names: list[str], attributes: list[str], entered: set[int]
    ) -> Iterator[Any]:
        """The globals with these names. Of a module or parsed arguments, only what is used."""
        for name, value in ((name, space[name]) for name in names if name in space):
            is_module = isinstance(value, ModuleType)
            if not (is_module or isinstance(value, argparse.Namespace)):
                yield self._unless_written(name, value)
            elif id(value) not in entered and (not is_module or self._reads(value.__name__)):
                entered.add(id(value))
                yield from self._used(vars(value), attributes, attributes, entered)

    def _instance(self, value: Any) -> list[Any]:
        kind = type(value)
        if _package(kind.__module__) == "elfer_env" and hasattr(kind, "_content"):
            return [value._content()]
        if hasattr(kind, "__array__"):
            if hasattr(kind, "detach"):  # torch, whose types NumPy does not all know
                value = value.detach().flatten()[:_SAMPLE].cpu().double()
            array = np.asarray(value)
            return [array.shape, array.tolist() if array.dtype.hasobject else array.tobytes()]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, property | functools.cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if callable(value) and hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        is_pythons = _package(kind.__module__) in sys.stdlib_module_names
        if is_pythons and not isinstance(value, SimpleNamespace | argparse.Namespace):
            return [getattr(value, "__func__", None)]
        slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
        held = {name: getattr(value, name, None) for name in slots if name[:2] != "__"}
        held |= getattr(value, "__dict__", {})
        # A scripted torch module keeps its weights out of Python's sight.
        tensors = [*value.parameters()] if hasattr(kind, "named_parameters") else []
        if self._reads(kind.__module__) or is_pythons or _package(kind.__module__) == "elfer_env":
            self._note_writes(kind)
            ignored = {"rng", "_rng", *(_INCIDENTAL if hasattr(kind, "act") else ())}
            for name in held.keys() & dict(self._written):
                held[name] = self._unless_written(name, held[name])
                ignored |= {name} if held[name] is None else set()
            return [kind, *tensors, *((k, v) for k, v in held.items() if k not in ignored)]
        return [kind, *tensors, *((k, v) for k, v in held.items() if _is_setting(k, v))]


def _is_setting(name: str, value: Any) -> bool:
    """Of a library's object, such as a client or a pipeline. The rest changes as it is used."""
    is_data = isinstance(value, str | float | np.ndarray) or hasattr(type(value), "state_dict")
    return is_data and not re.search("^_|key|secret|token$", name)


def _written_by(code: CodeType) -> Iterator[_Target]:
    """The `x` of each `x += ...`, `x[...] = ...` and `x.append(...)`, unless it is a local."""
    latest: dict[Any, Any] = {}  # by the place in the source at which an expression begins
    steps = list(_instructions(code))
    for step, key, after in zip(steps, steps[1:] + steps, steps[2:] + steps, strict=False):
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        is_named = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
        is_call = is_named and start in latest and step.argval in _WRITING
        if is_call or step.opname == "STORE_SUBSCR" or step.argrepr == "+=":
            yield from filter(None, [latest.get(start)])
        elif is_named or step.opname.startswith("LOAD_FAST"):
            has_key = key.opname == "LOAD_CONST" and after.opname.endswith(("SUBSCR", "COPY"))
            latest[start] = is_named and (step.argval, key.argval if has_key else None)


def _data_file(value: Any) -> bytes:
    """The digest of a file of weights or settings, if `value` is its path."""
    if isinstance(value, str | PurePath) and _DATA_FILE.fullmatch(str(value)):
        with contextlib.suppress(OSError, ValueError), Path(value).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    return b""


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _source(module: str) -> list[bytes]:
    """The files of a user's module that a function imports only when it runs."""
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(_package(module))
        if spec and spec.has_location and spec.origin and is_users(module, spec.origin):
            path = Path(spec.origin)
            files = path.parent.rglob("*.py") if spec.submodule_search_locations else [path]
            return [each.read_bytes() for each in sorted(files)]
    return []
