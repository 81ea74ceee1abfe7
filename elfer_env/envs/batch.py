"""Many games at once, every seat, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elfer_env.core.arrays import Array, Bytes, Floats, Ints, State
from elfer_env.core.common import rounds
from elfer_env.core.common.state import NOBODY
from elfer_env.core.compiled.jit import jit
from elfer_env.core.compiled.threads import in_parts
from elfer_env.core.encoding import Compact, Encoder
from elfer_env.core.game_array import GameArray
from elfer_env.core.illegal import IllegalPolicy, as_actions
from elfer_env.core.rng import checked_seed, deal_key
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, NotResetError, choice, whole_number
from elfer_env.options import Encoding, IllegalInEnv, Reward


class Step(NamedTuple):
    """The batch after a step. Where `done` is set, the position is already the next game's."""

    #: [game, size]: what the seat to move sees.
    observation: Bytes
    #: [game, action]
    action_mask: Bytes
    #: [game]: the seat to move.
    player: Ints
    #: [game, seat]: the rewards of the round that has just ended, otherwise zero.
    rewards: Floats
    #: [game]
    done: Array
    #: [game]: whether an illegal action ended the round.
    forfeited: Array
    #: [game]: which of the seed's deals is being played.
    game_number: Ints


class _Settings(NamedTuple):
    key: int
    num_envs: int
    skip_forced: bool
    for_points: bool


@jit
def _deal_live(game: State, number: int, settings: _Settings) -> None:
    while True:
        rounds.deal(game, settings.key, number, NOBODY)
        if settings.skip_forced:
            rounds.play_forced(game)
        if not game.over:
            return
        number += settings.num_envs


@jit
def _advance(
    games: Array, actions: Ints, settings: _Settings, out: Step, start: int, stop: int
) -> None:
    """Step, or with no actions reset, the games from `start` to `stop`, in one pass over memory."""
    for i in range(start, stop):
        game = games[i]
        out.done[i] = out.forfeited[i] = False
        for seat in range(out.rewards.shape[1]):
            out.rewards[i, seat] = 0
        if len(actions) == 0:
            _deal_live(game, game.number + settings.num_envs, settings)
        else:
            rounds.apply_or_forfeit(game, actions[i])
            if settings.skip_forced:
                rounds.play_forced(game)
        if game.over:
            out.done[i], out.forfeited[i] = True, game.forfeited != NOBODY
            rounds.write_rewards(game, settings.for_points, out.rewards[i])
            _deal_live(game, game.number + settings.num_envs, settings)
        out.player[i], out.game_number[i] = game.player, game.number
        rounds.look(game, out.player[i], out.observation[i], out.action_mask[i])


class BatchEnv:
    """Plays many games side by side, and deals again as each one ends.

    Slot `i` plays the seed's games `i`, `i + num_envs`, `i + 2 * num_envs`, and so on.

    Args:
        rules: One `Rules`, or a list of row games that the slots take in turn.
        num_envs: The number of games.
        seed: Fixes the deals.
        reward: `win` pays +1 to the winner, and the others share -1. `points` pays minus the
            penalty over 100.
        encoding: `v0`, or `compact`: short float observations and few actions, for stock networks.
        illegal: `raise` leaves every game as it was. `forfeit` ends the offender's round.
            `substitute` plays a legal action instead, and flags the game in `substituted`.
        skip_forced: Play every move that is the only legal one. A deal that offers nobody a choice
            is passed over.
        threads: More than one pays from some ten thousand games up. The results are the same.

    Raises:
        ElferError: If an argument is not valid.
    """

    def __init__(
        self,
        rules: Rules | Sequence[Rules],
        num_envs: int = 1024,
        seed: int | None = None,
        *,
        reward: Reward = "win",
        illegal: IllegalInEnv = "raise",
        skip_forced: bool = False,
        encoding: Encoding = "v0",
        threads: int = 1,
    ) -> None:
        self.rules = rules
        self.threads = whole_number("threads", threads, 1, 256)
        self._illegal = IllegalPolicy(illegal)
        for_points = choice("reward", reward, rounds.REWARDS) == "points"
        # Without a seed, one is drawn at the first reset, so that copies made before it differ.
        self._first_seed = seed if seed is None else checked_seed(seed)
        self._games = GameArray(rules if isinstance(rules, Sequence) else [rules], num_envs)
        if skip_forced:
            self._games.check_for_choices()
        self.num_envs = count = len(self._games.rows)
        self._settings = _Settings(0, count, bool(skip_forced), for_points)
        #: [game]: whether the last step replaced an illegal action.
        self.substituted: Array = np.broadcast_to(False, count)
        self._is_dealt, self._encoder = False, Encoder(encoding, self._games.rules)
        self._compact: Compact | None = None
        self._arrays: tuple[tuple[Any, Any], ...] = (
            ((count, self._encoder.size), self._encoder.observation_space().dtype),
            ((count, self._encoder.actions), np.int8),
            ((count,), np.int64),
            ((count, self._games.seats), np.float32),
            ((count,), np.bool_),
            ((count,), np.bool_),
            ((count,), np.int64),
        )

    def reset(self, seed: int | None = None) -> Step:
        """Deal the first games of `seed`, or without one each slot's next. Returns the `Step`."""
        if seed is not None or not self._is_dealt:
            key = deal_key(checked_seed(self._first_seed if seed is None else seed))
            self._settings = self._settings._replace(key=key)
            self._games.rewind()
        self._is_dealt, self.substituted = True, np.broadcast_to(False, self.num_envs)
        return self._run(np.empty(0, np.int64), None)

    def step(self, actions: Any, *, out: Step | None = None) -> Step:
        """Play one action in every game.

        Args:
            actions: [game]: for the seat that is to move.
            out: An earlier `Step` to write over, which saves time. By default the arrays are new.

        Returns:
            The positions that follow, and the rewards of the rounds that have ended.

        Raises:
            IllegalActionError: If an action is illegal and `illegal` is `raise`. No game has then
                changed.
        """
        self._check_dealt()
        actions = as_actions(actions, self.num_envs, self._illegal.substitutes)
        if self._compact is not None:
            actions = self._compact.plain(actions)
        replaced = self._games.admit(self._games.rows, actions, self._illegal)
        if self._illegal.substitutes:
            self.substituted = replaced
        return self._run(actions, out)

    def state(self, games: Any = None) -> Bytes:
        """The full state [game, size] of all games, or of those in `games`. Not for policies."""
        self._check_dealt()
        rows = self._games.rows
        return self._games.state(rows if games is None else np.atleast_1d(rows[games]).copy())

    def _check_dealt(self) -> None:
        if not self._is_dealt:
            raise NotResetError

    def _run(self, actions: Ints, out: Step | None) -> Step:
        if out is None:
            out = Step._make(np.empty(*each) for each in self._arrays)
        elif not isinstance(out, Step) or not all(
            isinstance(array, np.ndarray)
            and array.flags.carray
            and (array.shape, array.dtype) == each
            for array, each in zip(out, self._arrays, strict=True)
        ):
            raise ElferError("out must be a Step that this BatchEnv returned")
        games, plain = self._games, out
        if self._encoder.is_compact:
            seen = np.empty((self.num_envs, games.observation_size), np.int8)
            masks = np.empty((self.num_envs, games.actions), np.int8)
            plain = out._replace(observation=seen, action_mask=masks)

        def advance(_: int, start: int, stop: int) -> None:
            _advance(games.states, actions, self._settings, plain, start, stop)

        in_parts(advance, self.num_envs, self.threads)
        if plain is not out:
            out.observation[:], out.action_mask[:], self._compact = self._encoder.shown(*plain[:2])
        return out
