"""One learner's seat in many games: the engine of both vector envs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from elfer_env.agents.registry import AgentLike
from elfer_env.core.arrays import Array, Bytes, Floats, Ints
from elfer_env.core.chance import checked_seed, deal_key
from elfer_env.core.game_array import GameArray, as_actions
from elfer_env.core.refusals import IllegalPolicy
from elfer_env.core.rounds import REWARDS, observation_layout
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.session import action_space
from elfer_env.errors import ElferError, IllegalActionError, choice
from elfer_env.solo.seating import LEARNER, Seating


class Ended(NamedTuple):
    """The episodes that a step ended, each as the learner last saw it."""

    games: Ints
    observations: Bytes
    rewards: Floats
    penalties: Ints
    forfeited: Array


class SoloBatch:
    """Every game stands at a decision of the learner. The options are those of `ElferGymEnv`.

    Its slots take the same deals as those of a `BatchEnv`, on whose store and kernels it runs.
    """

    def __init__(
        self,
        num_envs: int,
        rules: Rules | None = None,
        *,
        opponents: AgentLike | Sequence[AgentLike] = None,
        opponent_pool: Sequence[AgentLike] | None = None,
        seat: int | None = None,
        reward: str = "win",
        illegal: str = "forfeit",
        skip_forced: bool = False,
        render_mode: None = None,
        **rule_fields: Any,
    ) -> None:
        if render_mode is not None:
            raise ElferError("a vector env does not render: use gymnasium.make for one game")
        self.rules = rules_from(rules, rule_fields)
        self._games = GameArray([self.rules], num_envs)
        self._seating = Seating(self.rules, opponents, opponent_pool, seat)
        self._reward, self._illegal = choice("reward", reward, REWARDS), IllegalPolicy(illegal)
        self._skip_forced = skip_forced
        self._seed: int | None = None
        self.num_envs = len(self._games.rows)
        self.observation_space = observation_layout(self.rules).space()
        self.action_space = action_space(self.rules)
        self.seats = np.zeros(self.num_envs, np.int64)
        self._lineups = np.zeros((self.num_envs, self.rules.players), np.int64)

    def reset(self, seed: int | None) -> Bytes:
        """Start a seed's first games, or without one deal the next."""
        if seed is not None or self._seed is None:
            self._seed = checked_seed(seed)
            self._seating.seed(self._seed)
            self._numbers = self._games.rows - self.num_envs
        self._deal_next(self._games.rows)
        return self._observe()

    def step(self, actions: Any) -> tuple[Bytes, Floats, Array, Ended]:
        """Observations, rewards and done flags [game]. A finished game is dealt again at once."""
        if self._seed is None:
            raise ElferError("call reset() first")
        games, actions = self._games, as_actions(actions, self.num_envs)
        try:
            games.check(games.rows, actions)
        except IllegalActionError as error:
            self._illegal.handle(error)
        games.apply(games.rows, actions)
        self._play_to_learner(games.rows)
        done = games.are_over(games.rows)
        rows, seats = games.rows[done], self.seats[done]
        own = np.arange(len(rows)), seats
        ended = Ended(
            rows,
            games.observe(rows, seats)[0],
            games.rewards(rows, self._reward)[own],
            games.penalties(rows)[own],
            games.states["forfeited"][rows] == seats,
        )
        rewards = np.zeros(self.num_envs, np.float32)
        rewards[rows] = ended.rewards
        self._deal_next(rows)
        return self._observe(), rewards, done, ended

    def _observe(self) -> Bytes:
        observations, self.masks = self._games.observe(self._games.rows, self.seats)
        return observations

    def _deal_next(self, rows: Ints) -> None:
        assert self._seed is not None
        while len(rows):  # again for the rounds that end before the learner has a decision
            self._numbers[rows] += self.num_envs
            self._games.deal(rows, deal_key(self._seed), self._numbers[rows])
            self._lineups[rows] = self._seating.lineups(self._seed, self._numbers[rows])
            self.seats[rows] = (self._lineups[rows] == LEARNER).argmax(axis=1)
            self._play_to_learner(rows)
            rows = rows[self._games.are_over(rows)]

    def _play_to_learner(self, rows: Ints) -> None:
        games = self._games
        while len(rows):
            games.play_forced(rows, None if self._skip_forced else self.seats[rows])
            rows = rows[~games.are_over(rows) & (games.players(rows) != self.seats[rows])]
            movers = self._lineups[rows, games.players(rows)]
            for index, agent in enumerate(self._seating.agents):
                if len(own := rows[movers == index]):
                    chosen = agent.act_batch(*games.observe(own, games.players(own)))
                    actions = as_actions(chosen, len(own))
                    games.check(own, actions)
                    games.apply(own, actions)
