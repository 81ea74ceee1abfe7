"""kill -9 and a full disk, at many moments, for training, tournaments and sweeps."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from elfer_env.evaluation import tournament

from helpers import TINY, flags

pytestmark = pytest.mark.slow

SWEEP = "\n".join(
    [*(f"{k} = {v}" for k, v in (TINY | {"steps": 1000}).items()), "seeds = [0, 1, 2]"]
)
COMMANDS = {
    "train": ["train", *flags(TINY | {"checkpoint_seconds": 0})],
    "tournament": ["tournament", "random", "greedy", "blocker", "--games", "40", "--workers", "1"],
    "sweep": ["sweep", "sweep.toml", "--workers", "1"],
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks the victims")
@pytest.mark.parametrize("command", COMMANDS)
def test_killed_at_20_random_moments_it_resumes_and_loses_nothing(command, tmp_path):
    script = Path(__file__).with_name("killer.py")
    done = subprocess.run(
        [sys.executable, script, command], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "kills": 20,
        "lost": [],
        "left": [],
        "same_as_undisturbed": True,
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_gets_one_line_and_the_work_resumes(command, elfer, monkeypatch):
    Path("sweep.toml").write_text(SWEEP)
    real, room = os.fsync, 0

    def fsync(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(28, "No space left on device")
        real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        for writes in {"tournament": (0, 1, 2, 3), "train": (0, 3, 11, 5), "sweep": (0, 3, 8, 7)}[
            command
        ]:
            room = writes
            error = elfer.fails(*COMMANDS[command], "--out", "out", "--resume")
            assert error.endswith("No space left on device")
            assert not [path for path in Path("out").rglob("*.partial") if path.is_file()]
    elfer(*COMMANDS[command], "--out", "out", "--resume")
    assert "is not empty" in elfer.fails(*COMMANDS[command], "--out", "out")


def test_a_killed_local_worker_loses_no_work(tmp_path):
    class Mortal:
        def act_batch(self, observations, masks):
            try:
                (tmp_path / "die").unlink()
            except FileNotFoundError:
                return masks.argmax(axis=1)
            os._exit(9)

    agents, done = [Mortal(), "random", "blocker"], []
    expected = tournament(agents, tmp_path / "a", games=100, workers=1)
    (tmp_path / "die").touch()
    assert (
        tournament(agents, tmp_path / "b", games=100, workers=2, progress=done.append) == expected
    )
    assert len(done) == 7
    assert not (tmp_path / "die").exists()
