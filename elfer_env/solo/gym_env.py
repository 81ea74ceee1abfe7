"""The Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from elfer_env.agents.registry import AgentLike
from elfer_env.core.arrays import Array, Bytes
from elfer_env.core.decks import redeals
from elfer_env.core.game import Game
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.session import METADATA, Session, action_space
from elfer_env.errors import ElferError, whole_number
from elfer_env.solo.seating import Opponents, Seating


class ElferGymEnv(gymnasium.Env[Bytes, Any]):
    """One seat of any variant. A round that ends before the learner's turn is passed over.

    Args:
        rules: A `Rules`, or give its fields as keywords.
        opponents: Anything that `load_agent` takes, or a list with one for each other seat, in
            the order of play after the learner. By default `blocker`, or `counter` in `ratefix`.
        opponent_pool: A list from which each other seat is drawn, each episode.
        seat: The learner's; by default drawn each episode.
        illegal: `forfeit`, since Gymnasium's tools sample without masks; `raise`; or `substitute`.
        skip_forced: Play the learner's move when it is the only legal one.
        encoding: The learner's: `v0`, or `compact` for stock networks.
        render_mode: `ansi`, `human` or `rgb_array`; it shows what the learner sees.
    """

    metadata = METADATA

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        opponents: Opponents = None,
        opponent_pool: Sequence[AgentLike] | None = None,
        seat: int | None = None,
        reward: str = "win",
        illegal: str = "forfeit",
        skip_forced: bool = False,
        encoding: str = "v0",
        render_mode: str | None = None,
        **rule_fields: Any,
    ) -> None:
        self._session = Session(
            rules_from(rules, rule_fields, ElferGymEnv), reward, illegal, render_mode, encoding
        )
        self.rules, self.render_mode = self._session.rules, self._session.render_mode
        self.skip_forced = skip_forced
        self._seating = Seating(
            self.rules, 1, opponents, opponent_pool, seat, self._session.illegal
        )
        self.observation_space = self._session.encoder.observation_space()
        self.action_space = action_space(self.rules, self._session.encoder)
        #: The learner's seat in this episode.
        self.seat = 0

    @property
    def game(self) -> Game:
        """The round on the table, hidden cards and all."""
        return self._session.game

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Bytes, dict[str, Any]]:
        """Deal. Beside the AEC env's `options`, it takes the `seat` and an `opponent_seed`."""
        options = dict(options or {})
        if (seat := options.pop("seat", None)) is not None:
            seat = whole_number("seat", seat, 0, self.rules.players - 1)
        if (opponent_seed := options.pop("opponent_seed", None)) is not None:
            opponent_seed = whole_number("opponent_seed", opponent_seed)
        session, is_first = self._session, self._session.seed is None
        session.deal(seed, options)
        assert session.seed is not None
        if seed is not None:
            super().reset(seed=session.seed)
        if seed is not None or is_first:
            self._seating.seed(session.seed)
        if opponent_seed is not None:
            self._seating.seed_opponents(opponent_seed)
        for _ in redeals(self.rules):
            self._seating.seat(np.array([0]), np.array([session.number]), seat)
            self.seat = int(self._seating.seats[0])
            self._play_to_learner()
            if not self.game.is_over:
                break
            if session.is_given:
                raise ElferError(f"this deal ends before seat {self.seat} has a decision")
            session.deal(None, options)
        return self._shown()

    def step(self, action: Any) -> tuple[Bytes, float, bool, bool, dict[str, Any]]:
        if self.game.is_over:
            raise ElferError("the round is over: call reset()")
        self._session.apply(self._session.plain(action, self.seat))
        self._play_to_learner()
        observation, info = self._shown()
        reward = self.game.rewards(self._session.reward)[self.seat] if self.game.is_over else 0.0
        return observation, reward, self.game.is_over, False, info

    def action_masks(self) -> Array:
        """The legal actions, under the name that MaskablePPO looks for."""
        return self._session.shown(self.game.observe(self.seat))["action_mask"].astype(bool)

    def render(self) -> Any:
        return self._session.render(self.seat)

    def _play_to_learner(self) -> None:
        game = self.game
        while not game.is_over:
            is_own = game.current_player == self.seat
            if is_own and not (self.skip_forced and game.forced_action is not None):
                return
            game.apply(self._seating.lineup.ask(game))

    def _shown(self) -> tuple[Bytes, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        seen, info = (
            self._session.shown(self.game.observe(self.seat)),
            self._session.info(self.seat),
        )
        return seen["observation"], {"action_mask": seen["action_mask"], "seat": self.seat, **info}
