"""The rule that talks in `partners`."""

from typing import Any

import numpy as np

from elfer_env.agents.base import one_hot
from elfer_env.agents.heuristics import Heuristic
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.encoding import compacted
from elfer_env.core.partners.compact import ACTIONS, WHOLE
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.rows import compact as rows
from elfer_env.core.rows.compact import SLOT, SLOTS


def caller_scores(xp: Any, whole: Any) -> Any:
    """[game, compact action], from compact observations. `xp` is NumPy or JAX's NumPy."""

    def column(at: int) -> Any:
        return whole[:, at : SLOTS * SLOT.size : SLOT.size]

    calls = whole[:, WHOLE.calls : WHOLE.out].reshape(len(whole), -1, SLOTS) > 0
    needed = column(SLOT.needed)
    lay = xp.where(column(SLOT.own) > 0, 1 + 40 * needed, -10 * column(SLOT.beyond_own))  # blocker
    lay = lay + 2000 * calls[:, 2] - 60 * (calls[:, 1] | calls[:, 3]) * column(SLOT.opens)
    lay = lay + column(SLOT.starts_row) * xp.roll(lay, -1, axis=1)  # an 11 opens both half-rows
    stop = xp.where(whole[:, rows.WHOLE.can_finish, None] > 0, -9000, 9000)  # one card a turn
    call = needed * (column(SLOT.held) < 0)
    return xp.concatenate([stop, lay, 0 * stop, call], axis=1)


class CallerAgent(Heuristic):
    """In partners, names the half-row that it needs most, and opens the one that its partner names.

    It holds back what the opponents name, and otherwise plays as `blocker` does. Calls 1 and 2 are
    the low and the high half-row of red, and so on through yellow, green and blue.
    """

    name = "caller"
    variants = ("partners",)
    _is_all_content = True

    def act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        observations, masks = self.checked(observations, action_masks)
        compact = compacted(PARTNERS, observations, ACTIONS)
        scores = caller_scores(np, compact.observations)
        return compact.plain(np.where(compact.masks(masks), scores, -np.inf).argmax(axis=1))

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array:
        return one_hot(self.act_batch(observations, action_masks), action_masks)
