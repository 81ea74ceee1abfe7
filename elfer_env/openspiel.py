"""The row games as the OpenSpiel game `elfer_raus`. Importing this module registers it.

Chance comes as explicit nodes: one for the starter where the lot decides, one for the holder of
each card, and one for each card drawn. Information states have perfect recall.
"""

from elfer_env.errors import require

require("pyspiel")

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyspiel

from elfer_env.core.cards import ACTIONS, CARDS, DRAW, action_name, card_name
from elfer_env.core.game import Game
from elfer_env.core.rows.observation import OBSERVATION
from elfer_env.core.rules import Rules
from elfer_env.core.state import MAX_PLAYERS
from elfer_env.errors import ElferError, IllegalActionError

NAME = "elfer_raus"

#: Solvers walk the tree of `mini` again and again, and this many nodes hold all of it.
_REMEMBERED = 100_000

# OpenSpiel has no "not given", so 0 players and keep_blue=False stand for the defaults.
_PARAMETERS = {"players": 0, "variant": "classic", "keep_blue": False, "play_on_after_draw": False}
_TYPE = pyspiel.GameType(
    short_name=NAME,
    long_name="Elfer raus!",
    dynamics=pyspiel.GameType.Dynamics.SEQUENTIAL,
    chance_mode=pyspiel.GameType.ChanceMode.EXPLICIT_STOCHASTIC,
    information=pyspiel.GameType.Information.IMPERFECT_INFORMATION,
    utility=pyspiel.GameType.Utility.ZERO_SUM,
    reward_model=pyspiel.GameType.RewardModel.TERMINAL,
    max_num_players=MAX_PLAYERS,
    min_num_players=2,
    provides_information_state_string=True,
    provides_information_state_tensor=False,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_PARAMETERS,
)


class ElferGame(pyspiel.Game):  # type: ignore[misc]
    def __init__(self, params: dict[str, Any] | None = None) -> None:
        given = _PARAMETERS | (params or {})
        rules = _rules(given)
        if not rules.family.in_turns:
            raise ElferError("OpenSpiel gets the row games only, not ratefix")
        info = pyspiel.GameInfo(
            num_distinct_actions=ACTIONS,
            max_chance_outcomes=CARDS,
            num_players=rules.players,
            min_utility=-1 / (rules.players - 1),
            max_utility=1.0,
            utility_sum=0.0,
            max_game_length=rules.most_moves,
        )
        super().__init__(_TYPE, info, given)
        self.rules = rules

    def __reduce__(self) -> tuple[Any, ...]:
        """OpenSpiel's own way skips `__init__`."""
        return load_game, (self.rules,)

    def new_initial_state(self) -> "ElferState":
        return ElferState(self)

    def max_chance_nodes_in_history(self) -> int:
        return 2 * CARDS + 1

    def make_py_observer(self, iig_obs_type: Any = None, params: Any = None) -> "_Observer":
        kind = iig_obs_type if isinstance(iig_obs_type, pyspiel.IIGObservationType) else None
        if kind and not (
            kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        ):
            raise ElferError("only a single player's observation and information state exist")
        return _Observer(recalls=bool(kind and kind.perfect_recall))


def _rules(given: dict[str, Any]) -> Rules:
    drop_blue = False if given["keep_blue"] else None
    return Rules(given["players"] or None, given["variant"], drop_blue, given["play_on_after_draw"])


@dataclass(frozen=True, eq=False)
class _Node:
    """A node of the game tree. It never changes, so the states that OpenSpiel clones share it."""

    rules: Rules
    #: The cards to deal, with the 11s that may open first.
    cards: tuple[int, ...]
    elevens: int
    starter: int | None = None
    #: Of the cards dealt so far. The pile is holder number `players`.
    holders: tuple[int, ...] = ()
    game: Game | None = None
    #: Not None while a draw is under way.
    drawn: tuple[int, ...] | None = None

    def __deepcopy__(self, memo: Any) -> "_Node":
        return self

    @functools.cached_property
    def legal_actions(self) -> list[int]:
        return self.game.legal_actions() if self.game else []

    @property
    def awaits_starter(self) -> bool:
        return self.rules.starter_by_lot and self.starter is None

    def chance_outcomes(self) -> list[tuple[int, float]]:
        if self.game is not None:
            cards = sorted(set(self.game.pile) - set(self.drawn or ()))
            return [(card, 1 / len(cards)) for card in cards]
        players, size = self.rules.players, self.rules.hand_size
        if self.awaits_starter:
            return [(seat, 1 / players) for seat in range(players)]
        rooms = [size] * players + [len(self.cards) - players * size]
        rooms = [room - self.holders.count(holder) for holder, room in enumerate(rooms)]
        chances = [room / sum(rooms) for room in rooms]
        # In place of a redeal, the deals with every 11 in the pile are cut from the tree.
        if (left := self.elevens - len(self.holders)) > 0 and set(self.holders) <= {players}:
            cut = math.comb(rooms[-1], left) / math.comb(sum(rooms), left)
            chances = [chance / (1 - cut) for chance in (*chances[:-1], chances[-1] - cut)]
        return [(holder, chance) for holder, chance in enumerate(chances) if chance > 1e-12]

    def dealt(self, outcome: int) -> "_Node":
        if self.awaits_starter:
            return replace(self, starter=outcome)
        holders = (*self.holders, outcome)
        if len(holders) < len(self.cards):
            return replace(self, holders=holders)
        *hands, pile = (
            [card for card, at in zip(self.cards, holders, strict=True) if at == holder]
            for holder in range(self.rules.players + 1)
        )
        return replace(self, game=Game.from_deal(self.rules, hands, pile, self.starter))


@functools.cache
def _root(rules: Rules) -> _Node:
    elevens = rules.cards_numbered(rules.setup.starting_numbers) * rules.setup.eleven_opens
    others = sorted(set(rules.deck) - set(rules.laid_out) - set(elevens))
    return _Node(rules, (*elevens, *others), len(elevens))


@functools.lru_cache(_REMEMBERED)
def _child(node: _Node, action: int) -> _Node:
    is_chance = node.game is None or node.drawn is not None
    if is_chance and action not in (outcomes := dict(node.chance_outcomes())):
        raise IllegalActionError(f"chance cannot choose {action} here, only one of {[*outcomes]}")
    if node.game is None:
        return node.dealt(action)
    if node.drawn is None:
        game = node.game.clone()
        game.apply(action)
        return replace(node, drawn=()) if action == DRAW else replace(node, game=game)
    # The engine tries the draw with these cards on top. If it takes more, chance goes on.
    drawn, pile = (*node.drawn, action), node.game.pile
    game = node.game.with_pile([*drawn, *(card for card in pile if card not in drawn)])
    game.apply(DRAW)
    is_complete = len(pile) - len(game.pile) == len(drawn)
    return replace(node, game=game, drawn=None) if is_complete else replace(node, drawn=drawn)


@functools.lru_cache(_REMEMBERED)
def _recalled(node: _Node, player: int) -> str:
    if node.game is None:
        return f"player {player}; dealing"
    seen = node.game.history_for(player)
    start = f"player {player}; {' '.join(map(card_name, seen.hand))}; {seen.first_player} starts"
    return "; ".join([start, *(f"{move.player} {move}" for move in seen.moves)])


class ElferState(pyspiel.State):  # type: ignore[misc]
    def __init__(self, game: ElferGame) -> None:
        super().__init__(game)
        self.node = _root(game.rules)

    @property
    def round(self) -> Game | None:
        """A copy of our `Game`, once it is dealt."""
        return self.node.game and self.node.game.clone()

    def current_player(self) -> int:
        game = self.node.game
        if game is None or self.node.drawn is not None:
            return int(pyspiel.PlayerId.CHANCE)
        return int(pyspiel.PlayerId.TERMINAL) if game.is_over else game.current_player

    def is_terminal(self) -> bool:
        return self.node.game is not None and self.node.game.is_over

    def returns(self) -> list[float]:
        return list(self.node.game.rewards()) if self.node.game else [0.0] * self.node.rules.players

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return self.node.chance_outcomes()

    def _legal_actions(self, player: int) -> list[int]:
        return list(self.node.legal_actions)

    def _apply_action(self, action: int) -> None:
        self.node = _child(self.node, action)

    def _action_to_string(self, player: int, action: int) -> str:
        if player != pyspiel.PlayerId.CHANCE:
            return action_name(action)
        return f"draw {card_name(action)}" if self.node.game else f"to holder {action}"

    def __str__(self) -> str:
        return str(self.history_str())


class _Observer:
    def __init__(self, recalls: bool) -> None:
        self._recalls = recalls
        self.tensor = np.zeros(0 if recalls else OBSERVATION.size, np.float32)
        self.dict = {} if recalls else {"observation": self.tensor}

    def set_from(self, state: ElferState, player: int) -> None:
        if not self._recalls:
            self.tensor[:] = state.round.observe(player)["observation"] if state.round else 0

    def string_from(self, state: ElferState, player: int) -> str:
        if self._recalls or state.round is None:
            return _recalled(state.node, player)
        return state.round.observe(player)["observation"].tobytes().hex()


def load_game(rules: Rules) -> Any:
    """`pyspiel.load_game` for these rules."""
    parameters = {**vars(rules), "keep_blue": not rules.drop_blue}
    del parameters["drop_blue"]
    return pyspiel.load_game(NAME, parameters)


pyspiel.register_game(_TYPE, ElferGame)
