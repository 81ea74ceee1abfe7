"""What the one-game envs share: their options, their deals, their infos and their rendering."""

import copy
import difflib
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from elfer_env.core.arrays import Array, Observation
from elfer_env.core.cards import MAX_PLAYERS, NUMBERS
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.common.state import NO_MOVE
from elfer_env.core.deal import Deal
from elfer_env.core.encoding import Encoder
from elfer_env.core.game import Game
from elfer_env.core.illegal import IllegalPolicy, as_action
from elfer_env.core.match import next_starter
from elfer_env.core.matches import MatchOptions, Scores
from elfer_env.core.rng import checked_seed
from elfer_env.core.rules import Rules
from elfer_env.errors import (
    ElferError,
    IllegalActionError,
    NotResetError,
    choice,
    unknown,
    whole_number,
)
from elfer_env.options import RenderMode
from elfer_env.version import ENV_VERSION

RENDER_MODES: list[RenderMode] = [*get_args(RenderMode)]
METADATA = {"name": f"elfer_raus_{ENV_VERSION}", "render_modes": RENDER_MODES, "render_fps": 2}

_ROW = np.zeros(1, np.int64)
_SEATS = [np.array([seat]) for seat in range(MAX_PLAYERS)]
_RESET_OPTIONS = ("deal", "hands", "pile", "lots", "first_player", "dealer", "game_number")


class SetByReset:
    """Stands in for an attribute until `reset` has set it."""

    def __get__(self, env: object, owner: type) -> Any:
        if env is not None:
            raise NotResetError


class Session:
    """Deals one seed's games in order, and plays them under an env's options."""

    game: Game = SetByReset()  # type: ignore[assignment]

    match = MatchOptions()
    #: None where an episode is a plain round.
    scores: Scores | None = None

    def __init__(
        self,
        rules: Rules,
        reward: str,
        illegal: str,
        render_mode: str | None,
        encoding: str,
        match: MatchOptions = match,
    ) -> None:
        self.rules, self.encoder, self.match = rules, Encoder(encoding, [rules]), match
        self.reward = choice("reward", reward, REWARDS)
        self.illegal = IllegalPolicy(illegal)
        self.render_mode = render_mode and choice("render_mode", render_mode, RENDER_MODES)
        #: Drawn with the first deal and no sooner, so that copies made before it differ.
        self.seed: int | None = None
        #: Which of the seed's games is being played.
        self.number = -1

    def deal(self, seed: int | None, options: Mapping[str, Any] | None) -> Game:
        """Game 0 of a new seed, the next game of the old one, or what `options` ask for."""
        given, rounds = _checked_options(options or {}), self.match.rounds
        seed, number = (
            (self.seed, (self.number // rounds + 1) * rounds) if seed is None else (seed, 0)
        )
        seed = checked_seed(seed)
        number = whole_number("game_number", given.pop("game_number", number))
        if number % rounds:
            raise ElferError(f"a match begins at a game_number that {rounds} divides, not {number}")
        if {"hands", "pile", "lots"} & set(given):
            game = Game.from_deal(
                self.rules, given.pop("hands", None), given.pop("pile", ()), **given
            )
        else:
            game = Game(self.rules, seed, number=number, **given)
        self.seed, self.number, self.game = seed, number, game
        self._substituted = [False] * self.rules.players
        if self.match.needs_scores:
            self.scores = Scores(1, self.rules.players, self.match, self.reward)
        return game

    def next_round(self) -> bool:
        """Count the round that has just ended. Returns whether its match goes on, with another."""
        if self.scores is None:
            return False
        self.scores.add(self.game._state, _ROW)
        if self.scores.is_over[0]:
            return False
        self.scores.advance(_ROW)
        self.number += 1
        first = next_starter(self.rules, int(self.game._field("first_player")))
        self.game = Game(self.rules, self.seed, number=self.number, first_player=first)
        return True

    def take_rewards(self) -> Sequence[float]:
        """[seat]: what was earned since the last call."""
        if self.scores is None:
            return self.game.rewards(self.reward)
        return [*self.scores.take_rewards(_ROW)[0].tolist()]

    def observe(self, seat: int) -> Observation:
        """A seat's observation as the env gives it."""
        if not self.encoder.reads_games or self.match.observe_score:
            return self.shown(self.game.observe(seat), seat)
        observations, masks, _ = self.encoder.read(self.game._state, _ROW, _SEATS[seat])
        return {"observation": observations[0], "action_mask": masks[0]}

    def shown(self, seen: Observation, seat: int) -> Observation:
        """A seat's `v0` observation as the env gives it."""
        if not (self.encoder.is_compact or self.match.observe_score):
            return seen
        observations, masks, _ = self.encoder.shown(
            seen["observation"][None], seen["action_mask"][None]
        )
        if self.scores:
            observations = self.scores.shown(observations, _ROW, _SEATS[seat], self.game._state)
        return {"observation": observations[0], "action_mask": masks[0]}

    def plain(self, action: Any, seat: int) -> int:
        """A seat's action as `v0` has it."""
        chosen = as_action(action)
        if not self.encoder.is_compact:
            return chosen
        if self.encoder.reads_games:
            compact = self.encoder.read(self.game._state, _ROW, _SEATS[seat])[2]
        else:
            compact = self.encoder.compacted(self.game.observe(seat)["observation"][None])
        return compact.moves.item(0, chosen) if 0 <= chosen < self.encoder.actions else NO_MOVE

    def apply(self, action: int) -> None:
        if self.illegal.substitutes:
            chosen, action = action, self.game.substitute(action)
            self._substituted[self.game.current_player] = action != chosen
        try:
            self.game.apply(action)
        except IllegalActionError as error:
            self.illegal.handle(error)
            self.game.forfeit()

    def close(self, action: int, seat: int) -> None:
        """Take a seat's action in an episode that was decided before that seat was asked."""
        self._substituted[seat] = self.illegal.closes(action, self.encoder.closing_action)

    def info(self, seat: int) -> dict[str, Any]:
        """Numbers under keys that never change, as TorchRL wants. Only the seat's own penalty."""
        info: dict[str, Any] = {"penalty": 0, "forfeited": False}
        if self.game.is_over:
            totals = self.scores.totals[0].tolist() if self.scores else self.game.penalties
            info = {"penalty": totals[seat], "forfeited": self.game.forfeited == seat}
        if self.scores:
            info |= {"round": int(self.scores.round[0]), "totals": self.scores.totals[0].copy()}
        if self.illegal.substitutes:
            info["substituted"] = self._substituted[seat]
        return info

    def render(self, seat: int | None) -> str | Array | None:
        if not self.render_mode:
            return None
        from elfer_env.render import render

        return render(self.game, self.render_mode, seat=seat)


def _checked_options(options: Mapping[str, Any]) -> dict[str, Any]:
    for key in set(options) - set(_RESET_OPTIONS):
        # Checkers and wrappers pass keys of their own, so only a near miss is a mistake.
        if difflib.get_close_matches(str(key), _RESET_OPTIONS, cutoff=0.7):
            raise unknown("reset option", key, _RESET_OPTIONS)
    given = {key: options[key] for key in _RESET_OPTIONS if options.get(key) is not None}
    deal = given.pop("deal", {})
    if isinstance(deal, tuple | list):
        deal = dict(zip(Deal._fields, deal, strict=False))
    if not isinstance(deal, Mapping):
        raise ElferError('the option "deal" must be a Deal, or a dict of hands and pile')
    return (_checked_options(deal) if deal else {}) | given


def _legal_guesses(count: Any) -> Any:
    return (np.arange(count) >= count // NUMBERS).astype(np.int8)


class _Guesses(spaces.Discrete):  # SB3 zips name it here
    """A guess is its own index, so the lowest indices are never legal. `sample` leaves them out."""

    def sample(self, mask: Any = None, probability: Any = None) -> np.int64:
        is_blind = mask is None and probability is None
        return super().sample(_legal_guesses(self.n) if is_blind else mask, probability)


class _ManyGuesses(spaces.MultiDiscrete):
    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        is_blind = mask is None and probability is None
        return super().sample(
            tuple(map(_legal_guesses, self.nvec)) if is_blind else mask, probability
        )


@batch_space.register
def _batch_guesses(space: _Guesses, n: int = 1) -> _ManyGuesses:
    return _ManyGuesses(np.full(n, space.n), seed=copy.deepcopy(space.np_random))


def action_space(
    rules: Rules, encoder: Encoder, match: MatchOptions = Session.match, skip_forced: bool = True
) -> spaces.Space[Any]:
    """An SB3 zip keeps this space, so notes on it tell the zip's agent how it was trained."""
    has_gap = rules.family.actions(rules.players).start and not encoder.is_compact
    space = (_Guesses if has_gap else spaces.Discrete)(encoder.actions)
    vars(space)["skip_forced"] = bool(skip_forced)
    if match.needs_scores:
        vars(space)["match"] = match._asdict()
    return space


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

    @property
    def game(self) -> Game:
        """The current round, hidden cards and all."""
        return self._session.game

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
