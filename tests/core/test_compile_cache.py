import ast
import os
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT

PROGRAM = """
import sys, numpy
from elfer_env.core.jit import jit
from elfer_env.agents.caller import call
print(call(), len(call.stats.cache_hits))
"""


@pytest.fixture
def run(tmp_path):
    shutil.copytree(
        ROOT / "elfer_env", tmp_path / "elfer_env", ignore=shutil.ignore_patterns("__py*")
    )
    header = "from elfer_env.core.jit import jit\n"
    (tmp_path / "elfer_env/agents/caller.py").write_text(
        header + "from elfer_env.core.callee import rule\n@jit\ndef call():\n    return rule()\n"
    )

    def run(answer, cache):
        (tmp_path / "elfer_env/core/callee.py").write_text(
            header + f"rule = jit(lambda: {answer})\n"
        )
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


@pytest.mark.slow
def test_a_change_to_another_file_is_never_served_from_the_cache(run, tmp_path):
    cache = tmp_path / "cache"
    assert [run(1, cache), run(1, cache), run(2, cache)] == [["1", "0"], ["1", "1"], ["2", "0"]]


@pytest.mark.slow
def test_without_a_writable_cache_it_compiles_and_writes_nothing(run, tmp_path):
    (tmp_path / "a file").touch()
    assert run(1, tmp_path / "a file" / "cache") == ["1", "0"]
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
def test_a_warm_start_loads_neither_the_compiler_nor_torch():
    program = (
        "import sys, elfer_env; game = elfer_env.Game(); game.apply(game.legal_actions()[0]);"
        "print({'numba.np.arraymath', 'torch', 'PIL', 'pydantic'} & set(sys.modules))"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", program], text=True) for _ in "ab"]
    assert outputs[1].strip() == "set()"


def test_compiled_code_uses_only_what_its_cache_folder_is_named_after():
    checked = 0
    for path in (ROOT / "elfer_env").rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        own = ("elfer_env.core", f"elfer_env.{path.parent.name}")
        foreign = {
            alias.asname or alias.name
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("elfer_env")
            for alias in node.names
            if not node.module.startswith(own)
        }
        for node in nodes:
            decorators = {ast.unparse(each) for each in getattr(node, "decorator_list", [])}
            if decorators & {"jit", "inlined", "jit_allocating"}:
                checked += 1
                assert not foreign & {n.id for n in ast.walk(node) if isinstance(n, ast.Name)}, path
    assert checked > 50
