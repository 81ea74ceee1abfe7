"""The PettingZoo AEC environment."""

from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from pettingzoo import AECEnv
from pettingzoo.utils.env import AECIterable

from elfer_env.core.arrays import Observation
from elfer_env.core.matches import MatchOptions
from elfer_env.core.rules import Rules, rules_from
from elfer_env.envs.seats import Seats
from elfer_env.envs.session import METADATA, Session
from elfer_env.envs.stepping import INTERRUPTED
from elfer_env.errors import ElferError, IllegalActionError, NotResetError, unknown
from elfer_env.options import Encoding, IllegalInEnv, RenderMode, Reward, RuleFields


class ElferEnv(Seats, AECEnv[str, Observation, Any]):  # type: ignore[misc]
    """The PettingZoo AEC env, for any variant. Its checks are built in, so it needs no wrapper.

    Args:
        rules: The game to play; by default `classic` with four players.
        reward: `win` pays +1 to the winner, and the others share -1. `points` pays minus the
            penalty over 100.
        encoding: `v0`, or `compact`: short float observations and few actions, for stock networks.
        illegal: `raise` leaves the game as it was. `forfeit` ends the round. `substitute` plays a
            legal action instead, and sets the seat's `info["substituted"]`.
        skip_forced: Play every move that is the only legal one. An episode that offers nobody a
            choice asks for its first move, and then ends.
        render_mode: `ansi`, `human` (which prints after each step) or `rgb_array`.
        render_seat: Show only what this seat sees, and not every hand.
        rounds: Make each episode a match of this many rounds, which the lowest total penalty wins.
            The info then has the `round`, from 0, and every seat's `totals`.
        round_rewards: In a match, pay each round as it ends, and not the match's result.
        observe_score: Append the round and the totals to the observation, which is then float32.
        **rule_fields: The arguments of `Rules`, in place of `rules`.
    """

    metadata = METADATA | {"is_parallelizable": False}

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        reward: Reward = "win",
        illegal: IllegalInEnv = "raise",
        skip_forced: bool = False,
        encoding: Encoding = "v0",
        render_mode: RenderMode | None = None,
        render_seat: int | None = None,
        rounds: int = 1,
        round_rewards: bool = False,
        observe_score: bool = False,
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        rules = rules_from(rules, rule_fields, ElferEnv)
        match = MatchOptions.checked(rounds, round_rewards, observe_score)
        self._session = Session(rules, reward, illegal, render_mode, encoding, match)
        self._seat_agents(render_seat, skip_forced)
        self.skip_forced = skip_forced

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Deal a round, or the first round of a match.

        Args:
            seed: Deal this seed's first game. Without one, the next game of the last seed is dealt.
            options: May hold a `deal`, a `first_player`, a `dealer` or a `game_number`.
        """
        self._session.deal(seed, options)
        first = self._session.number
        was_skipping = self._session.roles is not None
        if bool(self.skip_forced) != was_skipping:
            self._session.connect(self.skip_forced)
        self._session.play_on()
        self._next_rounds()
        if self.game.is_over:  # nobody had a choice, and yet the episode needs a step
            self._session.deal(self._session.seed, {**(options or {}), "game_number": first})
        self.agents = self.possible_agents[:]
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = self._infos()
        self._after_move(False)
        self._session.needs_reset = False

    def agent_iter(self, max_iter: int = 2**63) -> Iterable[str]:
        """Yield the agent to move, at most `max_iter` times."""
        return _Turns(self, max_iter)

    def observe(self, agent: str) -> Observation:
        """What `agent` sees: a dict of `observation` and `action_mask`."""
        if (seat := self._seats.get(agent)) is None:
            raise unknown("agent", agent, self._seats)
        return self._session.observe(seat)

    def step(self, action: Any) -> None:
        """Play `action` for the agent to move. Once the episode is over, that must be None.

        Raises:
            IllegalActionError: If it is illegal and `illegal` is `raise`.
        """
        session = self._session
        game = session.game
        if session.needs_reset:
            raise NotResetError(INTERRUPTED)
        if game._player < 0:
            if not self.agents:
                raise ElferError("the round is over: call reset()")
            if action is not None:
                raise IllegalActionError("the round is over, so the only action left is None")
            session.needs_reset = True
            self._was_dead_step(None)
            session.needs_reset = False
            return
        session.play(action)
        if session.illegal.substitutes:
            self.infos[self.agent_selection] = session.infos(self._seats[self.agent_selection])[0]
        if session.scores or self.render_mode or game._player < 0:
            self._next_rounds()
            self._cumulative_rewards[self.agent_selection] = 0.0
            self._after_move(session.scores is not None or game.is_over)
        else:  # nothing is paid
            self.agent_selection = self.possible_agents[game._player]
        session.needs_reset = False

    def _next_rounds(self) -> None:
        """Up to the next move that is asked for, which may be in a later round."""
        session = self._session
        while session.game.is_over and session.next_round():
            session.play_on()

    def _after_move(self, may_pay: bool) -> None:
        session = self._session
        self.agent_selection = self.possible_agents[session.game.current_player]
        if may_pay:
            self.rewards = dict(zip(self.agents, session.take_rewards(), strict=True))
            self._accumulate_rewards()
            self.terminations = dict.fromkeys(self.agents, session.game.is_over)
            self.infos = self._infos()
        if self.render_mode == "human":
            self.render()


class _Turns(AECIterable):  # type: ignore[misc]
    def __iter__(self) -> Iterator[str]:
        """A generator takes a third of the time of PettingZoo's own iterator."""
        env, left = self.env, self.max_iter
        while env.agents and left > 0:
            left -= 1
            yield env.agent_selection


env = ElferEnv
