"""What the one-game envs share: their options, their deals, their infos and their rendering."""

import copy
import difflib
from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from elfer_env.core.arrays import Array, Observation
from elfer_env.core.cards import NUMBERS
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.common.state import NO_MOVE
from elfer_env.core.deal import Deal
from elfer_env.core.encoding import Encoder
from elfer_env.core.game import Game
from elfer_env.core.illegal import IllegalPolicy, as_action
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

_RESET_OPTIONS = ("deal", "hands", "pile", "lots", "first_player", "dealer", "game_number")


class SetByReset:
    """Stands in for an attribute until `reset` has set it."""

    def __get__(self, env: object, owner: type) -> Any:
        if env is not None:
            raise NotResetError


class Session:
    """Deals one seed's games in order, and plays them under an env's options."""

    game: Game = SetByReset()  # type: ignore[assignment]

    def __init__(
        self, rules: Rules, reward: str, illegal: str, render_mode: str | None, encoding: str
    ) -> None:
        self.rules, self.encoder = rules, Encoder(encoding, [rules])
        self.reward = choice("reward", reward, REWARDS)
        self.illegal = IllegalPolicy(illegal)
        self.render_mode = render_mode and choice("render_mode", render_mode, RENDER_MODES)
        #: Drawn with the first deal and no sooner, so that copies made before it differ.
        self.seed: int | None = None
        #: Which of the seed's games is being played.
        self.number = -1
        #: Whether the caller chose this very game.
        self.is_given = False

    def deal(self, seed: int | None, options: Mapping[str, Any] | None) -> Game:
        """Game 0 of a new seed, the next game of the old one, or what `options` ask for."""
        given = _checked_options(options or {})
        seed, number = (self.seed, self.number + 1) if seed is None else (seed, 0)
        seed = checked_seed(seed)
        is_given = "hands" in given or "game_number" in given
        number = whole_number("game_number", given.pop("game_number", number))
        if {"hands", "pile", "lots"} & set(given):
            game = Game.from_deal(
                self.rules, given.pop("hands", None), given.pop("pile", ()), **given
            )
        else:
            game = Game(self.rules, seed, number=number, **given)
        self.seed, self.number, self.is_given, self.game = seed, number, is_given, game
        self._substituted = [False] * self.rules.players
        return game

    def shown(self, seen: Observation) -> Observation:
        """A `v0` observation in the env's encoding."""
        if not self.encoder.is_compact:
            return seen
        observations, masks, _ = self.encoder.shown(
            seen["observation"][None], seen["action_mask"][None]
        )
        return {"observation": observations[0], "action_mask": masks[0]}

    def plain(self, action: Any, seat: int) -> int:
        """A seat's action as `v0` has it."""
        chosen = as_action(action)
        if not self.encoder.is_compact:
            return chosen
        moves = self.encoder.compacted(self.game.observe(seat)["observation"][None]).moves[0]
        return int(moves[chosen]) if 0 <= chosen < len(moves) else NO_MOVE

    def apply(self, action: int) -> None:
        if self.illegal.substitutes:
            chosen, action = action, self.game.substitute(action)
            self._substituted[self.game.current_player] = action != chosen
        try:
            self.game.apply(action)
        except IllegalActionError as error:
            self.illegal.handle(error)
            self.game.forfeit()

    def info(self, seat: int) -> dict[str, Any]:
        """Numbers under keys that never change, as TorchRL wants. Only the seat's own penalty."""
        info = {"penalty": 0, "forfeited": False}
        if self.game.is_over:
            info = {"penalty": self.game.penalties[seat], "forfeited": self.game.forfeited == seat}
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


def action_space(rules: Rules, encoder: Encoder) -> spaces.Space[Any]:
    has_gap = rules.family.actions(rules.players).start and not encoder.is_compact
    return (_Guesses if has_gap else spaces.Discrete)(encoder.actions)


class Seats:
    """The agents and spaces of the PettingZoo envs."""

    _session: Session
    agents = agent_selection = rewards = terminations = truncations = infos = SetByReset()

    def _seat_agents(self, render_seat: int | None) -> None:
        rules = self.rules = self._session.rules
        self.render_mode, encoder = self._session.render_mode, self._session.encoder
        if render_seat is not None:
            render_seat = whole_number("render_seat", render_seat, 0, rules.players - 1)
        self.render_seat = render_seat
        self.possible_agents = [f"player_{seat}" for seat in range(rules.players)]
        self._seats = {agent: seat for seat, agent in enumerate(self.possible_agents)}
        self.action_spaces: dict[str, Any] = {
            agent: action_space(rules, encoder) for agent in self._seats
        }
        self.observation_spaces: dict[str, Any] = {
            agent: spaces.Dict(
                observation=encoder.observation_space(),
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
