"""Fixed positions, by whose answers an agent is recognised. Stored runs depend on every line."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from elfer_env.agents.errors import FAILURES
from elfer_env.agents.generators import Generators
from elfer_env.core.arrays import Bytes, Ints
from elfer_env.core.illegal import as_actions
from elfer_env.core.match import Match
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules
from elfer_env.core.seat_log import SeatLog
from elfer_env.global_rng import global_generators

_DECISIONS, _ROUNDS = 1000, 2

#: One seat's decisions in one match, each as an agent is given it.
_Decisions = list[dict[str, Any]]


@functools.lru_cache(64)
def _played(rules: Rules, with_moves: bool = False) -> list[_Decisions]:
    """Matches with arbitrary moves, from a seed that nobody types. Each shows one seat."""
    found: list[_Decisions] = []
    for number in range(_DECISIONS):
        match, seat = Match(rules, _ROUNDS, derive(number, "probe")), number % rules.players
        log, decisions = SeatLog(seat, _ROUNDS), []
        for move in itertools.count():
            if (game := match.game).is_over:
                if match.is_over:
                    break
                if with_moves:
                    log.watch(game)
                game = match.next_round()
            legal = game.legal_actions()
            if game.current_player == seat and len(legal) > 1:
                decisions.append({**game.observe(seat), "moves": with_moves and log.tell(game)})
            game.apply(legal[derive(number, move) % len(legal)])
        found += filter(None, [decisions])
        if sum(map(len, found)) >= _DECISIONS:
            break
    return found


def _batch(decisions: Sequence[dict[str, Any]]) -> tuple[Bytes, Bytes]:
    seen, masks = (np.array([d[key] for d in decisions]) for key in ("observation", "action_mask"))
    return seen, masks


def some_positions(rules: Rules, count: int) -> tuple[Bytes, Bytes]:
    """Observations and masks from all parts of a round."""
    decisions = [*itertools.chain(*_played(rules))]
    return _batch([decisions[place * len(decisions) // count] for place in range(count)])


def choices(agent: Any, rules: Rules, seed: int = 0) -> Ints | None:
    """About a thousand moves of an agent, legal or not, or None if it raises an exception.

    Its own generators stay as they were.
    """
    seats, actions = _played(rules, getattr(agent, "wants_moves", False)), [np.zeros(0, np.int64)]
    with global_generators(seed):
        try:
            lent, has_memory = Generators(agent, seed).lent, hasattr(agent, "step_batch")
            memories = [lent(agent.initial_memory) if has_memory else None for _ in seats]
            for step in range(max(map(len, seats), default=0)):
                rows = [row for row, seat in enumerate(seats) if step < len(seat)]
                batch = _batch(decisions := [seats[row][step] for row in rows])
                if has_memory:
                    told = {"moves": [d["moves"] for d in decisions]} if agent.wants_moves else {}
                    own = [memories[row] for row in rows]
                    chosen, after = lent(agent.step_batch, *batch, own, **told)
                    for row, memory in zip(rows, after, strict=True):
                        memories[row] = memory
                else:
                    chosen = lent(agent.act_batch, *batch)
                actions.append(as_actions(chosen, len(rows)))
        except FAILURES:  # real play will report that, with its game
            return None
    return np.concatenate(actions)


def steady_choices(agent: Any, rules: Rules, other_seed: int = 0) -> Ints | None:
    """The `choices` of an agent that is quick to ask, and repeats them with that seed."""
    if agent.is_slow or (first := choices(agent, rules)) is None:
        return None
    again = choices(agent, rules, other_seed)
    return first if again is not None and np.array_equal(first, again) else None
