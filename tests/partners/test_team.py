"""The track `team`."""

import numpy as np
import pytest

from elfer_env import evaluate
from elfer_env.agents.caller import CallerAgent, Convention
from elfer_env.agents.populations import STYLES, population
from elfer_env.evaluation import report
from elfer_env.evaluation.reports.tracks import TRACKS
from elfer_env.training import train

from helpers import PARTNERS, TINY_PAIR


def row_of(agents, out, games=80):
    rows = report({"mine": agents}, out, track="team", games=games)["rows"]
    return next(row for row in rows if row["role"] == "entry")


def speakers(*shifts):
    labels = (np.roll(range(1, 9), shift) for shift in shifts)
    return [CallerAgent(convention=Convention("last card", each)) for each in labels]


def test_the_strangers_mean_what_no_regular_means():
    regulars, strangers = (
        {STYLES[name].meaning for name in population(group, "partners")}
        for group in ("regulars", "strangers")
    )
    assert not regulars & strangers
    assert "nothing" in strangers


def test_each_column_has_its_own_partner(tmp_path):
    row = row_of(agents := speakers(0, 3, 5), tmp_path, 400)
    means = {name: figure["mean"] for name, figure in row["columns"].items()}
    options = {"rules": PARTNERS, "seed": 2222}
    assert means["score"] == pytest.approx(evaluate(agents[0], games=400, **options).win_rate)
    assert means["muted"] == 0.5
    assert means["cross"] < means["score"] - 0.08
    assert row["worth_of_calls"]["mean"] == pytest.approx(means["score"] - 0.5)
    match = evaluate(agents[1], partner="stranger-closer", rounds=5, games=80, **options)
    assert row["by_seed"]["stranger-closer"][1] == pytest.approx(match.win_rate)
    assert [*row["by_round"]] == ["strangers"]


def test_a_copy_of_a_seed_is_no_partner_in_cross_play(tmp_path):
    row = row_of(["regular-needy", "Regular_Needy", "caller"], tmp_path)
    assert (row["seeds"], "cross" in row["columns"]) == (2, False)


def test_the_interval_of_cross_play_allows_for_seeds_that_share_their_pairs():
    team, rng, held = TRACKS["team"], np.random.default_rng(0), []
    (cross,) = team.columns["cross"]
    for own in rng.normal(0, 0.02, (1000, 10)):
        with_others = 0.5 + own + (own.sum() - own) / 9
        values = with_others[:, None] + rng.normal(0, 0.01, (10, 20))
        figure = team.estimate(team.independent(cross, values), 2500)
        held.append(figure.low < 0.5 < figure.high)
    assert 0.92 < np.mean(held) < 0.99  # it is 0.7 if they are taken as independent


@pytest.mark.parametrize(
    ("settings", "marks"),
    [
        ({"partners": "regular-needy=0.5,snapshots=0.1"}, []),
        ({"network": "listener"}, ["was given the convention of caller"]),
        (
            {"partners": "stranger-closer=1"},
            [
                "was trained with stranger-closer",
                "was evaluated with a stranger while it trained",
            ],
        ),
    ],
)
def test_a_run_that_had_help_is_marked(settings, marks, tmp_path):
    run = train(**TINY_PAIR | {"steps": 64}, **settings, out=tmp_path / "run")
    found = row_of(run, tmp_path / "report")["departures"]
    assert [each for each in found if each.startswith("was")] == marks
