"""Notebooks and clusters: many jobs at once, odd disks, and pictures that cannot be drawn."""

import errno
import json
import multiprocessing
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from safetensors.numpy import load_file

from elfer_env import ElferError, evaluate
from elfer_env.evaluation import RunLog, call_meanings, tournament
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.offline import write_dataset
from elfer_env.training import load_config, sweep, train

from helpers import TINY, flags, toml

SMALL = TINY | {"steps": 64, "eval_games": 2, "eval_points": 1}
FEW = ["--games", 2, "--workers", 1]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, flock or a size limit")
pytestmark = pytest.mark.usefixtures("elfer")  # for its empty folder


def python(program, **variables):
    command = [sys.executable, "-c", program]
    options = {"env": os.environ | variables, "capture_output": True, "text": True}
    return subprocess.run(command, timeout=300, **options)


@pytest.fixture
def broken_figures(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("latex was not found")

    monkeypatch.setattr("matplotlib.figure.Figure.__init__", fail)


@pytest.mark.parametrize(
    ("command", "result"),
    [
        (["sweep", "small.toml"], "default/seed-0/weights.safetensors"),
        (["train", *flags(SMALL)], "weights.safetensors"),
        (["exploit", "random", "--config", "small.toml", "--games", 2], "exploit.json"),
        (["tournament", "random", "caller", "--variant", "partners", *FEW], "results.json"),
        (["report", "random", "--variant", "mini", *FEW], "report.json"),
        (["report", "--track", "learn"], "report.json"),
    ],
    ids=lambda each: each[0] if isinstance(each, list) else "",
)
def test_a_picture_that_fails_costs_no_result(command, result, elfer, broken_figures):
    Path("small.toml").write_text(toml(SMALL))
    status, said, notes = elfer.run(*command, "--out", "out")
    assert status == 0
    assert Path("out", result).exists()
    assert "latex was not found" in "".join(notes)
    assert ".png" not in said


def test_a_run_log_and_calls_outlive_their_pictures(elfer, broken_figures):
    with RunLog("run", "mine", 0, games=2) as log:
        log.measure("greedy", 1)
    assert json.loads(Path("run/run.json").read_text())["finished"]
    status, said, notes = elfer.run("calls", "caller", "--games", 2)
    assert (status, len(notes)) == (0, 1)
    assert "mutual information" in said


def test_a_tuning_outlives_its_picture(elfer, broken_figures, monkeypatch):
    monkeypatch.setattr(type(TRACKS["learn"]), "validate", lambda *_: 0.5)  # which takes seconds
    ranges = "\nlearning_rate = { choices = [0.01] }"
    Path("tune.toml").write_text(toml(SMALL | {"network": "mlp", "width": 2}) + ranges)
    assert "Next" in elfer("tune", "tune.toml", "--track", "learn", "--trials", 1, "--out", "out")
    assert Path("out/recipe.toml").exists()


@pytest.mark.parametrize("writer", ["add_scalar", "curve.png"])
def test_a_sweep_keeps_a_run_whose_plots_do_not_fit_on_the_disk(writer, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if writer == "add_scalar":
        monkeypatch.setattr("torch.utils.tensorboard.SummaryWriter.add_scalar", fail)
    else:
        replace = Path.replace
        monkeypatch.setattr(
            Path, "replace", lambda old, new: fail() if new.name == writer else replace(old, new)
        )
    Path("small.toml").write_text(toml(SMALL))
    (run,) = sweep("small.toml", "out")
    assert evaluate(run, players=2, games=2).games == 2


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["not_installed", "svg"])
def test_a_picture_is_drawn_whatever_backend_a_notebook_names(backend):
    """An unknown name fails as Jupyter's does where matplotlib-inline is not installed."""
    done = python(
        "import os; from elfer_env.evaluation import call_meanings;"
        "call_meanings('caller', games=2, out='calls.png');"
        "import matplotlib; print(os.environ['MPLBACKEND'], matplotlib.get_backend())",
        MPLBACKEND=backend,
    )
    assert Path("calls.png").read_bytes().startswith(b"\x89PNG"), done.stderr
    assert done.stdout.split()[0] == backend
    assert backend != "svg" or done.stdout.split()[1] == "svg"  # the caller's plots keep it


@pytest.mark.parametrize(
    ("command", "first_step"),
    [
        (["calls", "caller", "--games", 2], "elfer_env.evaluation.calls.load_for"),
        (["train", *flags(SMALL)], "elfer_env.training.launch.claimed"),
        (["exploit", "random", "--steps", 64, "--games", 2], "elfer_env.training.launch.claimed"),
        (["tournament", "random", "greedy", *FEW], "elfer_env.evaluation.parts.claimed"),
    ],
    ids=lambda each: each[0] if isinstance(each, list) else "",
)
def test_jobs_that_start_together_get_a_folder_each(command, first_step, elfer, monkeypatch):
    module, _, name = first_step.rpartition(".")
    real = getattr(sys.modules[module], name)

    def second_job_comes_between(*arguments):
        monkeypatch.setattr(first_step, real)
        elfer(*command)
        return real(*arguments)

    monkeypatch.setattr(first_step, second_job_comes_between)
    elfer(*command)
    first, second = ({path.name for path in run.iterdir()} for run in Path("runs").iterdir())
    assert first == second != set()


def test_a_refused_command_leaves_no_folder(elfer):
    elfer.fails("tournament", "random", "nobody")
    elfer.fails("calls", "nobody")
    assert not [*Path("runs").iterdir()]


def test_a_picture_has_one_writer():
    def meanwhile(done):
        if done == 1:
            with pytest.raises(ElferError, match="another process"):
                call_meanings("random", games=1, out="calls.png")

    call_meanings("caller", games=1, out="calls.png", progress=meanwhile)
    assert [path.name for path in Path().iterdir()] == ["calls.png"]


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr("elfer_env.outputs.LEASE_SECONDS", 1.5)


@on_linux
@pytest.mark.filterwarnings("ignore:flock not supported")
def test_without_flock_an_output_still_has_one_writer(short_leases, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def other_runs(run):
        with pytest.raises(ElferError, match="another process"):
            train(out="run", resume=True)

    def other_data(_):
        write_dataset("random", name="b-v0", **options)  # which removes what killed writers left

    monkeypatch.setattr("fcntl.flock", flock)
    options = {"episodes": 1, "reference_games": 0, "out": "data"}
    train(out="run", callbacks=[other_runs], **SMALL)
    write_dataset("random", name="a-v0", progress=other_data, **options)
    assert sorted(path.name for path in Path("data").iterdir()) == ["a-v0", "b-v0"]


@on_linux
def test_a_job_that_was_killed_on_another_machine_resumes(short_leases, monkeypatch):
    def play(**options):
        return tournament(["random", "greedy"], "out", games=2, workers=1, resume=True, **options)

    def killed():
        monkeypatch.setattr("socket.gethostname", lambda: "another-node")
        play(progress=lambda _: os._exit(9))

    (job := multiprocessing.get_context("fork").Process(target=killed)).start()
    job.join()
    assert job.exitcode == 9
    assert play()["agents"] == ["random", "greedy"]


def weights(run):
    return {name: each.tolist() for name, each in load_file(run / "weights.safetensors").items()}


def test_a_seed_gives_its_weights_in_a_thread_too():
    def trained(seed):
        return weights(train(seed=seed, network="mlp", width=256, **SMALL))

    alone = [trained(seed) for seed in range(2)]
    before = random.getstate(), torch.get_rng_state().tolist()
    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(trained, range(2))] == alone
    assert (random.getstate(), torch.get_rng_state().tolist()) == before


@pytest.mark.parametrize(
    ("limit", "threads"), [("1", 1), ("3,1", 3), ("64", 4), ("0", 4), ("", 4), ("many", 4)]
)
def test_the_threads_keep_to_the_jobs_limit(limit, threads, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert (load_config().threads, load_config(threads=2).threads) == (threads, 2)


def test_exploit_takes_threads(elfer):
    elfer("exploit", "random", "--steps", 64, "--games", 2, "--threads", 2, "--out", "out")
    assert load_config("out/config.toml").threads == 2


@on_linux
@pytest.mark.slow
def test_a_pool_worker_trains_and_plays_as_its_parent_did():
    """Such a worker is a daemon, and has none of the threads that its parent's torch started."""

    def job():
        run = train(**settings)
        results.put((weights(run), tournament(["random", "greedy"], "out", games=2, workers=2)))

    settings = SMALL | {"algo": "mmd", "threads": 2, "network": "mlp", "width": 128}
    expected = weights(train(**settings))
    results = (context := multiprocessing.get_context("fork")).Queue()
    worker = context.Process(target=job, daemon=True)
    worker.start()
    try:
        trained, played = results.get(timeout=60)
    finally:
        worker.kill()
    assert (trained, played["agents"]) == (expected, ["random", "greedy"])


@on_linux
@pytest.mark.slow
def test_a_data_set_on_a_full_disk_gets_one_line():
    write_dataset("random", episodes=1, reference_games=0, out="warm")
    done = python(
        "import resource; from elfer_env.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000));"
        "main('dataset random --episodes 60 --reference-games 0 --name a-v0 --out data'.split())"
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.endswith("a-v0: File too large\n")
    assert not [*Path("data").iterdir()]
