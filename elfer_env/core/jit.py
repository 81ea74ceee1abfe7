"""The project's one Numba decorator, whose cache cannot go stale.

Numba's own cache notices changes to a function's own file only, so a cached caller would keep
running old rules. Here the cache folder is named by a hash of everything a compiled function may
use: the files of `core` and those of its own package.
"""

import functools
import hashlib
import inspect
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

_CORE = Path(__file__).parent


@functools.cache
def cache_folder(package: Path = _CORE) -> Path | None:
    """Where the compiled code of `package` is kept; None if nowhere is writable."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted({*_CORE.glob("*.py"), *package.glob("*.py")}):
        digest.update(source.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("elfer-env")
    folder = Path(root, f"{package.name}-{digest.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first importing all of Numba's compiler, which takes a second.

    Only for code that allocates nothing: Numba's memory runtime is set up with the compiler.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return self._load_overload(sig, target_context)
        except (AttributeError, OSError, TypeError):  # a private method, so it may change
            return super().load_overload(sig, target_context)


def _compile(function: F, **options: Any) -> F:
    folder = cache_folder(Path(inspect.getfile(function)).parent)
    # Numba reads this setting as it decorates, and users' own functions must not see ours.
    before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        # nogil, not parallel: OpenMP does not survive a fork once torch is loaded.
        decorate = numba.njit(cache=folder is not None, nogil=True, error_model="numpy", **options)
        compiled = decorate(function)
        if folder is not None and not options["_nrt"]:
            compiled._cache = _QuickCache(function)
        return cast(F, compiled)
    finally:
        numba.config.CACHE_DIR = before


def jit(function: F) -> F:
    """Compile a function that allocates nothing, so threads share no reference counts."""
    return _compile(function, _nrt=False)


def inlined(function: F) -> F:
    """Like `jit`, for a small helper that only compiled code calls."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def jit_allocating(function: F) -> F:
    """Compile a function that makes arrays, lists or dicts of its own."""
    return _compile(function, _nrt=True)
