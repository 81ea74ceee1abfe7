"""Fixed positions, in which a network's outputs are noted. Stored runs depend on every line."""

import functools

import numpy as np

from elfer_env.core.arrays import Bytes, Observation
from elfer_env.core.match import Match
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules

_DECISIONS, _ROUNDS = 1000, 2


@functools.lru_cache(64)
def _decisions(rules: Rules) -> list[Observation]:
    """Matches with arbitrary moves, from a seed that nobody types. Each shows one seat."""
    found: list[Observation] = []
    for number in range(_DECISIONS):
        match = Match(rules, _ROUNDS, derive(number, "probe"))
        seat, move = number % rules.players, 0
        while not match.is_over:
            game = match.next_round() if match.game.is_over else match.game
            legal = game.legal_actions()
            if game.current_player == seat and len(legal) > 1:
                found.append(game.observe(seat))
            game.apply(legal[derive(number, move) % len(legal)])
            move += 1
        if len(found) >= _DECISIONS:
            break
    return found


def some_positions(rules: Rules, count: int) -> tuple[Bytes, Bytes]:
    """Observations and masks from all parts of a round."""
    decisions = _decisions(rules)
    chosen = [decisions[place * len(decisions) // count] for place in range(count)]
    seen, masks = (np.array([d[key] for d in chosen]) for key in ("observation", "action_mask"))
    return seen, masks
