"""How much an agent loses to an opponent that knows it: a trained one, or the exact one."""

import contextlib
import os
from typing import Any, Unpack, cast

from elfer_env.agents.action_probs import UnstatedError
from elfer_env.agents.loading.registry import (
    UNNAMED,
    AgentLike,
    Factory,
    agent_factory,
    is_named,
    load_for,
)
from elfer_env.agents.pretrained import as_begun
from elfer_env.core.illegal import illegal_policy
from elfer_env.core.outcome import even_share
from elfer_env.core.rules import Rules, rules_from
from elfer_env.errors import ElferError, plain_name, require, warn, whole_number
from elfer_env.evaluation.exact import BestResponse, best_guesses, best_response
from elfer_env.evaluation.head_to_head import EVALUATION_VERSION, MAX_GAMES, evaluate
from elfer_env.evaluation.results import ExploitResult
from elfer_env.evaluation.stats import estimate
from elfer_env.files import as_json, stamp
from elfer_env.options import Illegal
from elfer_env.outputs import claimed, new_folder
from elfer_env.runs import RunFolder
from elfer_env.solver.tree import (
    MAX_POSITIONS,
    OutOfMemoryError,
    TooLargeError,
    estimated_positions,
)
from elfer_env.training.config_loader import just_trained, read_settings, trained_with
from elfer_env.training.keywords import ExploitSettings
from elfer_env.version import __version__


def exploit(
    agent: AgentLike,
    rules: Rules,
    *,
    games: int = 20_000,
    exact: bool | None = None,
    illegal: Illegal = "raise",
    **settings: Unpack[ExploitSettings],
) -> ExploitResult:
    """Find out how much an agent loses to an opponent that knows it.

    A trained response gives a lower bound: more training or a better method may find more. With
    more than two players it says nothing about an equilibrium.

    Args:
        agent: Anything that `load_agent` takes.
        games: How many held-out rounds the response is measured on.
        exact: Compute the response, and train nothing. That is the default for two players on
            `mini` or a deck of your own, unless `settings` ask for training.
        illegal: With `substitute`, the agent's illegal moves are replaced. It is for the exact
            figure of a row game.
        **settings: Those of `train`.

    Returns:
        The response's win rate. If the deck can be solved, it also has the exact `exploitability`.
        In `ratefix` it also has `per_trick`, for the exact best guess in each trick. In `partners`
        a second response is trained, which is `deaf`, and `overhearing` is the difference.

    Raises:
        TooLargeError: If `exact` is asked for a deck past the solver's limit.
    """
    rules = rules_from(rules, {})
    whole_number("games", games, 1, MAX_GAMES)
    given: dict[str, Any] = {key: value for key, value in settings.items() if value is not None}
    loaded = load_for(rules, agent, None)
    name = os.fspath(agent) if isinstance(agent, str | os.PathLike) else loaded.name
    if exact is None:
        exact = _is_for_solving(rules) and not _for_training(given)
    if illegal_policy(illegal) != "raise" and not (exact and rules.is_row_game):
        raise ElferError("illegal moves are substituted only for the exact figure of a row game")
    if exact:
        try:
            return cast(ExploitResult, _exactly(agent, name, rules, games, illegal, given))
        except (TooLargeError, OutOfMemoryError) as error:
            raise type(error)(f"{error}. With --no-exact, a response is trained") from None
    return cast(ExploitResult, _by_training(agent, name, rules, games, given))


def _by_training(
    agent: AgentLike, name: str, rules: Rules, games: int, settings: dict[str, Any]
) -> dict[str, Any]:
    require("torch", "tensorboard", "matplotlib")
    # An object's own name may be that of a shipped agent, which it need not play like.
    key = name if is_named(agent) else UNNAMED + name
    settings = _against(key, rules, settings) | {"agents": {key: agent}}
    with contextlib.ExitStack() as stack:
        if "out" not in _with_config(settings) and not settings.get("resume"):
            settings["out"] = stack.enter_context(new_folder("exploit"))
        folder, response = _trained(vars(rules) | settings)
    run = folder.record()
    agent = as_begun(agent, run["identities"].values(), rules)
    options = {"partner": trained_with(folder.path), "games": games, "seed": run["seed"]}
    evaluation = evaluate(response, agent, rules, **options)
    result: dict[str, Any] = {
        **evaluation.to_dict(),
        "lower_bound": True,
        "training_steps": run["steps"],
        "training_seconds": run["seconds"],
    }
    if rules.setup.partners and run["algo"] != "sb3":
        kept = {k: v for k, v in settings.items() if k in ("agents", "make_network", "progress")}
        again = {"config": folder.path / folder.CONFIG, "out": folder.path / folder.DEAF}
        _, deaf = _trained(kept | again | {"deaf": True, "resume": True})
        unheard = evaluate(deaf.with_prefixes(["deaf"]), agent, rules, **options)
        gain = estimate((evaluation.wins - unheard.wins).mean(axis=1), lowest=-1)
        result |= {"deaf": unheard.to_dict(), "overhearing": gain._asdict()}
    result |= _beside_training(agent, rules, games, settings | {"seed": run["seed"]})
    folder.write(folder.EXPLOIT, as_json(result))
    return result


def _trained(settings: dict[str, Any]) -> tuple[RunFolder, Factory]:
    from elfer_env.training.launch import train

    latest: dict[str, AgentLike] = {}
    callbacks = [lambda run: latest.update(agent=run.agent()), *settings.pop("callbacks", ())]
    folder = RunFolder(train(**settings, callbacks=callbacks))
    # No name loads what `make_network` built.
    response = latest.get("agent") if "make_network" in settings else None
    return folder, agent_factory(response or just_trained(folder.path))


def _with_config(settings: dict[str, Any]) -> dict[str, Any]:
    config = settings.get("config")
    return (read_settings(config) if isinstance(config, str | os.PathLike) else {}) | settings


def _against(name: str, rules: Rules, settings: dict[str, Any]) -> dict[str, Any]:
    """`settings` with that one opponent, under the key that their trainer has for it."""
    given = _with_config(settings)
    algo = given.get("trainer") or given.get("algo") or ("selfplay" if rules.is_row_game else "sb3")
    is_sb3 = plain_name(str(algo)) == "sb3"
    method: dict[str, Any] = {"algo": "sb3", "opponents": name} if is_sb3 else {"league": {name: 1}}
    resumes = "out" in given and given.get("resume")
    has_begun = resumes and RunFolder(given["out"]).has(RunFolder.CONFIG)
    if resumes and not has_begun and not {"minutes", "steps", "config"} & {*given}:
        raise ElferError(
            f"there is no run to resume in {given['out']}: give the whole command again"
        )
    chooses = {"network", "make_network", "init", "encoding", "algo", "trainer"} & {*given}
    if rules.setup.partners and not (has_begun or chooses):
        method["network"] = "silent"  # so that being deaf costs it no language of its own
    return {**method, "eval_against": name, **settings}


def _exactly(
    agent: AgentLike,
    name: str,
    rules: Rules,
    games: int,
    illegal: Illegal,
    settings: dict[str, Any],
) -> dict[str, Any]:
    if moot := _for_training(settings):
        warn(f"{', '.join(moot)} has no effect, since nothing is trained")
    options = _shared(settings)
    folder = RunFolder(settings["out"]) if "out" in settings else None
    with claimed(folder.path, "name a new folder") if folder else contextlib.nullcontext():
        if rules.is_row_game:
            result = _solved(best_response(agent, rules, illegal=illegal, **options), rules)
        else:
            guesses = best_guesses(agent, rules, games=games, **options)
            result = {
                **guesses.evaluation.to_dict(),
                "lower_bound": True,
                "per_trick": guesses.to_dict(),
            }
        result |= {"against": name, "training_steps": 0, "training_seconds": 0}
        if folder:
            folder.write(folder.EXPLOIT, as_json(result))
    return result


def _for_training(settings: dict[str, Any]) -> list[str]:
    return [k for k, value in settings.items() if value and k not in ("out", "seed", "progress")]


def _shared(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of `train` that the exact tools take too."""
    report = settings.get("progress", lambda done, status: None)
    return {"seed": settings.get("seed", 0), "progress": lambda done: report(done, "")}


def _solved(response: BestResponse, rules: Rules) -> dict[str, Any]:
    return {
        **stamp("evaluation", EVALUATION_VERSION),
        **vars(rules),
        "win_rate": response.win_rate,
        "ci95": [response.win_rate] * 2,
        "even_share": even_share(rules),
        "exploitability": response.exploitability,
        "information_sets": response.information_sets,
        "sampled": response.sampled,
        "lower_bound": False,
        "env_version": rules.env_version,
        "package_version": __version__,
    }


def _beside_training(
    agent: AgentLike, rules: Rules, games: int, settings: dict[str, Any]
) -> dict[str, Any]:
    """The exact figures that can be had as well."""
    try:
        if not rules.is_row_game:
            guesses = best_guesses(agent, rules, games=games, **_shared(settings))
            return {"per_trick": guesses.to_dict()}
        if _is_for_solving(rules) and estimated_positions(rules) <= MAX_POSITIONS:
            response = best_response(agent, rules, **_shared(settings))
            return {"exploitability": response.exploitability, "sampled": response.sampled}
    except (UnstatedError, OutOfMemoryError) as error:
        warn(str(error))
    return {}


def _is_for_solving(rules: Rules) -> bool:
    return rules.players == 2 and bool(rules.own_deck or rules.variant == "mini")
