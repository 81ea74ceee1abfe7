"""The errors for an agent that fails."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from elfer_env.errors import ElferError, IllegalActionError
from elfer_env.files import PathLike

if TYPE_CHECKING:
    from elfer_env.records import Record

#: An agent's `sys.exit()` must not pass for the command's own success.
FAILURES = (Exception, SystemExit)


class AgentError(ElferError):
    """An agent raised an exception, or played an illegal move.

    Args:
        message: Which agent did what, and in which game.
        record: That game, up to the moment of the failure.
    """

    def __init__(self, message: str, record: "Record | None" = None) -> None:
        super().__init__(message)
        self.record = record

    def saved(self, path: PathLike) -> "AgentError":
        """Write the record to `path`, and return the error with a sentence on where it is."""
        if self.record is None:
            return self
        self.record.save(path)
        return AgentError(f"{self}. The record of that game is {path}", self.record)


class IllegalMoveError(AgentError, IllegalActionError):
    """An agent chose an action that the rules do not allow."""


class ServerError(AgentError):
    """An agent's server stayed down, or refused it. `finished` is the result up to then."""

    finished: Any = None


def failure(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {error}".removesuffix(": ")


@contextlib.contextmanager
def naming_failures_of(who: str) -> Iterator[None]:
    """Put one line in place of whatever a user's code raises inside."""
    try:
        yield
    except ElferError:
        raise
    except FAILURES as error:
        raise AgentError(f"{who} {failure(error)}") from error
