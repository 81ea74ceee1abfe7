"""A game as text or as a picture: the whole table, or what one seat sees."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from elfer_env.core.arrays import Array
from elfer_env.core.game import Game
from elfer_env.errors import choice
from elfer_env.options import RenderMode
from elfer_env.render.text import as_text, console
from elfer_env.render.view import view_of

__all__ = ["render"]


def render(
    game: Game, mode: RenderMode = "ansi", *, seat: int | None = None, names: Sequence[str] = ()
) -> str | Array | None:
    """Show a game.

    Args:
        seat: Show only what this seat sees. By default every hand is shown.

    Returns:
        Text for `ansi`, and an array [height, width, 3] for `rgb_array`. `human` prints the text in
        colour, and returns None.
    """
    mode, view = choice("mode", mode, get_args(RenderMode)), view_of(game, seat, names)
    if mode == "rgb_array":
        from elfer_env.render.picture import as_picture

        return np.array(as_picture(view))
    if mode == "ansi":
        return as_text(view).plain
    console().print(as_text(view))
    return None
