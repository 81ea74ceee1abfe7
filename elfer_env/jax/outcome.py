"""The rewards of a round, as in `core/outcome.py`."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from elfer_env.core.outcome import win_reward
from elfer_env.core.rules import Rules


def rewards(
    rules: Rules, reward: str, points: np.ndarray, penalties: Array, forfeited: Array
) -> Array:
    """[seat], from each one's own penalty, and the seat that forfeited or else -1.

    They are looked up, since an accelerator may round a division differently.
    """
    sides = np.array(rules.sides)
    worst = (forfeited == sides).any(axis=1) * (len(points) - 1)
    totals = jnp.where(forfeited >= 0, worst, penalties[sides].sum(axis=1))
    if reward == "points":
        paid = jnp.asarray(points, jnp.float32)[totals]
    else:
        wins, shares = totals == totals.min(), np.append(0, 1 / np.arange(1, len(sides) + 1))
        paid = jnp.asarray(win_reward(shares, len(sides)), jnp.float32)[wins * wins.sum()]
    return paid[np.argsort(sides.ravel()) // sides.shape[1]]
