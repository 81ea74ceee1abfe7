"""A digest of what decides how an agent plays: its data, and the user's code that it can reach."""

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

from elfer_env import compat

_LITERALS = (str, numbers.Number, np.generic, PurePath, Enum, range, slice, type(None))
_DATA_FILE = re.compile(r".+\.(json|npy|npz|onnx|pkl|pth?|safetensors|toml|yaml|zip)")
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


#: Globals and the like that were empty when first seen, by id. They are logs or caches.
_FILLED_BY_PLAY: dict[int, Any] = {}


def _unless_a_log(value: Any) -> Any:
    if isinstance(value, dict | list | set | deque) and not value:
        _FILLED_BY_PLAY[id(value)] = value
    return None if id(value) in _FILLED_BY_PLAY else value


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def is_users(module: str | None, path: str | None = None) -> bool:
    """Whether a module is the user's own, as against Python's, ours or an installed library's."""
    path = path or getattr(sys.modules.get(module or ""), "__file__", None) or ""
    is_installed = path.startswith(_INSTALLED) or "-packages" in path
    return not is_installed and _package(module) not in {"elfer_env", *sys.stdlib_module_names}


def fingerprint(value: Any) -> str:
    """The same in every process. Comments, random generators and open files do not count."""
    digest, seen, waiting = hashlib.sha256(), {}, [value]
    reader = _Reader(value)
    while waiting:
        value = waiting.pop()
        digest.update(f"<{compat.first_name(type(value))}>".encode())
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
            return [compat.first_name(value), vars(value).get("__wrapped__")]
        return self._instance(value)

    def _code(self, value: FunctionType | type | ModuleType) -> list[Any]:
        if not isinstance(value, FunctionType):
            members = [
                (k, _unless_a_log(v))
                for k, v in vars(value).items()
                if (k[:2] != "__" or callable(v)) and k not in vars(value).get("__aliases__", ())
            ]
            return [*members, *getattr(value, "__bases__", ())]
        steps = list(_instructions(value.__code__))
        names = sorted(
            {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        )
        attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        imported = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        cells = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # one that is not filled yet
                cells.append(_unless_a_log(cell.cell_contents))
        defaults = [value.__defaults__, value.__kwdefaults__]
        used = self._used(value.__globals__, names, attributes, set())
        return [value.__code__, *defaults, *cells, *used, *map(_source, imported)]

    def _used(
        self, space: Mapping[str, Any], names: list[str], attributes: list[str], entered: set[int]
    ) -> Iterator[Any]:
        """The globals with these names. Of a module or parsed arguments, only what is used."""
        for value in (space[name] for name in names if name in space):
            is_module = isinstance(value, ModuleType)
            if not (is_module or isinstance(value, argparse.Namespace)):
                yield _unless_a_log(value)
            elif id(value) not in entered and (not is_module or self._reads(value.__name__)):
                entered.add(id(value))
                yield from self._used(vars(value), attributes, attributes, entered)

    def _instance(self, value: Any) -> list[Any]:
        kind = type(value)
        if _package(kind.__module__) == "elfer_env" and hasattr(kind, "_content"):
            return [value._content()]
        if hasattr(kind, "__array__"):
            if hasattr(kind, "detach"):  # torch, whose types NumPy does not all know
                value = value.detach().cpu().double()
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
        return [kind, *tensors, *((k, v) for k, v in held.items() if k not in ("rng", "_rng"))]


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
