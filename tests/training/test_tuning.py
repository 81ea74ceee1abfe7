import json
import os
import re
from functools import partial

import pytest

from elfer_env import ElferError, Rules
from elfer_env.evaluation.exact import LADDER
from elfer_env.evaluation.jobs import Workers
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.training import SelfPlay, tune
from elfer_env.training.sweeps import expand

from helpers import stop_at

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
        run(text, "cut", trials=8, progress=stop_at(7 / 28))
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
        ("epochs = { low = 1.000, high = 20 }", "ambiguous"),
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


class Failing(Telling):
    def loss(self, batch, outputs):
        if self.config.clip == 0.1:
            raise MemoryError if self.config.seed % 2 else ValueError("NaN logits")
        return super().loss(batch, outputs)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(TRACKS["learn"], "validate", lambda agent, *_: agent.network.rate)
    return BASE.replace("300", "1") + "trials = 4\n"


def test_a_trial_that_raises_is_kept_and_the_study_goes_on(run, quick, caplog):
    text = f"{quick}trainer = '{__name__}:Failing'\nclip = {{ choices = [0.1, 0.2], first = 0.1 }}"
    (study,) = run(text).values()
    assert re.fullmatch(
        "it raised (MemoryError|ValueError: NaN logits)", study["trials"][0]["error"]
    )
    assert study["trials"][study["best"]]["settings"] == {"clip": 0.2}
    assert "trial 0 failed" in caplog.text
    assert run(text, resume=True) == {"learn": study}


@pytest.mark.slow
def test_a_job_that_kills_its_worker_is_found_out(monkeypatch):
    monkeypatch.setattr("elfer_env.evaluation.jobs.RETRIES", 2)
    jobs = {"fatal": partial(os._exit, 9), "fine": int}
    assert dict(Workers(2).run(jobs, if_killed=str.upper)) == {"fatal": "FATAL", "fine": 0}


def test_values_are_read_as_any_setting_is_and_none_is_rounded_away(run, quick):
    text = quick.replace("batch_size = 60\n", "").replace("trials = 4", "Trials = '4'")
    text += """
        Gamma = { Low = 0.999, HIGH = " 0.9999", first = "0.9995" }
        batch-size = { low = "1 024", high = 3.2768e4, log = "yes", first = "8_192" }
        reward = { choices = ["Win", "points"], first = "POINTS " }
        history = { choices = true, first = "True" }
    """
    (study,) = run(f"{text}trainer = '{__name__}:Telling'").values()
    first, *others = (each["settings"] for each in study["trials"])
    assert first == {"gamma": 0.9995, "batch_size": 8192, "reward": "points", "history": True}
    assert len({each["gamma"] for each in others} - {0.999, 0.9999}) > 2


def test_it_says_how_many_runs_there_will_be_and_is_not_done_before_they_are(run, quick):
    said, shares = [], []
    text = f"{quick}{RATE}trainer = '{__name__}:Telling'"
    (study,) = run(text, announce=said.append, progress=shares.append).values()
    assert said == ["This takes 16 to 24 training runs, of which 0 are done."]
    assert 16 <= sum(1 + len(each.get("repeats", ())) for each in study["trials"]) <= 24
    assert shares == sorted(shares)
    assert (shares[3], shares[-1], shares.count(1)) == (4 / 24, 1, 1)


def test_an_edited_recipe_is_kept_and_ours_is_renewed(run, quick, tmp_path):
    text, recipe = f"{quick}{RATE}trainer = '{__name__}:Telling'", tmp_path / "out/recipe.toml"
    run(text)
    first = recipe.read_text()
    run(text, resume=True, trials=16)
    tuned = recipe.read_text()
    assert tuned != first
    recipe.write_text(f"{tuned}# my note")
    for _ in range(2):
        run(text, resume=True, trials=16)
    texts = [each.read_text() for each in sorted(recipe.parent.glob("*.toml"))]
    assert texts == [tuned, f"{tuned}# my note"]
