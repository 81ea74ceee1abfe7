"""What the routes share: the agents on offer, a request's body, and refusals."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Depends, Request

from elfer_env.agents.base import Agent
from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.loading.registry import AgentLike, agent_factory
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, unknown
from elfer_env.files import decode, parse_json


class RefusalError(ElferError):
    """With a `code` for which the page has words in each language, and what they need."""

    def __init__(self, reason: str, status: int = 400, **facts: Any) -> None:
        super().__init__(reason)
        self.status, self.facts = status, facts


async def _bytes(request: Request) -> bytes:
    return await request.body()


Bytes = Annotated[bytes, Depends(_bytes)]


def _json(body: Bytes) -> Any:
    return parse_json(decode(body))


Body = Annotated[Any, Depends(_json)]


class Offer:
    """Agents are loaded once, here: a request only ever picks from them."""

    def __init__(self, agents: Sequence[AgentLike]) -> None:
        makers = [agent_factory(agent) for agent in agents]
        #: In the order given, with any repeats.
        self.names = [make(seed=0).name for make in makers]
        self.makers = dict(zip(self.names, makers, strict=True))

    def agent(self, name: str, seed: int = 0) -> Agent:
        if name not in self.makers:
            raise unknown("agent", name, self.makers)
        return self.makers[name](seed=seed)

    def can_play(self, name: str, rules: Rules) -> bool:
        try:
            with naming_failures_of(name):
                self.agent(name).check_rules(rules)
        except ElferError:
            return False
        return True
