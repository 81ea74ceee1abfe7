"""The rules that talk in `partners`. The populations depend on every line."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from elfer_env.agents.base import one_hot
from elfer_env.agents.heuristics import Heuristic
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.encoding import compacted
from elfer_env.core.partners.compact import ACTIONS, WHOLE
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.rows import compact as rows
from elfer_env.core.rows.compact import SLOT, SLOTS
from elfer_env.errors import ElferError, choice, quoted

__all__ = ["CallerAgent", "Convention"]


def _column(whole: Any, at: int) -> Any:
    return whole[:, at : SLOTS * SLOT.size : SLOT.size]


class _Meaning(NamedTuple):
    #: From the columns `own`, `needed` and `beyond_own` to a score for each half-row. The highest
    #: above zero is named, among those whose next card the caller does not hold.
    scores: Callable[[Any, Any, Any], Any]
    #: What a partner's call adds to the score for laying there.
    weight: int = 2000


MEANINGS = {
    "most needed": _Meaning(lambda own, needed, beyond: needed),
    "most cards": _Meaning(lambda own, needed, beyond: own),
    "farthest card": _Meaning(lambda own, needed, beyond: own + needed),
    "longest": _Meaning(lambda own, needed, beyond: (own > 0) * (own + needed + beyond)),
    "best bargain": _Meaning(lambda own, needed, beyond: needed - beyond),
    "last card": _Meaning(lambda own, needed, beyond: needed * (beyond == 0)),
    "no cards": _Meaning(lambda own, needed, beyond: beyond * (own == 0), -20),
    "helps others": _Meaning(lambda own, needed, beyond: beyond - own, -20),
    "nothing": _Meaning(lambda own, needed, beyond: 0 * own, 0),
}


class Convention(NamedTuple):
    """What calls mean. By default it is the convention of `caller`."""

    #: Which half-row a call names. With `no cards` and `helps others` the partner should avoid it,
    #: and with `nothing` there are no calls. The page on the populations explains them all.
    meaning: str = "most needed"
    #: The calls for the half-rows red low, red high, yellow low, and so on.
    labels: tuple[int, ...] = (1, 2, 3, 4, 5, 6, 7, 8)


_OWN = Convention()


def caller_scores(xp: Any, whole: Any, convention: Convention = _OWN) -> Any:
    """[game, compact action], from compact observations. `xp` is NumPy or JAX's NumPy."""
    meaning, labels = MEANINGS[convention.meaning], np.array(convention.labels) - 1
    calls = whole[:, WHOLE.calls : WHOLE.out].reshape(len(whole), 4, SLOTS)[:, :, labels] > 0
    own, needed, beyond_own = (
        _column(whole, at) for at in (SLOT.own, SLOT.needed, SLOT.beyond_own)
    )
    lay = xp.where(own > 0, 1 + 40 * needed, -10 * beyond_own)  # as blocker does
    overheard = (calls[:, 1] | calls[:, 3]) * _column(whole, SLOT.opens)
    lay = lay + meaning.weight * calls[:, 2] - 60 * (meaning.weight > 0) * overheard
    lay = lay + _column(whole, SLOT.starts_row) * xp.roll(lay, -1, axis=1)  # an 11 opens both
    stop = xp.where(whole[:, rows.WHOLE.can_finish, None] > 0, -9000, 9000)  # one card a turn
    wishes = meaning.scores(own, needed, beyond_own) * (_column(whole, SLOT.held) < 0)
    wishes = xp.where(wishes > 0, wishes - np.arange(SLOTS) / 32, -1)  # among equals, the first
    return xp.concatenate([stop, lay, 0 * stop, wishes[:, labels.argsort()]], axis=1)


class CallerAgent(Heuristic):
    """In partners, names the half-row that it needs most, and opens the one that its partner names.

    It holds back what the opponents name, and otherwise plays as `blocker` does. Calls 1 and 2 are
    the low and the high half-row of red, and so on through yellow, green and blue.

    Args:
        convention: Another one to speak, and to expect of the others.
        name: Its name in results; by default `caller`, or else the convention.
    """

    name = "caller"
    variants = ("partners",)

    def __init__(
        self, seed: int | None = None, *, convention: Convention = _OWN, name: str | None = None
    ) -> None:
        super().__init__(seed)
        labels = np.ravel(convention.labels) if isinstance(convention, Convention) else ()
        if sorted(map(str, labels)) != [*"12345678"]:
            raise ElferError(
                f"a Convention has each call from 1 to 8 once as a label, not {quoted(convention)}"
            )
        meaning = choice("meaning", convention.meaning, MEANINGS)
        self.convention = Convention(meaning, (*map(int, labels),))
        self.name = name or (self.name if self.convention == _OWN else repr(self.convention))

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        observations, masks = self.checked(observations, action_masks)
        compact = compacted(PARTNERS, observations, ACTIONS)
        scores = caller_scores(np, compact.observations, self.convention)
        return compact.plain(np.where(compact.masks(masks), scores, -np.inf).argmax(axis=1))

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        return one_hot(self._act_batch(observations, action_masks), action_masks)
