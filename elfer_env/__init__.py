"""The card game Elfer raus! as a reinforcement-learning benchmark.

Importing it registers `elfer/elfer_raus-v0` with PettingZoo and `elfer/ElferRaus-v0` with
Gymnasium. It imports no torch.
"""

import gymnasium
import lazy_loader
import pettingzoo

# The names in __init__.pyi are imported on first use, so that the start stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

pettingzoo.register("aec", "elfer/elfer_raus-v0", "elfer_env.envs.aec:env")
pettingzoo.register("parallel", "elfer/elfer_raus-v0", "elfer_env.envs.parallel:parallel_env")
gymnasium.register(
    "elfer/ElferRaus-v0",
    entry_point="elfer_env.solo.gym_env:ElferGymEnv",
    vector_entry_point="elfer_env.solo.vector:ElferVectorEnv",
)
