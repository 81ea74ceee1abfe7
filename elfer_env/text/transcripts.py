"""Every prompt and reply as JSON lines, from which interrupted work goes on without asking."""

import contextlib
import hashlib
import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field

from elfer_env.agents.errors import ServerError
from elfer_env.errors import ElferError, warn
from elfer_env.files import (
    MAX_STORED_BYTES,
    PathLike,
    about,
    check_stamp,
    decode,
    parse_json,
    read_bytes,
    stamp,
    write_atomically,
)
from elfer_env.outputs import reserved
from elfer_env.settings import Count, Flag, Settings
from elfer_env.text.dialogue import CutOff, Dialogue, Reply
from elfer_env.text.prompts import Messages

TRANSCRIPT_VERSION = 1
_STAMP = stamp("transcript", TRANSCRIPT_VERSION)
#: Begins the identity of `chat:MODEL`.
SERVER = "server:"


class _Line(Settings):
    """What a resumption reads. Its texts are `Any`, since those of a setting would be trimmed."""

    agent: Any
    identity: Any = None
    prompt_version: Count = 1
    settings: dict[str, Any] = Field(default_factory=dict)
    repeat: Count
    messages: list[Any]
    reply: Any
    cut_off: Flag = False
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


class Speaker(NamedTuple):
    """All that decides an agent's replies."""

    name: str
    identity: str | None
    #: As JSON.
    settings: str

    @classmethod
    def of(cls, name: str, identity: str | None, settings: Mapping[str, Any]) -> Self:
        return cls(name, identity, json.dumps(settings, default=str, sort_keys=True))

    @property
    def names_server(self) -> bool:
        return (self.identity or "").startswith(SERVER)


def _key(speaker: Speaker, messages: Messages, repeat: int = 0) -> bytes:
    return hashlib.sha256(json.dumps([speaker, messages, repeat], sort_keys=True).encode()).digest()


class Transcript:
    """A reply is found again by its agent, its messages, and which repeat of its prompt it had."""

    #: The one that agents write to now.
    current: "Transcript | None" = None

    def __init__(self, path: Path) -> None:
        self.path, self._lock, self.asked = path, threading.Lock(), Counter[bytes]()
        self._replies: dict[bytes, Reply] = {}
        #: By an agent's name: the version of the prompt in its last line.
        self.versions: dict[str, int] = {}
        #: Those in the file, and whether each has been met again.
        self._speakers: dict[Speaker, bool] = {}
        self._heirs: dict[Speaker, Speaker] = {}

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
        # The replies of a function that had no identity are claimed by its agent's name.
        speaker = Speaker.of(line.agent, str(line.identity or line.agent), line.settings)
        kind, key = CutOff if line.cut_off else Reply, _key(speaker, line.messages, line.repeat)
        self._replies[key] = kind(line.reply, line.prompt_tokens, line.completion_tokens)
        self._speakers[speaker], self.versions[line.agent] = False, line.prompt_version

    def _meet(self, speaker: Speaker) -> None:
        """Refuse a new one that comes in place of another of its name."""
        missed = [s for s in self._speakers if s.name == speaker.name and not self._speakers[s]]
        alike = [each for each in missed if each.settings == speaker.settings]
        # A chat model's lines that name no server are matched by their model and settings.
        serverless = [each for each in alike if speaker.names_server and not each.names_server]
        if serverless:
            self._speakers[serverless[0]], self._heirs[speaker] = True, serverless[0]
        elif alike and speaker not in self._speakers:
            raise ServerError(  # as with a server's refusal, no game is to blame
                f"{self.path} has the replies of a model named {speaker.name}, which may be "
                "another. Use a new transcript or another name. If it is the same model, give it "
                f"identity={alike[0].identity!r}"
            )
        elif missed and speaker not in self._speakers:
            raise ServerError(
                f"{self.path} has the replies of {speaker.name} with the settings "
                f"{missed[0].settings}, and not {speaker.settings}: use the same, or a new "
                "transcript"
            )
        self._speakers[speaker] = True

    def begin(self, speaker: Speaker, prompt: Messages) -> int:
        """How often this agent had this prompt before. In `ratefix`, all games begin alike."""
        with self._lock:
            self._meet(speaker)
            self.asked[key := _key(speaker, prompt)] += 1
            return self.asked[key] - 1

    def stored(self, speaker: Speaker, messages: Messages, repeat: int) -> Reply | None:
        keys = (_key(s, messages, repeat) for s in (speaker, self._heirs.get(speaker, speaker)))
        return next((self._replies[key] for key in keys if key in self._replies), None)

    def write(
        self, speaker: Speaker, messages: Messages, repeat: int, reply: Reply, dialogue: Dialogue
    ) -> None:
        line = {
            **_STAMP,
            "agent": speaker.name,
            "identity": speaker.identity,
            "settings": json.loads(speaker.settings),
            "prompt_version": dialogue.version,
            "repeat": repeat,
            "messages": messages,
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

    Raises:
        ElferError: If the file exists and `resume` is not set, or it is in use or no transcript.
    """
    advice = "pass --resume to go on with it, or name a new file"
    with reserved(path, None if resume else advice) as target:
        opened, outer = Transcript(target), Transcript.current
        if is_new := not target.exists():
            write_atomically(target, "")  # before any request is paid for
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
