"""The single-seat environments: one learner against opponents.

`ElferVecEnv`, which needs Stable-Baselines3, is in `elfer_env.solo.sb3`.
"""

from elfer_env.solo.gym_env import ElferGymEnv
from elfer_env.solo.vector import ElferVectorEnv

__all__ = ["ElferGymEnv", "ElferVectorEnv"]
