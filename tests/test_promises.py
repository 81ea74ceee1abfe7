"""What a release promised: its names, its files and its weights. These may only be added to."""

import hashlib
import importlib
import inspect
import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
import typer

import elfer_env
from elfer_env import OBSERVATION, Agent, BatchEnv, Game, Match, Record, Rules, evaluate, load_agent
from elfer_env.cli import app
from elfer_env.evaluation import AgentError, report, tournament
from elfer_env.evaluation.reports.tracks import TRACKS, boards, scoring
from elfer_env.play.web import create_app
from elfer_env.solo import ElferGymEnv, ElferVectorEnv
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import HalfRowNetwork, TorchAgent, load_config, sweep, train
from elfer_env.training.config import configs_with_flags

from helpers import ROOT, STORED

MODULES = [
    importlib.import_module(name)
    for name in runpy.run_path(str(ROOT / "docs/reference.py"))["public_modules"]()
]


def stored(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


def described(name, value):
    """A line for the name, and one for each parameter with its place and default."""
    yield name
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("elfer_env")]
        for member in {key for base in ours for key in vars(base)}:
            if member == "__init__" or not member.startswith(("_", "model_")):
                yield from described(f"{name}.{member}", getattr(value, member))
    elif inspect.isroutine(value) and callable(value):
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            is_plain = isinstance(each.default, int | float | str | tuple | None)
            default = "" if each.default is each.empty else f"={each.default if is_plain else '…'}"
            is_placed = each.kind == each.POSITIONAL_OR_KEYWORD
            if each.name != "self":
                yield f"{name}({place if is_placed else '*'}: {each.name}{default})"


def instances():
    """One of each public class, in use."""
    envs = [elfer_env.env(), elfer_env.parallel_env(), ElferGymEnv(), ElferVectorEnv()]
    for env in (envs := [*envs, ElferVecEnv(1), BatchEnv(Rules(), 1)]):
        env.reset()
    agents = [Agent(), load_agent("pretrained"), load_agent(STORED / "run-1"), load_agent("ismcts")]
    others = [Match(), Rules(), Record(Game()), evaluate("random", games=1), AgentError("")]
    return [*envs, *agents, *others, TorchAgent(HalfRowNetwork()), OBSERVATION]


def attributes():
    """Those that our own code sets, and not a library's base class."""
    code = "".join(p.read_text(encoding="utf-8") for p in ROOT.glob("elfer_env/**/*.py"))
    for each in instances():
        names = [name for name in vars(each) if not name.startswith("_")]
        is_ours = type(each).__mro__[-2].__module__.startswith(("elfer_env", "builtins"))
        for name in names:
            if is_ours or re.search(rf"self\.{name}\b", code):
                yield f"an instance of {type(each).__name__} has {name}"


def public_interface():
    yield from attributes()
    for module in MODULES:
        for name in module.__all__:
            path = f"{module.__name__}.{name}".removeprefix("elfer_env.")
            yield from described(path, getattr(module, name))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            yield from (f"elfer {name} {flag}" for flag in option.opts + option.secondary_opts)
    yield from (
        f"{algo} key {key}"
        for algo, each in configs_with_flags().items()
        for key in each.model_fields
    )
    for route in create_app(["random"]).routes:
        yield from (f"{method} {route.path}" for method in getattr(route, "methods", ()))


def test_the_public_interface_is_the_pinned_one():
    pinned = set((STORED / "interface.txt").read_text(encoding="utf-8").splitlines())
    present = set(public_interface())
    # The server may offer more agents than it did; test_server.py asks for the old ones.
    first_offer = ("pretrained", "pretrained-medium", "pretrained-easy", "ismcts")
    first_offer += ("blocker", "greedy", "counter", "random")
    pinned.remove(f"play.web.create_app(0: agents={first_offer})")
    assert pinned - present == set(), "programs depend on these"
    assert present - pinned == set(), "add these to interface.txt"


def test_the_shipped_weights_never_change():
    folder = Path(elfer_env.__file__).parent / "agents" / "shipped"
    files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.glob("*/*")}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert hashes == stored("shipped.json")
    assert sum(map(len, files.values())) < 10_000_000


def test_a_version_1_track_report_is_still_drawn(tmp_path):
    report, track = stored("track-1.json"), TRACKS["learn"]
    boards.save(track, scoring.with_rows(track, report["rows"]), tmp_path)
    assert "| ppo-conv | baseline | 3 | 63.5 ± 1.8 |" in (tmp_path / "report.md").read_text("utf-8")


def test_a_version_1_record_opens():
    record = Record.load(STORED / "record-1.json")
    assert record.names == ("you", "greedy", "greedy")
    assert [list(row) for row in record.match.score_sheet] == [[0, 20, 20], [0, 13, 22]]


def test_a_version_1_record_with_a_deck_of_its_own_opens():
    game = Record.load(STORED / "record-1-own-deck.json").game
    assert game.rules == Rules(2, colours=1, numbers=(6, 16), hand_size=4)
    assert game.is_over


def test_version_1_weights_play_as_their_evaluation_says():
    before = stored("evaluation-1.json")
    now = evaluate(STORED / "run-1", "blocker", players=2, games=200).to_dict()
    assert before.keys() <= now.keys()
    assert now["mean_penalty"] == pytest.approx(before["mean_penalty"], abs=0.5)


def test_a_version_1_run_resumes(tmp_path):
    run = shutil.copytree(STORED / "run-1", tmp_path / "run")
    assert load_config(run / "config.toml").width == 4
    train(out=run, resume=True, steps=4000)
    curve = json.loads((run / "run.json").read_text())["curve"]
    assert curve[:-1] == stored("run-1/run.json")["curve"]
    assert curve[-1]["updates"] == 4


def test_an_unfinished_version_1_run_of_maskable_ppo_resumes(tmp_path):
    run = shutil.copytree(STORED / "unfinished-run-1", tmp_path / "run")
    record = json.loads((train(out=run, resume=True) / "run.json").read_text())
    assert (record["finished"], record["updates"]) == (True, 4)
    assert record["curve"][:2] == stored("unfinished-run-1/run.json")["curve"]


def test_an_unfinished_version_1_sweep_resumes(tmp_path):
    out = shutil.copytree(STORED / "unfinished-sweep-1", tmp_path / "out")
    before = (out / "default/seed-0/weights.safetensors").read_bytes()
    first, second = sweep(STORED / "unfinished-sweep-1.toml", out, resume=True, workers=1)
    assert (first / "weights.safetensors").read_bytes() == before
    assert load_agent(second).weights.about["seed"] == 1


@pytest.mark.parametrize(
    ("name", "variant", "penalty"), [("half-rows", "classic", 21.25), ("ratefix", "ratefix", 29.47)]
)
def test_sb3_zips_of_the_first_release_play_as_they_did(name, variant, penalty):
    agent = f"trusted:{STORED}/sb3-zips-1/{name}.zip"
    result = evaluate(agent, players=2, variant=variant, games=200)
    assert result.mean_penalty == pytest.approx(penalty, abs=0.5)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("outside-run-1", 25.235),
        ("own-network-1.safetensors", 36.155),
        ("compact-mlp-1.safetensors", 20.715),
    ],
)
def test_stored_agents_of_other_kinds_play_as_they_did(name, penalty, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)  # for the class that one of them names
    result = evaluate(f"trusted:{STORED / name}", players=2, games=200)
    assert result.mean_penalty == pytest.approx(penalty, abs=0.5)


def test_a_version_2_plan_still_knows_its_agents(tmp_path, monkeypatch):
    folder, played = shutil.copytree(STORED / "tournament-plan-2", tmp_path / "out"), []
    monkeypatch.chdir(STORED / "run-1")
    agents = ["weights.safetensors", "pretrained-v0", "ismcts:2"]
    results = tournament(agents, folder, players=2, games=4, resume=True, progress=played.append)
    assert (played, results["agents"]) == ([], agents)


@pytest.mark.parametrize(
    ("command", "name", "key", "options"),
    [
        (tournament, "tournament-1/results.json", "cross_play", {"players": 2}),
        (report, "report-1/report.json", "cells", {"variant": "mini"}),
    ],
)
def test_version_1_results_resume_from_their_parts(command, name, key, options, tmp_path):
    folder, played = shutil.copytree((STORED / name).parent, tmp_path / "out"), []
    options = options | {"games": 20, "resume": True, "progress": played.append}
    results = command(["greedy", "blocker"], folder, **options)
    assert played == []
    assert stored(name).keys() <= results.keys()
    # The first release's intervals were too narrow for so few games.
    means = [
        re.findall(r'"mean": (\d\.\d{1,6})', json.dumps(each[key]))
        for each in (results, stored(name))
    ]
    assert means[0] == means[1] != []


if __name__ == "__main__":  # adds what is new to the pinned interface
    path = STORED / "interface.txt"
    lines = {*path.read_text(encoding="utf-8").splitlines(), *public_interface()}
    path.write_text("\n".join(sorted(lines)) + "\n", encoding="utf-8")
