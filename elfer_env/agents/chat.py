"""`chat:MODEL`: a model behind any server that speaks OpenAI's chat API."""

import functools
import inspect
import os
from dataclasses import dataclass
from typing import Any

from elfer_env.agents.blame import ServerError
from elfer_env.agents.text import RETRIES, TextAgent
from elfer_env.errors import ElferError, quoted, require
from elfer_env.render.prompt import Messages

PARALLEL = 16
_KEY, _ADDRESS = "OPENAI_API_KEY", "OPENAI_BASE_URL"


@functools.lru_cache(4)
def _client(key: str, address: str | None) -> Any:
    """No agent holds one, so that no pickle or digest of an agent holds the key."""
    import openai

    # A local server needs no key, but the client insists on one.
    return openai.OpenAI(api_key=key or "none", base_url=address)


@dataclass(frozen=True)
class _Chat:
    model: str
    request: dict[str, Any]
    max_retries: int | None

    def _content(self) -> Any:
        return self.model, sorted(self.request.items())

    def __call__(self, messages: Messages) -> str:
        import openai

        key = os.environ.get(_KEY, "").strip()
        client = _client(key, os.environ.get(_ADDRESS) or None)
        if self.max_retries is not None:
            client = client.with_options(max_retries=self.max_retries)
        try:
            answer = client.chat.completions.create(
                model=self.model, messages=messages, **self.request
            )
            return str(answer.choices[0].message.content or "")
        except openai.OpenAIError as error:
            reason = str(error).replace(key, "[the key]") if key else str(error)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            reason = f"its answer is no chat completion ({type(error).__name__})"
        place = ":".join(map(str, filter(None, (client.base_url.host, client.base_url.port))))
        raise ServerError(f"chat:{self.model} got no reply from {place}: {reason[:300]}")


def chat_agent(
    model: str,
    seed: int | None = None,
    *,
    retries: int = RETRIES,
    parallel: int = PARALLEL,
    max_retries: int | None = None,
    **request: Any,
) -> TextAgent:
    """`max_retries` is the client's. `request` goes to each call: `temperature`, `timeout`, ..."""
    require("openai")

    from openai.resources.chat import Completions

    if not model or not model.isprintable():
        raise ElferError(f"write chat:MODEL with a name that the server knows, not {quoted(model)}")
    if not (os.environ.get(_KEY) or os.environ.get(_ADDRESS)):
        raise ElferError(f"chat:{model} needs {_KEY}, or {_ADDRESS} for a server of your own")
    known = {*inspect.signature(Completions.create).parameters}
    known -= {"self", "model", "messages", "stream", "extra_headers", "extra_query"}
    if wrong := sorted({*request} - known):
        raise ElferError(f"chat:{model} takes no {wrong[0]}; a key comes from {_KEY} alone")
    agent = TextAgent(_Chat(model, request, max_retries), seed, retries=retries, parallel=parallel)
    agent.name = f"chat:{model}"
    return agent
