"""An agent's mean loss on the held-out positions."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.agents.loading.registry import AgentLike, load_agent
from elfer_env.core.arrays import Array
from elfer_env.errors import ElferError, whole_number
from elfer_env.evaluation.grading.moves import HELD, LAID, WRONG_ROW, kind_of
from elfer_env.evaluation.grading.positions import (
    HELD_OUT,
    PHASES,
    PLAYERS,
    GradedPosition,
    held_out_positions,
)
from elfer_env.evaluation.grading.values import JUDGE
from elfer_env.evaluation.questions import scored_answers
from elfer_env.evaluation.results import Grade, tokens_in
from elfer_env.evaluation.stats import estimate
from elfer_env.files import stamp
from elfer_env.version import __version__

GRADE_VERSION = 1
ILLEGAL = "named no legal move"


def grade(
    agent: AgentLike,
    count: int | None = None,
    seed: int = 0,
    *,
    players: int | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> Grade:
    """Measure how much an agent loses by its moves in the positions of `elfer-positions-1`.

    It is shown each position without its past. An illegal move counts as the worst legal one.

    Args:
        agent: Anything that `load_agent` takes.
        count: Use only this many positions, from the first on. They are a fair sample of all.
        seed: For the agent's random choices.
        players: Use only the positions with 2, 3 or 4 players.
        progress: Called from time to time with the share of the work that is done, from 0 to 1.

    Returns:
        The mean loss with its interval, in all, by phase, by players and by kind of mistake.

    Raises:
        AgentError: If the agent raises an exception, or its server fails.
    """
    positions = held_out_positions()
    if players is not None:
        players = whole_number("players", players, min(PLAYERS), max(PLAYERS))
        positions = [each for each in positions if each.game.rules.players == players]
    count = whole_number("count", len(positions) if count is None else count, 1, len(positions))
    loaded = load_agent(agent, whole_number("seed", seed))
    if loaded.variants == ("partners",):
        raise ElferError(
            f"{loaded.name} plays partners, and the graded positions are all of classic"
        )
    games = [each.game for each in positions[:count]]
    return scored_answers(loaded, games, partial(_grade, loaded, positions), progress)


def _grade(
    agent: Agent, positions: Sequence[GradedPosition], actions: list[int], usage: Counter[str]
) -> Grade:
    """`actions` are for the first positions. The weights average 1 over all of them."""
    losses, weights = [each.losses for each in positions], np.array([p.weight for p in positions])
    ends = weights * [[pick(each.values()) for each in losses] for pick in (min, max)]
    asked = [*zip(positions, losses, actions, strict=False)]
    lost = np.array([p.weight * loss.get(action, max(loss.values())) for p, loss, action in asked])
    kinds = np.array(
        [
            ILLEGAL if action not in loss else kind_of(action, p.best) if action != p.best else ""
            for p, loss, action in asked
        ]
    )

    def mean(values: Array, part: Any = slice(None)) -> dict[str, float]:
        scale, (lowest, highest) = weights[part].mean(), ends[:, part]
        found = estimate(values / scale, lowest.min() / scale, highest.max() / scale)
        return {key: float(value) for key, value in found._asdict().items()}

    def by(labels: Sequence[object], names: Sequence[object]) -> dict[str, Any]:
        parts = {str(name): np.array(labels) == name for name in names}
        return {
            name: {"positions": len(own)} | mean(own, part)
            for name, part in parts.items()
            if len(own := lost[part[: len(lost)]])
        }

    result = {
        **stamp("grade", GRADE_VERSION),
        "agent": agent.name,
        "set": HELD_OUT,
        "judge": JUDGE,
        "package_version": __version__,
        "sees_hidden_cards": agent.sees_hidden_cards,
        "positions": len(actions),
        "loss": mean(lost),
        "by_phase": by([each.phase for each in positions], PHASES),
        "by_players": by([each.game.rules.players for each in positions], PLAYERS),
        "by_mistake": {
            kind: {"moves": int((kinds == kind).sum())} | mean(lost * (kinds == kind))
            for kind in (LAID, HELD, WRONG_ROW, ILLEGAL)
            if kind != ILLEGAL or ILLEGAL in kinds
        },
        "illegal_rate": float(np.mean(kinds == ILLEGAL)),
        "cut_off": usage["cut_off"],
        "tokens": tokens_in(usage),
        "losses": (lost / weights.mean()).round(6).tolist(),
    }
    return cast(Grade, result)
