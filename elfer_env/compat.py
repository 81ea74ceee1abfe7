"""The names of earlier releases. Programs import them, and pickles and SB3 zips store them.

Nothing else in the package knows an old name. When you move or rename something, add a line here.
"""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

#: For each old module, the modules that have its names now. The first one takes its place. A
#: module that is its own first heir still exists, and has lost names or submodules.
_HEIRS = {
    "agents": "agents",
    "agents.base": "agents.base agents.generators",
    "agents.blame": "agents.errors",
    "agents.chances": "agents.action_probs",
    "agents.chat": "text.chat",
    "agents.code": "agents.loading.code",
    "agents.expert": "agents.search.expert",
    "agents.fingerprint": "agents.loading.fingerprint",
    "agents.guessing": "solver.guess_equilibrium",
    "agents.kinds": "networks networks.kinds",
    "agents.kinds.base": "networks.base",
    "agents.kinds.compact_mlp": "networks.compact_mlp",
    "agents.kinds.dense": "networks.compiled.dense",
    "agents.kinds.half_rows": "networks.half_rows",
    "agents.kinds.half_rows_fused": "networks.compiled.half_rows",
    "agents.kinds.mlp": "networks.mlp",
    "agents.kinds.open_hands": "networks.judge_features",
    "agents.kinds.reader": "networks.reader",
    "agents.kinds.reader_fused": "networks.compiled.reader",
    "agents.kinds.tells": "networks.history_features",
    "agents.openspiel": "agents.openspiel agents.adapters.openspiel",
    "agents.recall": "agents.infostate",
    "agents.registry": "agents.loading.registry",
    "agents.sb3": "agents.adapters.sb3",
    "agents.search": (
        "agents.search agents.search.base agents.search.monte_carlo agents.search.ismcts "
        "agents.search.compiled agents.scripted"
    ),
    "agents.tensors": "networks.tensors",
    "agents.text": "text.agent text.dialogue",
    "agents.torch_agent": "agents.adapters.torch_agent",
    "agents.torch_policy": "networks.torch_policy",
    "agents.trusted": "agents.loading.trusted",
    "agents.turns": "agents.search.compiled",
    "agents.weights": "networks.weights",
    "agents.worlds": "agents.search.worlds",
    "core": "core",
    "core.bits": "core.compiled",
    "core.bits.cardset": "core.compiled.cardset",
    "core.bits.intrinsics": "core.compiled.intrinsics",
    "core.bits.vectors": "core.compiled.vectors",
    "core.chance": "core.rng",
    "core.decks": "core.decks core.rules",
    "core.family": "core.common.family",
    "core.jit": "core.compiled.jit",
    "core.kernels": "core.common.kernels",
    "core.layout": "core.common.layout",
    "core.linking": "core.compiled.linking",
    "core.rounds": "core.common.rounds",
    "core.rows.endgame": "solver.endgame",
    "core.rules": "core.rules core.common.families",
    "core.state": "core.common.state core.cards",
    "core.threads": "core.compiled.threads",
    "core.witness": "core.seat_log",
    "evaluation": "evaluation",
    "evaluation.arena": "evaluation.arena core.illegal",
    "evaluation.endgames": "text.endgames",
    "evaluation.entries": "evaluation.reports.entries",
    "evaluation.exhibits": "evaluation.reports.tables",
    "evaluation.puzzles": "text.puzzle_sets outputs",
    "evaluation.reaches": "evaluation.reach_probs",
    "evaluation.reports": (
        "evaluation.reports evaluation.reports.first_protocol evaluation.reports.api "
        "evaluation.reports.planner"
    ),
    "evaluation.tracks": "evaluation.reports.tracks",
    "evaluation.tracks.adapt": "evaluation.reports.tracks.adapt",
    "evaluation.tracks.base": "evaluation.reports.tracks.base evaluation.reports.planner runs",
    "evaluation.tracks.boards": "evaluation.reports.tracks.boards",
    "evaluation.tracks.contenders": "evaluation.reports.tracks.contenders",
    "evaluation.tracks.learn": "evaluation.reports.tracks.learn",
    "evaluation.tracks.play": "evaluation.reports.tracks.play",
    "evaluation.tracks.scoring": "evaluation.reports.tracks.scoring evaluation.reports.planner",
    "evaluation.tracks.solve": "evaluation.reports.tracks.solve",
    "lazy": "compat",
    "openspiel.views": "openspiel.views",
    "play": "play",
    "play.table": "play.human_match",
    "play.tables": "play.matches",
    "records": "records",
    "render": "render",
    "render.prompt": "text.prompts",
    "render.replies": "text.parser",
    "settings": "settings",
    "solver.guesses": "solver.guesses",
    "textarena": "text.textarena",
    "training": "training",
    "training.config": "training.config training.config_loader",
    "training.critic": "training.algorithms.critic",
    "training.dmc": "training.algorithms.dmc",
    "training.fused": "training.compiled.selfplay",
    "training.gradients": "training.compiled.gradients",
    "training.league": "training.algorithms.league",
    "training.lookahead": "training.lookahead training.lookahead.trainer",
    "training.lookahead_rounds": "training.lookahead.rounds",
    "training.mmd": "training.algorithms.mmd",
    "training.muon": "training.lookahead.muon",
    "training.networks": "training.networks networks.torch_modules",
    "training.nfsp": "training.algorithms.nfsp",
    "training.sb3": "training.algorithms.maskable_ppo",
    "training.selfplay": "training.algorithms.selfplay",
    "training.trajectories": "training.algorithms.trajectories",
}

#: Functions, classes and constants: from the old name to the new one.
_RENAMED = {
    "Chair": "SeatedAgent",
    "Mind": "InferenceBuffers",
    "RecallAgent": "InfostateAgent",
    "RulesTable": "RulesSettings",
    "Survey": "ReachProbs",
    "Table": "HumanMatch",
    "Tables": "MatchRoutes",
    "VariantName": "TypedVariant",
    "Witness": "SeatLog",
    "blaming": "naming_failures_of",
    "certainly": "one_hot",
    "departures": "protocol_violations",
    "guess_chances": "guess_probs",
    "read_table": "read_settings",
    "recall_shapes": "infostate_shapes",
    "recall_string": "infostate_string",
    "recall_tensors": "infostate_tensors",
    "remembered_chances": "probs_with_memory",
    "sampled_chances": "sampled_probs",
    "stated_chances": "stated_probs",
    "think": "forward",
    "total_chances": "total_probs",
    "trick_chances": "trick_probs",
    "win_chance": "win_prob",
    "write_puzzles": "write_json_lines",
}

#: Methods, likewise. Both names can be called, and both can be overridden.
OLD_METHODS = {
    "action_chances": "action_probs",
    "beside": "extra_keys",
    "chances": "probs",
    "departures": "protocol_violations",
    "shown_beside": "extra_columns",
    "step_chances": "step_probs",
    "tables": "rule_sets",
    "to_table": "to_dict",
    "trick_chances": "trick_probs",
    "win_chances": "win_probs",
}


class _Trainers(dict[str, str]):
    """From a name to its trainer's `module:Class`. A new entry becomes an algorithm."""

    def __init__(self, config: Any) -> None:
        super().__init__({name: each.trainer for name, each in config.ALGORITHMS.items()})
        self._config = config

    def __setitem__(self, name: str, trainer: str) -> None:
        super().__setitem__(name, trainer)
        self._config.ALGORITHMS[name] = self._config.Algorithm(trainer)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        del self._config.ALGORITHMS[name]


#: What is no longer kept in its old form, and is made from its module's names when asked for.
_REBUILT: dict[str, Callable[[Any], Any]] = {
    "training.config.ALGOS": lambda config: config.configs_with_flags(),
    "training.config.TRAINERS": _Trainers,
}
_PREFIX = "elfer_env."
_FIRST_NAMES = {new: old for old, new in (_RENAMED | OLD_METHODS).items() if new != "forward"}


def forward_old_imports() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    """Finds each old module as its first heir, which it extends with the names that are missing."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_PREFIX) or (old := name.removeprefix(_PREFIX)) not in _HEIRS:
            return None
        if _HEIRS[old].split()[0] != old:
            return ModuleSpec(name, _Moved(name, ""))
        if (spec := PathFinder.find_spec(name, path)) and type(spec.loader) is SourceFileLoader:
            spec.loader = _Kept(name, str(spec.origin))
        return spec


class _Kept(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _extend(module, self.name.removeprefix(_PREFIX))


class _Moved(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        old = self.name.removeprefix(_PREFIX)
        sys.modules[self.name] = heir = importlib.import_module(_PREFIX + _HEIRS[old].split()[0])
        _extend(heir, old)


def _extend(module: ModuleType, old: str) -> None:
    own: Any = vars(module).get("__getattr__")

    def find(name: str) -> Any:
        if f"{old}.{name}" in _HEIRS:
            return importlib.import_module(f"{_PREFIX}{old}.{name}")
        if f"{old}.{name}" in _REBUILT:
            return _REBUILT[f"{old}.{name}"](module)
        # Not for `__path__` and the like, which tools ask of every module.
        for heir in _HEIRS[old].split() if not name.startswith("__") else ():
            names = vars(importlib.import_module(_PREFIX + heir))
            for spelling in (_RENAMED.get(name, name), name):
                if spelling in names:
                    return names[spelling]
        if own:
            return own(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find


def alias_methods(cls: type) -> None:
    """Give a class both names of each renamed method that it defines under one of them."""
    own, is_ours = vars(cls), cls.__module__.startswith(_PREFIX)
    added = [
        (missing, given)
        for old, new in OLD_METHODS.items()
        for given, missing in ((old, new), (new, old))
        if given in own and missing not in own and (is_ours or hasattr(cls, missing))
    ]
    for missing, given in added:
        setattr(cls, missing, own[given])
    if added:  # an identity leaves them out, since it was taken before they were there
        cls.__aliases__ = [missing for missing, _ in added]  # type: ignore[attr-defined]


def first_name(value: Any) -> str:
    """The name of a class, function or module when it was released. Identities contain it."""
    is_ours = str(getattr(value, "__module__", "")).startswith(_PREFIX)
    return str(_FIRST_NAMES.get(value.__name__, value.__name__) if is_ours else value.__name__)


def renamed_attributes(state: dict[str, Any]) -> dict[str, Any]:
    """Those of a `Lineup` inside a pickled env."""
    if "_witnesses" in state:
        state |= {"_seat_logs": state.pop("_witnesses"), "keeps_history": state["wants_moves"]}
    return state


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """What `elfer_env.lazy` had, before `lazy_loader` took its place."""
    import lazy_loader

    names = {module: each.split() for module, each in homes.items()}
    return lazy_loader.attach(package, submod_attrs=names)[0]  # type: ignore[no-any-return]
