"""The compact encoding as functions of `v0` observations and masks, one or a batch.

They are all that an env with `encoding="compact"` does, so it can show nothing that `v0` hides.
"""

from typing import Any

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Floats
from elfer_env.core.common.families import family_of
from elfer_env.core.common.layout import as_masks
from elfer_env.core.encoding import Compact, compact_actions, compacted
from elfer_env.core.illegal import as_actions
from elfer_env.core.rules import Rules
from elfer_env.core.variants import variants_of
from elfer_env.errors import ElferError, IllegalActionError, whole_number

__all__ = ["action_from_v0", "action_to_v0", "encode"]


def _compacted(observation: Any) -> tuple[Compact, int]:
    """Also the number of `v0` actions."""
    batch = np.atleast_2d(observation)
    if (family := family_of(batch)) is None or len(batch) == 0:
        raise ElferError(f"expected v0 observations, not an array of shape {np.shape(observation)}")
    seen, names = family.observation.checked(batch), variants_of(family)
    parts = family.observation.split(seen)
    places = parts.get("variant", np.zeros_like(parts["players"]))
    rule_sets = [
        Rules(players, names[whole_number("the variant", place, 0, len(names) - 1)])
        for players, place in {*zip(parts["players"].tolist(), places.tolist(), strict=True)}
    ]
    # A deck of one's own may offer more cards at once than its variant has actions for.
    offered = (parts["hand"] & parts["fits"]).sum(axis=1).max() if "fits" in parts else 0
    actions = max(1 + int(offered), *map(compact_actions, rule_sets))
    return compacted(family, seen, actions), max(rules.actions for rules in rule_sets)


def encode(observation: Any, action_mask: Any) -> tuple[Floats, Bytes]:
    """Turn `v0` observations and masks into compact ones."""
    compact, actions = _compacted(observation)
    masks = np.atleast_2d(as_masks(action_mask))
    if masks.shape != (len(compact.moves), actions):
        raise ElferError(f"expected a mask of {actions} for each observation, not {masks.shape}")
    which = 0 if np.ndim(observation) == 1 else slice(None)
    return compact.observations[which], compact.masks(masks)[which]


def action_to_v0(observation: Any, action: Any) -> Any:
    """Find the `v0` action that a compact one stands for.

    Returns:
        The `v0` action, or one for each game. It is negative where the action stands for no move.
    """
    compact, _ = _compacted(observation)
    actions = compact.plain(as_actions(np.atleast_1d(action), len(compact.moves)))
    return int(actions[0]) if np.ndim(observation) == 1 else actions


def action_from_v0(observation: Any, action: Any) -> Any:
    """Find the compact action for a `v0` action. Every legal action has one.

    Raises:
        IllegalActionError: If no compact action stands for it.
    """
    compact, _ = _compacted(observation)
    wanted = as_actions(np.atleast_1d(action), len(compact.moves))
    hits: Array = (compact.moves == wanted[:, None]) & (compact.moves >= 0)
    if len(missing := wanted[~hits.any(axis=1)]):
        raise IllegalActionError(f"no compact action stands for {missing[0]} here")
    return int(hits[0].argmax()) if np.ndim(observation) == 1 else hits.argmax(axis=1)
