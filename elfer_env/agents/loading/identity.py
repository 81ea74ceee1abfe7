"""Whether two agents, networks or trainers are the same, from the texts that were noted of them.

A text has parts `kind:digest`, with spaces between them, and is empty if nothing is known. Only
parts of the same kind can be compared.
"""

import ast
import functools
import hashlib
import inspect
import textwrap
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

#: The names in a run's identities: before that of its first weights, and for `make_network`.
INIT, MADE_NETWORK = "init ", "the network"
#: How far the numbers in a digest may differ, as they do between machines.
_ROUNDING = 3e-4
_LIBRARIES = ("abc", "builtins", "elfer_env", "torch", "typing")


def digest(*parts: bytes | str) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        hashed.update(hashlib.sha256(data).digest())
    return hashed.hexdigest()[:16]


def own_classes(classes: Iterable[type]) -> list[type]:
    """Those and their bases, without torch's and ours."""
    bases = dict.fromkeys(base for each in classes for base in each.__mro__)
    return [base for base in bases if base.__module__.partition(".")[0] not in _LIBRARIES]


@functools.cache  # so that an edit of the file is not held against a process that runs the old code
def _source(function: Callable[..., Any]) -> str:
    text = inspect.getsource(function)
    try:
        return ast.unparse(ast.parse(textwrap.dedent(text)))  # without its comments
    except SyntaxError:  # a lambda in the middle of a line
        return text


def _source_lines(kind: type) -> Iterator[str]:
    """Method by method, since Python finds the text of a notebook's functions but not classes."""
    for name, member in vars(kind).items():
        function: Any = member.fget if isinstance(member, property) else member
        if inspect.isfunction(function := inspect.unwrap(function)):
            yield _source(function)
        elif isinstance(member, int | float | str) and not name.startswith("__"):
            yield f"{name} = {member!r}"


def source_identity(classes: Iterable[type]) -> str:
    """Empty for code that has no text, as from `python -c`."""
    try:
        lines = [line for kind in own_classes(classes) for line in _source_lines(kind)]
    except (OSError, tokenize.TokenError):
        return ""
    return f"source:{digest(*lines)}"


def _by_kind(text: str) -> dict[str, list[str]]:
    parts = defaultdict(list)
    for part in text.split():
        kind, _, value = part.rpartition(":")
        parts[kind].append(value)
    return parts


def _are_equal(kind: str, before: list[str], now: list[str]) -> bool:
    if kind not in ("outputs", "logits"):
        return before == now
    old, new = (np.array(",".join(each).split(","), float) for each in (before, now))
    return len(old) == len(new) and np.allclose(old, new, 0, _ROUNDING)


def is_same(before: str | None, now: str | None) -> bool | None:
    """None if there is no telling. A text of None stands for one that was not there at all."""
    if before is None or now is None:
        return False
    old, new = _by_kind(before), _by_kind(now)
    if not all(_are_equal(kind, old[kind], new[kind]) for kind in old.keys() & new.keys()):
        return False
    return True if old and old.keys() == new.keys() else None


def verdicts(before: Mapping[str, str], now: Mapping[str, str]) -> dict[str, bool | None]:
    """By name, `is_same` for all that either has."""
    return {name: is_same(before.get(name), now.get(name)) for name in {**now, **before}}


def joined(texts: Iterable[str]) -> str:
    """For several of one name. It is known only if all are."""
    unique = dict.fromkeys(texts)
    return " ".join(unique) if all(unique) else ""
