"""One seat, against opponents that play on the same device."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias, Unpack

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from elfer_env.core.common.state import NO_ACTION
from elfer_env.core.game_array import GameArray
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError
from elfer_env.jax.env import Env, checked_action, where
from elfer_env.jax.state import State
from elfer_env.options import Encoding, Reward, RuleFields

Policy: TypeAlias = Callable[[Array, Array, Array], Array]


class SoloEnv(Env):
    """A game for one player, as Pgx has them: `current_player` is 0, and `rewards` has one entry.

    The learner's seat is drawn for each round. It is asked only when it has a choice, and a round
    that ends before that is passed over. `step` needs a key, for the opponents.

    Args:
        rules: The game to play; by default `classic` with four players.
        opponents: For all other seats: the name of a scripted agent, by default `blocker` or
            `counter`. Or a function from an observation, its mask and a key to a legal action.
        encoding: `v0` or `compact`. An opponent's function gets the same.
        reward: `win` or `points`.
        **rule_fields: The arguments of `Rules`, in place of `rules`.

    Raises:
        ElferError: If an argument is not valid.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        opponents: str | Policy | None = None,
        encoding: Encoding = "v0",
        reward: Reward = "win",
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        super().__init__(rules, encoding=encoding, reward=reward, **rule_fields)
        self.num_players, self._opponents = 1, opponents or self.rules.family.baselines[-1]
        if not callable(self._opponents):
            self._scripted(self._opponents)  # checks the name
        GameArray([self.rules], 1).check_for_choices()

    def init_from(self, deal: object) -> NoReturn:
        """Not for one seat, whose opponents would need a key. It raises, whatever the `deal`."""
        raise ElferError("init_from is for the env with all seats, from make")

    def observe(self, state: State, player_id: ArrayLike | None = None) -> Array:
        """What the learner sees in `state`. There is no other `player_id`."""
        return state.observation

    def _their_move(self, game: Any, key: Array) -> Array:
        if not callable(self._opponents):
            return self._scripted(self._opponents)(game, key)
        observation, mask, moves = self._shown(game, game.player)
        action = jnp.int32(checked_action(self._opponents(observation, mask, key)))
        is_known = (action >= 0) & (action < len(mask))
        return action if moves is None else jnp.where(is_known, moves[action], NO_ACTION)

    def _play_to(self, seat: Array, game: Any, waits: Array, key: Array) -> tuple[Any, Array]:
        """Up to the seat's next choice. True if an opponent forfeited by an illegal move."""

        def goes_on(now: tuple[Any, Array, Array]) -> Any:
            game, has_forfeited, _ = now
            has_choice = (game.player == seat) & (self._engine.mask(self.rules, game).sum() > 1)
            return ~(waits | has_choice | has_forfeited | self._engine.is_over(self.rules, game))

        def move(now: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
            game, _, key = now
            mask, (key, own) = self._engine.mask(self.rules, game), jax.random.split(key)
            forced = jnp.int32(mask.argmax())
            action = jnp.where(mask.sum() == 1, forced, self._their_move(game, own))
            is_legal = (mask & (jnp.arange(len(mask)) == action)).any()
            after = self._engine.apply(self.rules, game, action)
            return where(is_legal, after, game), ~is_legal, key

        game, has_forfeited, _ = lax.while_loop(goes_on, move, (game, jnp.bool(0), key))
        return game, has_forfeited

    def _deal(self, key: Array) -> Any:
        def deal(tried: tuple[Any, Any, Array]) -> tuple[Any, Any, Array]:
            key, *keys = jax.random.split(tried[2], 4)
            seat = jax.random.randint(keys[0], (), 0, self.rules.players)
            dealt = Env._deal(self, keys[1])
            game, has_forfeited = self._play_to(seat, dealt, jnp.bool(0), keys[2])
            return game, has_forfeited | self._engine.is_over(self.rules, game), key

        unused = jax.tree.map(jnp.zeros_like, jax.eval_shape(super()._deal, key))
        return lax.while_loop(lambda tried: tried[1], deal, (unused, jnp.bool(1), key))[0]

    def _settled(
        self, game: Any, is_forfeit: Array, before: State, key: Array | None
    ) -> tuple[Any, Array, Array]:
        if key is None:
            raise ElferError("a SoloEnv needs a key for its opponents: step(state, action, key)")
        seat = before._game.player
        game, has_forfeited = self._play_to(seat, game, is_forfeit | before.terminated, key)
        game, rewards, ends = super()._settled(game, is_forfeit | has_forfeited, before, key)
        return game._replace(player=seat), rewards[seat, None], ends  # at the end, its own view

    def _state(self, *fields: Any) -> State:
        return super()._state(*fields).replace(current_player=jnp.int32(0))
