"""Reading files however they were saved, and writing them whole or not at all."""

import contextlib
import csv
import io
import itertools
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, Self, TypeAlias, TypedDict

from elfer_env.errors import ElferError, NewerFormatError, plain_name, quoted

PathLike: TypeAlias = str | os.PathLike[str]

MAX_TEXT_BYTES = 4_000_000
#: For what the package itself writes: weights, checkpoints, plans and results.
MAX_STORED_BYTES = 2_000_000_000
MAX_NESTING = 16
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

# Python users write `True`, which TOML does not know. Strings and comments are passed over.
_FLAG = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|\'[^\'\n]*+\'?|#.*|(\b(?i:true|false)\b)')


@contextlib.contextmanager
def about(path: PathLike | None) -> Iterator[None]:
    """Put the file's name, if there is one, before each error inside."""
    try:
        yield
    except ElferError as error:
        raise (error if path is None else type(error)(f"{path}: {error}")) from None


def expanded(path: PathLike) -> Path:
    """With `~` as the home folder, if there is one. `Path.expanduser` raises if there is none."""
    return Path(os.path.expanduser(path) if str(path).isprintable() else path)  # noqa: PTH111


def read_bytes(path: PathLike, limit: int) -> bytes:
    try:
        with expanded(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # zero for a pipe, which is read up to the limit
            data = b"" if size > limit else file.read(size + 1 if size else limit + 1)
    except OSError as error:
        raise ElferError(f"cannot be read: {error.strerror}") from None
    if max(size, len(data)) > limit:
        raise ElferError(f"is larger than the limit of {limit // 1_000_000} MB")
    return data


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252, with any line ends."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
    text = io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", "replace").read()
    return text.replace("\N{NO-BREAK SPACE}", " ").strip("\N{BOM}\N{SUBSTITUTE}")


def read_text(path: PathLike, limit: int = MAX_TEXT_BYTES) -> str:
    text = decode(read_bytes(path, limit))
    if not text.strip():  # as a failed save leaves it, and valid TOML that would mean the defaults
        raise ElferError("is empty")
    return text


def _parsed(language: str, parse: Callable[[], Any]) -> Any:
    """What `parse` reads, if it is valid and within the limit of nesting."""
    try:
        data = parse()
        level = [data]
        for _ in range(MAX_NESTING):
            inner = (
                each.values() if isinstance(each, dict) else each
                for each in level
                if isinstance(each, dict | list)
            )
            level = [*itertools.chain(*inner)]
        if any(isinstance(each, dict | list) for each in level):
            raise RecursionError
    except RecursionError:
        raise ElferError(f"is nested deeper than the limit of {MAX_NESTING} levels") from None
    except ElferError:
        raise
    except ValueError as error:
        raise ElferError(f"is not valid {language}: {error}") from None
    return data


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ElferError(f"has the key {quoted(key)} twice")
        values[key] = value
    return values


def plain_keys(what: str, values: Any) -> dict[str, Any]:
    """A dict whose keys disregard case, stray spaces and `-` for `_`."""
    if not isinstance(values, Mapping):
        raise ElferError(f"{what} must have keys and values, not {quoted(values)}")
    return _without_repeats((plain_name(str(key)), value) for key, value in values.items())


def parse_json(text: str) -> Any:
    return _parsed("JSON", lambda: json.loads(text, object_pairs_hook=_without_repeats))


class _Written(float):
    """A number that prints as it was written, so that a count can tell `500.000` from `500.0`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __repr__(self) -> str:
        return self.text


def parse_toml(text: str) -> Any:
    import tomli  # not tomllib, which takes minutes over a long dotted key

    text = _FLAG.sub(lambda match: match[0].lower() if match[1] else match[0], text)
    return _parsed("TOML", lambda: tomli.loads(text, parse_float=_Written))


class Stamp(TypedDict):
    """The two keys that open every stored format."""

    format: str
    version: int


def stamp(kind: str, version: int) -> Any:
    """A `Stamp`, to which the format adds its own keys."""
    return {"format": f"elfer-{kind}", "version": version}


def check_stamp(data: Any, kind: str, newest: int) -> dict[str, Any]:
    """`data` without its stamp, if it is a `kind` that this release can read."""
    values = plain_keys(f"an elfer-{kind} file", data)
    found, version = values.pop("format", None), values.pop("version", None)
    if plain_name(str(found)) != plain_name(f"elfer-{kind}"):
        raise ElferError(f"is not an elfer-{kind} file: its format is {quoted(found)}")
    check_version(version, kind, newest)
    return values


def check_version(version: Any, kind: str, newest: int) -> None:
    digits = re.fullmatch(r"([1-9][0-9]{0,8})(\.0)?", str(version).strip())
    if not digits:
        raise ElferError(f"version must be a whole number such as 1, not {quoted(version)}")
    if int(digits[1]) > newest:
        raise NewerFormatError(
            f"is {kind} format version {digits[1]}, and this release reads up to {newest}: "
            "upgrade elfer-env"
        )


def read_stamped(path: PathLike, kind: str, newest: int) -> Any:
    with about(path):
        return check_stamp(parse_json(read_text(path, MAX_STORED_BYTES)), kind, newest)


@contextlib.contextmanager
def writing(target: Path) -> Iterator[None]:
    """A failure of the disk inside names `target`, in place of a temporary file or of nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(target)) from None


@contextlib.contextmanager
def written_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """After a crash or a full disk, `path` holds either its old content or the new."""
    target = expanded(path)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with writing(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_atomically(path: PathLike, data: bytes | str) -> None:
    with written_atomically(path) as file:
        file.write(data.encode() if isinstance(data, str) else data)


def as_json(data: Any) -> str:
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


def write_json(path: PathLike, data: Any) -> None:
    write_atomically(path, as_json(data))


def as_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(map(as_text, row) for row in itertools.chain([header], rows))
    return text.getvalue()
