"""One seat, against opponents that play on the same device."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, Unpack

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from elfer_env.agents.loading.registry import default_partner
from elfer_env.agents.seats import opponents_at
from elfer_env.core.common.state import NO_ACTION, NOBODY
from elfer_env.core.encoding import Encoder
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError
from elfer_env.jax.env import Env, checked_action
from elfer_env.jax.rows import where
from elfer_env.jax.state import State
from elfer_env.options import Encoding, Reward, RuleFields

Policy: TypeAlias = Callable[[Array, Array, Array], Array]


class SoloEnv(Env):
    """A game for one player, as Pgx has them: `current_player` is 0, and `rewards` has one entry.

    The learner's seat is drawn for each round. It is asked only when it has a choice. A round that
    is decided before that has a single step with one legal action, which pays the result. `step`
    needs a key, for the opponents.

    Args:
        rules: The game to play; by default `classic` with four players.
        opponents: A name that `act` takes, by default `blocker` or `counter`. Or a function from an
            observation, its mask and a key to a legal action. Or a list with one of those for
            each of their seats, in the order of play after the learner.
        partner: In `partners`, the same for the seat across the table; by default `caller`.
        encoding: `v0` or `compact`. An opponent's function gets the same.
        **rule_fields: The arguments of `Rules`, in place of `rules`.
    """

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        opponents: str | Policy | Sequence[str | Policy] | None = None,
        partner: str | Policy | None = None,
        encoding: Encoding = "v0",
        reward: Reward = "win",
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        rules = opponents_at(opponents, rules, rule_fields, type(self), partner)[0]
        super().__init__(rules, encoding=encoding, reward=reward)
        partner = default_partner(rules) if partner is None else partner
        _, agents, order = opponents_at(opponents, rules, {}, type(self), partner)
        self.num_players, self._others = 1, [agents[place - 1] for place in order[1:]]
        for each in self._others:
            if not callable(each):
                self._scripted(each)  # checks the name

    def init_from(self, deal: object) -> NoReturn:
        """Not for one seat, whose opponents would need a key. It raises, whatever the `deal`."""
        raise ElferError("init_from is for the env with all seats, from make")

    def observe(self, state: State, player_id: ArrayLike | None = None) -> Array:
        """What the learner sees in `state`. There is no other `player_id`."""
        return state.observation

    def _their_move(self, game: Any, seat: Array, key: Array) -> Array:
        """Every agent is asked in every game, but only once however many seats it has."""
        firsts = [self._others.index(each) for each in self._others]
        moves = {first: self._move_of(self._others[first], game, key) for first in {*firsts}}
        steps = (game.player - seat) % self.rules.players
        return jnp.stack([moves[first] for first in firsts])[steps - 1]

    def _move_of(self, agent: Any, game: Any, key: Array) -> Array:
        if not callable(agent):
            return self._scripted(agent)(game, key)
        observation, mask, moves = self._shown(game, game.player)
        action = jnp.int32(checked_action(agent(observation, mask, key)))
        is_known = (action >= 0) & (action < len(mask))
        return action if moves is None else jnp.where(is_known, moves[action], NO_ACTION)

    def _play_to(self, seat: Array, game: Any, waits: Array, key: Array) -> tuple[Any, Array]:
        """Up to the seat's next choice. True if another forfeited by an illegal move."""

        def goes_on(now: tuple[Any, Array, Array]) -> Any:
            game, has_forfeited, _ = now
            has_choice = (game.player == seat) & (self._engine.mask(self.rules, game).sum() > 1)
            return ~(waits | has_choice | has_forfeited | self._engine.is_over(self.rules, game))

        def move(now: tuple[Any, Array, Array]) -> tuple[Any, Array, Array]:
            game, _, key = now
            mask, (key, own) = self._engine.mask(self.rules, game), jax.random.split(key)
            forced = jnp.int32(mask.argmax())
            action = jnp.where(mask.sum() == 1, forced, self._their_move(game, seat, own))
            is_legal = (mask & (jnp.arange(len(mask)) == action)).any()
            after = self._engine.apply(self.rules, game, action)
            return where(is_legal, after, game), ~is_legal, key

        game, has_forfeited, _ = lax.while_loop(goes_on, move, (game, jnp.bool(0), key))
        return game, has_forfeited

    def _deal(self, key: Array) -> tuple[Any, Array]:
        """The game, whose `player` is the learner's seat, and the state's `_offender`."""
        _, *keys = jax.random.split(key, 4)
        seat = jax.random.randint(keys[0], (), 0, self.rules.players)
        game, has_forfeited = self._play_to(seat, super()._deal(keys[1]), jnp.bool(0), keys[2])
        return game._replace(player=seat), jnp.where(has_forfeited, game.player, NOBODY)

    def _is_decided(self, state: State) -> Array:
        """Whether the round ended before the learner's first step, which will then pay it."""
        has_ended = (state._offender != NOBODY) | self._engine.is_over(self.rules, state._game)
        return jnp.asarray(has_ended & ~state.terminated)

    def _play(self, state: State, action: ArrayLike, key: Array | None) -> tuple[Any, ...]:
        if state._offender is None:  # a pickled state may lack it
            state = state.replace(_offender=jnp.int32(NOBODY))
        game, offender = state._game, state._offender
        owed = self._rewards(game._replace(player=offender), jnp.bool(offender != NOBODY))
        closed = game, owed[game.player, None], True, state._step_count + 1
        game, *rest = where(self._is_decided(state), closed, super()._play(state, action, key))
        return (game, jnp.int32(NOBODY)), *rest

    def _settled(
        self, game: Any, is_forfeit: Array, before: State, key: Array | None
    ) -> tuple[Any, Array, Array]:
        if key is None:
            raise ElferError("a SoloEnv needs a key for its opponents: step(state, action, key)")
        seat = before._game.player
        game, has_forfeited = self._play_to(seat, game, is_forfeit | before.terminated, key)
        game, rewards, ends = super()._settled(game, is_forfeit | has_forfeited, before, key)
        return game._replace(player=seat), rewards[seat, None], ends  # at the end, its own view

    def _state(self, dealt: Any, *fields: Any) -> State:
        game, offender = dealt
        state = super()._state(game, *fields).replace(_offender=offender)
        closing = Encoder(self.encoding, [self.rules]).closing_action
        only_closing = jnp.arange(self.num_actions) == closing
        mask = jnp.where(self._is_decided(state), only_closing, state.legal_action_mask)
        return state.replace(current_player=jnp.int32(0), legal_action_mask=mask)
