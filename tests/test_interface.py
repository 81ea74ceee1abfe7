"""The public names are documented and typed, and the package is in order."""

import ast
import dataclasses
import graphlib
import importlib
import inspect
import json
import pickle
import re
import runpy
import subprocess
import sys
import typing

import grimp
import pytest
from torch import nn

from elfer_env import Rules, evaluate, load_agent
from elfer_env.agents.scripted import BlockerAgent
from elfer_env.cli.options import Game as GameFlags
from elfer_env.core.variants import VARIANTS
from elfer_env.evaluation import exact, report, results, tournament
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.offline import write_dataset
from elfer_env.options import RuleFields, TrackName, VariantName
from elfer_env.records import RulesSettings
from elfer_env.text import puzzles, score_puzzles
from elfer_env.training import TorchAgent, TrainConfig, TrainSettings, exploit, load_config, train
from elfer_env.training.config import ALGORITHMS
from elfer_env.training.keywords import Algo

from helpers import ROOT, TINY, a_choice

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
    text = inspect.getdoc(value) or ""
    if inspect.isfunction(value):
        needed = [*(f"{name}:" for name in arguments(value)), "Raises:"]
        needed += ["Returns:"] * (inspect.signature(value).return_annotation is not None)
    elif "__init__" in vars(value) and not dataclasses.is_dataclass(value):
        needed = [f"{name}:" for name in arguments(value.__init__)]
    else:
        needed = []
    yield from (each for each in needed if each not in text)
    if not value.__doc__:
        yield "a docstring"
    for name, member in own_members(value) if inspect.isclass(value) else ():
        # An override keeps the docstring of the method that it overrides.
        if not any(
            getattr(getattr(base, name, None), "__doc__", None)
            for base in value.__mro__
            if hasattr(base, name)
        ) and not hasattr(value.__mro__[-2], name):
            yield f"a docstring for {name}"
        elif inspect.isfunction(member) and member.__doc__:
            for argument in arguments(member):
                if not re.search(rf"`{argument}`|{argument}:", member.__doc__):
                    yield f"{argument} of {name}"


def test_every_public_name_has_a_docstring_with_its_arguments_result_and_errors():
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
    settings = {key for algo in ALGORITHMS for key in type(load_config(algo=algo)).model_fields}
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
    # The package's __init__ loads compat, which imports nothing of ours.
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) == len(imports)


@pytest.mark.slow
def test_rules_need_no_numba():
    program = (
        "import sys, elfer_env; print(elfer_env.Rules(2, numbers='4-20'), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith(" False\n")


def test_the_package_itself_uses_no_old_import_path():
    for path in ROOT.glob("elfer_env/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("elfer_env."):
                home = ROOT.joinpath(*node.module.split("."))
                assert home.with_suffix(".py").exists() or (home / "__init__.py").exists(), path


@pytest.mark.parametrize("name", ["action_chances", "action_probs"])
def test_a_method_may_be_overridden_and_called_under_either_name(name):
    def evenly(self, observations, action_masks):
        assert getattr(super(Uniform, self), name)(observations, action_masks).max() == 1
        return action_masks / action_masks.sum(axis=1, keepdims=True)

    Uniform = type("Uniform", (BlockerAgent,), {name: evenly})
    batch = [each[None] for each in a_choice()[0].values()]
    assert Uniform().action_chances(*batch).max() == Uniform().action_probs(*batch).max() < 1
    assert exact.exact_exploitability(Uniform()) == pytest.approx(0.132688, abs=1e-6)


def test_an_old_module_is_the_new_one():
    from elfer_env.agents.kinds import KINDS, half_rows_fused

    from elfer_env.agents import registry, weights

    assert (registry.load_agent, weights.KINDS) == (load_agent, KINDS)
    assert half_rows_fused.think is half_rows_fused.forward
    assert pickle.loads(b"celfer_env.agents.search\nISMCTSAgent\n.") is type(load_agent("ismcts"))
    with pytest.raises(ImportError):
        from elfer_env.agents.registry import nothing  # noqa: F401


class Counting(nn.Module):
    def forward(self, observations, rnn=None):
        count = observations[:, :1] * 0.0 + (1 if rnn is None else rnn + 1)
        return count.expand(-1, 82), count[:, 0], count


def test_a_network_states_that_it_is_recurrent(caplog):
    seen = a_choice()[0]
    assert not hasattr(TorchAgent(Counting()), "step")
    assert "the argument rnn of Counting.forward gets no memory" in caplog.text
    agent = TorchAgent(type("Stated", (Counting,), {"recurrent": True})())
    assert agent.step(seen, agent.step(seen, None)[1])[1].tolist() == [2]


@pytest.mark.parametrize(
    ("settings", "compiled", "state_critic"),
    [({}, True, True), ({"algo": "mmd"}, False, True), ({"algo": "dmc"}, False, False)],
)
def test_a_run_says_which_trainer_and_critic_it_had(settings, compiled, state_critic, tmp_path):
    lines = []
    run = train(
        **TINY | settings | {"steps": 64}, out=tmp_path, progress=lambda _, s: lines.append(s)
    )
    record = json.loads((run / "run.json").read_text())
    assert (record["compiled"], record["state_critic"]) == (compiled, state_critic)
    assert lines[-1].endswith("(compiled)") == compiled
