"""`expert`: search on top of `pretrained-v1`, over worlds drawn from its beliefs.

Each promising move is tried in the same worlds: the network plays on, and its judge rates where
that leads. The choice is by logit plus a multiple of that rating, so it takes clear evidence to
overrule the network.
"""

import math
from typing import Any, Self

import numpy as np

from elfer_env.agents.search.base import KNOWN, TRIAL, WORLD, SearchAgent, Verdict
from elfer_env.agents.search.compiled import finish_turn, win_prob
from elfer_env.agents.search.worlds import Chain, next_world, start_chain
from elfer_env.core.arrays import Array, Bytes, Floats, Ints, State
from elfer_env.core.common.families import family_of
from elfer_env.core.compiled.jit import inlined, jit, jit_allocating
from elfer_env.core.rng import generator
from elfer_env.core.rows import engine
from elfer_env.core.rows.family import ROWS
from elfer_env.core.rows.observation import PILE_SIZE
from elfer_env.core.rows.resampling import Plan, Position, draw_world, resample
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, quoted
from elfer_env.networks.compiled.reader import Fused, InferenceBuffers, believe
from elfer_env.networks.judge_features import STYLE
from elfer_env.networks.reader import PRETRAINED_GAMES
from elfer_env.solver.endgame import solve_within

#: The logits that a whole win is worth. The network's own scale is 500.
_TRUST = 1000.0
#: A move is tried only if it is this near to the likeliest, in logits.
_NEAR, _MOST_MOVES = 30.0, 4
#: A rollout is judged this often, with that many of the seat's own turns in between.
_LOOKS, _TURNS = 3, 2
#: After every so many worlds, a move that is behind by this many standard errors is dropped.
_BLOCK, _DOUBT = 12, 0.5
#: The exact solver gets a few milliseconds.
_ENDGAME_POSITIONS = 2**14


@jit
def _rate(buffers: InferenceBuffers, game: State, action: int) -> float:
    """Seat 0's chance of a win. An early look has less luck in it, a late one less error."""
    engine.apply(game, action)
    finish_turn(buffers, game, 0)
    total = win_prob(buffers, game, 0, STYLE.itself)
    for _ in range(_LOOKS - 1):
        turns = _TURNS
        while turns and not game.over:
            seat = game.player + 0
            had_choice = finish_turn(buffers, game, seat)
            turns -= had_choice and seat == 0  # the judge knows the ends of such turns alone
        total += win_prob(buffers, game, 0, STYLE.itself)
    return total / _LOOKS


@inlined
def _evidence(total: float, squares: float, worlds: int) -> tuple[float, float]:
    """A mean gain and its standard error, which a few worlds cannot show to be small."""
    mean = total / worlds
    return mean, math.sqrt(max(squares - total * mean, 0) + 0.25 / worlds) / worlds


@jit_allocating
def _search(
    buffers: InferenceBuffers,
    games: Array,
    plan: Plan,
    chain: Chain,
    rng: Array,
    moves: Ints,
    logits: Floats,
    budget: int,
) -> Verdict:
    """`moves` begin with the likeliest, over which the others' gains are counted."""
    games[WORLD] = games[KNOWN]
    draw_world(games[WORLD], plan, rng)
    start_chain(chain, games[WORLD], rng)
    gains, squares, is_open = np.zeros(len(moves)), np.zeros(len(moves)), np.ones(len(moves))
    worlds, still_open, first, firsts = 0, len(moves), 0.0, 0.0
    while worlds == 0 or 1 < still_open <= budget:
        games[WORLD] = games[KNOWN]
        next_world(chain, games[WORLD], rng)
        worlds, budget = worlds + 1, budget - still_open
        for index, action in enumerate(moves):
            if not is_open[index]:
                continue
            games[TRIAL] = games[WORLD]
            rating = _rate(buffers, games[TRIAL], action)
            if index == 0:
                first, firsts = rating, firsts + rating
                continue
            gains[index] += rating - first
            squares[index] += (rating - first) ** 2
            gain, error = _evidence(gains[index], squares[index], worlds)
            hope = logits[action] - logits[moves[0]] + _TRUST * (gain + _DOUBT * error)
            if worlds % _BLOCK == 0 and hope < 0:
                is_open[index], still_open = 0, still_open - 1
    best, best_score = 0, 0.0
    for index, action in enumerate(moves):
        gain, error = _evidence(gains[index], squares[index], worlds)
        score = logits[action] - logits[moves[0]] + _TRUST * (gain - error)
        if is_open[index] and score > best_score:
            best, best_score = index, score
    return moves[best], (firsts + gains[best]) / worlds


def _is_for_the_network(observations: Bytes) -> bool:
    """The judge rates no guess, and no pair's chances, so there the network plays alone."""
    return family_of(np.asarray(observations)) not in (ROWS, None)


class ExpertAgent(SearchAgent):
    """Search on top of pretrained-v1, over the worlds that the others' moves make likely."""

    name = "expert"
    variants = PRETRAINED_GAMES
    #: Rollouts for a decision, over all its moves.
    budget = 256

    def __init__(
        self, seed: int | None = None, budget: int | None = None, beliefs: bool = True
    ) -> None:
        from elfer_env.agents.pretrained import PretrainedAgent  # late: it needs pydantic

        if not isinstance(beliefs, bool):
            raise ElferError(f"beliefs must be True or False, not {quoted(beliefs)}")
        self._network, self.beliefs = PretrainedAgent("pretrained-v1"), beliefs
        super().__init__(seed, budget)
        self.name += "" if beliefs else " without beliefs"

    @classmethod
    def named(
        cls, text: str | None, seed: int | None, budget: int | None = None, beliefs: bool = True
    ) -> Self:
        return cls(seed, super().named(text, seed, budget).budget, beliefs)

    def seed(self, seed: int | None) -> None:
        super().seed(seed)
        self._network.seed(int(generator(seed, "guesses")[0]))

    def check_rules(self, rules: Rules) -> None:
        self._network.check_rules(rules)

    def _act_batch(self, observations: Bytes, action_masks: Bytes) -> Ints:
        if _is_for_the_network(observations):
            return self._network.act_batch(observations, action_masks)
        return super()._act_batch(observations, action_masks)

    def action_probs(self, observations: Bytes, action_masks: Bytes) -> Array | None:
        is_known = _is_for_the_network(observations)
        return self._network.action_probs(observations, action_masks) if is_known else None

    def win_probs(self, observations: Bytes, action_masks: Bytes) -> Any:
        if _is_for_the_network(observations):
            return None
        return super().win_probs(observations, action_masks)

    def _decide(self, seen: Bytes, mask: Bytes) -> Verdict:
        position, legal = self._position(seen, mask), np.flatnonzero(mask)
        logits = self._network.forward(seen[None])[0][0]
        ranked = legal[np.argsort(-logits[legal], kind="stable")]
        if position.rules.players == 2 and not seen[PILE_SIZE]:
            exact = solve_within(resample(seen, seed=0)[0], _ENDGAME_POSITIONS)
            if exact:
                action = max(ranked.tolist(), key=exact.__getitem__)
                return action, (1 + exact[action]) / 2
        moves = ranked[logits[ranked] > logits[ranked[0]] - _NEAR][:_MOST_MOVES]
        if len(moves) == 1:
            probs = self._network.win_probs(seen[None], mask[None])
            assert probs is not None
            return moves[0], probs[0]
        return self._searched(position, seen, moves, logits)

    def _searched(self, position: Position, seen: Bytes, moves: Ints, logits: Floats) -> Verdict:
        fused, plan = self._network.weights_for(position.rules).fused, position.plans[0]
        assert isinstance(fused, Fused)
        buffers, chain = fused.buffers(), Chain.blind(int(plan.room.sum()))
        if self.beliefs:
            believe(buffers, seen, chain.weights)
        games = position.rules.family.states(position.games.tobytes() * 3)
        return _search(buffers, games, plan, chain, self._rng, moves, logits, self.budget)
