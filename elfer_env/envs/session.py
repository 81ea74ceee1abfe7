"""What the one-game envs share: their options, their deals, their infos and their rendering."""

import copy
import difflib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from elfer_env.core.arrays import Array, Observation
from elfer_env.core.cards import MAX_PLAYERS, NUMBERS
from elfer_env.core.common.families import undealt, why_illegal
from elfer_env.core.common.kernels import REFUSED, WORK
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.common.state import NO_MOVE
from elfer_env.core.compiled.jit import unchecked
from elfer_env.core.deal import Deal
from elfer_env.core.encoding import Encoder
from elfer_env.core.game import Game
from elfer_env.core.illegal import IllegalPolicy, as_action
from elfer_env.core.match import next_starter
from elfer_env.core.matches import MatchOptions, Scores
from elfer_env.core.rng import checked_seed
from elfer_env.core.rules import Rules
from elfer_env.envs import stepping
from elfer_env.envs.stepping import CHOOSES, CHOSEN, PLAIN, PLAY_ON, SHOW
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
_ONE_ROUND = MatchOptions()
_CONNECTED = ("roles", "_log", "_seen", "_mask", "_moves", "_step", "_shown")
_RESET_OPTIONS = ("deal", "hands", "pile", "lots", "first_player", "dealer", "game_number")


class SetByReset:
    """Stands in for an attribute until `reset` has set it."""

    def __get__(self, env: object, owner: type) -> Any:
        if env is not None:
            raise NotResetError


class _NotDealt:
    """The same for the game, as a value: reading past a class attribute would slow each step."""

    def __getattr__(self, name: str) -> Any:
        raise NotResetError


class Session:
    """Deals one seed's games in order, and plays them under an env's options."""

    def __init__(
        self,
        rules: Rules,
        reward: str,
        illegal: str,
        render_mode: str | None,
        encoding: str,
        match: MatchOptions,
    ) -> None:
        self.rules, self.encoder, self.match = rules, Encoder(encoding, [rules]), match
        self.reward = choice("reward", reward, REWARDS)
        self.illegal = IllegalPolicy(illegal)
        self.render_mode = render_mode and choice("render_mode", render_mode, RENDER_MODES)
        #: Drawn with the first deal and no sooner, so that copies made before it differ.
        self.seed: int | None = None
        #: Which of the seed's games is being played.
        self.number = -1
        self.game: Game = _NotDealt()  # type: ignore[assignment]
        #: None where an episode is a plain round.
        self.scores: Scores | None = None
        #: Set as the game changes. The env clears it once all else has followed.
        self.needs_reset = False

    def connect(
        self, has_roles: bool, kernel: Callable[..., int] = stepping.step, *first: Any
    ) -> None:
        """Choose the compiled step. The env calls this when it is made, and when it is copied."""
        rules, encoder = self.rules, self.encoder
        #: [seat]: when it is asked for a move. None if all are asked for every one.
        self.roles: Any = np.full(rules.players, CHOOSES, np.int8) if has_roles else None
        self._log = bytearray(1 + rules.most_moves)
        self._seen = np.empty(encoder.size, np.float32 if encoder.is_compact else np.int8)
        self._mask = np.empty(encoder.actions, np.int8)
        self._moves = np.empty(encoder.actions, np.int16) if encoder.is_compact else None
        work, state = np.empty(WORK, np.int64), rules.family.states(undealt(rules))
        fixed = *first, self._log, self._seen, self._mask, self._moves, work, self.roles
        self._step = functools.partial(unchecked(kernel, *fixed, state, 0, 0), *fixed)
        #: The game's moves when the seat to move was shown: a user may have played on since.
        self._shown: bytes | None = None

    def __getstate__(self) -> dict[str, Any]:
        left_out = (*_CONNECTED, "game") if isinstance(self.game, _NotDealt) else _CONNECTED
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may leave out what was not set."""
        unset = {"game": _NotDealt(), "scores": None, "match": _ONE_ROUND, "needs_reset": False}
        vars(self).update(unset | state)

    @property
    def dealt(self) -> Game:
        """The game, for a caller that may come before the first deal."""
        if isinstance(self.game, _NotDealt):
            raise NotResetError
        return self.game

    def deal(self, seed: int | None, options: Mapping[str, Any] | None) -> Game:
        """Game 0 of a new seed, the next game of the old one, or what `options` ask for."""
        given, rounds = _checked_options(options or {}), self.match.rounds
        number = (self.number // rounds + 1) * rounds if seed is None else 0
        seed = checked_seed(self.seed if seed is None else seed)
        number = whole_number("game_number", given.pop("game_number", number))
        if number % rounds:
            raise ElferError(f"a match begins at a game_number that {rounds} divides, not {number}")
        if {"hands", "pile", "lots"} & set(given):
            hands, pile = given.pop("hands", None), given.pop("pile", ())
            game = Game.from_deal(self.rules, hands, pile, **given)
        else:
            game = Game(self.rules, seed, number=number, **given)
        self.needs_reset, self._shown = True, None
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
        self._shown = None
        self.game = Game(self.rules, self.seed, number=self.number, first_player=first)
        return True

    def take_rewards(self) -> Sequence[float]:
        """[seat]: what was earned since the last call."""
        if self.scores is None:
            return self.game.rewards(self.reward)
        return [*self.scores.take_rewards(_ROW)[0].tolist()]

    def observe(self, seat: int) -> Observation:
        """A seat's observation as the env gives it."""
        game = self.game
        if seat != game._player or self._shown is not game._actions:
            self._shown = None  # or Ctrl-C could leave this seat's view standing as another's
            self._step(game._state, seat, SHOW)
            self._shown = game._actions if seat == game._player else None
        seen: Array = self._seen.copy()
        if self.scores:
            seen = self.scores.shown(seen[None], _ROW, _SEATS[seat], game._state)[0]
        return {"observation": seen, "action_mask": self._mask.copy()}

    def plain(self, action: Any) -> int:
        """An action of the seat to move, as `v0` has it."""
        chosen = as_action(action)
        if self._moves is None:
            return chosen
        self.observe(self.game.current_player)
        return self._moves.item(chosen) if 0 <= chosen < len(self._moves) else NO_MOVE

    def play(self, action: Any, task: int = CHOSEN) -> None:
        """Play an action of the seat to move, and go on to the next move that is asked for."""
        game = self.game
        if type(action) is not int:
            action = as_action(action)
        if self._shown is not game._actions and task == CHOSEN:
            self.observe(game._player)  # a compact action stands for what was shown
        try:
            end = self._step(game._state, action, task) if 0 <= action < 128 else REFUSED
            if end != REFUSED:
                self.needs_reset = True
                if self.illegal.substitutes and task == CHOSEN:
                    self._substituted[game._player] = False
                game._player, game._actions = self._log[0] - 1, game._actions + self._log[1:end]
                self._shown = game._actions
                return
        except BaseException:
            self._shown = None
            game._roll_back()
            raise
        self._refuse(self.plain(action))

    def play_on(self) -> None:
        """The same without an action."""
        self.play(0, PLAY_ON)

    def _refuse(self, action: int) -> None:
        game = self.game
        if self.illegal.substitutes:
            self._substituted[game._player] = True
            self.play(game.substitute(action), PLAIN)
        else:
            self.illegal.handle(IllegalActionError(why_illegal(self.rules, game._state[0], action)))
            self.needs_reset, self._shown = True, None
            game.forfeit()

    def close(self, action: int, seat: int) -> None:
        """Take the action of a seat that has no move: it is off turn, or all is decided."""
        self._substituted[seat] = self.illegal.closes(action, self.encoder.closing_action)

    def infos(self, *seats: int) -> list[dict[str, Any]]:
        """Numbers under keys that never change, as TorchRL wants. Only the seat's own penalty."""
        game, scores = self.game, self.scores
        infos: list[dict[str, Any]]
        if game.is_over:
            totals, out = scores.totals[0].tolist() if scores else game.penalties, game.forfeited
            infos = [{"penalty": totals[seat], "forfeited": out == seat} for seat in seats]
        else:
            infos = [{"penalty": 0, "forfeited": False} for _ in seats]
        if scores:
            for info in infos:
                info |= {"round": int(scores.round[0]), "totals": scores.totals[0].copy()}
        if self.illegal.substitutes:
            for info, seat in zip(infos, seats, strict=True):
                info["substituted"] = self._substituted[seat]
        return infos

    def render(self, seat: int | None) -> str | Array | None:
        if not self.render_mode:
            return None
        from elfer_env.render import render

        return render(self.dealt, self.render_mode, seat=seat)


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
    rules: Rules, encoder: Encoder, match: MatchOptions = _ONE_ROUND, skip_forced: bool = True
) -> spaces.Space[Any]:
    """An SB3 zip keeps this space, so notes on it tell the zip's agent how it was trained."""
    has_gap = rules.family.actions(rules.players).start and not encoder.is_compact
    space = (_Guesses if has_gap else spaces.Discrete)(encoder.actions)
    vars(space)["skip_forced"] = bool(skip_forced)
    if match.needs_scores:
        vars(space)["match"] = match._asdict()
    return space
