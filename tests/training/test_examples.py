"""Every script in training/ runs, and leaves something that `elfer eval` can play."""

import importlib.util
import re
import runpy
import subprocess
import sys

import pytest

from helpers import ROOT

SCRIPTS = sorted(path for path in (ROOT / "training").glob("*.py") if path.stem != "local_ray")


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_script(script, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    if script.stem != "rllib_ppo":
        runpy.run_path(str(script))["main"](steps=100 if "torchrl" in script.stem else 2000)
    elif importlib.util.find_spec("tree"):  # it changes HOME, so it gets a process of its own
        subprocess.run([sys.executable, script, "--steps", "2000"], check=True)
    else:
        pytest.skip("RLlib has a venv of its own: make test-rllib")
    assert 1 < float(re.search(r"([\d.]+)% against", capfd.readouterr().out)[1]) < 99
    assert any((tmp_path / "runs").iterdir())
