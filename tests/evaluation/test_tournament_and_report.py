import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from elfer_env import Agent, ElferError, Record, evaluate, load_agent
from elfer_env.evaluation import report, tournament

from helpers import STORED

AGENTS = ["random", "greedy", "blocker"]


def rows(folder):
    with Path(folder, "games.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("players", "tables"), [(2, 3), (4, 7)])
def test_a_tournaments_tables_follow_from_its_games(elfer, players, tables):
    results = elfer.json(
        "tournament", *AGENTS, "--players", players, "--games", 400, "--workers", 1
    )
    games = rows("runs/tournament-1")
    assert len(games) == tables * 400
    pairing = [game for game in games if game["table"] == "0-vs-2"]
    wins = sum(
        float(g[f"win_{s}"]) for g in pairing for s in range(players) if g[f"agent_{s}"] == "random"
    )
    assert results["cross_play"]["random"]["blocker"]["mean"] == pytest.approx(wins / 400)
    assert max(results["ratings"], key=lambda name: results["ratings"][name]["mean"]) == "blocker"
    assert results["differences"][0]["agent"] == "blocker"
    assert results["differences"][0]["low"] > 0
    assert len(results["mixed"]) == (3 if players > 2 else 0)
    assert "Differences in win rate" in elfer("tournament", *AGENTS, "--games", 8, "--workers", 1)


@pytest.mark.slow
def test_workers_do_not_change_the_result(tmp_path):
    agents = [*AGENTS[:2], STORED / "run-1"]
    one, two = (
        tournament(agents, tmp_path / str(n), games=2500, workers=n, players=2) for n in (1, 2)
    )
    assert one == two
    assert rows(tmp_path / "1") == rows(tmp_path / "2")


def test_a_folder_is_resumed_only_when_asked_and_only_for_the_same_tournament(tmp_path):
    options = {"games": 40, "workers": 1}
    first = tournament(AGENTS, tmp_path, **options)
    with pytest.raises(ElferError, match="is not empty"):
        tournament(AGENTS, tmp_path, **options)
    with pytest.raises(ElferError, match="begun with other seed"):
        tournament(AGENTS, tmp_path, resume=True, seed=1, **options)
    done = []
    next((tmp_path / "parts").iterdir()).unlink()
    assert tournament(AGENTS, tmp_path, resume=True, progress=done.append, **options) == first
    assert done == [1.0]


@pytest.mark.slow
def test_a_users_agent_that_cheats_is_reported_with_the_record(elfer, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("cheating_agent.py").write_text(
        "class Cheat:\n    def act(self, seen):\n        print(1, flush=True)\n        return 81\n"
    )
    agents = ("cheating_agent:Cheat", "random")
    status, out, (*_, error) = elfer.run("tournament", *agents, "--workers", 2, "--out", "t")
    assert (status, out) == (2, "")  # nor does what it prints in a worker reach standard output
    assert "cheating_agent:Cheat" in error
    assert "DRAW is illegal" in error
    record = Record.load("t/failure.json")
    assert record.names[record.game.current_player] == "cheating_agent:Cheat"


class Named(Agent):
    name = "=SUM(1)|<b>$x_\\"

    def act_batch(self, observations, masks):
        return masks.argmax(axis=1)


def test_names_stay_text(tmp_path):
    tournament([Named(), "random"], tmp_path / "t", games=2, workers=1, players=2)
    assert rows(tmp_path / "t")[0]["agent_0"] == "'" + Named.name
    report([Named()], tmp_path / "r", variant="mini", games=4, workers=1)
    assert r"=SUM(1)\|\<b\>\$x\_\\" in (tmp_path / "r/report.md").read_text(encoding="utf-8")
    latex = (tmp_path / "r/report.tex").read_text(encoding="utf-8")
    assert r"\textbar{}\textless{}b\textgreater{}\$x\_\textbackslash{}" in latex


@pytest.mark.paints
def test_a_report_is_the_protocol(elfer):
    results = elfer.json(
        "report", "blocker", "clairvoyant:1", "--players", 2, "--search-games", 8, "--workers", 1
    )
    assert (results["protocol"], results["env_version"]) == ("elfer-benchmark-1", "v0")
    cell = results["cells"][3]
    assert (cell["agent"], cell["against"], cell["games"]) == ("blocker", "pretrained-v0", 10_000)
    direct = evaluate(load_agent("blocker"), "pretrained-v0", players=2, seed=1111)
    assert (cell["mean"]["low"], cell["mean"]["high"]) == pytest.approx(direct.ci95)
    folder = Path("runs/report-1")
    assert json.loads((folder / "report.json").read_text()) == results
    assert "clairvoyant:1 (sees every hand) | 1 | 8†" in (folder / "report.md").read_text(
        encoding="utf-8"
    )
    assert (folder / "cross-play.png").read_bytes().startswith(b"\x89PNG")


def test_a_tournaments_differences_are_adjusted_for_their_number(tmp_path):
    results = tournament(AGENTS, tmp_path, players=2, games=8000, workers=1)
    wins = np.array([float(game["win_0"]) for game in rows(tmp_path)]).reshape(3, 4000, 2)
    first = (wins[..., 0] + 1 - wins[..., 1]) / 2  # 0-vs-1, 0-vs-2, 1-vs-2
    gap = ((2 - first[1] - first[2]) - (first[0] + first[1])) / 3  # blocker minus random
    (stated,) = (
        d for d in results["differences"] if (d["agent"], d["minus"]) == ("blocker", "random")
    )
    expected = stats.t.interval(1 - 0.05 / 3, 3999, gap.mean(), stats.sem(gap))
    assert (stated["low"], stated["high"]) == pytest.approx(expected)


def test_with_many_methods_each_is_compared_with_the_best_alone(tmp_path):
    methods = {f"random {number}": "random" for number in range(8)} | {"best": "blocker"}
    found = report(methods, tmp_path, variant="mini", games=400)["comparisons"]
    assert len(found) == 3 * 8
    assert {each["minus"] for each in found} == {"best"}
