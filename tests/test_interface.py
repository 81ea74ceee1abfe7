"""The public names are documented and typed, and the package is in order."""

import dataclasses
import graphlib
import importlib
import inspect
import runpy
import subprocess
import sys
import typing

import grimp
import pytest

from elfer_env import Rules, evaluate
from elfer_env.cli.options import Game as GameFlags
from elfer_env.core.variants import VARIANTS
from elfer_env.evaluation import report, results, tournament
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.offline import write_dataset
from elfer_env.options import RuleFields, TrackName, VariantName
from elfer_env.settings import RulesSettings
from elfer_env.text import puzzles, score_puzzles
from elfer_env.training import TrainConfig, TrainSettings, exploit, load_config
from elfer_env.training.config import ALGORITHMS
from elfer_env.training.keywords import Algo

from helpers import ROOT

PUBLIC = {
    f"{module}.{name}": value
    for module in runpy.run_path(str(ROOT / "docs/reference.py"))["public_modules"]()
    for name in importlib.import_module(module).__all__
    if inspect.isclass(value := getattr(importlib.import_module(module), name))
    or inspect.isfunction(value)
}


def arguments(function):
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls")]


def own_members(cls):
    for base in cls.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("elfer_env") else ():
            is_code = inspect.isfunction(member) or isinstance(
                member, classmethod | staticmethod | property
            )
            if is_code and not name.startswith(("_", "model_")):
                yield name, getattr(member, "__func__", member)


def missing_from_docstring(value):
    if not value.__doc__:
        yield "a docstring"
    for name, _ in own_members(value) if inspect.isclass(value) else ():
        # An override keeps the docstring of the method that it overrides.
        if not any(
            getattr(getattr(base, name, None), "__doc__", None)
            for base in value.__mro__
            if hasattr(base, name)
        ) and not hasattr(value.__mro__[-2], name):
            yield f"a docstring for {name}"


def test_every_public_name_has_a_docstring():
    missing = {name: [*missing_from_docstring(value)] for name, value in PUBLIC.items()}
    assert {name: gaps for name, gaps in missing.items() if gaps} == {}


def test_no_entry_point_takes_untyped_keywords_or_returns_an_untyped_dict():
    for name, value in PUBLIC.items():
        if inspect.isfunction(function := value.__init__ if inspect.isclass(value) else value):
            signature = inspect.signature(function)
            assert signature.return_annotation != dict[str, typing.Any], name
            for each in signature.parameters.values():
                assert each.kind != each.VAR_KEYWORD or each.annotation is not typing.Any, name


def test_each_list_of_the_rules_fields_is_complete():
    fields = [*RuleFields.__annotations__]
    assert fields == arguments(Rules)[:-1] == [*RulesSettings.model_fields]
    assert fields == [each.name for each in dataclasses.fields(GameFlags)]
    assert fields == [name for name in TrainConfig.model_fields if name in fields]


def test_the_typed_choices_and_settings_are_the_real_ones():
    for literal, names in ((VariantName, VARIANTS), (TrackName, TRACKS), (Algo, ALGORITHMS)):
        assert typing.get_args(literal) == (*names,)
    variants = dict.fromkeys(ALGORITHMS, "classic") | {"eccles": "partners"}
    configs = [load_config(algo=algo, variant=variant) for algo, variant in variants.items()]
    settings = {key for config in configs for key in type(config).model_fields}
    assert {*TrainSettings.__annotations__} == settings


def check(value, kind):
    """That the keys of a result are those of its type, at every depth."""
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        assert kind.__required_keys__ <= value.keys() <= hints.keys(), kind
        for key, each in value.items():
            check(each, hints[key])
    elif typing.get_origin(kind) in (list, dict):
        for each in value.values() if isinstance(value, dict) else value:
            check(each, typing.get_args(kind)[-1])


def test_results_have_the_keys_that_their_types_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mini, both = Rules(variant="mini"), ["random", "greedy"]
    few = {"games": 4, "illegal": "substitute"}
    for value, kind in [
        (evaluate("random", colours=3, **few).to_dict(), results.EvaluationResult),
        (tournament(both, "a", players=3, **few), results.TournamentResult),
        (report(both, "b", players=2, hand_size=5, **few), results.Report),
        *(
            (report("random", name, track=name, players=2, **few), results.Report)
            for name in ("play", "learn", "adapt")
        ),
        (exploit("random", mini), results.ExploitResult),
        (exploit("counter", Rules(2, "ratefix"), games=2, steps=64), results.ExploitResult),
        (next(puzzles(held_out=True)), results.Puzzle),
        (score_puzzles("random", 2), results.PuzzleScore),
        (write_dataset("random", episodes=1, out="data"), results.DatasetSummary),
    ]:
        check(value, kind)


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("elfer_env", cache_dir=None)
    imports = {each: graph.find_modules_directly_imported_by(each) for each in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(imports)


@pytest.mark.slow
def test_rules_need_no_numba():
    program = (
        "import sys, elfer_env; print(elfer_env.Rules(2, numbers='4-20'), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith(" False\n")
