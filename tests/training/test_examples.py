"""Every script in training/ runs, and leaves something that `elfer eval` can play."""

import importlib.util
import re
import subprocess
import sys

import pytest

from helpers import ROOT

SCRIPTS = sorted(path for path in (ROOT / "training").glob("*.py") if path.stem != "local_ray")


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script(script, tmp_path):
    if script.stem == "rllib_ppo" and not importlib.util.find_spec("tree"):
        pytest.skip("RLlib has a venv of its own: make test-rllib")
    command = [sys.executable, script, "--steps", "100" if "torchrl" in script.stem else "2000"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert 1 < float(re.search(r"([\d.]+)% against", done.stdout)[1]) < 99
    assert any((tmp_path / "runs").iterdir())
