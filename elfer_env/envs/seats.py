"""What the two PettingZoo envs share: their agents and their spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from elfer_env.core.arrays import Array
from elfer_env.core.game import Game
from elfer_env.envs.session import Session, SetByReset, action_space
from elfer_env.errors import whole_number


class Seats:
    """The agents and spaces of the PettingZoo envs."""

    _session: Session
    agents = agent_selection = rewards = terminations = truncations = infos = SetByReset()

    def _seat_agents(self, render_seat: int | None, skip_forced: bool = False) -> None:
        rules = self.rules = self._session.rules
        match = self._session.match
        self.render_mode, encoder = self._session.render_mode, self._session.encoder
        if render_seat is not None:
            render_seat = whole_number("render_seat", render_seat, 0, rules.players - 1)
        self.render_seat = render_seat
        self.possible_agents = [f"player_{seat}" for seat in range(rules.players)]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.action_spaces: dict[str, Any] = {
            agent: action_space(rules, encoder, match, skip_forced) for agent in self._seats
        }
        self.observation_spaces: dict[str, Any] = {
            agent: spaces.Dict(
                observation=match.observation_space(encoder.observation_space()),
                action_mask=spaces.Box(0, 1, (encoder.actions,), np.int8),
            )
            for agent in self._seats
        }
        self.state_space = rules.family.state.space()
        self._session.connect(skip_forced)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._session.connect(state.get("skip_forced", False))

    @property
    def game(self) -> Game:
        """The current round, hidden cards and all."""
        return self._session.dealt

    @property
    def sides(self) -> tuple[tuple[str, ...], ...]:
        """The agents that win or lose together: the pairs in `partners`, and else each alone."""
        names = self.possible_agents
        return tuple(tuple(names[seat] for seat in side) for side in self.rules.sides)

    def _infos(self) -> dict[str, Any]:
        return dict(zip(self._seats, self._session.infos(*self._seats.values()), strict=True))

    def observation_space(self, agent: str) -> Any:
        """The space of what `agent` sees."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """The space of the actions of `agent`."""
        return self.action_spaces[agent]

    def state(self) -> Array:
        """The observation of the seat to move, and then all that is hidden. It is for critics."""
        return self.game.state()

    def render(self) -> str | Array | None:
        """Show the game in the env's `render_mode`."""
        return self._session.render(self.render_seat)

    def close(self) -> None:
        """There is nothing to release."""
