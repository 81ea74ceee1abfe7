"""Fictitious co-play (Strouse et al., 2021, arXiv 2110.08176)."""

import math
from collections.abc import Callable
from typing import Any

from pydantic import Field
from torch import nn

from elfer_env.agents.loading.registry import agent_factory
from elfer_env.agents.network import PolicyAgent
from elfer_env.core.rng import derive
from elfer_env.core.rules import OPTIONS
from elfer_env.errors import ElferError
from elfer_env.runs import RunInMemory
from elfer_env.settings import Count
from elfer_env.training import ranks
from elfer_env.training.algorithms.selfplay import SelfPlay
from elfer_env.training.config import SelfPlayConfig
from elfer_env.training.config_loader import make_config
from elfer_env.training.launch import fit
from elfer_env.training.recipe import Loader
from elfer_env.training.run import Run

#: The recipe of `regular-01`, with which a pair finds a language within a few million decisions.
_MEMBER = {"algo": "eccles", "network": "talker", "width": 16, "batch_size": 16384}
_MEMBER |= {"learning_rate": 0.005, "gae_lambda": 0.85, "entropy": 0.03, "final_entropy": 0.003}


class FictitiousCoPlay(SelfPlay):
    """Trains pairs in self-play, and then the learner beside three checkpoints of each.

    A run that resumes trains the same pairs again.
    """

    class Config(SelfPlayConfig):
        """`population` pairs share `population_steps` decisions, by default as many as `steps`."""

        population: Count = Field(4, ge=1, le=100)
        population_steps: Count | None = Field(default_factory=lambda data: data["steps"], gt=0)

    def __init__(self, config: Any, run: Run, make_network: Callable[[], nn.Module]) -> None:
        if not config.rule_sets()[0].setup.partners:
            raise ElferError('fcp needs variant = "partners"')
        if config.partners or not config.population_steps or ranks.count() > 1:
            raise ElferError("fcp needs a budget in steps, takes no partners, and has one process")
        partners = {}
        for number in range(config.population):
            for stage, agent in _train_member(config, run, number).items():
                partners[f"member {number}, {stage}"] = agent_factory(agent)
        run.agents = run.agents | partners
        shares = dict.fromkeys(partners, 1 / len(partners))
        super().__init__(config.model_copy(update={"partners": shares}), run, make_network)


def _train_member(config: Any, run: Run, number: int) -> dict[str, PolicyAgent]:
    """Returns its checkpoints."""
    agents = {}

    def keep(member: Run) -> None:
        for stage, share in {"first": 0, "halfway": 0.5, "last": 1}.items():
            if stage not in agents and member.spent >= share:
                agents[stage] = member.snapshot()
        if member.is_done:
            run.facts["population_steps"] += member.progress.steps

    shared = (*OPTIONS, "league", "reward", "device", "threads")
    settings = _MEMBER | {name: getattr(config, name) for name in shared}
    settings |= {"eval_points": 1, "eval_games": 1}
    settings["steps"] = math.ceil(config.population_steps / config.population)
    settings["seed"] = derive(config.seed, "member", number)
    recipe = Loader(run.agents).recipe(make_config(settings))
    fit(recipe, RunInMemory(f"member {number}"), callbacks=[keep])
    return agents
