"""The wheel, built from the sdist, as a user has it: without the checkout and without torch."""

import json
import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from helpers import ROOT, TINY, flags

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="uses symlinks")]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    return done.returncode, done.stdout, done.stderr


def link_dependencies(name, site, extra="", done=None):
    """Links in what the metadata asks for, and nothing else, from the venv that runs the tests."""
    done = set() if done is None else done
    for needed in map(Requirement, metadata.requires(name) or ()):
        if needed.name in done or (needed.marker and not needed.marker.evaluate({"extra": extra})):
            continue
        done.add(needed.name)
        found = metadata.distribution(needed.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(found.locate_file(top))
        link_dependencies(needed.name, site, "", done)


def test_the_wheel_plays_without_torch_and_trains_with_it(tmp_path):
    home = tmp_path / "Jürgens Ordner"
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT]
    assert run(*build)[0] == 0
    venv.create(home / "venv", symlinks=True)
    python, (wheel,) = home / "venv/bin/python", tmp_path.glob("dist/*.whl")
    install = ["--python", python, "install", "--no-deps", "--no-index", "--no-compile", wheel]
    assert run(sys.executable, "-m", "pip", *install)[0] == 0
    (site,) = home.glob("venv/lib/*/site-packages")
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"elfer_env"}
    assert (site / "elfer_env/py.typed").exists()
    assert (site / "elfer_env/play/static/index.html").exists()
    installed = sorted(site.glob("elfer_env/**/*"))
    for path in [site / "elfer_env", *installed]:
        path.chmod(path.stat().st_mode & ~0o222)
    for package in ("agents", "training"):
        (home / package).mkdir()
        (home / package / "__init__.py").write_text("raise ImportError('not ours')")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def elfer(*arguments):
        return run(home / "venv/bin/elfer", *arguments, cwd=home, env=environment)

    link_dependencies("elfer-env", site)
    assert run(python, "-c", "import torch")[0] != 0
    status, out, errors = elfer("eval", "pretrained", "--players", "2", "--games", "400", "--json")
    assert status == 0, errors
    assert json.loads(out)["win_rate"] > 0.6
    assert "Compiling the engine" in errors
    assert 'pip install ".[train]"' in elfer("train")[2]

    link_dependencies("elfer-env", site, "train")
    status, _, errors = elfer("train", "--out", "ein Lauf", *flags(TINY))
    assert status == 0, errors
    assert Path(home, "ein Lauf", "curve.png").exists()
    status, _, errors = elfer("sweep", "learn/ppo-conv", "--seeds", "1", "--steps", "64")
    assert status == 0, errors
    few = ["--games", "40", "--numbers", "4-17"]
    status, out, errors = elfer("report", "--track", "learn", "runs/sweep-1", *few)
    assert (status, "sweep-1†" in out or "default†" in out) == (0, True), errors
    # Root may write anywhere, so look that nothing but Python's own bytecode was written.
    assert [
        p for p in sorted(site.glob("elfer_env/**/*")) if "__pycache__" not in p.parts
    ] == installed
    for path in [site / "elfer_env", *installed]:
        path.chmod(0o755)


def test_make_names_a_python_that_is_too_old_and_recovers_from_its_venv(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (old := tmp_path / ".venv/bin/python").parent.mkdir(parents=True)
    old.write_text("#!/bin/sh\nexit 1\n")
    old.chmod(0o755)
    make = ["make", ".venv/.train", "INSTALL=-c pass"]  # installs nothing
    status, out, _ = run(*make, f"PYTHON={old}", cwd=tmp_path)
    assert (status, "3.11 to 3.14 is needed" in out) == (2, True)
    assert run(*make, f"PYTHON={sys.executable}", cwd=tmp_path)[0] == 0
    assert run(old, "-c", "import pip")[0] == 0
