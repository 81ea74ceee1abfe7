"""Graded positions as prompts to train on, and their reward."""

from collections.abc import Iterator, Sequence
from typing import cast

from elfer_env.core.cards import action_name
from elfer_env.errors import ElferError
from elfer_env.evaluation.grading.positions import HELD_OUT, GradedPosition, graded_positions
from elfer_env.evaluation.results import PositionPrompt
from elfer_env.files import Stamp, stamp
from elfer_env.text.parser import Completions, named_moves
from elfer_env.text.prompts import ROUND_VERSION, prompt

POSITION_VERSION = 1


def _line(source: object, position: GradedPosition) -> PositionPrompt:
    game = position.game
    return {
        **cast(Stamp, stamp("position", POSITION_VERSION)),
        "id": f"{source}-{position.number}",
        "prompt_version": ROUND_VERSION,
        "prompt": prompt(game.observe(game.current_player)),
        "players": game.rules.players,
        "phase": position.phase,
        "legal_moves": [*map(action_name, position.values)],
        "values": [*position.values.values()],
    }


def position_prompts(
    count: int | None = None, seed: int = 0, *, held_out: bool = False
) -> Iterator[PositionPrompt]:
    """Put the positions of `elfer_env.evaluation.graded_positions` into words.

    Args:
        count: How many. By default fresh ones never end, and the held-out set is given whole.
        seed: Another seed gives other fresh positions.
        held_out: Give the fixed set `elfer-positions-1` instead.

    Returns:
        Each position's prompt with the values of its moves, one at a time.
    """
    positions = graded_positions(count, seed, held_out=held_out)
    return (_line(HELD_OUT if held_out else seed, each) for each in positions)


def graded_reward(
    completions: Completions,
    legal_moves: Sequence[Sequence[str]],
    values: Sequence[Sequence[float]],
    **_: object,
) -> list[float]:
    """A reward function for TRL's `GRPOTrainer`.

    Args:
        completions: Each is a text, or a list of messages of which the last counts.
        legal_moves: For each completion, that column of its position.
        values: The same for the moves' values.
        **_: The other columns, which TRL passes too.

    Returns:
        For each completion, its move's value minus the highest value, which is from -1 to 0. A
        completion without a legal move gets 0.1 less than the worst move.
    """
    moves = named_moves(completions, legal_moves, values)
    try:
        return [
            dict(zip(names, own, strict=True)).get(move or "", min(own) - 0.1) - max(own)
            for move, names, own in zip(moves, legal_moves, values, strict=True)
        ]
    except (TypeError, ValueError):
        raise ElferError("each completion needs a list of moves, and as many values") from None
