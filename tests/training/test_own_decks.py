"""Training on a deck of one's own, with exact exploitability as its curve."""

import csv
import json
from pathlib import Path

import pytest
import torch
from torch import nn

from elfer_env import ElferError, Rules, evaluate
from elfer_env.evaluation import RunLog
from elfer_env.evaluation.exact import LADDER, best_response, exact_exploitability
from elfer_env.training import TorchAgent, exploit, load_config, train

from helpers import TINY, flags, toml

DECK, SMALL = {"colours": 1, "numbers": "7-15", "hand_size": 3}, LADDER["small"]


def test_a_run_logs_its_exploitability_resumes_and_is_reported_on_its_deck(elfer):
    elfer("train", *flags(TINY | DECK), "--eval-exact", "--out", "run")
    elfer("train", "--resume", "--out", "run", "--steps", 5000, "--numbers", "7 to 15")
    curve = [
        float(row["exploitability"])
        for row in csv.DictReader(Path("run/metrics.csv").read_text().splitlines())
    ]
    assert curve[-1] == pytest.approx(exact_exploitability("run", rules=SMALL), abs=1e-9)
    assert len(curve) > 3
    assert load_config("run/config.toml").rule_sets() == [SMALL]
    assert "hand_size was 3" in elfer.fails("train", "--resume", "--out", "run", "--hand-size", 2)
    shown = elfer("report", "run", "--games", 4)
    assert "1 colour from 7 to 15, 3 cards each" in shown
    assert "Not the protocol's deck" in " ".join(shown.split())


def test_a_sweep_takes_a_deck_from_its_file_and_its_flags(elfer):
    Path("sweep.toml").write_text(toml(TINY | {"steps": 1}) + '[grid]\nnumbers = ["7-15", [8, 14]]')
    elfer("sweep", "sweep.toml", "--colours", 1, "--hand-size", 3, "--out", "out")
    runs = [json.loads(path.read_text()) for path in Path("out").glob("*/*/run.json")]
    assert {Rules(**run["rules"]) for run in runs} == {
        SMALL,
        Rules(2, **DECK | {"numbers": (8, 14)}),
    }
    cells = elfer.json("report", "blocker", *flags(DECK), "--games", 1)["cells"]
    assert {cell["players"] for cell in cells} == {2, 3}
    assert "different decks" in elfer.fails("report", "out")


def test_what_cannot_be_trained_or_solved_is_refused_before_anything_is_written(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("elfer_env.core.decks.MAX_REDEALS", 50)
    with pytest.raises(ElferError, match="too large to solve"):
        train(**TINY, eval_exact=True, out=tmp_path / "run")
    with pytest.raises(ElferError, match="ended before a decision"):
        train(**TINY, hand_size=1, out=tmp_path / "run")
    assert not any(tmp_path.glob("run/[!.]*"))


def test_an_outside_loop_logs_its_exploitability(tmp_path):
    with RunLog(tmp_path, "mine", 0, variant="mini", games=2, exact=True) as log:
        for steps, agent in enumerate(("greedy", "blocker")):
            log.measure(agent, steps)
    curve = json.loads((tmp_path / "run.json").read_text())["curve"]
    assert [point["exploitability"] for point in curve] == pytest.approx([9 / 140, 1 / 105])


@pytest.mark.parametrize(
    ("rules", "exact"), [(Rules(variant="mini"), 9 / 140), (Rules(2, colours=2), None)]
)
def test_with_a_budget_a_response_is_trained_and_solved_too_if_it_can_be(rules, exact, tmp_path):
    settings = TINY | {"steps": 1, "players": None}
    result = exploit("greedy", rules, games=4, out=tmp_path, **settings)
    assert (result["lower_bound"], (tmp_path / "weights.safetensors").exists()) == (True, True)
    assert result.get("exploitability") == pytest.approx(exact)


def test_in_ratefix_the_best_guess_is_reported_beside_the_trained_response(tmp_path):
    settings = TINY | {"steps": 1, "players": None}
    result = exploit("counter", Rules(3, "ratefix"), games=60, out=tmp_path, **settings)
    assert result["training_steps"] > 0
    assert result["per_trick"]["gain"] == pytest.approx(0.158, abs=0.01)


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_recurrent_network_is_solved_as_it_plays(temperature):
    class Remembering(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.head = nn.GRUCell(91, 8), nn.Linear(8, 9)

        def forward(self, observations, memory):
            memory = self.cell(observations, memory)
            return 5 * self.head(memory), memory

    torch.manual_seed(0)
    agent = TorchAgent(Remembering(), temperature=temperature, encoding="compact")
    response = best_response(agent, SMALL)
    low, high = evaluate(response.agent, agent, SMALL, games=3000).ci95
    assert low < response.win_rate < high
