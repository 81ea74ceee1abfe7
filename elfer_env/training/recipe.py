"""From what was asked and what was stored to all that a run needs. Nothing here writes."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elfer_env.agents.network import StoredAgent
from elfer_env.agents.registry import (
    Factory,
    agent_factory,
    default_opponent,
    is_built_in,
    load_agent,
    load_for,
    names_code,
)
from elfer_env.agents.weights import CUSTOM, Architecture, Weights
from elfer_env.core.rules import Rules
from elfer_env.errors import ElferError, quoted
from elfer_env.files import about
from elfer_env.runs import RunFolder
from elfer_env.training.config import TrainConfig, make_config, overridden

MAY_CHANGE = {"minutes", "steps", "out", "device", "threads", "learning_rate", "checkpoint_seconds"}


def resumed(stored: Mapping[str, Any], given: Mapping[str, Any]) -> TrainConfig:
    """A stored run's settings under those that were given now."""
    before, config = make_config(stored).to_table(), make_config(overridden(stored, given))
    for key, value in config.to_table().items():
        if key not in MAY_CHANGE and value != before.get(key):
            raise ElferError(
                f"{key} was {quoted(before.get(key))} in {config.out}, and cannot change on resume"
            )
    asked = type(config).model_construct(**{key: getattr(config, key) for key in given})
    for name in config.agent_names():
        if names_code(name) and name not in asked.agent_names():
            raise ElferError(
                f"{config.out} names the code {quoted(name)}, which a run folder may not load "
                f"unasked. If you trust it, pass its {RunFolder.CONFIG} as the config"
            )
    return config


def shaped_like(start: Architecture, config: TrainConfig) -> TrainConfig:
    """`config` with the network that its initial weights are for."""
    shape = (
        {} if start.network == CUSTOM else start.model_dump(include={"network", "width", "history"})
    )
    for key, value in shape.items():
        if key in config.model_fields_set and getattr(config, key) != value:
            raise ElferError(f"{config.init} has {key} {value!r}, not {getattr(config, key)!r}")
    with about(str(config.init)):
        return make_config(config.to_table() | shape)


@dataclass(frozen=True)
class Recipe:
    """A config with the agents and weights that it names, so that it can travel to a worker."""

    config: TrainConfig
    #: The opponents, in training and on the curve.
    agents: dict[str, Factory]
    start: Weights | None

    @property
    def identities(self) -> dict[str, str]:
        """Of the agents that could be different tomorrow."""
        return {name: make.identity for name, make in self.agents.items() if not is_built_in(name)}


class Loader:
    """Makes recipes, and loads each agent and file only once."""

    def __init__(self) -> None:
        self._factory = functools.cache(agent_factory)
        self._start = functools.cache(_initial_weights)
        self._check = functools.cache(self._check_agent)

    def recipe(self, config: TrainConfig, needs_start: bool = True) -> Recipe:
        tables, start = config.tables(), None
        if config.init and needs_start:
            start = self._start(config.init, tables[0])
            config = shaped_like(start.architecture, config)
        measure = config.eval_against or default_opponent(tables[0])
        self._check(measure, (tables[0],), False)
        for name in config.opponent_names():
            self._check(name, tuple(tables), True)
        return Recipe(
            config, {n: self._factory(n) for n in (measure, *config.opponent_names())}, start
        )

    def _check_agent(self, name: str, tables: tuple[Rules, ...], in_training: bool) -> None:
        agent = self._factory(name)(0)
        for rules in tables:
            load_for(rules, agent, None) if in_training else agent.check_rules(rules)


def _initial_weights(init: str, rules: Rules) -> Weights:
    if Path(init).expanduser().exists():
        return Weights.load(Path(init).expanduser())
    if not names_code(init) and isinstance(agent := load_agent(init), StoredAgent):
        return agent.weights_for(rules)
    raise ElferError(f"init must name a network's weights, not {quoted(init)}")
