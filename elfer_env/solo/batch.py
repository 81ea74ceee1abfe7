"""One learner's seat in many games: the engine of both vector envs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np

from elfer_env.agents.loading.registry import AgentLike
from elfer_env.core.arrays import Array, Floats, Ints
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.decks import redeals
from elfer_env.core.encoding import Encoder
from elfer_env.core.game_array import MAX_GAMES, GameArray
from elfer_env.core.illegal import IllegalPolicy, as_actions
from elfer_env.core.rng import checked_seed, deal_key
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.session import SetByReset, action_space
from elfer_env.errors import ElferError, choice, whole_number
from elfer_env.options import Encoding, IllegalInEnv, Reward, RuleFields
from elfer_env.solo.seating import Opponents, Seating


class SoloOptions(RuleFields, total=False):
    """The keywords of the vector envs. `ElferGymEnv` says what they mean."""

    rules: Rules | None
    opponents: Opponents
    opponent_pool: Sequence[AgentLike] | None
    seat: int | None
    reward: Reward
    illegal: IllegalInEnv
    skip_forced: bool
    encoding: Encoding


class Outcome(NamedTuple):
    """What a step did for the learner. Each array is [game], and zero where nothing happened."""

    rewards: Floats
    done: Array
    penalties: Ints
    forfeited: Array
    substituted: Array


class SoloBatch:
    """Games that stand at a decision of the learner, or at their end.

    The options are those of `ElferGymEnv`, and the slots take the same deals as a `BatchEnv`'s.
    """

    #: [game, action], as of the last `observe`.
    masks = _key = SetByReset()

    def __init__(
        self,
        owner: Callable[..., Any],
        num_envs: int,
        /,
        rules: Rules | None = None,
        *,
        opponents: Opponents = None,
        opponent_pool: Sequence[AgentLike] | None = None,
        seat: int | None = None,
        reward: Reward = "win",
        illegal: IllegalInEnv = "forfeit",
        skip_forced: bool = False,
        encoding: Encoding = "v0",
        render_mode: None = None,
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        if render_mode is not None:
            raise ElferError("a vector env does not render: use gymnasium.make for one game")
        self.rules = rules_from(rules, rule_fields, SoloBatch, owner)
        self.num_envs = whole_number("num_envs", num_envs, 1, MAX_GAMES)
        self._reward, self.illegal = choice("reward", reward, REWARDS), IllegalPolicy(illegal)
        self._seating = Seating(
            self.rules, self.num_envs, opponents, opponent_pool, seat, self.illegal
        )
        self._games = GameArray([self.rules], num_envs, self._seating.lineup.keeps_history)
        self._skip_forced = skip_forced
        self.rows, self.seats = self._games.rows, self._seating.seats
        self._encoder = Encoder(encoding, [self.rules])
        self.observation_space = self._encoder.observation_space()
        self.action_space = action_space(self.rules, self._encoder)

    def reset(self, seed: int | None) -> None:
        """Start a seed's first games, or without one deal the next."""
        if seed is not None or not hasattr(self, "_key"):
            seed = checked_seed(seed)
            self._seating.seed(seed)
            self._key = deal_key(seed)
            self._games.rewind()
        self.deal(self.rows)

    def deal(self, rows: Ints) -> None:
        """The next game in each of these rows."""
        for _ in redeals(self.rules):  # for the rounds that end before the learner has a decision
            if len(rows) == 0:
                return
            self._games.deal(rows, self._key)
            self._seating.seat(rows, self._games.numbers(rows))
            self._play_to_learner(rows)
            rows = rows[self._games.players(rows) < 0]

    def step(self, actions: Any) -> Outcome:
        """Play one action [game]. Those for games that are over are ignored."""
        games, count = self._games, len(self.masks)
        rows = self.rows[games.players(self.rows) >= 0]
        actions = as_actions(actions, count)
        actions = (actions if self._compact is None else self._compact.plain(actions))[rows]
        out = Outcome(*(np.zeros(count, kind) for kind in (np.float32, bool, np.int64, bool, bool)))
        out.substituted[rows] = games.admit(rows, actions, self.illegal)
        games.apply(rows, actions)
        self._play_to_learner(rows)
        if len(rows := rows[games.players(rows) < 0]):
            own = np.arange(len(rows)), self.seats[rows]
            out.done[rows], out.rewards[rows] = True, games.rewards(rows, self._reward)[own]
            out.penalties[rows] = games.penalties(rows)[own]
            out.forfeited[rows] = games.states["forfeited"][rows] == self.seats[rows]
        return out

    def observe(self) -> Array:
        plain = self._games.observe(self.rows, self.seats)
        observations, self.masks, self._compact = self._encoder.shown(*plain)
        return observations

    def deal_after(self, done: Array) -> list[tuple[int, Array]]:
        """Deal again where `done` is set. Returns those rows, each with its last observation."""
        if len(rows := self.rows[done]) == 0:
            return []
        last = self._encoder.shown(*self._games.observe(rows, self.seats[rows]))[0]
        self.deal(rows)
        return list(zip(rows.tolist(), last, strict=True))

    def _play_to_learner(self, rows: Ints) -> None:
        self._seating.lineup.play(self._games, rows, None if self._skip_forced else self.seats)
