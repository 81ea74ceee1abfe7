"""What a release promised: its names and its weights. Its files are in test_stored.py."""

import hashlib
import importlib
import inspect
import json
import re
import runpy
from pathlib import Path

import typer

import elfer_env
from elfer_env import OBSERVATION, Agent, BatchEnv, Game, Match, Record, Rules, evaluate, load_agent
from elfer_env.cli.commands import app
from elfer_env.evaluation import AgentError
from elfer_env.play.web import create_app
from elfer_env.solo import ElferGymEnv, ElferVectorEnv
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import HalfRowNetwork, TorchAgent
from elfer_env.training.config import CONFIGS_WITH_FLAGS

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
        for algo, each in CONFIGS_WITH_FLAGS.items()
        for key in each.model_fields
    )
    for route in create_app(["random"]).routes:
        yield from (f"{method} {route.path}" for method in getattr(route, "methods", ()))


def test_the_public_interface_is_the_pinned_one():
    pinned = set((STORED / "interface.txt").read_text(encoding="utf-8").splitlines())
    present = set(public_interface())
    # The server may offer more agents than it did; test_server.py asks for the old ones.
    pinned -= {line for line in pinned - present if "create_app(0: agents=" in line}
    assert pinned - present == set(), "programs depend on these"
    assert present - pinned == set(), "add these to interface.txt"


def test_the_shipped_weights_never_change():
    folder = Path(elfer_env.__file__).parent / "agents" / "shipped"
    files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.glob("*/*")}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert hashes == stored("shipped.json")
    assert sum(map(len, files.values())) < 10_000_000


if __name__ == "__main__":  # adds what is new to the pinned interface
    path = STORED / "interface.txt"
    lines = {*path.read_text(encoding="utf-8").splitlines(), *public_interface()}
    path.write_text("\n".join(sorted(lines)) + "\n", encoding="utf-8")
