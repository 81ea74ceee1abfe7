import json
import shutil

import pytest

from elfer_env import ElferError, Rules
from elfer_env.evaluation.exact import LADDER
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.training import SelfPlay, tune
from elfer_env.training.sweeps import expand

from helpers import ROOT, STORED, stop_at

BASE = """
players = 2
steps = 300
num_envs = 4
batch_size = 60
network = "mlp"
width = 4
critic = "observation"
seeds = [0, 1]
"""
RATE = "learning_rate = { low = 0.001, high = 0.01, log = true }\n"


@pytest.fixture
def run(tmp_path):
    def run(text, out="out", track="learn", **options):
        (tmp_path / "ranges.toml").write_text(text)
        return tune(tmp_path / "ranges.toml", tmp_path / out, track=track, workers=1, **options)

    return run


class Telling(SelfPlay):
    """Its network carries its learning rate, so that a test can score it by that."""

    def make_heads(self):
        self.network.rate = self.config.learning_rate
        return {}


def timeless(study):
    return [{k: v for k, v in each.items() if k != "seconds"} for each in study["trials"]]


def test_it_prunes_widens_and_resumes_to_the_same_trials(run, monkeypatch, tmp_path):
    monkeypatch.setattr(TRACKS["learn"], "validate", lambda agent, *_: agent.network.rate)
    text = f"{BASE}{RATE}gae_lambda = {{ low = 0, high = 1 }}\ntrainer = '{__name__}:Telling'\n"
    (whole,) = run(text, trials=8).values()
    with pytest.raises(KeyboardInterrupt):
        run(text, "cut", trials=8, progress=stop_at(0.8))
    kept = json.loads((tmp_path / "cut/trials.json").read_text())["studies"]["learn"]["trials"]
    (resumed,) = run(text, "cut", trials=8, resume=True).values()
    assert (len(kept), resumed["trials"][:7]) == (7, kept)
    assert timeless(resumed) == timeless(whole)

    rates = [each["settings"]["learning_rate"] for each in whole["trials"]]
    pruned = [each for each in whole["trials"] if "score" not in each]
    assert pruned
    assert all(each["steps"] < 300 and each["number"] >= 4 for each in pruned)
    assert rates[whole["best"]] == max(rates)
    assert whole["ranges"]["learning_rate"]["high"] > 0.01
    assert whole["ranges"]["gae_lambda"] == {"low": 0, "high": 1, "log": False}
    assert any(0 < each["settings"]["gae_lambda"] < 1 for each in whole["trials"])
    recipes = expand(tmp_path / "out/recipe.toml").values()
    assert [(each.seed, each.learning_rate) for each in recipes] == [
        (0, max(rates)),
        (1, max(rates)),
    ]
    with pytest.raises(ElferError, match="begun with other settings"):
        run(text.replace("0.001", "0.002"), "cut", resume=True)


def test_the_decks_share_their_trials_on_another_deck(elfer, monkeypatch, tmp_path):
    solve, ladder = TRACKS["solve"], LADDER.values()
    (stand_in,) = {*map(solve.validation_game, ladder)}
    assert stand_in not in ladder
    monkeypatch.setattr(solve, "validation_game", lambda rules: Rules(variant="mini"))  # quicker
    text = BASE + "trials = 1\nwidth = { low = 2, high = 9, first = 7 }\n"
    text += "colours = 1\nhand_size = 3\n[cases]\n"
    text += 'small = { numbers = "7-15" }\nmedium = { numbers = "6-15" }\n'
    (tmp_path / "ranges.toml").write_text(text.replace("width = 4\n", 'encoding = "compact"\n'))
    studies = elfer.json("tune", "ranges.toml", "--track", "Solve", "--out", "out", "--workers", 1)
    study = studies["small, medium"]
    best = study["trials"][study["best"]]
    assert best == min(study["trials"], key=lambda each: each["score"] + sum(each["repeats"]))
    assert (len(best["repeats"]), study["trials"][0]["settings"]) == (3, {"width": 7})
    recipes = expand(tmp_path / "out/recipe.toml").values()
    assert {(each.numbers, each.width) for each in recipes} == {
        (numbers, best["settings"]["width"]) for numbers in ((7, 15), (6, 15))
    }
    assert (tmp_path / "out/effort.png").exists()
    assert "final range" in elfer(
        "tune", "ranges.toml", "--track", "solve", "--out", "out", "--resume"
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("", "no range to tune"),
        ("entropy = { low = 0.1 }", "either low and high, or choices"),
        ("entropy = { low = 0.2, high = 0.1 }", "low must be below high"),
        ("entropy = { low = 0, high = 1, log = true }", "above 0 with log"),
        ("entropy = { low = 0, high = 1, first = 2 }", "first must be within"),
        ("entropy = { low = 0, high = inf }", "entropy"),
        ("gamma = { low = 0.5, high = 2 }", "gamma"),
        ("entopy = { low = 0, high = 1 }", "entopy"),
        ("reward = { choices = ['win', 'lose', 'points'] }", "lose"),
        ("hand_size = { low = 3, high = 5 }", "cannot be tuned"),
        (RATE + "variant = 'mini'", "no such game"),
        (RATE + "trials = 1001", "from 1 to 1,000"),
        (RATE + "[grid]\nclip = [0.1]", "has a grid"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(more, cause, run, tmp_path):
    with pytest.raises(ElferError, match=f"ranges.toml.*{cause}"):
        run(BASE + more)
    assert not (tmp_path / "out").exists()


def test_trials_that_all_fail_are_kept_and_named(run, tmp_path):
    with pytest.raises(ElferError, match=r"no trial reached.*NaN"):
        run(BASE + "learning_rate = { choices = [1e30] }", trials=1)
    assert (tmp_path / "out/trials.json").read_text().count("NaN") == 4


def test_stored_trials_resume(tmp_path):
    folder = shutil.copytree(STORED / "tuning-1", tmp_path / "out")
    stored = json.loads((folder / "trials.json").read_text())["studies"]
    assert tune(STORED / "tuning-1.toml", folder, track="learn", resume=True) == stored
    (folder / "trials.json").write_text('{"format": "elfer-tuning", "version": 1, "studies": []}')
    with pytest.raises(ElferError, match="is damaged"):
        tune(STORED / "tuning-1.toml", folder, track="learn", resume=True)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/tuning/*/*.json")), ids=lambda p: p.stem)
def test_a_published_recipe_has_its_best_trials_settings(path):
    recipes = expand(ROOT / "configs/tracks" / path.parent.name / f"{path.stem}.toml")
    for cases, study in json.loads(path.read_text())["studies"].items():
        best = study["trials"][study["best"]]["settings"]
        assert len(study["trials"]) >= 24
        for case in cases.replace("learn", "default").split(", "):
            assert best.items() <= recipes[f"{case}/seed-9"].to_dict().items()
