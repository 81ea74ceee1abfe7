"""What `init` and `step` return."""

import dataclasses
import importlib.util
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from elfer_env.core.cards import COLOURS, NUMBERS
from elfer_env.files import PathLike, write_atomically
from elfer_env.jax.cardset import as_plane

ENV_ID = "elfer_raus"
_FILLS = ("#f2a0a0", "#f0dc82", "#9fd6a0", "#a4c2f4")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """A pytree with the fields of Pgx's `State`. Those with an underscore hold hidden cards."""

    #: The seat that is to move, or was when the round ended.
    current_player: Array
    #: What that seat sees: int8 in `v0`, and float32 in the compact encoding.
    observation: Array
    #: [seat]: paid in the step that ends the round.
    rewards: Array
    terminated: Array
    #: Never true, since every round ends.
    truncated: Array
    #: All true once the round is over.
    legal_action_mask: Array
    _step_count: Array
    _game: Any
    #: [action]: the `v0` action that each stands for, in the compact encoding.
    _moves: Array | None
    #: In a `SoloEnv`: the seat that forfeited before the learner's first step, or -1.
    _offender: Array | None = None

    @property
    def env_id(self) -> str:
        """The same as the env's `id`."""
        return ENV_ID

    def replace(self, **fields: Any) -> Self:
        """A copy with other values in these `fields`."""
        return dataclasses.replace(self, **fields)

    def to_svg(self) -> str:
        """A picture of the cards that lie face up, for each game if it is a batch."""
        game = self._game
        laid = as_plane(game.table) if hasattr(game, "table") else game.taken_by >= 0
        tables, cards = np.reshape(laid, (-1, len(COLOURS), NUMBERS)), []
        for table, colour, number in np.argwhere(tables):
            x, y = 24 * number, 32 * (5 * table + colour)
            cards.append(
                f'<rect x="{x}" y="{y}" width="22" height="30" rx="3" fill="{_FILLS[colour]}"/>'
                f'<text x="{x + 11}" y="{y + 20}" text-anchor="middle">{number + 1}</text>'
            )
        size = f'width="{24 * NUMBERS}" height="{32 * (5 * len(tables) - 1)}" font-size="13"'
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(cards)}</svg>'

    def save_svg(self, filename: PathLike) -> None:
        """Write `to_svg()` to `filename`."""
        write_atomically(filename, self.to_svg())


if importlib.util.find_spec("flax"):  # which keeps a list of types of its own
    from flax import serialization

    serialization.register_serialization_state(
        State,
        lambda state: serialization.to_state_dict(vars(state)),
        lambda state, stored: State(
            **serialization.from_state_dict(vars(state), {"_offender": state._offender} | stored)
        ),
    )
