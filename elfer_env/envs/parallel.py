"""The PettingZoo Parallel environment, for the guessing game."""

from typing import Any

from pettingzoo import ParallelEnv

from elfer_env.core.arrays import Observation
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.session import METADATA, Seats, Session
from elfer_env.errors import ElferError, IllegalActionError


class RatefixParallelEnv(Seats, ParallelEnv[str, Observation, Any]):  # type: ignore[misc]
    """`ratefix`: every seat guesses in the same step. The options are those of `elfer_env.env`."""

    metadata = METADATA

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        reward: str = "win",
        illegal: str = "raise",
        encoding: str = "v0",
        render_mode: str | None = None,
        render_seat: int | None = None,
        **rule_fields: Any,
    ) -> None:
        fields = rule_fields if rules else {"variant": "ratefix", **rule_fields}
        rules = rules_from(rules, fields, RatefixParallelEnv)
        if rules.family.in_turns:
            raise ElferError(f"{rules.variant} is played in turns: use elfer_env.env")
        self._session = Session(rules, reward, illegal, render_mode, encoding)
        self._seat_agents(render_seat)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, Any]]:
        self._session.deal(seed, options)
        return self._shown()

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[
        dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Any]
    ]:
        game = self.game
        if not self.agents:
            raise ElferError("the round is over: call reset()")
        if not hasattr(actions, "keys") or set(actions) != set(self.agents):
            raise IllegalActionError(f"a step needs one guess each from {', '.join(self.agents)}")
        guesses = [self._session.plain(actions[agent], seat) for agent, seat in self._seats.items()]
        if self._session.illegal.raises:  # on a copy first, so that an error seals no guess
            trial = game.clone()
            for agent, guess in zip(self.agents, guesses, strict=True):
                try:
                    trial.apply(guess)
                except IllegalActionError as error:
                    raise IllegalActionError(f"{agent}: {error}") from None
        for guess in guesses:
            if not game.is_over:
                self._session.apply(guess)
        rewards = dict(zip(self._seats, game.rewards(self._session.reward), strict=True))
        observations, infos = self._shown()
        ended, cut = dict.fromkeys(self._seats, game.is_over), dict.fromkeys(self._seats, False)
        return observations, rewards, ended, cut, infos

    def _shown(self) -> tuple[dict[str, Observation], dict[str, Any]]:
        self.agents = [] if self.game.is_over else self.possible_agents[:]
        observations = {agent: self.game.observe(seat) for agent, seat in self._seats.items()}
        mask = observations[self.possible_agents[0]]["action_mask"]
        for agent, seen in observations.items():  # it is everyone's turn
            observations[agent] = self._session.shown({**seen, "action_mask": mask.copy()})
        if self.render_mode == "human":
            self.render()
        return observations, {agent: self._session.info(s) for agent, s in self._seats.items()}


parallel_env = RatefixParallelEnv
