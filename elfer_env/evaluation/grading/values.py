"""Each legal action's chance to win, from what its seat sees."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elfer_env.agents.loading.registry import AgentLike, load_agent
from elfer_env.agents.search.rollout import rollout
from elfer_env.agents.solved import BestGuessAgent
from elfer_env.core.arrays import Array, Bytes, Ints
from elfer_env.core.common.families import family_of
from elfer_env.core.common.family import Family
from elfer_env.core.common.layout import as_bytes, as_masks
from elfer_env.core.game import Game
from elfer_env.core.outcome import win_shares
from elfer_env.core.partners.family import PARTNERS
from elfer_env.core.ratefix.family import RATEFIX
from elfer_env.core.rng import checked_seed
from elfer_env.core.rows.resampling import resample_batch
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, whole_number
from elfer_env.solver.endgame import MAX_ENDGAME_POSITIONS, solve_within

#: Plays on after the action. `elfer-positions-1` was graded by it.
JUDGE = "pretrained-v1"
WORLDS, MAX_WORLDS = 128, 16_384


@dataclass(frozen=True)
class ActionValues:
    """The result of `action_values`."""

    #: [action]: the chance to win after it, or NaN if it is illegal.
    values: Array
    #: [action]: the standard error of that chance, which is 0 if it is exact.
    errors: Array
    #: Whether the values were computed, and not sampled.
    exact: bool
    #: The legal actions, and [legal action, world, seat] the shares of the win. Seat 0 is the
    #: observer. Exact values have one world.
    actions: Ints = field(repr=False)
    wins: Array = field(repr=False)

    def gain(self, action: int, over: int, seat: int = 0) -> tuple[float, float]:
        """Compare two legal actions. They share their worlds, so much of the luck cancels out.

        Args:
            seat: Whose chance to win, counted from the observer.

        Returns:
            How much higher that chance is after `action`, and the standard error of the difference.

        Raises:
            ElferError: If one of them is illegal, or there is no such seat.
        """
        if not {action, over} <= {*self.actions.tolist()}:
            raise ElferError(f"the legal actions are {self.actions.tolist()}")
        seat = whole_number("seat", seat, 0, self.wins.shape[2] - 1)
        one, other = self.wins[np.searchsorted(self.actions, [action, over]), :, seat]
        is_sure = self.exact or action == over
        return float(np.mean(one - other)), 0.0 if is_sure else _error(one - other, -1)


def _error(samples: Array, lowest: float) -> float:
    """With one more sample at each extreme, so that a few equal ones do not look certain."""
    return float(np.append(samples, [lowest, 1]).std() / len(samples) ** 0.5)


def _values(actions: Ints, wins: Array, size: int, exact: bool) -> ActionValues:
    values, errors = np.full((2, size), np.nan)
    values[actions] = wins[:, :, 0].mean(axis=1)
    errors[actions] = [0 if exact else _error(each, 0) for each in wins[:, :, 0]]
    return ActionValues(values, errors, exact, actions, wins)


@functools.cache
def _shares(tricks: tuple[int, ...], left: int) -> Array:
    """[seat]: of the win, if each trick that is `left` goes to every seat equally often."""
    if not left:
        return win_shares(Rules(len(tricks), "ratefix"), -np.array(tricks))
    return np.asarray(_shares_by_taker(tricks, left).mean(axis=0))


def _shares_by_taker(tricks: Sequence[int], left: int) -> Array:
    """[taker of this trick, seat]. Sorted, most scores are the same to the cache."""
    shares = np.empty((len(tricks), len(tricks)))
    for taker, after in enumerate(tricks + np.eye(len(tricks), dtype=np.int64)):
        order = np.argsort(after)
        shares[taker, order] = _shares(tuple((after[order] - after.min()).tolist()), left - 1)
    return shares


def _guess_values(seen: Bytes) -> ActionValues:
    """The judge guesses alike in every seat and at every score, so later tricks are even odds."""
    parts = RATEFIX.observation.split(seen)
    players, left = int(parts["players"]), int(parts["tricks_left"])
    if not left:
        raise _no_move()
    actions = np.array(RATEFIX.actions(players))
    mask = np.isin(np.arange(actions[-1] + 1), actions).astype(np.int8)
    takes = BestGuessAgent(load_agent(JUDGE, 0)).trick_probs(seen[None], mask[None])[0, actions]
    takers = np.column_stack([takes, *[(1 - takes) / (players - 1)] * (players - 1)])
    wins = takers @ _shares_by_taker((parts["won"][:players] // players).tolist(), left)
    return _values(actions, wins[:, None], len(mask), exact=True)


def check_gradable(family: Family) -> None:
    if family is PARTNERS:
        raise ElferError(
            "moves in partners cannot be graded: their worth depends on what a pair means by its "
            "calls, which the judge does not know"
        )


def _no_move() -> ElferError:
    return ElferError("this seat has no move: it is off turn, or the round is over")


def action_values(
    observation: Mapping[str, Any] | Bytes,
    worlds: int = WORLDS,
    seed: int | None = 0,
    *,
    judge: AgentLike = JUDGE,
) -> ActionValues:
    """Estimate each legal action's chance to win the round, from one seat's view alone.

    It draws worlds that agree with the observation, and in each the judge plays on after each
    action. Two-player endgames with an empty pile are solved instead, and so is `ratefix`.

    Args:
        observation: In `v0`: the array, or the dict that holds it.
        worlds: How many worlds, up to 16,384. Four times as many halve the errors.
        seed: Fixes the worlds and the judge's random choices.
        judge: The agent that plays on in every seat. `ratefix` takes no other.

    Raises:
        ElferError: If the seat has no move to make, or an argument is not valid.
    """
    worlds = whole_number("worlds", worlds, 1, MAX_WORLDS)
    return values_of(observation, worlds, checked_seed(seed), judge)


def values_of(
    observation: Any, worlds: int, seed: int, judge: AgentLike = JUDGE, only: Sequence[int] = ()
) -> ActionValues:
    """With `only`, no other actions are rolled out."""
    if isinstance(observation, Game):
        raise ElferError("expected an observation, such as game.observe(game.current_player)")
    given = observation if isinstance(observation, Mapping) else {"observation": observation}
    seen = as_bytes("an observation", given.get("observation", ()))
    if (family := family_of(seen[None])) is None:
        raise ElferError(f"expected one observation in v0, not the shape {seen.shape}")
    if not as_masks(given.get("action_mask", [1])).any():
        raise _no_move()
    if family is RATEFIX:
        if judge != JUDGE:
            raise ElferError(f"in ratefix the judge is always {JUDGE}")
        return _guess_values(family.observation.checked(seen[None])[0])
    check_gradable(family)
    drawn = resample_batch(seen[None], worlds, seed=seed)
    (game,) = drawn[0].to_games()
    if game.is_over or game.current_player:
        raise _no_move()
    rules, is_open = game.rules, game.rules.players == 2 and not game.pile
    if is_open and (solved := solve_within(game, MAX_ENDGAME_POSITIONS)):
        wins = np.array([[[value > 0, value < 0]] for value in solved.values()], np.float64)
        return _values(np.array([*solved]), wins, rules.actions, exact=True)
    actions = np.unique(only or game.legal_actions())
    copies = drawn[np.tile(np.arange(worlds), len(actions))]
    rewards = rollout(copies, judge, first_actions=actions.repeat(worlds), seed=seed)
    wins = (rewards > 0).astype(np.float64).reshape(len(actions), worlds, -1)
    return _values(actions, wins, rules.actions, exact=False)
