"""A language model as an agent."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from elfer_env.agents.asking import action_of
from elfer_env.agents.base import RecurrentAgent
from elfer_env.agents.overrides import overrides
from elfer_env.core.arrays import Bytes, Ints
from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.history import Moves
from elfer_env.errors import ElferError, quoted, warn, whole_number
from elfer_env.text.dialogue import RETRIES, CutOff, Dialogue, Reply
from elfer_env.text.prompts import PROMPT_VERSION, Messages, checked_version
from elfer_env.text.requests import in_threads, pause
from elfer_env.text.transcripts import Speaker, Transcript

_COUNTING = threading.Lock()


class TextAgent(RecurrentAgent):
    """A language model as an agent. Each decision is a new conversation.

    Args:
        reply: From messages, each a dict of `role` and `content`, to the model's text. It may
            return a `Reply` to report its tokens, or `CutOff(text)` if it ran out of them.
        seed: It is not used, since the model does its own sampling.
        retries: How often the model is asked again after a reply without a legal move. After that
            the move counts as illegal.
        parallel: How many calls of `reply` run at once, each on a thread.
        name: Its name in results and transcripts.
        identity: Text that tells this model from others, when work is resumed. Without it,
            neither its transcript nor its finished rounds are used again.
        prompt_version: Of the wording, as for `prompt`. By default it is the newest, or that of the
            transcript which is resumed.
    """

    name = "text"
    wants_moves = is_slow = True
    #: How many of its replies so far were cut off.
    cut_off = 0
    _prompt_tokens = _completion_tokens = 0
    _has_warned = False
    #: What else decides its replies. A transcript is resumed only with the same.
    _settings: Mapping[str, Any] = {}
    _stated_identity: str | None = None
    _prompt_version: int | None = None

    def __init__(
        self,
        reply: Callable[[Messages], str],
        seed: int | None = None,
        *,
        retries: int = RETRIES,
        parallel: int = 1,
        name: str | None = None,
        identity: str | None = None,
        prompt_version: int | None = None,
    ) -> None:
        super().__init__(seed)
        if not callable(reply):
            raise ElferError(f"reply must be a function from messages to text, not {quoted(reply)}")
        self.reply, self.retries = reply, whole_number("retries", retries, 0, 100)
        self.parallel = whole_number("parallel", parallel, 1, 1024)
        if name is not None:
            self.name = str(name)
        self._stated_identity = None if identity is None else str(identity)
        self._prompt_version = None if prompt_version is None else checked_version(prompt_version)

    def identity(self) -> str | None:
        if (model := self._model_identity()) is None:
            return None
        settings = {**self._settings}
        if self.retries != RETRIES:
            settings["retries"] = self.retries
        if self._prompt_version not in (None, PROMPT_VERSION):
            settings["prompt_version"] = self._prompt_version
        return f"{model} {sorted(settings.items())}" if settings else model

    def _model_identity(self) -> str | None:
        return self._stated_identity or getattr(self.reply, "_identity", None)

    def _speaker(self) -> Speaker:
        is_own = overrides(self, TextAgent, "identity")
        model = self.identity() if is_own else self._model_identity()
        return Speaker.of(self.name, None if model is None else str(model), self._settings)

    def act(self, observation: Mapping[str, Any]) -> int:
        """Ask the model about one `observation`, which may come straight from an env."""
        return self._decide(self._begin(observation))

    def _begin(self, observation: Mapping[str, Any]) -> tuple[Dialogue, int]:
        """Before any thread starts, so that a transcript counts repeats in the same order."""
        log = Transcript.current
        version = self._prompt_version or (log and log.versions.get(self.name)) or PROMPT_VERSION
        dialogue = Dialogue(observation, self.retries, version)
        return dialogue, log.begin(self._speaker(), dialogue.messages) if log else 0

    def _decide(self, begun: tuple[Dialogue, int]) -> int:
        (dialogue, repeat), log = begun, Transcript.current
        while not dialogue.is_over:
            pause()
            messages = [*dialogue.messages]
            stored = log.stored(self._speaker(), messages, repeat) if log else None
            text = self.reply([dict(each) for each in messages]) if stored is None else stored
            dialogue.hear(text)
            self._count(reply := text if isinstance(text, Reply) else Reply(text))
            if log and stored is None:
                log.write(self._speaker(), messages, repeat, reply, dialogue)
        if dialogue.objection and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self.name} named no legal move in {1 + self.retries} replies, the last ending "
                f"in {quoted(text[-60:])}. That is an illegal move. In an evaluation, "
                'illegal="substitute" replaces and counts it. This is logged only once.'
            )
        return NO_ACTION if dialogue.action is None else dialogue.action

    def _usage(self) -> Counter[str]:
        return Counter(
            prompt=self._prompt_tokens, completion=self._completion_tokens, cut_off=self.cut_off
        )

    def _count(self, reply: Reply) -> None:
        with _COUNTING:
            self._prompt_tokens += reply.prompt_tokens or 0
            self._completion_tokens += reply.completion_tokens or 0
            self.cut_off += isinstance(reply, CutOff)
            if isinstance(reply, CutOff) and self.cut_off == 1:
                warn(
                    f"a reply of {self.name} was cut off, so it counts as naming no move. "
                    "Raise max_tokens (--max-tokens) if it ran out. This is logged only once."
                )

    def step(self, observation: Mapping[str, Any], memory: Any) -> tuple[int, Any]:
        return action_of(self, observation), memory

    def step_batch(
        self,
        observations: Bytes,
        action_masks: Bytes,
        memories: Sequence[Any],
        moves: Sequence[Moves] = (),
    ) -> tuple[Ints, Sequence[Any]]:
        has_own_step = overrides(self, TextAgent, "step")
        if self.parallel == 1 or len(observations) < 2 or has_own_step:
            return super().step_batch(observations, action_masks, memories, moves)
        decisions = [
            {"observation": seen, "action_mask": mask, "moves": past}
            for seen, mask, past in zip(observations, action_masks, moves, strict=True)
        ]
        if not overrides(self, TextAgent, "act") and not overrides(self, TextAgent, "act_batch"):
            actions = in_threads(self._decide, [*map(self._begin, decisions)], self.parallel)
        else:  # a subclass's own
            actions = in_threads(partial(action_of, self), decisions, self.parallel)
        return np.array(actions, np.int64), memories
