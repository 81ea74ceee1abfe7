"""Every prompt and reply as JSON lines, from which interrupted work goes on without asking."""

import contextlib
import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from elfer_env.agents.errors import ServerError
from elfer_env.errors import ElferError, warn
from elfer_env.files import (
    MAX_STORED_BYTES,
    PathLike,
    about,
    check_stamp,
    decode,
    expanded,
    parse_json,
    read_bytes,
    stamp,
    write_atomically,
)
from elfer_env.settings import Count, Flag, Settings
from elfer_env.text.dialogue import CutOff, Dialogue, Reply
from elfer_env.text.prompts import Messages

TRANSCRIPT_VERSION = 1
_STAMP = stamp("transcript", TRANSCRIPT_VERSION)


class _Line(Settings):
    """What a resumption reads. Its texts are `Any`, since those of a setting would be trimmed."""

    agent: Any
    settings: dict[str, Any] = Field(default_factory=dict)
    repeat: Count
    messages: list[Any]
    reply: Any
    cut_off: Flag = False
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


def _key(agent: str, messages: Messages, repeat: int = 0) -> bytes:
    return hashlib.sha256(json.dumps([agent, messages, repeat], sort_keys=True).encode()).digest()


class Transcript:
    """A reply is found again by its agent, its messages, and which repeat of its prompt it had."""

    #: The one that agents write to now.
    current: "Transcript | None" = None

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self.asked = path, threading.Lock(), Counter[bytes]()
        self._replies: dict[bytes, Reply] = {}
        self._settings: dict[str, list[dict[str, Any]]] = {}

    def load(self) -> None:
        """A last line that a kill has cut short is dropped. New lines are then safe to append."""
        stored = read_bytes(self.path, MAX_STORED_BYTES)
        *lines, last = decode(stored).split("\n")
        if not _is_cut_short(last):
            lines.append(last)
        for number, text in enumerate(lines, 1):
            if text.strip():
                with about(f"line {number}"):
                    self._read(text)
        if (whole := "".join(f"{text}\n" for text in lines if text.strip()).encode()) != stored:
            write_atomically(self.path, whole)

    def _read(self, text: str) -> None:
        values = check_stamp(parse_json(text), "transcript", TRANSCRIPT_VERSION)
        line = _Line.parse({key: values[key] for key in _Line.model_fields if key in values})
        if not (isinstance(line.agent, str) and isinstance(line.reply, str)):
            raise ElferError("its agent and its reply must be text")
        kind, key = CutOff if line.cut_off else Reply, _key(line.agent, line.messages, line.repeat)
        self._replies[key] = kind(line.reply, line.prompt_tokens, line.completion_tokens)
        if line.settings not in self._settings.setdefault(line.agent, []):
            self._settings[line.agent].append(line.settings)

    def begin(self, agent: str, settings: Mapping[str, Any], prompt: Messages) -> int:
        """How often this agent had this prompt before. In `ratefix`, all games begin alike."""
        own = json.loads(json.dumps(settings, default=str))
        if own not in (stored := self._settings.get(agent, [own])):
            raise ServerError(  # as with a server's refusal, no game is to blame
                f"{self.path} has the replies of {agent} with the settings {stored[0]}, and not "
                f"{own}: use the same, or a new transcript"
            )
        with self._lock:
            self.asked[key := _key(agent, prompt)] += 1
            return self.asked[key] - 1

    def stored(self, agent: str, messages: Messages, repeat: int) -> Reply | None:
        return self._replies.get(_key(agent, messages, repeat))

    def write(self, asked: Mapping[str, Any], reply: Reply, dialogue: Dialogue) -> None:
        line = {
            **_STAMP,
            **asked,
            "reply": reply,
            "move": dialogue.move,
            "legal": dialogue.objection is None,
            "cut_off": isinstance(reply, CutOff),
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
        }
        with self._lock, self.path.open("ab") as file:
            file.write(json.dumps(line, default=str).encode() + b"\n")


def _is_cut_short(line: str) -> bool:
    """Only what began as a line of ours is ever dropped."""
    opening = json.dumps(_STAMP)[:-1]
    try:
        parse_json(line)
    except ElferError:
        return line.startswith(opening) or opening.startswith(line)
    return False


@contextlib.contextmanager
def transcript(path: PathLike, resume: bool = False) -> Iterator[None]:
    """Inside this `with` block, each `TextAgent` of the process writes every reply as it comes.

    Args:
        path: A new file, which gets one line of JSON for each reply.
        resume: The file may exist. The replies that it holds are used, and not asked for again.

    Returns:
        The context manager.

    Raises:
        ElferError: If the file exists and `resume` is not set, or it is no transcript.
    """
    opened, outer = Transcript(target := expanded(path)), Transcript.current
    if is_new := not target.exists():
        write_atomically(target, "")  # before any request is paid for
    elif not (resume or target.is_dir()):
        raise ElferError(f"{path} exists: pass --resume to go on with it, or name a new file")
    with about(path):
        opened.load()
    Transcript.current = opened
    try:
        yield
    finally:
        Transcript.current = outer
        if is_new and target.exists() and not target.stat().st_size:
            target.unlink()
    if not opened.asked:
        warn(f"no language model was asked, so nothing was written to {path}")
