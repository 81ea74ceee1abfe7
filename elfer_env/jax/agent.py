"""A JAX policy as an `Agent`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.network import PolicyAgent
from elfer_env.core.arrays import Bytes, Floats
from elfer_env.core.common.families import family_of
from elfer_env.core.encoding import compacted
from elfer_env.core.variants import variants_of
from elfer_env.errors import ElferError, quoted
from elfer_env.jax.env import Env
from elfer_env.networks.base import UNREACHABLE

#: Every call is padded to this many games, so that the policy is compiled only once.
_BATCH = 128


@functools.lru_cache(32)
def _compiled(program: bytes) -> Any:
    return jax.jit(export.deserialize(bytearray(program)).call)


class JaxAgent(PolicyAgent):
    """Plays a JAX policy, on the CPU, wherever an agent can play.

    It keeps the policy and its parameters as a StableHLO program, from `jax.export`. So a stored
    one holds no Python objects of JAX or Flax, and loads without the policy's code.

    Args:
        policy: Takes `params` and observations [game, size], as the env gives them. Returns
            unmasked logits [game, action], or a pair of those and the values [game].
        params: They are copied as they are now.
        env: The env that it was trained on, which tells its encoding and its kind of game.
        seed: For sampling.
        temperature: 0 takes the likeliest action, and 1 samples from the policy.

    Raises:
        ElferError: If the policy fails on the env's observations, or returns other shapes.
    """

    name = "jax"

    def __init__(
        self,
        policy: Callable[[Any, Any], Any],
        params: Any,
        env: Env,
        seed: int | None = None,
        temperature: float = 0.0,
    ) -> None:
        super().__init__(seed, temperature)
        if not isinstance(env, Env):
            raise ElferError(f"env must be one from elfer_env.jax, not {quoted(env)}")
        self.variants, self._is_compact = variants_of(env.rules.family), env.encoding == "compact"
        self._actions = env.num_actions

        def run(observations: Any) -> tuple[Any, Any]:
            out = policy(params, observations)
            logits, values = (
                out if isinstance(out, tuple | list) else (out, np.full(_BATCH, np.nan))
            )
            if jnp.shape(logits) != (_BATCH, env.num_actions):
                raise ElferError(
                    f"the policy must return logits {[_BATCH, env.num_actions]} for {_BATCH} "
                    f"observations, not {[*jnp.shape(logits)]}"
                )
            return jnp.float32(logits), jnp.float32(values).reshape(_BATCH)

        dtype = np.float32 if self._is_compact else np.int8
        batch = jax.ShapeDtypeStruct((_BATCH, *env.observation_shape), dtype)
        with naming_failures_of("the policy"):
            exported = export.export(jax.jit(run), platforms=["cpu"])(batch)
        self._program = bytes(exported.serialize())

    def _content(self) -> Any:
        return self.temperature, self._is_compact, self._program

    def _has_written_features(self) -> bool:
        return self._is_compact

    def forward(self, observations: Bytes) -> tuple[Floats, Floats]:
        family = family_of(observations)
        assert family is not None
        if not self._is_compact:
            return self._run(observations)
        compact = compacted(family, observations, self._actions)
        logits, values = self._run(compact.observations)
        players = int(family.observation.split(observations)["players"].max(initial=2))
        places = compact.places(family.actions(players).stop, self._actions)
        padded = np.pad(logits, ((0, 0), (0, 1)), constant_values=UNREACHABLE)
        return np.take_along_axis(padded, places, axis=1), values

    def _run(self, inputs: Any) -> tuple[Floats, Floats]:
        count, run = len(inputs), _compiled(self._program)
        padded = np.pad(inputs, ((0, -count % _BATCH if count else _BATCH), (0, 0)))
        with jax.default_device(jax.devices("cpu")[0]):
            outputs = [run(part) for part in padded.reshape(-1, _BATCH, inputs.shape[1])]
        logits, values = (np.concatenate(each)[:count] for each in zip(*outputs, strict=True))
        return logits, values
