"""For stored pickles and runs, which name things as they were when they were written."""

import contextlib
import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

__all__ = ["unpickle"]

#: For each module that stored pickles name, the modules that have those names now.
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
_RENAMED_METHODS = {f"{what}_chances": f"{what}_probs" for what in ("action", "step", "win")}
#: The modules in which stored runs name the baselines' networks.
MOVED_NETWORKS = {
    "training.card_networks": "elfer_env.baselines.cards",
    "training.guess_networks": "elfer_env.baselines.guesses",
}


def _with_new_methods(set_state: Callable[..., type]) -> Callable[..., type]:
    """Cloudpickle stores a user's class with its code, which may define and call old names."""

    def renamed(names: Any) -> tuple[str, ...]:
        return tuple(_RENAMED_METHODS.get(name, name) for name in names)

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
