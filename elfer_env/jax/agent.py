"""A JAX policy as an `Agent`."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jax._src import xla_bridge  # nothing public tells whether JAX has started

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
#: How many of the callers' files and functions JAX notes in a program.
_CALLERS = "jax_traceback_in_locations_limit"
#: How a StableHLO program begins.
_MAGIC = b"ML\xefR"
#: The processes in which JAX was running when they forked.
_FORKED_FROM: set[int] = set()


def _note_fork() -> None:
    if xla_bridge.backends_are_initialized():
        _FORKED_FROM.add(os.getpid())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_note_fork)


def _check_process() -> None:
    if _FORKED_FROM - {os.getpid()}:
        raise ElferError(
            "JAX hangs in a process that was forked after it had started. Spawn the workers "
            'instead, as in make_vec(..., vector_kwargs={"context": "spawn"})'
        )


def _exported(run: Callable[[Any], Any], size: int, dtype: Any) -> export.Exported:
    batch = jax.ShapeDtypeStruct((_BATCH, size), dtype)
    before = jax.config.values[_CALLERS]
    jax.config.update(_CALLERS, 0)
    try:
        return export.export(jax.jit(run, keep_unused=True), platforms=["cpu"])(batch)
    finally:
        jax.config.update(_CALLERS, before)


@functools.lru_cache(32)
def _compiled(module: bytes, size: int, dtype: Any, actions: int) -> Any:
    """Today's JAX describes the call, so that only the StableHLO has to stay readable."""
    alike = _exported(
        lambda _: (jnp.zeros((_BATCH, actions), "f"), jnp.zeros(_BATCH, "f")), size, dtype
    )
    return jax.jit(dataclasses.replace(alike, mlir_module_serialized=module).call)


class JaxAgent(PolicyAgent):
    """Plays a JAX policy, on the CPU, wherever an agent can play.

    It keeps the policy and its parameters as a portable StableHLO program. So a stored one holds
    no Python objects of JAX or Flax, and loads without the policy's code.

    Args:
        policy: Takes `params` and observations [game, size], as the env gives them. Returns
            unmasked logits [game, action], or a pair of those and the values [game].
        params: They are copied as they are now.
        env: The env that it was trained on, which tells its encoding and its kind of game.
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
        with naming_failures_of("the policy"):
            self._module = _exported(run, *env.observation_shape, dtype).mlir_module_serialized

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may lack `_module`, and have the program inside JAX's own container."""
        if program := state.pop("_program", None):
            start = program.index(_MAGIC)
            size = int.from_bytes(program[start - 4 : start], "little")
            state["_module"] = program[start : start + size]
        vars(self).update(state)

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
        _check_process()
        count = len(inputs)
        run = _compiled(self._module, inputs.shape[1], inputs.dtype, self._actions)
        padded = np.pad(inputs, ((0, -count % _BATCH if count else _BATCH), (0, 0)))
        with jax.default_device(jax.devices("cpu")[0]):
            outputs = [run(part) for part in padded.reshape(-1, _BATCH, inputs.shape[1])]
        logits, values = (np.concatenate(each)[:count] for each in zip(*outputs, strict=True))
        return logits, values
