"""The native Stable-Baselines3 `VecEnv`."""

from elfer_env.errors import require

require("stable_baselines3")

from typing import Any

from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from elfer_env.core.arrays import Array
from elfer_env.errors import ElferError
from elfer_env.solo.batch import SoloBatch


class ElferVecEnv(VecEnv):
    """`num_envs` games with the options of `ElferGymEnv`. MaskablePPO finds its masks."""

    def __init__(self, num_envs: int, *, seed: int | None = None, **options: Any) -> None:
        self._batch = batch = SoloBatch(num_envs, **options)
        self.rules, self.render_mode = batch.rules, None
        super().__init__(batch.num_envs, batch.observation_space, batch.action_space)
        self._seeds[0] = seed

    def reset(self) -> Array:
        observations = self._batch.reset(self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, done, ended = self._batch.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for game, observation, _, penalty, forfeited in zip(*ended, strict=True):
            infos[game] = {
                "terminal_observation": observation,
                "TimeLimit.truncated": False,
                "penalty": int(penalty),
                "forfeited": bool(forfeited),
            }
        return observations, rewards, done, infos

    def action_masks(self) -> Array:
        return self._batch.masks.astype(bool)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise ElferError("the games of an ElferVecEnv share their attributes")
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"the games of an ElferVecEnv have no method {method_name!r}")
        return list(self.action_masks()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        """There is nothing to release."""
