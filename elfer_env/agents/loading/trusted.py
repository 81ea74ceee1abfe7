"""What `trusted:PATH` loads: files that are pickles, or that name code to import."""

import io
import os
import pickle
import sys
import sysconfig
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from elfer_env.agents.base import Agent, RecurrentAgent
from elfer_env.agents.errors import naming_failures_of
from elfer_env.agents.loading.code import imported
from elfer_env.agents.loading.factory import Factory
from elfer_env.agents.loading.identity import digest
from elfer_env.agents.network import NetworkAgent
from elfer_env.baselines import NETWORKS
from elfer_env.errors import ElferError, require, whole_number
from elfer_env.files import (
    MAX_STORED_BYTES,
    PathLike,
    about,
    check_stamp,
    expanded,
    plain_keys,
    read_bytes,
    stamp,
)
from elfer_env.networks.weights import CUSTOM, MAX_WIDTH, Weights
from elfer_env.runs import RunFolder
from elfer_env.stored import unpickle

AGENT_VERSION = NETWORK_VERSION = 1
_PYTHON = "{}.{}".format(*sys.version_info)
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def _is_users(module: str, path: str) -> bool:
    """Whether a module is the user's own, as against Python's, ours or an installed library's."""
    is_installed = path.startswith(_INSTALLED) or "-packages" in path
    package = module.partition(".")[0]
    return not is_installed and package not in {"elfer_env", *sys.stdlib_module_names}


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the user's own modules that a value refers to, which other machines may lack."""

    own: set[str]

    def reducer_override(self, value: Any) -> Any:
        name = getattr(value, "__module__", None) if callable(value) else None
        name = value.__name__ if isinstance(value, ModuleType) else name
        path = getattr(sys.modules.get(name or ""), "__file__", None) or ""
        if name and path.endswith(".py") and _is_users(name, path):
            self.own.add(name)
            cloudpickle.register_pickle_by_value(sys.modules[name])
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced[1]) > 2:
            # Without its tracking id, loading makes a new class. With it, loading would overwrite
            # the methods of the user's live class, or those of another run's, with these.
            make, (*arguments, _, extra), *rest = reduced
            return make, (*arguments, None, extra), *rest
        return reduced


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
    """It is loaded once, so that a pickle which could never be is found out now."""
    data = with_own_code(stamp("agent", AGENT_VERSION) | {"agent": agent})
    _unpacked(data, agent.name)
    return data


def _unpacked(data: bytes, name: str) -> dict[str, Any]:
    with about(name):
        return check_stamp(_unpickled(data, RunFolder.AGENT), "agent", AGENT_VERSION)


def pack_network(make: Callable[[], Any]) -> bytes:
    """The code is a pickle inside the pickle, so that another Python can tell before it loads."""
    content = {"python": _PYTHON, "make": with_own_code(make)}
    return pickle.dumps(stamp("network", NETWORK_VERSION) | content)


def network_maker(run: RunFolder, weights: Weights) -> Callable[[], Any] | None:
    """The code that the run stored, or else the code that its weights name."""
    name, path = weights.about.get("network"), run.path / run.NETWORK
    if run.has(run.NETWORK):
        stored = _unpickled(_read(path), path)
        with about(path):
            stored = check_stamp(stored, "network", NETWORK_VERSION)
            if stored["python"] == _PYTHON:
                return partial(_build, stored["make"], path)
            if not name or name.startswith("__main__:"):
                raise ElferError(f"holds code for Python {stored['python']}, and this is {_PYTHON}")
    return partial(imported(str(name)), **weights.about.get("arguments", {})) if name else None


def _build(code: bytes, path: PathLike) -> Any:
    return _unpickled(code, path)()


def _read(path: PathLike) -> bytes:
    with about(path):
        return read_bytes(path, MAX_STORED_BYTES)


def files_digest(path: Path) -> str:
    """Of a weights file, or of those in a run folder that make its agent."""
    run = RunFolder(path)
    files = [run.path / name for name in (run.WEIGHTS, run.NETWORK) if run.has(name)]
    return digest(*map(_read, files or [path]))


def _unpickled(data: bytes, path: PathLike) -> Any:
    with naming_failures_of(f"{path}: unpickling it"):
        return unpickle(data)


def maker(text: str) -> Factory | None:
    """None if the file holds plain weights, which need no trust."""
    path = expanded(text)
    if RunFolder(path).has(RunFolder.AGENT):
        data = _read(path / RunFolder.AGENT)
        return Factory(partial(_from_pickle, data, text), is_code=True, digest=digest(data))
    if os.path.isdir(path) or path.suffix == ".safetensors":  # noqa: PTH112
        weights = Weights.load(path)
        is_custom = weights.architecture.network == CUSTOM
        if not (make := network_maker(RunFolder(path), weights) if is_custom else None):
            return None
        return Factory(partial(_from_weights, weights, make, text), digest=files_digest(path))
    is_one_file = "+" not in text or os.path.exists(path)  # noqa: PTH110
    model, _, other = (text, "", "") if is_one_file else text.rpartition("+")
    data, statistics = _read(model), other and _read(other)
    return Factory(partial(_from_zip, data, model, statistics), digest=digest(data, statistics))


def untrusted_maker(weights: Weights, name: str) -> Callable[..., Agent]:
    """For weights that need no code but the package's own."""
    if (network := weights.about.get("network")) not in NETWORKS:
        return partial(NetworkAgent, weights, name=name)
    with about(name):
        given = plain_keys("arguments", weights.about.get("arguments")).items()
        sizes = {key: whole_number(key, size, 1, MAX_WIDTH) for key, size in given}
    require("torch")
    return partial(_from_weights, weights, partial(imported(network), **sizes), name)


def _from_pickle(data: bytes, name: str, *, seed: int) -> Agent:
    agent: Agent = _unpacked(data, name)["agent"]
    agent.name = name
    agent.seed(seed)
    return agent


def _from_weights(
    weights: Weights, make: Callable[..., Any], name: str, *, seed: int, temperature: float = 0.0
) -> Agent:
    require("torch")
    from elfer_env.agents.adapters.torch_agent import TorchAgent
    from elfer_env.agents.loading.own_networks import rebuilt

    with about(name):
        network = rebuilt(make, weights)
    agent = TorchAgent(network, seed, temperature, encoding=weights.about.get("encoding", "v0"))
    agent.name, agent.variants = name, tuple(weights.about.get("variants", agent.variants))
    agent.gives_q_values = bool(weights.about.get("q_values"))
    if isinstance(agent, RecurrentAgent):
        agent.resets_each_round = weights.about.get("rounds") == 1
    return agent


def _from_zip(
    data: bytes,
    name: str,
    statistics: Any,
    *,
    seed: int,
    temperature: float = 0.0,
    vec_normalize: Any = None,
    skip_forced: bool | None = None,
) -> Agent:
    from elfer_env.agents.adapters import sb3

    given = statistics or vec_normalize
    given = _read(given) if isinstance(given, str | os.PathLike) else given
    normalizer = _unpickled(given, "its statistics") if isinstance(given, bytes) else given
    if normalizer is not None and normalizer is not False and not hasattr(normalizer, "norm_obs"):
        raise ElferError(f"{name}: its statistics must be a VecNormalize, or a file that one saved")
    return sb3.from_zip(data, name, normalizer, seed, temperature, skip_forced=skip_forced)
