"""What makes fresh agents, and what those are recognised by."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from elfer_env.agents.base import Agent
from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.loading.identity import digest
from elfer_env.agents.muted import with_prefixes


@dataclass
class Factory:
    """Makes fresh agents. It holds what it needs, so it can travel to a worker."""

    make: Callable[..., Agent]
    #: Whether it is a user's `module:Class`, which might keep what it sees.
    is_code: bool = False
    #: Whether it is one of the package's own agents, which its name identifies.
    is_shipped: bool = False
    #: Of the files that it was read from, if there are any.
    digest: str = ""
    #: The decisions that it took to train, if it is a run or a population of runs.
    steps: int = 0

    def __call__(self, seed: int) -> Agent:
        return self.make(seed=seed)

    def with_prefixes(self, prefixes: Collection[str]) -> "Factory":
        """As `muted:`, `deaf:` and `shuffled:` before its name would make it."""
        of_files = self.digest and digest(*sorted({*prefixes}), self.digest)
        return replace(self, make=partial(_with_prefixes, self.make, prefixes), digest=of_files)

    def identity(self) -> str:
        """What its agents are recognised by. It is empty if they cannot be."""
        agent = self(0)
        if self.is_shipped:
            return f"name:{digest(agent.name)}"
        with naming_failures_of(agent.name):
            stated = agent.identity()
        parts = {"bytes": self.digest, "stated": "" if stated is None else digest(str(stated))}
        return " ".join(f"{kind}:{text}" for kind, text in parts.items() if text)


def _with_prefixes(
    make: Callable[..., Agent], prefixes: Collection[str], *, seed: int, **options: Any
) -> Agent:
    return with_prefixes(make(seed=seed, **options), prefixes, seed)
