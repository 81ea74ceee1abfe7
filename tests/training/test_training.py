import json
import math
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import safetensors.numpy
import torch
from stable_baselines3.common.env_checker import check_env

from elfer_env import OBSERVATION, ElferError, Rules, evaluate, load_agent
from elfer_env.outputs import claimed
from elfer_env.solo import ElferGymEnv, ElferVectorEnv
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import HalfRowNetwork, load_config, load_weights, train

from helpers import STORED, TINY, flags

both = pytest.mark.parametrize("algo", ["selfplay", "sb3"])


def checkpoint(folder):
    return safetensors.numpy.load_file(Path(folder, "checkpoint.safetensors"))


def run_of(folder):
    return json.loads(Path(folder, "run.json").read_text())


@pytest.mark.parametrize("variant", ["classic", "number_change", "free_start", "junior", "ratefix"])
def test_sb3_check_env(variant):
    check_env(ElferGymEnv(variant=variant))


def test_the_sb3_vec_env_plays_the_same_games_as_gymnasiums():
    ours, theirs = ElferVecEnv(16, seed=3, players=2), ElferVectorEnv(16, players=2)
    assert np.array_equal(ours.reset(), theirs.reset(seed=3)[0])
    finished = 0
    for _ in range(70):
        actions = np.stack(ours.env_method("action_masks")).argmax(axis=1)
        seen, rewards, done, infos = ours.step(actions)
        expected = theirs.step(actions)
        assert all(map(np.array_equal, (seen, rewards, done), expected))
        for game in np.flatnonzero(done):
            assert np.array_equal(
                infos[game]["terminal_observation"], expected[4]["final_obs"][game]
            )
            finished += 1
    assert finished >= 16


@both
@pytest.mark.paints
def test_the_run_folder_holds_all_and_loads_as_an_agent(algo, elfer):
    assert "blocker" in elfer("train", "--algo", algo, "--out", "a run", *flags(TINY))
    names = {path.name for path in Path("a run").glob("[!.]*")}
    assert names == {
        *("config.toml", "run.json", "metrics.csv", "curve.png", "tensorboard"),
        *("weights.safetensors", "checkpoint.safetensors"),
    }
    assert load_config("a run/config.toml") == load_config(algo=algo, **TINY)
    run = run_of("a run")
    assert (run["finished"], run["seed"], len(run["curve"])) == (True, 0, 3)
    assert run["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert elfer.json("eval", "a run", "--players", 2, "--games", 10)["games"] == 10


@both
def test_a_step_budget_gives_the_same_weights(algo, tmp_path):
    runs = [
        train(algo=algo, out=tmp_path / str(i), seed=s, **TINY) for i, s in enumerate([1, 1, 2])
    ]
    one, again, other = ((run / "checkpoint.safetensors") for run in runs)
    one, again, other = map(safetensors.numpy.load_file, (one, again, other))
    assert all(np.array_equal(one[name], again[name]) for name in one)
    assert not all(np.array_equal(one[name], other[name]) for name in one)


@pytest.mark.slow
@both
def test_a_short_run_learns(algo, tmp_path):
    sizes = {"batch_size": 4096, "num_envs": 128, "eval_points": 1, "threads": 1}
    run = train(algo=algo, players=2, steps=80_000, out=tmp_path, **sizes)
    assert evaluate(run, "random", players=2, games=3000).win_rate > 0.65


@pytest.mark.parametrize(
    "settings",
    [
        {
            "variant": ["junior", "free_start", "number_change"],
            "players": [2, 6],
            "reward": "points",
        },
        {"algo": "sb3", "network": "mlp"},
        {"variant": "mini", "league": {}, "critic": "observation"},
        {"network": "mlp", "history": False, "league": {"pretrained-easy": 1}},
        {"algo": "sb3", "variant": "ratefix", "players": 3, "opponents": ["random", "counter"]},
    ],
)
def test_other_settings_train(settings, tmp_path):
    run = run_of(train(out=tmp_path, **TINY | settings))
    assert evaluate(tmp_path, "random", Rules(**run["rules"]), games=60).games == 60
    assert math.isfinite(run["curve"][-1]["value_loss"])


def test_the_policy_gets_only_observations_and_only_choices(tmp_path):
    seen = []

    class Watched(HalfRowNetwork):
        def forward(self, observations):
            if len(observations) > 1:  # a single one only tries the network's sizes out
                seen.append(OBSERVATION.split(observations.numpy().copy()))
            assert observations.shape[1] == OBSERVATION.size
            return super().forward(observations)

    train(out=tmp_path, make_network=Watched, **TINY)
    assert seen
    for parts in seen:
        assert ((parts["hand"] & parts["fits"]).sum(axis=1) + parts["has_laid"] > 1).all()
    with pytest.raises(ElferError, match="a network of your own"):
        load_agent(tmp_path)
    assert isinstance(load_weights(Watched(), tmp_path), Watched)


@both
def test_resume_goes_on_with_optimiser_and_league(algo, tmp_path):
    def interrupt(spent, status):
        if spent > 0.5:
            raise KeyboardInterrupt

    league = {"snapshot_every": 1} if algo == "selfplay" else {}
    with pytest.raises(KeyboardInterrupt):
        train(algo=algo, out=tmp_path, checkpoint_seconds=0, progress=interrupt, **TINY | league)
    before, stopped = checkpoint(tmp_path), run_of(tmp_path)
    assert (stopped["updates"], stopped["finished"]) == (2, False)
    train(out=tmp_path, resume=True)
    after, step = checkpoint(tmp_path), next(name for name in before if name.endswith(".step"))
    assert after[step] == 1.5 * before[step]
    assert run_of(tmp_path)["curve"][:2] == stopped["curve"]
    kept = [name for name in before if name.startswith("snapshots.")]
    assert bool(kept) == (algo == "selfplay")
    assert all(np.array_equal(before[name], after[name]) for name in kept)


@pytest.fixture
def run(elfer):
    """A finished run in `run`, whose weights the test must leave as they are."""
    folder = Path(shutil.copytree(STORED / "run-1", "run"))
    yield folder
    assert (folder / "weights.safetensors").read_bytes() == (
        STORED / "run-1/weights.safetensors"
    ).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--out run", "run is not empty"),
        ("--out run --resume --players 3", "players was 2"),
        ("--out run --overwrite --league x=1", "unknown agent"),
        ("--out run --overwrite --league=run=0.5", "is in run"),
        ("--out run --overwrite --eval-against=run/weights.safetensors", "is in run"),
        ("--out rnu --resume --minutes 9", "no run to resume"),
        ("--out run --overwrite --batch-size 64 --minibatch-size 65", "larger than batch_size"),
    ],
)
def test_a_mistaken_command_leaves_the_run_alone(arguments, cause, run, elfer):
    assert cause in elfer.fails("train", *arguments.split())


def test_a_run_in_use_is_not_resumed(run, elfer):
    with claimed(run, None):
        assert "in use by another process" in elfer.fails("train", "--out", run, "--resume")


@pytest.mark.parametrize(
    ("name", "cause"), [("checkpoint.safetensors", "is missing"), ("config.toml", "is not empty")]
)
def test_half_a_run_does_not_start_again(name, cause, run, elfer):
    (run / name).unlink()
    assert cause in elfer.fails("train", "--out", run, "--resume", "--players", 2)


def test_a_folder_with_other_files_is_not_overwritten(run, elfer):
    (run / "notes.txt").touch()
    assert "not part of a run" in elfer.fails("train", "--out", run, "--overwrite")


def test_overwrite_replaces_a_run(tmp_path):
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    assert run_of(train(out=folder, overwrite=True, seed=1, **TINY))["seed"] == 1


def test_a_callback_may_write_into_a_run_that_overwrites(tmp_path):
    def note(run):
        (tmp_path / "note.txt").touch()

    assert run_of(train(out=tmp_path, overwrite=True, callbacks=[note], **TINY))["finished"]
    assert (tmp_path / "note.txt").exists()


def test_a_run_named_like_the_default_opponent_stands_in_for_it_nowhere(elfer):
    train(out="blocker", overwrite=True, **TINY)
    assert run_of(train(out="other", **TINY))["finished"]
    elfer("report", "./blocker", "--games", 2, "--workers", 1, "--out", "a")
    elfer("report", "./blocker", "--games", 2, "--workers", 1, "--out", "b", "--track", "learn")
    with pytest.raises(ElferError, match="also of a folder here"):
        train(out="third", **TINY | {"league": {"blocker": 0.5, "random": 0.5}})


def test_a_run_that_was_stopped_at_once_resumes_as_asked_or_not_at_all(elfer):
    interrupted = mock.patch("elfer_env.training.launch.Network", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        train(out="run", seed=7, **TINY)
    train(out="run", resume=True)
    assert load_config("run/config.toml") == load_config(seed=7, **TINY)
    Path("early").mkdir()
    Path("early/.lock").touch()
    for command in (["train"], ["exploit", "greedy"]):
        assert "no run to resume" in elfer.fails(*command, "--out", "early", "--resume")


def test_too_little_memory_gets_one_line_and_leaves_no_half_run(elfer):
    for greedy in (lambda: np.empty(2**50, np.int8), lambda: torch.empty(2**48)):
        with mock.patch("elfer_env.training.launch.Network", lambda _, greedy=greedy: greedy()):
            assert "not enough memory" in elfer.fails("train", "--out", "run")


def test_metrics_that_are_open_in_a_spreadsheet_do_not_end_the_run(tmp_path, monkeypatch, caplog):
    def replace(source, target, real=Path.replace):
        if target.name == "metrics.csv":
            raise PermissionError(13, "Access is denied")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    assert run_of(train(out=tmp_path, **TINY))["finished"]
    assert caplog.text.count("is open in another program") == 1


@pytest.mark.parametrize("key", ["eval_against", "init"])
@pytest.mark.parametrize("name", ["planted:Agent", "Trusted :model.zip"])
def test_a_run_folder_never_makes_us_import_code(key, name, run, elfer):
    Path("run/config.toml").write_text(f'{key} = "{name}"\n' + Path("run/config.toml").read_text())
    Path("planted.py").write_text("open('imported', 'w').close()")
    for folder in ("run", f"{name}/../run"):  # its name within another argument is no consent
        Path(name).mkdir(exist_ok=True)
        assert "may not load unasked" in elfer.fails("train", "--out", folder, "--resume")
    load_agent("run")
    assert not Path("imported").exists()


def test_resuming_a_run_never_unpickles_what_lies_in_its_folder(elfer):
    shutil.copytree(STORED / "run-1", "run")
    Path("run/agent.pickle").write_bytes(b"cbuiltins\nopen\n(Vunpickled\nVw\ntR.")
    assert "is a pickle" in elfer.fails("train", "--out", "run", "--resume")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:1000], lambda data: data.replace(b'\\"version\\": 1', b'\\"version\\": 7')],
)
def test_a_bad_checkpoint_is_refused_by_name_and_kept(damage, run, elfer):
    path = run / "checkpoint.safetensors"
    path.write_bytes(data := damage(path.read_bytes()))
    assert "checkpoint.safetensors: is" in elfer.fails("train", "--out", "run", "--resume")
    assert path.read_bytes() == data


@both
def test_a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_good_checkpoint(algo, tmp_path):
    train(algo=algo, out=tmp_path, **TINY)
    good = checkpoint(tmp_path)
    with pytest.raises(ElferError, match="the loss turned NaN in update 4"):
        train(out=tmp_path, resume=True, steps=9000, learning_rate=1e30, checkpoint_seconds=0)
    assert all(np.array_equal(array, good[name]) for name, array in checkpoint(tmp_path).items())
    assert load_agent(tmp_path).weights.about["updates"] == 3


def test_fine_tuning_starts_from_the_pretrained_weights(tmp_path):
    train(init="pretrained", out=tmp_path, learning_rate=1e-7, **TINY)
    start = load_agent("pretrained").weights_for(Rules(2)).tensors
    tuned = load_agent(tmp_path).weights.tensors
    assert all(np.allclose(start[name], tuned[name], atol=1e-4) for name in start)
    with pytest.raises(ElferError, match="has width 96, not 8"):
        train(init="pretrained", width=8, out=tmp_path / "b", **TINY)


def test_a_device_that_is_not_there_is_named(elfer):
    assert "device 'cuda:99' cannot be used" in elfer.fails("train", "--device", "cuda:99")


def test_exploit_reports_a_lower_bound(elfer):
    settings = TINY | {"players": 3, "seed": 5}
    Path("tiny.toml").write_text("\n".join(f"{key} = {value}" for key, value in settings.items()))
    out = elfer("exploit", "greedy", "--games", 300, "--config", "tiny.toml")
    assert run_of("runs/exploit-1")["seed"] == 5
    assert "lower bound" in out
    assert "says nothing of equilibrium" in out
    assert load_config("runs/exploit-1/config.toml").league == {"greedy": 1}


def test_a_sweep_feeds_a_report(elfer):
    lines = [f"{key} = {value}" for key, value in TINY.items()]
    Path("sweep.toml").write_text("\n".join([*lines, "seeds = [3, 4]", "grid.width = [4, 8]"]))
    elfer("sweep", "sweep.toml", "--out", "s", "--workers", 1)
    direct = train(out="direct", seed=4, width=8, **TINY)
    assert all(
        np.array_equal(a, checkpoint(direct)[k]) for k, a in checkpoint("s/width=8/seed-4").items()
    )
    cells = elfer.json("report", "s", "--games", 40, "--workers", 1, "--out", "r")["cells"]
    assert [(c["agent"], len(c["win_rates"])) for c in cells[::4]] == [
        ("width=4", 2),
        ("width=8", 2),
    ]
    assert Path("r/curves.png").exists()
    assert "twice" in elfer.fails("report", "s", "s/width=4/seed-3")
    assert "no house rules" in elfer.fails("report", train(out="blue", drop_blue=False, **TINY))
