"""The PettingZoo Parallel environment, for the guessing game."""

from typing import Any, Unpack

from pettingzoo import ParallelEnv

from elfer_env.core.arrays import Observation
from elfer_env.core.matches import MatchOptions
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.seats import Seats
from elfer_env.envs.session import METADATA, Session
from elfer_env.envs.stepping import INTERRUPTED
from elfer_env.errors import ElferError, IllegalActionError, NotResetError
from elfer_env.options import Encoding, IllegalInEnv, RenderMode, Reward, RuleFields


class RatefixParallelEnv(Seats, ParallelEnv[str, Observation, Any]):  # type: ignore[misc]
    """The PettingZoo Parallel env for `ratefix`, in which every seat guesses in the same step.

    Args:
        rules: By default `ratefix` with four players.
        reward: `win`, or `points` for the share of the cards that the seat took.
        illegal: As for `elfer_env.env`.
        render_mode: `ansi`, `human` or `rgb_array`.
        render_seat: Show only what this seat sees.
        rounds: Make each episode a match of this many rounds, which the lowest total penalty wins.
            The info then has the `round`, from 0, and every seat's `totals`.
        round_rewards: In a match, pay each round as it ends, and not the match's result.
        observe_score: Append the round and the totals to the observation, which is then float32.
        **rule_fields: The arguments of `Rules`, in place of `rules`.

    Raises:
        ElferError: If an argument is not valid, or the variant is played in turns.
    """

    metadata = METADATA

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        reward: Reward = "win",
        illegal: IllegalInEnv = "raise",
        encoding: Encoding = "v0",
        render_mode: RenderMode | None = None,
        render_seat: int | None = None,
        rounds: int = 1,
        round_rewards: bool = False,
        observe_score: bool = False,
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        fields = rule_fields if rules else {"variant": "ratefix", **rule_fields}
        rules = rules_from(rules, fields, RatefixParallelEnv)
        if rules.family.in_turns:
            raise ElferError(f"{rules.variant} is played in turns: use elfer_env.env")
        match = MatchOptions.checked(rounds, round_rewards, observe_score)
        self._session = Session(rules, reward, illegal, render_mode, encoding, match)
        self._seat_agents(render_seat)

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, Any]]:
        """Deal, with `seed` and `options` as in the AEC env. Returns observations and infos."""
        self._session.deal(seed, options)
        shown = self._shown()
        self._session.needs_reset = False
        return shown

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[
        dict[str, Observation], dict[str, float], dict[str, bool], dict[str, bool], dict[str, Any]
    ]:
        """Play one trick, with a guess for each agent in `actions`.

        Returns:
            By agent: the observations, rewards, terminations, truncations and infos.
        """
        game = self.game
        if self._session.needs_reset:
            raise NotResetError(INTERRUPTED)
        if not self.agents:
            raise ElferError("the round is over: call reset()")
        if not hasattr(actions, "keys") or set(actions) != set(self.agents):
            raise IllegalActionError(f"a step needs one guess each from {', '.join(self.agents)}")
        guesses = [self._session.plain(actions[agent]) for agent in self.agents]
        if self._session.illegal.raises:  # on a copy first, so that an error seals no guess
            trial = game.clone()
            for agent, guess in zip(self.agents, guesses, strict=True):
                try:
                    trial.apply(guess)
                except IllegalActionError as error:
                    raise IllegalActionError(f"{agent}: {error}") from None
        for agent in self.agents:
            if not game.is_over:
                self._session.play(actions[agent])
        is_over = game.is_over and not self._session.next_round()
        rewards = dict(zip(self._seats, self._session.take_rewards(), strict=True))
        observations, infos = self._shown()
        ended, cut = dict.fromkeys(self._seats, is_over), dict.fromkeys(self._seats, False)
        self._session.needs_reset = False
        return observations, rewards, ended, cut, infos

    def _shown(self) -> tuple[dict[str, Observation], dict[str, Any]]:
        self.agents = [] if self.game.is_over else self.possible_agents[:]
        observations = {agent: self._session.observe(seat) for agent, seat in self._seats.items()}
        mask = observations[self.possible_agents[0]]["action_mask"]
        for seen in observations.values():  # it is everyone's turn
            seen["action_mask"] = mask.copy()
        if self.render_mode == "human":
            self.render()
        return observations, self._infos()


parallel_env = RatefixParallelEnv
