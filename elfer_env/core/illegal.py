"""What counts as an action, and what becomes of an illegal one."""

from typing import Any, get_args

import numpy as np

from elfer_env.core.arrays import Ints
from elfer_env.errors import IllegalActionError, choice, integer, warn
from elfer_env.options import Illegal, IllegalInEnv


def as_action(action: Any) -> int:
    """One action as an int. Floats, bools and text are mistakes, not moves."""
    return integer("an action", action, IllegalActionError)


def as_actions(actions: Any, count: int, copy: bool = True) -> Ints:
    """`count` whole numbers as the kernels take them, by default in an array of their own."""
    try:
        array = np.asarray(actions)
    except (TypeError, ValueError) as error:
        raise IllegalActionError(f"actions must be an array of whole numbers: {error}") from None
    if array.shape != (count,):
        raise IllegalActionError(f"expected {count} actions, one a game, not shape {array.shape}")
    if array.dtype.kind not in "iu":
        raise IllegalActionError(f"actions must be whole numbers, not {array.dtype}")
    return array.astype(np.int64) if copy else np.require(array, np.int64, ["C", "A", "W"])


class IllegalPolicy:
    """What an env does with an illegal action: `raise`, `forfeit` or `substitute`."""

    def __init__(self, illegal: str) -> None:
        self.name = choice("illegal", illegal, get_args(IllegalInEnv))
        self.raises, self.substitutes = self.name == "raise", self.name == "substitute"
        self._warned = False

    def closes(self, action: int, closing_action: int) -> bool:
        """Judge the step that only pays a decided episode. Returns whether it was substituted."""
        if action != closing_action and self.raises:
            raise IllegalActionError(f"the round is decided, so only {closing_action} is legal")
        return action != closing_action and self.substitutes

    def handle(self, error: IllegalActionError) -> None:
        """Raise `error`, or return if the offender is to forfeit."""
        if self.raises:
            raise error
        if not self._warned:
            self._warned = True
            warn(
                f"{error}. The round is forfeited; use the action mask, or "
                'illegal="substitute". This is logged only once.'
            )


def illegal_policy(illegal: object) -> Illegal:
    """The same choice for an evaluation, where nobody forfeits."""
    names: tuple[Illegal, ...] = get_args(Illegal)
    return choice("illegal", illegal, names)
