"""The PettingZoo Parallel environment."""

from typing import Any, Unpack

from pettingzoo import ParallelEnv

from elfer_env.core.arrays import Observation
from elfer_env.core.illegal import as_action
from elfer_env.core.matches import MatchOptions
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.seats import Seats
from elfer_env.envs.session import METADATA, Session
from elfer_env.envs.stepping import INTERRUPTED
from elfer_env.errors import ElferError, IllegalActionError, NotResetError, quoted
from elfer_env.options import Encoding, IllegalInEnv, RenderMode, Reward, RuleFields


class ElferParallelEnv(Seats, ParallelEnv[str, Observation, Any]):  # type: ignore[misc]
    """The PettingZoo Parallel env, for any variant. All agents act in every step.

    In `ratefix` they all guess at once. In a row game, an agent that is off turn has one legal
    action, which does nothing: `END_TURN`, or 0 in the compact encoding. The spaces and the other
    arguments are those of `elfer_env.env`. There is no `skip_forced`, because a step would then
    tell all agents that the seat to move has a choice.

    Args:
        rules: By default `ratefix` with four players.
        illegal: Off turn, `raise` refuses any other action, and the other two ignore it.
        **rule_fields: The arguments of `Rules`, in place of `rules`.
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
        rules = rules_from(rules, fields, ElferParallelEnv)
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
        """Play one move, or in `ratefix` one trick. `actions` has one for each agent.

        Returns:
            By agent: the observations, rewards, terminations, truncations and infos.

        Raises:
            IllegalActionError: If an action is illegal and `illegal` is `raise`.
        """
        session, game = self._session, self.game
        if session.needs_reset:
            raise NotResetError(INTERRUPTED)
        if not self.agents:
            raise ElferError("the round is over: call reset()")
        if not hasattr(actions, "keys") or set(actions) != set(self.agents):
            raise IllegalActionError(f"a step needs one action each from {', '.join(self.agents)}")
        chosen, asked = {agent: as_action(actions[agent]) for agent in self._seats}, self._asked()
        if session.illegal.raises:
            self._check(chosen, asked)
        for agent, action in chosen.items():
            if agent not in asked:
                session.close(action, self._seats[agent])
            elif not game.is_over:
                session.play(action)
        is_over = game.is_over and not session.next_round()
        rewards = dict(zip(self._seats, session.take_rewards(), strict=True))
        observations, infos = self._shown()
        ended, cut = dict.fromkeys(self._seats, is_over), dict.fromkeys(self._seats, False)
        session.needs_reset = False
        return observations, rewards, ended, cut, infos

    def _asked(self) -> list[str]:
        """The agents whose actions the next step plays."""
        if self.game.is_over:
            return []
        if self.rules.family.in_turns:
            return [self.possible_agents[self.game.current_player]]
        return self.possible_agents

    def _check(self, chosen: dict[str, int], asked: list[str]) -> None:
        """Try the actions on a copy, so that an error changes nothing."""
        trial, no_op = self.game.clone(), self._session.encoder.closing_action
        for agent, action in chosen.items():
            if agent in asked:
                try:
                    trial.apply(self._session.plain(action))
                except IllegalActionError as error:
                    raise IllegalActionError(f"{agent}: {error}") from None
            elif action != no_op:
                raise IllegalActionError(
                    f"{agent}: it is the turn of {asked[0]}, so only {no_op} is legal, "
                    f"not {quoted(action)}"
                )

    def _shown(self) -> tuple[dict[str, Observation], dict[str, Any]]:
        session, asked = self._session, self._asked()
        self.agents = self.possible_agents[:] if asked else []
        observations = {agent: session.observe(seat) for agent, seat in self._seats.items()}
        for agent, seen in observations.items():
            if agent not in asked:
                seen["action_mask"][session.encoder.closing_action] = 1
            elif agent != asked[0]:  # the engine takes a trick's guesses one by one
                seen["action_mask"] = observations[asked[0]]["action_mask"].copy()
        if self.render_mode == "human":
            self.render()
        return observations, self._infos()


parallel_env = ElferParallelEnv
RatefixParallelEnv = ElferParallelEnv  # stored pickles name it so
