"""How much an agent loses to an opponent that knows it: trained, or on `mini` exact."""

import contextlib
import os
from pathlib import Path
from typing import Any

from elfer_env.agents.registry import AgentLike, is_named, load_for
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, plain_name, require, warn, whole_number
from elfer_env.evaluation.head_to_head import EVALUATION_VERSION, MAX_GAMES, evaluate
from elfer_env.files import as_json, claimed, new_folder, stamp
from elfer_env.runs import RunFolder
from elfer_env.training.config import just_trained, read_table
from elfer_env.version import __version__


def exploit(
    agent: AgentLike, rules: Rules, *, games: int = 20_000, **settings: Any
) -> dict[str, Any]:
    """Train a best response to copies of `agent`, and measure it on held-out deals.

    The win rate is a lower bound: more training or a better method may find more. With more than
    two players it says nothing of any equilibrium. `settings` are those of `train`. On `mini`
    nothing is trained, and the result has the exact `exploitability`.
    """
    whole_number("games", games, 1, MAX_GAMES)
    settings = {key: value for key, value in settings.items() if value is not None}
    loaded = load_for(rules, agent, None)
    name = os.fspath(agent) if isinstance(agent, str | os.PathLike) else loaded.name
    if rules.variant == "mini":
        return _exactly(agent, name, rules, settings)
    require("torch", "tensorboard", "matplotlib")
    from elfer_env.training.launch import train

    # An object's own name may be that of a shipped agent, which it need not play like.
    key = name if is_named(agent) else f"the object {name}"
    latest: dict[str, AgentLike] = {}
    settings = _against(key, rules, settings) | {"agents": {key: agent}}
    callbacks = [lambda run: latest.update(agent=run.agent()), *settings.pop("callbacks", ())]
    folder = RunFolder(train(**vars(rules) | settings, callbacks=callbacks))
    # No name loads what `make_network` built.
    response = latest.get("agent") if "make_network" in settings else None
    run = folder.record()
    result = evaluate(
        response or just_trained(folder.path), agent, rules, games=games, seed=run["seed"]
    ).to_dict()
    result |= {
        "lower_bound": True,
        "training_steps": run["steps"],
        "training_seconds": run["seconds"],
    }
    folder.write(folder.EXPLOIT, as_json(result))
    return result


def _against(name: str, rules: Rules, settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` with that one opponent, under the key that their trainer has for it."""
    config = settings.get("config")
    given = (read_table(config) if isinstance(config, str | os.PathLike) else {}) | settings
    algo = given.get("trainer") or given.get("algo") or ("selfplay" if rules.is_row_game else "sb3")
    is_sb3 = plain_name(str(algo)) == "sb3"
    method: dict[str, Any] = {"algo": "sb3", "opponents": name} if is_sb3 else {"league": {name: 1}}
    if "out" not in given:
        method["out"] = None if given.get("resume") else new_folder("exploit")
    elif given.get("resume") and not {"minutes", "steps", "config"} & set(given):
        folder = RunFolder(Path(given["out"]).expanduser())
        if not folder.has(folder.CONFIG):
            raise ElferError(
                f"there is no run to resume in {folder.path}: give the whole command again"
            )
    return {**method, "eval_against": name, **settings}


def _exactly(agent: AgentLike, name: str, rules: Rules, settings: dict[str, Any]) -> dict[str, Any]:
    from elfer_env.evaluation.exact import exact_exploitability

    if moot := [
        key
        for key, value in settings.items()
        if value and key not in ("out", "seed", "progress", "config")
    ]:
        warn(f"{', '.join(moot)} has no effect on mini, where the figure is exact")
    folder = RunFolder(settings["out"]) if "out" in settings else None
    with claimed(folder.path, resume=False) if folder else contextlib.nullcontext():
        gain = exact_exploitability(agent, settings.get("seed", 0), rules)
        result = {**stamp("evaluation", EVALUATION_VERSION), "against": name, **vars(rules)}
        result |= {"win_rate": (1 + gain) / 2, "ci95": [(1 + gain) / 2] * 2, "even_share": 0.5}
        result |= {
            "exploitability": gain,
            "lower_bound": False,
            "training_steps": 0,
            "training_seconds": 0,
        }
        result |= {"env_version": rules.env_version, "package_version": __version__}
        if folder:
            folder.write(folder.EXPLOIT, as_json(result))
    return result
