"""OpenSpiel's game, state and observer."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyspiel

from elfer_env.core.arrays import Array
from elfer_env.core.cards import CARDS, MAX_PLAYERS, action_name, card_name
from elfer_env.core.game import Game
from elfer_env.core.outcome import win_reward
from elfer_env.core.rng import generator
from elfer_env.core.rows.redealing import redealt
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, whole_number
from elfer_env.openspiel import views
from elfer_env.openspiel.nodes import CHANCE, TERMINAL, Node, path_to, root

NAME = "elfer_raus"
"""The game's name in OpenSpiel."""

#: By player and length, the last tensor that was asked for, and its list.
_LISTED: dict[tuple[int, int], tuple[Array, list[float]]] = {}

# OpenSpiel has no "not given", so 0 and keep_blue=False stand for the defaults. It would read
# "6-16" as a number and fail, so the deck's numbers are two parameters.
_PARAMETERS = {"players": 0, "variant": "classic", "keep_blue": False, "play_on_after_draw": False}
_PARAMETERS |= dict.fromkeys(("colours", "lowest", "highest", "hand_size"), 0)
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
    provides_information_state_tensor=True,
    provides_observation_string=True,
    provides_observation_tensor=True,
    parameter_specification=_PARAMETERS,
)


class ElferGame(pyspiel.Game):  # type: ignore[misc]
    """A row game as OpenSpiel's `Game`. `load_game` makes one.

    Args:
        params: `players`, `variant`, `keep_blue`, `play_on_after_draw`, `colours`, `lowest`,
            `highest` and `hand_size`.
    """

    def __init__(self, params: dict[str, Any] | None = None) -> None:
        given = _PARAMETERS | (params or {})
        rules = _rules(given)
        if not rules.family.in_turns:
            raise ElferError("OpenSpiel gets the row games only, not ratefix")
        info = pyspiel.GameInfo(
            num_distinct_actions=rules.actions,
            max_chance_outcomes=CARDS,
            num_players=rules.players,
            min_utility=win_reward(0, len(rules.sides)),
            max_utility=1.0,
            utility_sum=0.0,
            max_game_length=rules.most_moves,
        )
        super().__init__(_TYPE, info, given)
        self.rules, self.root = rules, root(rules)

    def __reduce__(self) -> tuple[Any, ...]:
        """OpenSpiel's own way skips `__init__`."""
        return load_game, (self.rules,)

    def new_initial_state(self) -> "ElferState":
        return ElferState(self)

    def max_chance_nodes_in_history(self) -> int:
        return 2 * CARDS + 1

    def make_py_observer(self, iig_obs_type: Any = None, params: Any = None) -> "_Observer":
        """OpenSpiel's observer of the type `iig_obs_type`. It takes no `params`."""
        kind = iig_obs_type if isinstance(iig_obs_type, pyspiel.IIGObservationType) else None
        if kind and not (
            kind.public_info and kind.private_info == pyspiel.PrivateInfoType.SINGLE_PLAYER
        ):
            raise ElferError("only a single player's observation and information state exist")
        return _Observer(self.rules, is_infostate=bool(kind and kind.perfect_recall))


def _rules(given: dict[str, Any]) -> Rules:
    usual = Rules(
        given["players"] or None,
        given["variant"],
        False if given["keep_blue"] else None,
        given["play_on_after_draw"],
    )
    low, high = given["lowest"] or usual.numbers[0], given["highest"] or usual.numbers[1]
    return replace(
        usual,
        colours=given["colours"] or None,
        numbers=(low, high) if given["lowest"] or given["highest"] else None,
        hand_size=given["hand_size"] or None,
    )  # type: ignore[call-arg]


def _tensor(node: Node, player: int, is_infostate: bool) -> Array:
    if not is_infostate:
        if node.game:
            return node.game.observe(player)["observation"]
        return np.zeros(node.rules.family.observation.size, np.int8)
    if "tensors" not in node.known:
        node.known["tensors"] = views.infostate_tensors(node.rules, node.game)
    return node.known["tensors"][player]  # type: ignore[no-any-return]


def _listed(node: Node, player: int, is_infostate: bool) -> list[float]:
    """A move changes few values, and mending the last list is far quicker than making a new one."""
    tensor = _tensor(node, player, is_infostate)
    key = player, len(tensor)
    # Taken out meanwhile, so that no other thread mends it too.
    last = _LISTED.pop(key, None)
    before, values = last or (np.zeros_like(tensor), [0.0] * len(tensor))
    (changed,) = (tensor != before).nonzero()
    for place, value in zip(changed.tolist(), tensor[changed].tolist(), strict=True):
        values[place] = float(value)
    copy, _LISTED[key] = values.copy(), (tensor, values)
    return copy


def _string(node: Node, player: int, is_infostate: bool) -> str:
    if node.game and not is_infostate:
        return views.observation_string(node.rules, _tensor(node, player, is_infostate), player)
    if player not in node.known:
        node.known[player] = views.infostate_string(node.game, player)
    return str(node.known[player])


class ElferState(pyspiel.State):  # type: ignore[misc]
    """A position as OpenSpiel's `State`, with all of that class's methods."""

    def __init__(self, game: ElferGame) -> None:
        super().__init__(game)
        self.node = game.root

    @property
    def round(self) -> Game | None:
        """A copy of our `Game`, once it is dealt."""
        return self.node.game and self.node.game.clone()

    def current_player(self) -> int:
        return self.node.player

    def is_terminal(self) -> bool:
        return self.node.player == TERMINAL

    def returns(self) -> list[float]:
        game = self.node.game
        return list(game.rewards()) if game and game.is_over else [0.0] * self.node.rules.players

    def chance_outcomes(self) -> list[tuple[int, float]]:
        return [*self.node.probs().items()]

    def _legal_actions(self, player: int) -> list[int]:
        return self.node.legal_actions()

    def _apply_action(self, action: int) -> None:
        self.node = self.node.child(action)

    def _action_to_string(self, player: int, action: int) -> str:
        if player != CHANCE:
            return action_name(action)
        return f"draw {card_name(action)}" if self.node.game else f"to holder {action}"

    def __str__(self) -> str:
        return str(self.history_str())

    def resample_from_infostate(self, player: int, sampler: Callable[[], float]) -> "ElferState":
        """Draw a state that `player` cannot tell from this one.

        Each is as likely as the cards make it. `sampler` gives uniform numbers from 0 to 1. At a
        chance node this raises an `ElferError`.
        """
        game = self.node.game
        if game is None or self.node.player == CHANCE:
            raise ElferError("resample at a player's turn, not during the deal or a draw")
        seen, rng = game.observe(player)["observation"], generator(int(sampler() * 2**53))
        return state_of(redealt(game.history_for(player), seen, rng), self.get_game())

    # OpenSpiel's own versions of the rest go to C++ and call back, some several times.

    def is_chance_node(self) -> bool:
        return self.node.player == CHANCE

    def rewards(self) -> list[float]:
        return self.returns()

    def legal_actions(self, player: int | None = None) -> list[int]:
        node = self.node
        is_asked = player is None or player == node.player or node.player == CHANCE
        return node.legal_actions() if is_asked else []

    def observation_tensor(self, player: int | None = None) -> list[float]:
        return _listed(self.node, self._seat(player), False)

    def information_state_tensor(self, player: int | None = None) -> list[float]:
        return _listed(self.node, self._seat(player), True)

    def information_state_string(self, player: int | None = None) -> str:
        return _string(self.node, self._seat(player), True)

    def _seat(self, player: int | None) -> int:
        seat, players = self.node.player if player is None else player, self.node.rules.players
        return seat if 0 <= seat < players else whole_number("player", seat, 0, players - 1)


class _Observer:
    def __init__(self, rules: Rules, is_infostate: bool) -> None:
        self._is_infostate = is_infostate
        plain = {"observation": (rules.family.observation.size,)}
        shapes = views.infostate_shapes(rules) if is_infostate else plain
        ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
        self.tensor = np.zeros(ends[-1], np.float32)
        parts = zip(shapes.items(), np.split(self.tensor, ends[:-1]), strict=True)
        self.dict = {name: part.reshape(shape) for (name, shape), part in parts}

    def set_from(self, state: ElferState, player: int) -> None:
        self.tensor[:] = _tensor(state.node, player, self._is_infostate)

    def string_from(self, state: ElferState, player: int) -> str:
        return _string(state.node, player, self._is_infostate)


def load_game(rules: Rules) -> Any:
    """Call `pyspiel.load_game` for our rules."""
    parameters = {**vars(rules := rules_from(rules, {})), "keep_blue": not rules.drop_blue}
    del parameters["drop_blue"]
    if "numbers" in parameters:
        parameters["lowest"], parameters["highest"] = parameters.pop("numbers")
    return pyspiel.load_game(NAME, parameters)


def state_of(round: Game, game: ElferGame | None = None) -> ElferState:
    """Turn one of our games into an OpenSpiel state, with its history.

    Args:
        game: The OpenSpiel game that the state is to belong to; by default a new one.
    """
    if game is not None and game.rules != round.rules:
        raise ElferError(f"the round is of {round.rules}, and the game of {game.rules}")
    state: ElferState = (game or load_game(round.rules)).new_initial_state()
    for action in path_to(round):
        state.apply_action(action)
    return state


pyspiel.register_game(_TYPE, ElferGame)
