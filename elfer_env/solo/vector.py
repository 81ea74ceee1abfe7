"""The native Gymnasium vector environment."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from elfer_env.core.arrays import Array, Bytes
from elfer_env.errors import ElferError
from elfer_env.solo.batch import SoloBatch


class ElferVectorEnv(VectorEnv[Bytes, Any, Array]):
    """`num_envs` games with the options of `ElferGymEnv`.

    A finished game is dealt again in the same step, so every mask has a legal action.
    """

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        self._batch = batch = SoloBatch(num_envs, **options)
        self.rules, self.num_envs = batch.rules, batch.num_envs
        self.single_observation_space = batch.observation_space
        self.single_action_space = batch.action_space
        self.observation_space = batch_space(batch.observation_space, self.num_envs)
        self.action_space = batch_space(batch.action_space, self.num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Bytes, dict[str, Any]]:
        if options:
            raise ElferError("a vector env takes no reset options: use gymnasium.make for one game")
        return self._batch.reset(seed), self._info()

    def step(self, actions: Any) -> tuple[Bytes, Array, Array, Array, dict[str, Any]]:
        observations, rewards, done, ended = self._batch.step(actions)
        info = self._info()
        if len(ended.games):
            final = np.full(self.num_envs, None, object)
            for game, observation in zip(ended.games, ended.observations, strict=True):
                final[game] = observation
            penalty, forfeited = np.zeros(self.num_envs, np.int64), np.zeros_like(done)
            penalty[done], forfeited[done] = ended.penalties, ended.forfeited
            final_info = _marked(done, penalty=penalty, forfeited=forfeited)
            info |= _marked(done, final_obs=final, final_info=final_info)
        return observations, rewards, done, np.zeros_like(done), info

    def action_masks(self) -> Array:
        return self._batch.masks.astype(bool)

    def _info(self) -> dict[str, Any]:
        everywhere = np.ones(self.num_envs, bool)
        return _marked(
            everywhere, action_mask=self._batch.masks.copy(), seat=self._batch.seats.copy()
        )


def _marked(present: Array, **values: Any) -> dict[str, Any]:
    """Gymnasium pairs each key of an info with `_key`, which flags the envs that have it."""
    return values | {f"_{key}": present.copy() for key in values}
