"""What `trusted:PATH` loads: files that are pickles, or that name code to import."""

import io
import os
import pickle
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle

from elfer_env.agents.base import Agent
from elfer_env.agents.blame import blaming
from elfer_env.agents.code import imported
from elfer_env.agents.fingerprint import is_users
from elfer_env.agents.weights import CUSTOM, Weights
from elfer_env.errors import ElferError, require
from elfer_env.files import MAX_STORED_BYTES, PathLike, about, check_stamp, read_bytes, stamp
from elfer_env.runs import RunFolder

AGENT_VERSION = 1


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the user's own modules that a value refers to, which other machines may lack."""

    own: set[str]

    def reducer_override(self, value: Any) -> Any:
        name = getattr(value, "__module__", None) if callable(value) else None
        path = getattr(sys.modules.get(name or ""), "__file__", None) or ""
        if name and path.endswith(".py") and is_users(name):
            self.own.add(name)
            cloudpickle.register_pickle_by_value(sys.modules[name])
        return super().reducer_override(value)


def with_own_code(value: Any) -> bytes:
    packer = _Packer(data := io.BytesIO())
    packer.own = set()
    try:
        packer.dump(value)
    finally:
        for name in packer.own:
            cloudpickle.unregister_pickle_by_value(sys.modules[name])
    return data.getvalue()


def pack_agent(agent: Agent) -> bytes:
    return with_own_code(stamp("agent", AGENT_VERSION) | {"agent": agent})


def _read(path: PathLike) -> bytes:
    with about(path):
        return read_bytes(Path(path).expanduser(), MAX_STORED_BYTES)


def _unpickled(data: bytes, path: PathLike) -> Any:
    with blaming(f"{path}: unpickling it"):
        return pickle.loads(data)


def maker(text: str) -> Callable[..., Agent] | None:
    """From `seed=` to the agent. None if the file holds plain weights, which need no trust."""
    path = Path(text).expanduser()
    if RunFolder(path).has(RunFolder.AGENT):
        return partial(_from_pickle, _read(path / RunFolder.AGENT), text)
    if os.path.isdir(path) or path.suffix == ".safetensors":  # noqa: PTH112
        weights = Weights.load(path)
        if weights.architecture.network != CUSTOM or "network" not in weights.about:
            return None
        return partial(_from_weights, weights, imported(str(weights.about["network"])), text)
    is_one_file = "+" not in text or os.path.exists(path)  # noqa: PTH110
    model, _, statistics = (text, "", "") if is_one_file else text.rpartition("+")
    return partial(_from_zip, _read(model), model, statistics and _read(statistics))


def _from_pickle(data: bytes, name: str, *, seed: int) -> Agent:
    with about(name):
        agent: Agent = check_stamp(_unpickled(data, RunFolder.AGENT), "agent", AGENT_VERSION)[
            "agent"
        ]
    agent.name = name
    agent.seed(seed)
    return agent


def _from_weights(
    weights: Weights, make: Callable[..., Any], name: str, *, seed: int, temperature: float = 0.0
) -> Agent:
    require("torch")
    from elfer_env.agents.torch_agent import TorchAgent
    from elfer_env.agents.torch_policy import global_generators_kept, set_arrays

    with about(name), blaming(str(weights.about["network"])), global_generators_kept():
        set_arrays(network := make(**weights.about.get("arguments", {})), weights.tensors)
    agent = TorchAgent(network, seed, temperature, encoding=weights.about.get("encoding", "v0"))
    agent.name, agent.variants = name, tuple(weights.about.get("variants", agent.variants))
    return agent


def _from_zip(
    data: bytes,
    name: str,
    statistics: Any,
    *,
    seed: int,
    temperature: float = 0.0,
    vec_normalize: Any = None,
) -> Agent:
    from elfer_env.agents import sb3

    given = statistics or vec_normalize
    given = _read(given) if isinstance(given, str | os.PathLike) else given
    normalizer = _unpickled(given, "its statistics") if isinstance(given, bytes) else given
    if normalizer is not None and not hasattr(normalizer, "norm_obs"):
        raise ElferError(f"{name}: its statistics must be a VecNormalize, or a file that one saved")
    return sb3.from_zip(data, name, normalizer, seed, temperature)
