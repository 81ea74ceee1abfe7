"""A language model as an agent."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.requests import in_threads, pause
from elfer_env.core.arrays import Bytes, Ints
from elfer_env.core.history import Moves
from elfer_env.core.state import NO_ACTION
from elfer_env.errors import ElferError, quoted, warn, whole_number
from elfer_env.render.prompt import PROMPT_VERSION, Messages, looked_at, prompt, question
from elfer_env.render.replies import named_move

RETRIES = 2
#: Of a failed reply, the model is shown this many last characters again.
_ECHO = 2000
_COUNTING = threading.Lock()


class CutOff(str):
    """A reply that ended at the limit of tokens. It has no answer yet, whatever moves it names."""


def parse_reply(reply: str, observation: Mapping[str, Any]) -> int | None:
    """The action that a reply settles on, legal or not, or None."""
    family = looked_at(observation)[0]
    name = None if isinstance(reply, CutOff) else named_move(reply, not family.in_turns)
    return None if name is None else family.parse_action(name)


def objection(action: int | None, observation: Mapping[str, Any]) -> str | None:
    """What a model is told of its move, unless that is legal. It repeats none of its text."""
    family, _, legal = looked_at(observation)
    if action is None:
        return "Your reply names no move."
    return None if action in legal else f"{family.action_name(action)} is not a legal move."


class TextAgent(RecurrentAgent):
    """Puts each decision to `reply` as a new conversation.

    Args:
        reply: From messages, each a dict of `role` and `content`, to the model's text. It
            returns `CutOff(text)` for one that ran out of tokens.
        retries: How often a reply without a legal move is objected to. After that the move counts
            as illegal.
        parallel: Calls of `reply` at once, each on a thread.
    """

    name = "text"
    wants_moves = is_slow = True
    #: How many of its replies so far were cut off.
    cut_off = 0
    _has_warned = False

    def __init__(
        self,
        reply: Callable[[Messages], str],
        seed: int | None = None,
        *,
        retries: int = RETRIES,
        parallel: int = 1,
    ) -> None:
        super().__init__(seed)
        if not callable(reply):
            raise ElferError(f"reply must be a function from messages to text, not {quoted(reply)}")
        self.reply, self.retries = reply, whole_number("retries", retries, 0, 100)
        self.parallel = whole_number("parallel", parallel, 1, 1024)

    def _content(self) -> Any:
        return PROMPT_VERSION, self.retries, self.reply

    def act(self, observation: Mapping[str, Any]) -> int:
        """It needs no memory, so an env's observation will do."""
        messages = prompt(observation)
        for _ in range(1 + self.retries):
            pause()
            text = self.reply([dict(each) for each in messages])
            action = parse_reply(text, observation)
            reason = objection(action, observation)
            if action is not None and not reason:
                return action
            echo = text[-_ECHO:].encode(errors="replace").decode()  # JSON takes no lone surrogate
            echo = echo if echo.strip() else "(no reply)"  # servers refuse an empty message
            if isinstance(text, CutOff):
                self._count_cut_off()
                reason = "Your reply was cut off. Answer more briefly."
            again = f"{reason}\n{question(observation)}"
            messages += [{"role": "assistant", "content": echo}, {"role": "user", "content": again}]
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"{self.name} named no legal move in {1 + self.retries} replies, the last ending "
                f'in {quoted(text[-60:])}. That is an illegal move, which illegal="substitute" '
                "replaces and counts. This is logged only once."
            )
        return NO_ACTION if action is None else action

    def _count_cut_off(self) -> None:
        with _COUNTING:
            self.cut_off += 1
            if self.cut_off == 1:
                warn(
                    f"a reply of {self.name} was cut off at its limit of tokens, so it counts as "
                    "naming no move. Raise max_tokens (--max-tokens). This is logged only once."
                )

    def step(self, observation: Mapping[str, Any], memory: Any) -> tuple[int, Any]:
        return self.act(observation), memory

    def step_batch(
        self,
        observations: Bytes,
        action_masks: Bytes,
        memories: Sequence[Any],
        moves: Sequence[Moves] = (),
    ) -> tuple[Ints, Sequence[Any]]:
        if self.parallel == 1 or len(observations) < 2:
            return super().step_batch(observations, action_masks, memories, moves)
        decisions = [
            {"observation": seen, "action_mask": mask, "moves": past}
            for seen, mask, past in zip(observations, action_masks, moves, strict=True)
        ]
        return np.array(in_threads(self.act, decisions, self.parallel), np.int64), memories


def cut_off_of(agent: Agent) -> int:
    """`TextAgent.cut_off`, and 0 for any other agent."""
    return agent.cut_off if isinstance(agent, TextAgent) else 0
