"""What a seat sees of `partners`: all that it would see of `classic`, and then the calls."""

import numpy as np

from elfer_env.core import cards
from elfer_env.core.arrays import Array, Bytes, State
from elfer_env.core.common.layout import Field, Layout
from elfer_env.core.common.state import seat_after
from elfer_env.core.compiled.jit import jit
from elfer_env.core.partners.engine import SEATS
from elfer_env.core.rows import observation as rows

OBSERVATION = Layout(
    *rows.OBSERVATION,
    Field(
        "calls",
        (SEATS,),
        len(cards.CALLS),
        "Each seat's last call. It is 0 for silence, before the first call, and once it is out.",
    ),
    Field("calling", (), 1, "Whether the seat to move is to call."),
)
STATE = Layout(*OBSERVATION, *rows.STATE.fields[len(rows.OBSERVATION.fields) :], kind="state")

CALLS, CALLING = map(OBSERVATION.offset, ("calls", "calling"))
_ADDED = OBSERVATION.size - rows.OBSERVATION.size


@jit
def observe(game: State, seat: int, out: Bytes) -> None:
    rows.observe(game, seat, out)
    for steps in range(SEATS):
        out[CALLS + steps] = game.calls[seat_after(game, seat, steps)]
    out[CALLING] = game.calling


@jit
def reveal(game: State, seat: int, out: Bytes) -> None:
    rows.reveal(game, seat, out[_ADDED:])


def without_calls(seen: Array) -> Array:
    """Observations or states of any row game, one or a batch, in the layout of `classic`."""
    has_calls = seen.shape[-1] in (OBSERVATION.size, STATE.size)
    return np.hstack([seen[..., :CALLS], seen[..., CALLS + _ADDED :]]) if has_calls else seen
