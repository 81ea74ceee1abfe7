"""From settings to a finished run folder."""

import contextlib
import shutil
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import threadpoolctl
import torch
from torch import nn

from elfer_env.agents.network import NetworkAgent
from elfer_env.agents.pretrained import PretrainedAgent
from elfer_env.agents.registry import load_agent, load_for, names_code
from elfer_env.agents.weights import Weights
from elfer_env.core.chance import derive
from elfer_env.errors import ElferError, quoted, require
from elfer_env.evaluation.curves import CONFIG_FILE, RUN_FILE
from elfer_env.files import PathLike, about, claimed, new_folder, visible_files
from elfer_env.training import ranks
from elfer_env.training.config import (
    SB3Config,
    SelfPlayConfig,
    TrainConfig,
    load_config,
    make_config,
    overridden,
    read_table,
)
from elfer_env.training.networks import build_network, set_arrays
from elfer_env.training.run import CHECKPOINT_FILE, Reporter, Run
from elfer_env.training.selfplay import SelfPlay

_MAY_CHANGE = {
    "minutes",
    "steps",
    "out",
    "device",
    "threads",
    "learning_rate",
    "checkpoint_seconds",
}


def train(
    config: TrainConfig | PathLike | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    make_network: Callable[[], nn.Module] | None = None,
    progress: Reporter = lambda spent, status: None,
    **settings: Any,
) -> Path:
    """Train, and return the run folder, which `load_agent` takes.

    Args:
        config: A TOML file or a `TrainConfig`.
        resume: Go on from the last checkpoint in `out`, with that run's settings.
        overwrite: Delete the run that is in `out`.
        make_network: For self-play: builds a network of your own, once torch is seeded.
        progress: Called with the share of the budget that is spent, and a line of status.
        settings: Any of the config's keys. They override it.
    """
    if resume and overwrite:
        raise ElferError("give either resume or overwrite, not both")
    if isinstance(config, TrainConfig):
        settings, config = overridden(config.to_table(), settings), None
    given = overridden({} if config is None else read_table(config), settings)
    with ranks.joined(), contextlib.ExitStack() as stack:
        stored = _stored_settings(given) if resume else None
        chosen = load_config(config, **settings) if stored is None else _resumed(stored, given)
        folder = Path(chosen.out).expanduser() if chosen.out else new_folder(chosen.algo)
        is_new = not (folder / CHECKPOINT_FILE).exists() or overwrite
        start = _initial_weights(chosen) if chosen.init and stored is None else None
        if start is not None:
            chosen = _shaped_like(start, chosen, given)
        elif chosen.init and is_new and ranks.rank() == 0:
            start = _initial_weights(chosen)
        _check_opponents(chosen)  # before anything is written or deleted
        stack.enter_context(_torch_set_up(chosen))
        run = stack.enter_context(contextlib.closing(Run(chosen, folder, progress)))
        if ranks.rank() == 0:
            stack.enter_context(claimed(folder, resume=stored is not None or overwrite))
            if overwrite:
                _delete_run(folder, [*chosen.opponent_names(), chosen.eval_against])
        _fit(chosen, run, start, make_network)
        run.finish()
    return folder


def _check_opponents(config: TrainConfig) -> None:
    for name in config.opponent_names():
        agent = load_agent(name)
        for rules in config.tables():
            load_for(rules, agent, None)


def _fit(
    config: TrainConfig, run: Run, start: Weights | None, make: Callable[[], nn.Module] | None
) -> None:
    if isinstance(config, SB3Config):
        if make is not None or ranks.count() > 1:
            raise ElferError("make_network and torchrun are for algo selfplay")
        require("sb3_contrib")
        from elfer_env.training.sb3 import train_sb3

        train_sb3(config, run, start)
        return
    assert isinstance(config, SelfPlayConfig)
    network = make() if make else build_network(config.architecture())
    if start is not None:
        with about(str(config.init)):
            set_arrays(network, start.tensors)
    SelfPlay(config, run, network).train()


def _stored_settings(given: dict[str, Any]) -> dict[str, Any] | None:
    """The settings of the run to resume; None if it was stopped before it had stored them."""
    if "out" not in given:
        raise ElferError("resume needs the run's folder: pass --out")
    path = Path(str(given["out"])).expanduser() / CONFIG_FILE
    text = b""
    if ranks.rank() == 0 and path.exists():
        with about(path):
            text = make_config(read_table(path)).to_toml().encode()
    elif ranks.rank() == 0 and not path.parent.is_dir() and set(given) <= _MAY_CHANGE:
        raise ElferError(f"there is no run to resume in {path.parent}")
    table = tomllib.loads(ranks.from_first(text).decode())
    table.pop("version", None)
    return table or None


def _resumed(stored: dict[str, Any], given: dict[str, Any]) -> TrainConfig:
    before, config = make_config(stored), make_config(overridden(stored, given))
    for key, value in config.to_table().items():
        if key not in _MAY_CHANGE and value != stored.get(key):
            raise ElferError(
                f"{key} was {quoted(stored.get(key))} in {config.out}, and cannot change on resume"
            )
    for name in filter(names_code, before.agent_names()):
        if name not in str(given.values()) and repr(name)[1:-1] not in str(given.values()):
            raise ElferError(
                f"{config.out} names the code {quoted(name)}, which a run folder may not load "
                f"unasked. If you trust it, pass its {CONFIG_FILE} as the config"
            )
    return config


def _delete_run(folder: Path, opponents: list[str | None]) -> None:
    for name in filter(None, opponents):
        if Path(name).expanduser().resolve().is_relative_to(folder.resolve()):
            raise ElferError(f"the opponent {name} is in {folder}, so that was not overwritten")
    ours = {CHECKPOINT_FILE, CONFIG_FILE, RUN_FILE, "weights.safetensors", "metrics.csv"}
    paths = visible_files(folder)
    if foreign := [
        path
        for path in paths
        if path.name not in {*ours, "curve.png", "tensorboard", "exploit.json"}
    ]:
        raise ElferError(f"{foreign[0]} is not part of a run, so {folder} was not overwritten")
    for path in paths:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _initial_weights(config: TrainConfig) -> Weights:
    assert config.init is not None
    if Path(config.init).expanduser().exists():
        return Weights.load(Path(config.init).expanduser())
    agent = None if names_code(config.init) else load_agent(config.init)
    if isinstance(agent, PretrainedAgent):
        return agent.weights_for(config.tables()[0])
    if isinstance(agent, NetworkAgent):
        return agent.weights
    raise ElferError(f"init must name a network's weights, not {quoted(config.init)}")


def _shaped_like(start: Weights, config: TrainConfig, given: dict[str, Any]) -> TrainConfig:
    """`config` with the network that the initial weights are for."""
    if start.architecture.network == "custom":
        return config
    shape = start.architecture.model_dump(include={"network", "width", "history"})
    for key, value in shape.items():
        if key in given and getattr(config, key) != value:
            raise ElferError(f"{config.init} has {key} {value!r}, not {getattr(config, key)!r}")
    with about(str(config.init)):
        return make_config(config.to_table() | shape)


@contextlib.contextmanager
def _torch_set_up(config: TrainConfig) -> Iterator[None]:
    """Seed torch and set its threads, and leave the caller's as they were."""
    try:
        torch.zeros(1, device=config.device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0][:150]
        raise ElferError(f"device {quoted(config.device)} cannot be used: {reason}") from None
    threads = torch.get_num_threads()
    # NumPy's BLAS threads, which network opponents wake, would fight torch's for the cores.
    with torch.random.fork_rng(devices=[]), threadpoolctl.threadpool_limits(1, "blas"):
        torch.manual_seed(derive(config.seed, "torch"))
        torch.set_num_threads(config.threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
