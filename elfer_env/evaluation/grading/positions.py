"""Graded positions: decisions that good players disagree on, with the value of each action."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elfer_env.agents.base import Agent
from elfer_env.agents.lineup import Lineup
from elfer_env.agents.loading.registry import load_agent
from elfer_env.agents.populations import population
from elfer_env.core.game import Game
from elfer_env.core.rng import derive
from elfer_env.core.rules import Rules
from elfer_env.errors import whole_number
from elfer_env.evaluation.grading.moves import best_action
from elfer_env.evaluation.grading.values import values_of
from elfer_env.files import read_stamped

HELD_OUT = "elfer-positions-1"
#: From benchmarks/grading.py: for each deal, the actions up to its position and then the grades.
HELD_OUT_FILE = Path(__file__).with_name(f"{HELD_OUT}.json")
PLAYERS = (2, 3, 4)
PHASES = ("opening", "middle game", "endgame")
MAX_POSITIONS = 10_000_000

#: A decision is looked at if the first disagrees with one of the others.
STRONG = "pretrained-v0"
CAREFUL = ("regular-miser", "regular-planner", "regular-bully", "regular-rival")
#: Each step has worlds of its own, so that no luck in one step flatters a move in the next.
_WORLDS_TO_KEEP, _WORLDS_TO_CHOOSE, WORLDS_TO_SCORE = 64, 128, 256
#: It is graded if their two moves differ by this much, and kept if its spread bears that out.
_LEAST_GAP, _LEAST_SPREAD = 1 / 16, 0.04
#: A position with a larger spread counts for less.
_FULL_WEIGHT = 0.1


class GradedPosition(NamedTuple):
    """A decision in `classic`, as `graded_positions` yields it."""

    #: Which of its seed's deals it is from.
    number: int
    #: Up to the decision. It shows all cards, so give an agent `game.observe(game.current_player)`.
    game: Game
    #: Each legal action's chance to win.
    values: dict[int, float]
    #: The best action, and how far the worst is behind it. Both are from other worlds.
    best: int
    spread: float

    @property
    def losses(self) -> dict[int, float]:
        """Each legal action's value below that of the best. Noise makes some of them negative."""
        return {action: self.values[self.best] - value for action, value in self.values.items()}

    @property
    def weight(self) -> float:
        """Less than 1 for a large spread, so that a few such positions do not settle a mean."""
        return _FULL_WEIGHT / max(self.spread, _FULL_WEIGHT)

    @property
    def phase(self) -> str:
        """`opening`, `middle game` or `endgame`, by the thirds of the deck that are laid."""
        return PHASES[len(PHASES) * len(self.game.table) // len(self.game.rules.deck)]


def _dealt(seed: int, number: int, held_out: bool) -> Game:
    return Game(Rules(PLAYERS[number % len(PLAYERS)]), seed, number=number, held_out=held_out)


def position_in(seed: int, number: int, held_out: bool = False) -> GradedPosition | None:
    """At most one from a deal, so that the positions are independent."""
    game, key = _dealt(seed, number, held_out), derive(seed, "positions", number, held_out)
    rng = np.random.default_rng(key)
    names = (*population("regulars"), STRONG)
    agents: dict[str, Agent] = {name: load_agent(name, derive(key, name)) for name in names}
    lineup = Lineup([*agents.values()], rng.integers(len(names), size=(1, game.rules.players)))
    while not game.is_over:
        game.apply(lineup.ask(game))
    decisions = [each for each in [*game.positions()][:-1] if each.forced_action is None]
    for place in rng.permutation(len(decisions)).tolist():
        position, seeds = decisions[place], (derive(key, place, step) for step in range(3))
        seen = position.observe(position.current_player)
        one, other = (agents[name].act(seen) for name in (STRONG, rng.choice(CAREFUL)))
        if one == other:
            continue
        gap, _ = values_of(seen, _WORLDS_TO_KEEP, next(seeds), only=(one, other)).gain(one, other)
        if abs(gap) >= _LEAST_GAP:
            choosing = values_of(seen, _WORLDS_TO_CHOOSE, next(seeds))
            best = best_action(choosing, seen)
            spread = float(choosing.values[best] - np.nanmin(choosing.values))
            if spread < _LEAST_SPREAD:
                return None
            scores = values_of(seen, WORLDS_TO_SCORE, next(seeds)).values
            values = {action: float(scores[action]) for action in position.legal_actions()}
            return GradedPosition(number, position, values, best, spread)
    return None


@functools.cache
def held_out_positions() -> list[GradedPosition]:
    stored, positions = read_stamped(HELD_OUT_FILE, "position-set", 1), []
    for number, actions, best, spread, wins in stored["positions"]:
        game = _dealt(stored["seed"], number, held_out=True)
        for action in bytes.fromhex(actions):
            game.apply(action)
        pairs = zip(game.legal_actions(), wins, strict=True)
        values = {action: won / WORLDS_TO_SCORE for action, won in pairs}
        positions.append(GradedPosition(number, game, values, best, spread / WORLDS_TO_SCORE))
    return positions


def graded_positions(
    count: int | None = None, seed: int = 0, *, held_out: bool = False
) -> Iterator[GradedPosition]:
    """Find decisions that matter, with two to four players, and grade each of their actions.

    Args:
        count: How many. By default fresh ones never end, and the held-out set is given whole.
        seed: Another seed gives other fresh positions. None of them has a held-out deal.
        held_out: Give the fixed set `elfer-positions-1` instead.
    """
    count = None if count is None else whole_number("count", count, 1, MAX_POSITIONS)
    if held_out:  # copies, so that nobody's `apply` changes the set
        return (
            each._replace(game=each.game.clone(), values=dict(each.values))
            for each in held_out_positions()[:count]
        )
    fresh = map(functools.partial(position_in, whole_number("seed", seed)), itertools.count())
    return itertools.islice(filter(None, fresh), count)
