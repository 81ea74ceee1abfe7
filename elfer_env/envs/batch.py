"""Many games at once, every seat, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elfer_env.core import outcome
from elfer_env.core.arrays import Array, Bytes, Floats, Ints, State
from elfer_env.core.common import rounds
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.common.state import NOBODY
from elfer_env.core.compiled.intrinsics import prefetch
from elfer_env.core.compiled.jit import jit
from elfer_env.core.compiled.threads import in_parts
from elfer_env.core.encoding import Compact, Encoder, look_compact
from elfer_env.core.game_array import GameArray
from elfer_env.core.illegal import IllegalPolicy, as_actions
from elfer_env.core.matches import Matches, MatchOptions
from elfer_env.core.positions import Positions
from elfer_env.core.rng import checked_seed, deal_key
from elfer_env.core.rules import Rules
from elfer_env.envs.stepping import INTERRUPTED
from elfer_env.errors import ElferError, NotResetError, choice, whole_number
from elfer_env.options import Encoding, IllegalInEnv, Reward


class Step(NamedTuple):
    """The batch after a step.

    Where `done` is set, the position is already the next game's, unless `autoreset` is off.
    """

    #: [game, size]: what the seat to move sees.
    observation: Bytes
    #: [game, action]
    action_mask: Bytes
    #: [game]: the seat to move, or -1 in a finished game that stands still.
    player: Ints
    #: [game, seat]: the rewards of the episode that has just ended, otherwise zero.
    rewards: Floats
    #: [game]: whether the episode is over.
    done: Array
    #: [game]: whether an illegal action ended the round.
    forfeited: Array
    #: [game]: which of the seed's deals is being played.
    game_number: Ints


_RESET, _STEP, _SHOW = range(3)
_NO_ACTIONS = np.empty(0, np.int64)
_NO_OBSERVATIONS = np.empty((0, 0), np.int8)


class _Settings(NamedTuple):
    key: int
    num_envs: int
    skip_forced: bool
    for_points: bool
    autoreset: bool = True


@jit
def _deal_live(game: State, number: int, settings: _Settings) -> None:
    rounds.deal(game, settings.key, number, NOBODY)
    if settings.skip_forced:
        rounds.play_forced(game)
        if game.over:  # nobody had a choice, and yet the episode needs a step
            rounds.deal(game, settings.key, number, NOBODY)


@jit
def _advance(
    games: Array, task: int, actions: Ints, settings: _Settings, out: Step, start: int, stop: int
) -> None:
    """Do the task in the games from `start` to `stop` and show them, in one pass over memory."""
    for i in range(start, stop):
        game = games[i]
        prefetch(games, i + 2, games.itemsize)
        if len(out.observation):
            prefetch(out.observation, i + 1, out.observation.shape[1])
        was_paid = task == _STEP and game.over
        for seat in range(out.rewards.shape[1]):
            out.rewards[i, seat] = 0
        if task == _RESET:
            _deal_live(game, game.number + settings.num_envs, settings)
        elif task == _STEP and not game.over:
            rounds.apply_or_forfeit(game, actions[i])
            if settings.skip_forced:
                rounds.play_forced(game)
        out.done[i], out.forfeited[i] = game.over, game.forfeited != NOBODY
        if game.over and not was_paid:
            outcome.write_rewards(game, settings.for_points, out.rewards[i])
            if settings.autoreset:
                _deal_live(game, game.number + settings.num_envs, settings)
        out.player[i], out.game_number[i] = NOBODY if game.over else game.player, game.number
        if len(out.observation):
            rounds.look(game, game.player + 0, out.observation[i], out.action_mask[i])


class BatchEnv:
    """Plays many games side by side, and deals again as each one ends.

    Slot `i` plays the seed's games, or matches, `i`, `i + num_envs`, `i + 2 * num_envs`, and so on.

    Args:
        rules: One `Rules`, or a list of row games that the slots take in turn.
        seed: Fixes the deals.
        reward: `win` pays +1 to the winner, and the others share -1. `points` pays minus the
            penalty over 100.
        encoding: `v0`, or `compact`: short float observations and few actions, for stock networks.
        illegal: `raise` leaves every game as it was. `forfeit` ends the offender's round.
            `substitute` plays a legal action instead, and flags the game in `substituted`.
        skip_forced: Play every move that is the only legal one. An episode that offers nobody a
            choice asks for its first move, and then ends.
        threads: More than one pays from some ten thousand games up. The results are the same.
        autoreset: If False, a finished game stands still until `reset` or `load`. It stays `done`,
            its `player` is -1, its mask is all zero, and its action is ignored.
        rounds: Make each episode a match of this many rounds.
        round_rewards: In a match, pay each round as it ends, and not the match's result.
        observe_score: Append the round and the totals to the observation, which is then float32.
    """

    _matches: Matches | None = None
    #: Set while the games are ahead of the last `Step` that was returned.
    _needs_reset = False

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
        autoreset: bool = True,
        rounds: int = 1,
        round_rewards: bool = False,
        observe_score: bool = False,
    ) -> None:
        self.rules = rules
        self.threads = whole_number("threads", threads, 1, 256)
        self._illegal = IllegalPolicy(illegal)
        for_points = choice("reward", reward, REWARDS) == "points"
        # Without a seed, one is drawn at the first reset, so that copies made before it differ.
        self._first_seed = seed if seed is None else checked_seed(seed)
        self._games = GameArray(rules if isinstance(rules, Sequence) else [rules], num_envs)
        self.num_envs = count = len(self._games.rows)
        self._settings = _Settings(0, count, bool(skip_forced), for_points, bool(autoreset))
        options = MatchOptions.checked(rounds, round_rewards, observe_score)
        if options.needs_scores:
            self._matches = Matches(self._games, options, reward)
        #: [game]: the round of its match, from 0. Where a step is `done`, it is the last one.
        self.round: Ints = np.broadcast_to(0, count)
        #: [game, seat]: the penalties of the match's finished rounds. Where a step is `done`, they
        #: are the final ones. With single rounds they stay zero.
        self.totals: Ints = np.broadcast_to(0, (count, self._games.seats))
        #: [game]: whether the last step replaced an illegal action.
        self.substituted: Array = np.broadcast_to(False, count)
        self._is_dealt, self._encoder = False, Encoder(encoding, self._games.rules)
        self._compact: Compact | None = None
        space = options.observation_space(self._encoder.observation_space())
        self._arrays: tuple[tuple[Any, Any], ...] = (
            ((count, *space.shape), space.dtype),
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
            self._needs_reset, self._settings = True, self._settings._replace(key=key)
            (self._matches or self._games).rewind()
        self._is_dealt, self.substituted = True, np.broadcast_to(False, self.num_envs)
        return self._run(_RESET, _NO_ACTIONS, None)

    def step(self, actions: Any, *, out: Step | None = None) -> Step:
        """Play one action in every game.

        Args:
            actions: [game]: for the seat that is to move.
            out: An earlier `Step` to write over, which saves time. By default the arrays are new.

        Returns:
            The positions that follow, and the rewards of the episodes that have ended.

        Raises:
            IllegalActionError: If an action is illegal and `illegal` is `raise`. No game has then
                changed.
        """
        self._check_dealt()
        if self._needs_reset:
            raise NotResetError(INTERRUPTED)
        actions = as_actions(actions, self.num_envs, self._illegal.substitutes)
        if self._compact is not None:
            actions = self._compact.plain(actions)
        games = self._games
        if self._settings.autoreset:
            replaced = games.admit(games.rows, actions, self._illegal)
        else:
            rows = games.rows[games.players(games.rows) >= 0]
            replaced = np.zeros(len(actions), bool)
            actions, own = actions.copy(), actions[rows]
            replaced[rows] = games.admit(rows, own, self._illegal)
            actions[rows] = own
        if self._illegal.substitutes:
            self.substituted = replaced
        return self._run(_STEP, actions, out)

    def positions(self) -> Positions:
        """A copy of every game's current round, hidden cards and all. Not for policies."""
        self._check_dealt()
        return self._games.positions(self._settings.key)

    def load(self, positions: Positions) -> Step:
        """Put a position into each slot, in place of its game.

        After the unchanged `positions()` of a batch with this seed, the later deals repeat too.
        After any others, each slot goes on with its next deal. With `skip_forced`, forced moves are
        played at once.

        Args:
            positions: One for each slot, under the rules of that slot.

        Returns:
            Their `Step`. A position that is already finished is `done`, and has its rewards.

        Raises:
            ElferError: If the positions do not fit, or the batch plays matches. No game has then
                changed.
        """
        if self._matches:
            raise ElferError("a position is a single round: load takes no rounds or observe_score")
        if not self._is_dealt:
            self.reset()
        self._games.load(positions, self._settings.key)
        self._needs_reset = True
        if self._settings.skip_forced:
            self._games.play_forced_as_dealt()
        self.substituted = np.broadcast_to(False, self.num_envs)
        return self._run(_SHOW, _NO_ACTIONS, None)

    def state(self, games: Any = None) -> Bytes:
        """The full state [game, size] of all games, or of those in `games`. Not for policies."""
        self._check_dealt()
        rows = self._games.rows
        return self._games.state(rows if games is None else np.atleast_1d(rows[games]).copy())

    def _check_dealt(self) -> None:
        if not self._is_dealt:
            raise NotResetError

    def _run(self, task: int, actions: Ints, out: Step | None) -> Step:
        if out is None:
            out = Step._make(np.empty(*each) for each in self._arrays)
        elif not isinstance(out, Step) or not all(
            isinstance(array, np.ndarray)
            and array.flags.carray
            and (array.shape, array.dtype) == each
            for array, each in zip(out, self._arrays, strict=True)
        ):
            raise ElferError("out must be a Step that this BatchEnv returned")
        self._needs_reset = True
        games, matches, settings = self._games, self._matches, self._settings
        is_compact, seen = self._encoder.is_compact, out.observation
        if matches and matches.options.observe_score:
            kind = np.float32 if is_compact else np.int8
            seen = np.empty((self.num_envs, self._encoder.size), kind)
        plain = out if seen is out.observation else out._replace(observation=seen)
        if is_compact:
            moves = np.empty(out.action_mask.shape, np.int16)
            shown: Any = games.rows, out.player, seen, out.action_mask, moves
            self._compact = Compact(shown[2], moves)
            plain = out._replace(observation=_NO_OBSERVATIONS)
        if matches:
            results = self._play_matches(matches, task, actions)
            task, settings = _SHOW, settings._replace(autoreset=False)

        def advance(_: int, start: int, stop: int) -> None:
            _advance(games.states, task, actions, settings, plain, start, stop)
            if is_compact:
                look_compact(games.states, *(each[start:stop] for each in shown))

        in_parts(advance, self.num_envs, self.threads)
        if matches:
            out.rewards[:], out.done[:], out.forfeited[:] = results
            if seen is not out.observation:
                seats = games.states["player"]
                out.observation[:] = matches.shown(seen, games.rows, seats, games.states)
        self._needs_reset = False
        return out

    def _play_matches(self, matches: Matches, task: int, actions: Ints) -> tuple[Array, ...]:
        """Returns the rewards, and which matches are over and were forfeited."""
        games, key, rows = self._games, self._settings.key, self._games.rows
        play_on = games.play_forced if self._settings.skip_forced else lambda rows: None
        if task == _RESET:
            matches.deal_again(matches.begin(rows, key, play_on), key)
            rewards = np.zeros(matches.totals.shape)
        else:
            going = rows[~matches.is_over]
            games.apply(going, actions[going])
            matches.play(going, key, play_on)
            rewards = matches.take_rewards(rows)
        done, forfeited = matches.is_over.copy(), games.states["forfeited"] != NOBODY
        self.round, self.totals = matches.round.copy(), matches.totals.copy()
        if self._settings.autoreset:
            matches.deal_again(matches.begin(rows[done], key, play_on), key)
        return rewards, done, forfeited
