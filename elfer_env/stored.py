"""For the pickles and plans of earlier releases, which name things as they were then."""

import contextlib
import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

__all__ = ["unpickle"]

#: For each module of release 0.2.0 whose names have moved, the modules that have them now.
_MOVED = {
    "agents.base": "agents.generators",
    "agents.blame": "agents.errors",
    "agents.chances": "agents.action_probs",
    "agents.chat": "text.chat",
    "agents.expert": "agents.search.expert",
    "agents.guessing": "solver.guess_equilibrium",
    "agents.kinds.dense": "networks.compiled.dense",
    "agents.kinds.half_rows_fused": "networks.compiled.half_rows",
    "agents.kinds.reader_fused": "networks.compiled.reader",
    "agents.openspiel": "agents.adapters.openspiel",
    "agents.recall": "agents.infostate",
    "agents.registry": "agents.loading.registry",
    "agents.sb3": "agents.adapters.sb3",
    "agents.search": "agents.search.base agents.search.monte_carlo agents.search.ismcts",
    "agents.text": "text.agent text.dialogue",
    "agents.torch_agent": "agents.adapters.torch_agent",
    "agents.torch_policy": "networks.torch_policy",
    "agents.trusted": "agents.loading.trusted",
    "agents.weights": "networks.weights",
    "core.chance": "core.rng",
    "core.layout": "core.common.layout",
    "core.rules": "core.common.families",
    "core.witness": "core.seat_log",
    "render.prompt": "text.prompts",
    "training.networks": "networks.torch_modules",
}
_RENAMED = {"RecallAgent": "InfostateAgent", "Witness": "SeatLog", "certainly": "one_hot"}
#: Of an `Agent`, from the old name to the new one.
RENAMED_METHODS = {f"{what}_chances": f"{what}_probs" for what in ("action", "step", "win")}
#: Where release 0.3.0 had the baselines' networks. A clone still has those names.
_NETWORKS = {
    "elfer_env.baselines.cards:CompactGRU": "training.gru_self_play:GRU",
    "elfer_env.baselines.cards:": "training.card_networks:",
    "elfer_env.baselines.guesses:": "training.guess_networks:",
}


def with_networks_of(plan: str, settings: Any) -> Any:
    """The settings with the networks' old names, where the text of the begun `plan` has those."""
    if isinstance(settings, dict):
        return {key: with_networks_of(plan, value) for key, value in settings.items()}
    for new, old in _NETWORKS.items():
        if isinstance(settings, str) and settings.startswith(new):
            settings = then if (then := settings.replace(new, old)) in plan else settings
    return settings


def _with_new_methods(set_state: Callable[..., type]) -> Callable[..., type]:
    """Cloudpickle stores a user's class with its code, which may define and call old names."""

    def renamed(names: Any) -> tuple[str, ...]:
        return tuple(RENAMED_METHODS.get(name, name) for name in names)

    def fill(cls: type, state: tuple[dict[str, Any], Any]) -> type:
        if hasattr(cls, "action_probs"):
            members, slots = state
            for each in (each for each in members.values() if isinstance(each, FunctionType)):
                each.__code__ = each.__code__.replace(co_names=renamed(each.__code__.co_names))
            state = dict(zip(renamed(members), members.values(), strict=True)), slots
        return set_state(cls, state)

    return fill


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("elfer_env."):
            name = _RENAMED.get(name, name)
            for home in _MOVED.get(module.removeprefix("elfer_env."), "").split():
                with contextlib.suppress(AttributeError):
                    return super().find_class(f"elfer_env.{home}", name)
        found = super().find_class(module, name)
        return _with_new_methods(found) if name == "_class_setstate" else found


def unpickle(data: bytes) -> Any:
    """`pickle.loads`, also for what an earlier release wrote. Like that, it can run any code."""
    return _Unpickler(io.BytesIO(data)).load()
