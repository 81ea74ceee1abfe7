"""JaxMARL's interface over the env for all seats."""

from collections.abc import Mapping
from typing import Any, TypeAlias, Unpack

import jax
import jax.numpy as jnp
from jax import Array, lax

from elfer_env.core.encoding import Encoder
from elfer_env.core.rules import Rules
from elfer_env.errors import IllegalActionError, require
from elfer_env.jax.env import Env, check_single, checked_action, dealing_again
from elfer_env.jax.rows import where
from elfer_env.jax.state import ENV_ID, State
from elfer_env.options import Encoding, Reward, RuleFields

ByAgent: TypeAlias = dict[str, Array]
Step: TypeAlias = tuple[ByAgent, State, ByAgent, ByAgent, dict[str, Any]]


class MultiAgentEnv:
    """Any game with JaxMARL's interface, in which all agents act in every step.

    It needs `jaxmarl`, whose wrappers take only its own spaces. The arguments are those of `make`.
    Off turn an agent has one legal action, and whatever it sends does nothing. On its turn an
    illegal action loses the round at once.
    """

    #: JaxMARL's name for a kind of env.
    name = ENV_ID

    def __init__(
        self,
        rules: Rules | None = None,
        *,
        encoding: Encoding = "v0",
        reward: Reward = "win",
        **rule_fields: Unpack[RuleFields],
    ) -> None:
        require("jaxmarl")
        from jaxmarl.environments.spaces import Box, Discrete

        #: The env that it wraps. They have the same states, and `JaxAgent` takes this one.
        self.pgx_env = Env(rules, encoding=encoding, reward=reward, **rule_fields)
        self.rules = rules = self.pgx_env.rules
        self.num_agents, self.state_size = rules.players, rules.state_layout.size
        self.agents = [f"agent_{seat}" for seat in range(rules.players)]
        #: The agents that win or lose together.
        self.sides = tuple(tuple(self.agents[seat] for seat in side) for side in rules.sides)
        encoder = Encoder(encoding, [rules])
        self._no_op = encoder.closing_action
        seen: Any = encoder.observation_space()
        box = Box(seen.low, seen.high, seen.shape, seen.dtype)
        self.observation_spaces = dict.fromkeys(self.agents, box)
        self.action_spaces = dict.fromkeys(self.agents, Discrete(encoder.actions))

    def observation_space(self, agent: str) -> Any:
        """The space of what `agent` sees."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """The space of the actions of `agent`."""
        return self.action_spaces[agent]

    @jax.jit(static_argnums=0)
    def reset(self, key: Array) -> tuple[ByAgent, State]:
        """Deal a round from a random `key`. Returns the observations and the state."""
        state = self.pgx_env.init(key)
        return self.get_obs(state), state

    @jax.jit(static_argnums=0)
    def step(
        self, key: Array, state: State, actions: ByAgent, reset_state: State | None = None
    ) -> Step:
        """`step_env`, but a round that ends gives way to `reset_state`, or else to a new deal."""
        _, state, rewards, dones, infos = self.step_env(key, state, actions)
        if reset_state is None:
            for_deal = jax.random.split(key)[1]  # as JaxMARL takes it
            game = dealing_again(self.pgx_env)(state._game, state.terminated, for_deal)
            reset_state = self.pgx_env._state(game)
        state = where(state.terminated, reset_state, state)
        return self.get_obs(state), state, rewards, dones, infos

    @jax.jit(static_argnums=0)
    def step_env(self, key: Array, state: State, actions: ByAgent) -> Step:
        """Play one move, or in `ratefix` one trick. All chance is in the deal, and none in `key`.

        Returns:
            The observations, the state, the rewards, the dones with `__all__`, and an empty info.
        """
        check_single(state, "step")
        if not isinstance(actions, Mapping) or not set(self.agents) <= set(actions):
            raise IllegalActionError(f"a step needs one action each from {', '.join(self.agents)}")
        by_seat = jnp.stack([checked_action(actions[agent]) for agent in self.agents])

        def move(state: State, _: None) -> tuple[State, Array]:
            state = self.pgx_env.step(state, by_seat[state.current_player])
            return state, state.rewards

        moves = 1 if self.rules.family.in_turns else self.num_agents
        state, paid = lax.scan(move, state, length=moves)
        dones = dict.fromkeys([*self.agents, "__all__"], state.terminated)
        return self.get_obs(state), state, self._by_agent(paid.sum(axis=0)), dones, {}

    @jax.jit(static_argnums=0)
    def get_obs(self, state: State) -> ByAgent:
        """What each agent sees in `state`."""
        check_single(state, "get_obs")
        seats = jnp.arange(self.num_agents)
        return self._by_agent(jax.vmap(self.pgx_env.observe, (None, 0))(state, seats))

    @jax.jit(static_argnums=0)
    def get_avail_actions(self, state: State) -> ByAgent:
        """Each agent's mask in `state`. None is ever empty."""
        check_single(state, "get_avail_actions")
        is_asked = jnp.full(self.num_agents, ~state.terminated)
        if self.rules.family.in_turns:
            is_asked &= jnp.arange(self.num_agents) == state.current_player
        only_no_op = jnp.arange(self.pgx_env.num_actions) == self._no_op
        return self._by_agent(jnp.where(is_asked[:, None], state.legal_action_mask, only_no_op))

    #: The name by which JaxMARL's scripts for Hanabi ask for the masks.
    get_legal_moves = get_avail_actions

    @jax.jit(static_argnums=0)
    def get_world_state(self, state: State) -> Array:
        """For a central critic: what `state()` gives in the other envs, `state_size` values."""
        check_single(state, "get_world_state")
        env, game = self.pgx_env, state._game
        fields = {**env._seen(game, game.player), **env._engine.reveal(self.rules, game)}
        in_order = [fields[field.name].ravel() for field in self.rules.state_layout]
        return jnp.concatenate(in_order, dtype=jnp.int8)

    def _by_agent(self, by_seat: Array) -> ByAgent:
        return dict(zip(self.agents, by_seat, strict=True))
