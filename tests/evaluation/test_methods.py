"""Any method into the paper: outside runs, groups of seeds, and tests between them."""

import json
from pathlib import Path

import numpy as np
import pytest

from elfer_env import Agent, ElferError, evaluate
from elfer_env.evaluation import RunLog, report
from elfer_env.evaluation.stats import difference


class Sloppy(Agent):
    def __init__(self, share):
        self.share = share

    def act_batch(self, observations, masks):
        noise = self.rng.random(masks.shape) * (self.rng.random((len(masks), 1)) < self.share)
        return (masks * (1 + noise + np.arange(82) / 1000)).argmax(axis=1)


def outside_run(folder, method, seed, share):
    with RunLog(
        folder, method, seed, variant="mini", settings={"share": share, "seed": seed}, games=20
    ) as log:
        log.measure(Sloppy(1), 0)
        return log.measure(Sloppy(share), 500, loss=np.float32(0.5))


@pytest.mark.paints
def test_outside_runs_are_grouped_compared_and_drawn(elfer):
    for seed in range(2):
        rate = outside_run(f"runs/a{seed}", "tidy & neat", seed, 0)
        outside_run(f"runs/b{seed}", "sloppy", seed, 0.9)
    last = json.loads(Path("runs/a1/run.json").read_text())["curve"][-1]
    assert (last["steps"], last["win_rate"], last["loss"]) == (500, rate, 0.5)
    assert "is a pickle" in elfer.fails("report", "runs")
    results = elfer.json(
        "report",
        "trusted:runs",
        "both=random",
        "both=greedy",
        "--variant",
        "mini",
        "--games",
        200,
        "--out",
        "r",
    )
    cells = {c["agent"]: c for c in results["cells"] if c["against"] == "random"}
    assert {name: len(c["win_rates"]) for name, c in cells.items()} == {
        "both": 2,
        "tidy & neat": 2,
        "sloppy": 2,
    }
    direct = evaluate("trusted:runs/b0", "random", variant="mini", games=200, seed=1111)
    assert cells["sloppy"]["win_rates"] == pytest.approx([direct.win_rate] * 2)
    gap = results["comparisons"][2]
    assert gap["mean"] == pytest.approx(
        cells[gap["agent"]]["mean"]["mean"] - cells[gap["minus"]]["mean"]["mean"]
    )
    latex = Path("r/report.tex").read_text()
    assert r"tidy \& neat minus sloppy" in latex
    assert "IQM" not in latex
    assert all(
        Path(f"r/{name}.pdf").read_bytes().startswith(b"%PDF") for name in ("curves", "cross-play")
    )


def test_the_iqm_shows_where_it_differs_from_the_mean(tmp_path):
    report({"mixed": ["random", "blocker", "greedy", Sloppy(0)]}, tmp_path, players=[2], games=40)
    assert "mixed, IQM" in (tmp_path / "report.md").read_text(encoding="utf-8")


def test_a_loop_that_fails_leaves_an_unfinished_run(tmp_path):
    with (
        pytest.raises(ElferError, match="steps must rise"),
        RunLog(tmp_path / "a", "m", 0, games=4) as log,
    ):
        log.measure("random", 5)
        log.measure("random", 5)
    with pytest.raises(ElferError, match="is unfinished"):
        report([f"trusted:{tmp_path}/a"], tmp_path / "r")
    with pytest.raises(ElferError, match="is not empty"), RunLog(tmp_path / "a", "m", 0):
        pass


@pytest.mark.parametrize("seeds", [(1, 1), (2, 2), (3, 3), (3, 5)])
def test_a_difference_is_seldom_found_where_there_is_none_and_found_where_there_is_one(seeds):
    rng, false, true = np.random.default_rng(0), [], []
    for _ in range(400):
        luck = rng.normal(0, 0.1, 100)
        one, other = (
            0.5 + luck + rng.normal(0, 0.02 if n > 1 else 0, (n, 1)) + rng.normal(0, 0.1, (n, 100))
            for n in seeds
        )
        gap, p_value = difference(one, other)
        assert (p_value < 0.05) == (not gap.low <= 0 <= gap.high)
        false.append(p_value < 0.05)
        true.append(difference(one + 0.4, other)[1] < 0.05)
    assert (np.mean(false) < 0.07, np.mean(true) > 0.8) == (True, True)


def test_measuring_leaves_the_agents_generator_alone(tmp_path):
    agent = Sloppy(0.5)
    agent.seed(3)
    with RunLog(tmp_path, "m", 0, games=4) as log:
        log.measure(agent, 1)
    assert agent.rng.random() == Agent(3).rng.random()


def test_measuring_asks_only_a_copy(tmp_path):
    class Counting(Agent):
        calls = 0

        def act(self, observation):
            self.calls += 1
            return int(observation["action_mask"].argmax())

    with RunLog(tmp_path, "m", 0, games=2) as log:
        log.measure(agent := Counting(), 1)
    assert agent.calls == 0
