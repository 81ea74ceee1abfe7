"""The env for all seats: Pgx's interface over the rules in `rows.py` and its like."""

from collections.abc import Callable
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from elfer_env.agents.loading.registry import default_partner
from elfer_env.agents.pretrained import PORTABLE, PretrainedAgent
from elfer_env.core.common.rounds import REWARDS
from elfer_env.core.deal import Deal
from elfer_env.core.encoding import Encoder
from elfer_env.core.game import Game
from elfer_env.core.ratefix.engine import LOTS
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, IllegalActionError, choice, quoted, whole_number
from elfer_env.jax import compact, outcome, partners, ratefix, rows
from elfer_env.jax.features import Seen
from elfer_env.jax.rows import where
from elfer_env.jax.scripted import SCRIPTED
from elfer_env.jax.state import ENV_ID, State
from elfer_env.options import Encoding, Reward, RuleFields

#: Of a batch, one game in so many is dealt at a time. Rounds last about a hundred steps.
_DEALT_AT_ONCE = 64


def check_single(state: State, method: str) -> None:
    if jnp.shape(state.terminated):
        raise ElferError(f"{method} takes one game. For a batch, use jax.vmap(env.{method})")


def checked_action(action: ArrayLike) -> Array:
    """Its type and shape, which are known while a function is traced."""
    action = jnp.asarray(action)
    if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
        raise IllegalActionError(
            f"an action is one whole number, not {action.dtype}{[*action.shape]}"
        )
    return action


def _ranks(bits: Array) -> Array:
    """Random bits give a random order. On a CPU, counting is far faster than XLA's sort."""
    distinct = (bits >> 7 << 7).astype(jnp.int32) + jnp.arange(len(bits))
    ranks: Array = lax.fori_loop(
        0, len(bits), lambda i, ranks: ranks + (distinct[i] < distinct), 0 * distinct, unroll=16
    )
    return ranks


class Env:
    """One game as pure functions, for `jax.jit`, `jax.vmap` and `jax.lax.scan`.

    Args:
        rules: The game to play; by default `classic` with four players.
        encoding: `v0`, or `compact`: short float observations and few actions.
        reward: `win` pays +1 to the winner, and the others share -1. `points` pays minus the
            penalty over 100.
        **rule_fields: The arguments of `Rules`, in place of `rules`.
    """

    #: Pgx's name for a kind of env.
    id = ENV_ID

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        encoding: Encoding = "v0",
        reward: Reward = "win",
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        self.rules = rules = rules_from(rules, rule_fields, type(self))
        encoder, self._reward = Encoder(encoding, [rules]), choice("reward", reward, REWARDS)
        self.encoding, self.version = encoder.name, rules.env_version
        self.num_players, self.num_actions = rules.players, encoder.actions
        self.observation_shape = (encoder.size,)

    @property
    def _engine(self) -> Any:
        if self.rules.setup.partners:
            return partners
        return rows if self.rules.is_row_game else ratefix

    def init(self, key: Array) -> State:
        """Deal a round from a random `key`."""
        return self._state(self._deal(key))

    def init_from(self, deal: Deal) -> State:
        """Start a round from the `deal` of a `Game`. It checks the cards, so do not `jit` it."""
        if not isinstance(deal, tuple | list) or not 2 <= len(deal) <= len(Deal._fields):
            raise ElferError(f"init_from takes a Deal, such as game.deal, not {quoted(deal)}")
        hands, pile, first_player, lots = Game.from_deal(self.rules, *deal).deal
        cards = np.concatenate([*hands, pile]).astype(np.int8)
        state: State = _started(self, cards, first_player, np.array(lots or (), np.int32))
        return state

    def step(self, state: State, action: ArrayLike, key: Array | None = None) -> State:
        """Play one move. An illegal one loses the round at once.

        Args:
            state: One game. If its round is over, it stays as it is and pays nothing.
            key: It is not used, since all chance is in the deal.
        """
        return self._state(*self._play(state, action, key))

    def observe(self, state: State, player_id: ArrayLike | None = None) -> Array:
        """What the seat `player_id` sees in `state`; by default the seat that is to move."""
        check_single(state, "observe")
        if isinstance(player_id, int | np.integer):
            whole_number("player_id", player_id, 0, self.num_players - 1)
        seat = state._game.player if player_id is None else jnp.asarray(player_id, jnp.int32)
        return self._shown(state._game, seat)[0]

    def act(self, agent: str, state: State, key: Array) -> Array:
        """Ask an agent for its move. It reads only its seat's observation.

        Args:
            agent: `random`, `greedy` or `blocker`; in `ratefix`, `random` or `counter`. In
                `partners` there is also `caller`, and in that game and `classic` also
                `pretrained-portable-v1`.
            key: For its random choices.

        Returns:
            The action, in the env's encoding.
        """
        check_single(state, "act")
        action = self._scripted(agent)(state._game, key)
        action = action if state._moves is None else (state._moves == action).argmax()
        mask = state.legal_action_mask
        return jnp.where(mask.sum() == 1, mask.argmax(), action)

    def _scripted(self, name: str) -> Callable[[Any, Array], Array]:
        what = f"JAX agent for {self.rules.variant}"
        known = [*self.rules.family.baselines]
        if partner := default_partner(self.rules):
            known.append(partner)
        if self.rules.variant in PretrainedAgent(PORTABLE).variants:
            known.append(PORTABLE)
        choose = SCRIPTED[choice(what, name, known)]
        return lambda game, key: jnp.int32(
            choose(self._seen(game, game.player), self._engine.mask(self.rules, game), key)
        )

    def _deal(self, key: Array) -> Any:
        rules = self.rules
        cards = np.setdiff1d(rules.deck, rules.laid_out).astype(np.int8)

        def shuffle(attempt: Any) -> tuple[Array, Array, Array]:
            size = len(cards) + 1 + (0 if rules.is_row_game else rules.hand_size)
            bits = jax.random.bits(jax.random.fold_in(key, attempt), (size,), jnp.uint32)
            own, lot, lots = jnp.split(bits, [len(cards), len(cards) + 1])
            shuffled = jnp.asarray(cards)[_ranks(own)]
            return shuffled, jnp.int32(lot[0] % rules.players), jnp.int32(lots % LOTS)

        _, deal = lax.while_loop(
            lambda tried: ~self._engine.start(rules, *tried[1])[1],
            lambda tried: (tried[0] + 1, shuffle(tried[0])),
            (1, shuffle(0)),
        )
        return self._engine.start(rules, *deal)[0]

    def _play(self, state: State, action: ArrayLike, key: Array | None) -> tuple[Any, ...]:
        """The arguments of `_state` after a step."""
        check_single(state, "step")
        action = checked_action(action)
        was_over = state.terminated | state.truncated
        is_legal = (action >= 0) & (action < self.num_actions) & state.legal_action_mask[action]
        move = jnp.int32(action if state._moves is None else state._moves[action])
        game = self._engine.apply(self.rules, state._game, move)
        game = where(is_legal & ~was_over, game, state._game)
        game, rewards, ends = self._settled(game, ~is_legal, state, key)
        paid = jnp.where(ends & ~was_over, rewards, 0)
        return game, paid, ends | was_over, state._step_count + ~was_over

    def _settled(
        self, game: Any, is_forfeit: Array, before: State, key: Array | None
    ) -> tuple[Any, Array, Array]:
        """After a move: the game, what it would pay now, and whether it ends."""
        ends = is_forfeit | self._engine.is_over(self.rules, game)
        return game, self._rewards(game, is_forfeit), ends

    def _rewards(self, game: Any, is_forfeit: Array) -> Array:
        points = self._engine.points(self.rules)
        penalties = self._engine.penalties(self.rules, game)
        offender = jnp.where(is_forfeit, game.player, -1)
        return outcome.rewards(self.rules, self._reward, points, penalties, offender)

    def _seen(self, game: Any, seat: Array) -> Seen:
        fields = self._engine.observe(self.rules, game, seat)
        return {name: jnp.asarray(value, jnp.int8) for name, value in fields.items()}

    def _shown(self, game: Any, seat: Array) -> tuple[Array, Array, Array | None]:
        """The observation, the mask of the seat that is to move, and the state's `_moves`."""
        seen, mask = self._seen(game, seat), self._engine.mask(self.rules, game)
        if self.encoding == "v0":
            fields = [seen[field.name].ravel() for field in self.rules.family.observation]
            return jnp.concatenate(fields), mask, None
        moves = compact.moves(self.rules, seen)
        return compact.encode(self.rules, seen, moves), (moves >= 0) & mask[moves.clip(0)], moves

    def _state(self, game: Any, rewards: Any = 0, is_over: Any = False, steps: Any = 0) -> State:
        observation, mask, moves = self._shown(game, game.player)
        return State(
            current_player=game.player,
            observation=observation,
            rewards=jnp.full(self.num_players, rewards, jnp.float32),
            terminated=jnp.bool(is_over),
            truncated=jnp.bool(0),
            legal_action_mask=mask | is_over,
            _step_count=jnp.int32(steps),
            _game=game,
            _moves=moves,
        )


@jax.jit(static_argnums=0)
def _started(env: Env, *deal: Any) -> State:
    return env._state(env._engine.start(env.rules, *deal)[0])


def make(
    rules: Rules | None = None,
    *,
    encoding: Encoding = "v0",
    reward: Reward = "win",
    **rule_fields: Unpack[RuleFields],
) -> Env:
    """Make the env for all seats, as `pgx.make` does.

    Args:
        rules: The game to play; by default `classic` with four players.
        **rule_fields: The arguments of `Rules`, in place of `rules`.
    """
    return Env(rules, encoding=encoding, reward=reward, **rule_fields)


def dealing_again(env: Env) -> Callable[[Any, Array, Array], Any]:
    """Make `renew(game, has_ended, key)`. Under `vmap` it shuffles only for games that ended."""

    @jax.custom_batching.custom_vmap
    def renew(game: Any, has_ended: Array, key: Array) -> Any:
        return lax.cond(has_ended, env._deal, lambda _: game, key)

    @renew.def_vmap
    def renew_batch(count: int, are_batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def batched(is_batched: bool, value: Array) -> Array:
            return value if is_batched else jnp.broadcast_to(value, (count, *value.shape))

        games, have_ended, keys = jax.tree.map(batched, tuple(are_batched), arguments)

        def deal_some(left: tuple[Any, Array]) -> tuple[Any, Array]:
            games, waiting = left
            (some,) = jnp.nonzero(waiting, size=-(-count // _DEALT_AT_ONCE), fill_value=count)
            dealt = jax.vmap(env._deal)(keys[some])
            games = jax.tree.map(lambda old, new: old.at[some].set(new, mode="drop"), games, dealt)
            return games, waiting.at[some].set(False, mode="drop")

        games, _ = lax.while_loop(lambda left: left[1].any(), deal_some, (games, have_ended))
        return games, jax.tree.map(lambda _: True, games)

    return renew


def auto_reset(env: Env) -> Callable[[State, ArrayLike, Array], State]:
    """Make a `step` that deals again when a round ends, as Pgx's `auto_reset` does.

    Under `jax.vmap`, Pgx's shuffles for every game in every step. This one shuffles only for games
    that have ended.

    Args:
        env: An `Env` or a `SoloEnv`.

    Returns:
        `step(state, action, key)`. At a round's end its result is the next round's first state,
        with the `rewards` and `terminated` of the round that ended.
    """
    if not isinstance(env, Env):
        raise ElferError(f"auto_reset takes the env itself, not {quoted(env)}")
    renew = dealing_again(env)

    def step(state: State, action: ArrayLike, key: Array) -> State:
        for_move, for_deal = jax.random.split(key)
        # A new round still has the last one's flag.
        running = state.replace(terminated=state.terminated & (state._step_count > 0))
        game, rewards, has_ended, steps = env._play(running, action, for_move)
        after = env._state(renew(game, has_ended, for_deal), rewards, False, steps * ~has_ended)
        return after.replace(terminated=has_ended)

    return step
