import json
import shutil

import numpy as np
import pytest
from torch import nn

from elfer_env import Agent, ElferError, Rules, evaluate, load_agent
from elfer_env.agents.populations import population
from elfer_env.baselines import RECIPES
from elfer_env.evaluation import RunLog, report
from elfer_env.evaluation.exact import LADDER, best_guesses, exact_exploitability
from elfer_env.evaluation.reports.tracks import TRACKS, scoring
from elfer_env.training import TorchAgent, sweep, train
from elfer_env.training.sweeps import expand

from helpers import STORED, TINY, stop_at, toml

RAW = TINY | {"network": "mlp", "critic": "observation", "width": 8}
SMALL = {"players": [2], "numbers": "7-15"}
FEW = {"games": 40, "players": [2], "variant": "classic", "numbers": (1, 20), "colours": 3}
NO_CURVE = "has no curve against blocker with a point every 150,000 decisions"
SHORT = ("has 1 of the 6", "has 6 of the 12", "played 40 rounds")


def own(results):
    return [row for row in results["rows"] if row["role"] == "entry"]


def marks(agents, out, track="learn", **options):
    """The departures of the one new row, besides those of a quick report."""
    (row,) = own(report(agents, out, track=track, **FEW | options))
    return [each for each in row["departures"] if not each.startswith(SHORT)]


@pytest.mark.parametrize("track", TRACKS)
def test_each_leaderboard_earns_its_place(track, elfer):
    results = elfer.json("report", "--track", track)
    roles = [row["role"] for row in results["rows"]]
    assert (results["protocol"], roles.count("floor"), roles.count("reference")) == (
        "elfer-benchmark-2",
        1,
        1,
    )
    baselines = [row for row in results["rows"] if row["role"] == "baseline"]
    recipes = {path.stem: expand(path) for path in RECIPES.glob(f"{track}/*.toml")}
    assert {row["agent"] for row in baselines} == {*recipes}
    assert len(baselines) >= 3
    assert all(row["seeds"] == 10 and row["note"] and not row["departures"] for row in baselines)
    best, worst = (baselines[i]["columns"]["score"] for i in (0, -1))
    assert max(best["low"], worst["low"]) > min(best["high"], worst["high"])
    goal = results["rows"][roles.index("reference")]["columns"]["score"]["mean"]
    assert track == "play" or abs(goal - best["mean"]) > 3 * (best["high"] - best["mean"])


@pytest.mark.parametrize(
    ("track", "agent", "task", "options"),
    [
        ("team", "random", "self", {}),
        ("play", "random", "3 players, greedy", {"players": [3], "games": 10_000}),
        ("learn", "random", "short deck", {"numbers": "4-17"}),
        ("solve", "random", "small", SMALL),
        ("adapt", "random", "ratefix, stranger-swinger", {"variant": "ratefix"}),
    ],
)
@pytest.mark.slow
def test_a_published_figure_comes_out_again(track, agent, task, options, tmp_path):
    rows = report([agent], tmp_path, track=track, **options)["rows"]
    new, old = (next(r for r in rows if r["role"] == role) for role in ("entry", "floor"))
    assert new["tasks"][task] == pytest.approx(old["tasks"][task], abs=1e-5)


def test_without_a_track_it_is_the_first_protocol(elfer):
    results = elfer.json("report", "random", "--variant", "mini", "--games", 4)
    assert (results["protocol"], results["format"]) == ("elfer-benchmark-1", "elfer-report")
    assert "or pass --track" in elfer.fails("report")


def test_play_averages_its_tasks_and_times_the_agent(elfer, tmp_path):
    results = elfer.json("report", "--track", "Play", "blocker", "--games", 40, "--out", "out")
    (row,) = own(results)
    direct = evaluate("blocker", "greedy", players=4, games=80, seed=2222)
    assert row["tasks"]["4 players, greedy"]["mean"] == pytest.approx(direct.win_rate, abs=1e-6)
    rates = [each["mean"] for each in row["tasks"].values()]
    assert (len(rates), row["columns"]["score"]["mean"]) == (
        25,
        pytest.approx(np.mean(rates), abs=1e-5),
    )
    assert row["ms_a_decision"] > 0
    assert row["departures"] == ["played 40 rounds a task, not 10,000"]
    assert [each["minus_role"] for each in results["comparisons"]] == ["baseline", "rule"]
    for name in ("report.md", "report.tex"):
        assert "blocker played 40 rounds" in (tmp_path / "out" / name).read_text(encoding="utf-8")
    assert (tmp_path / "out/leaderboard.pdf").exists()
    shown = elfer("report", "--track", "play", "blocker", "--games", 40, "--out", "out", "--resume")
    assert "blocker†" in shown
    assert "expert" in shown


def test_a_run_on_the_raw_observation_is_within_learn(tmp_path):
    (tmp_path / "sweep.toml").write_text(toml(RAW | {"seeds": [0, 1, 2]}))
    sweep(tmp_path / "sweep.toml", tmp_path / "mine")
    (row,) = own(report([tmp_path / "mine"], tmp_path / "out", track="learn", games=40))
    assert (row["agent"], row["seeds"], len(row["tasks"])) == ("mine", 3, 6)
    assert row["departures"] == ["played 40 rounds a task, not 10,000"]
    steps = row["curve"]["steps"]  # of a pilot run, which stopped long before the first mark
    assert (steps[0], len(steps), 3000 <= steps[-1] <= 3150) == (0, 10, True)


@pytest.mark.parametrize(
    ("settings", "mark"),
    [
        ({"network": "half_rows"}, "reads features"),
        ({"encoding": "compact"}, "reads features"),
        ({"critic": "state"}, "full-state critic"),
        ({"players": 3}, "another game"),
        ({"players": [2, 3]}, "another game"),
        ({"variant": ["classic", "free_start"]}, "another game"),
        ({"league": {"pretrained-easy": 0.5}}, "trained against pretrained-easy"),
    ],
)
def test_learn_marks_what_a_config_shows(settings, mark, tmp_path):
    run = train(**RAW | settings, out=tmp_path / "run")
    seeds, found = (each for each in marks([run], tmp_path / "out") if each != NO_CURVE)
    assert (seeds, mark in found) == ("has fewer than 3 seeds", True)


def test_learn_marks_trained_weights_at_the_start(tmp_path):
    run = train(**RAW, init=train(**RAW, out=tmp_path / "first"), out=tmp_path / "second")
    assert "began with trained weights" in marks([run], tmp_path / "out")


@pytest.mark.parametrize(
    ("inputs", "actions", "encoding", "last", "expected"),
    [
        (1052, 82, "v0", 1_040_000, []),
        (1052, 82, "v0", 1_060_000, ["was trained for more than 1,000,000 decisions"]),
        (91, 21, "compact", 1_000_000, ["reads features that were written by hand"]),
    ],
)
def test_an_outside_loop_is_checked_too(inputs, actions, encoding, last, expected, tmp_path):
    agent = TorchAgent(nn.Linear(inputs, actions), encoding=encoding)
    with RunLog(tmp_path / "run", "mine", 0, players=2, games=2) as log:
        for steps in (*range(140_000, 1_000_000, 140_000), last):
            log.measure(agent, steps)
    assert marks([f"trusted:{tmp_path / 'run'}"], tmp_path / "out")[1:] == expected


@pytest.mark.parametrize("against", ["blocker", "random"])
def test_learn_reads_a_curve_against_blocker_at_its_marks(against, tmp_path):
    with RunLog(tmp_path / "run", "mine", 0, players=2, games=20, against=against) as log:
        rates = [log.measure(("random", "greedy")[n % 2], n * 100_000) for n in range(1, 11)]
    (row,) = own(report([f"trusted:{tmp_path / 'run'}"], tmp_path / "out", track="learn", **FEW))
    curve = row.get("curve", {}).get("win_rates")
    assert curve == ([pytest.approx(rates)] if against == "blocker" else None)
    assert (NO_CURVE in row["departures"]) == (curve is None)


def test_agents_without_runs_substitutes_and_peeking_are_marked(tmp_path):
    found = marks(["clairvoyant:1"], tmp_path, illegal="substitute")
    assert [each[:14] for each in found] == ["sees every han", "has no run fol", "had its illega"]


def test_an_agent_for_one_game_alone_is_checked_too(tmp_path):
    agents = {"mine": ["clairvoyant:1", "counter"]}
    (row,) = own(report(agents, tmp_path, track="adapt", games=1))
    assert "sees every hand" in row["departures"]


def test_unfinished_runs_and_sweeps_are_refused(elfer):
    assert "unfinished" in elfer.fails("report", "--track", "learn", STORED / "unfinished-run-1")
    assert "unfinished" in elfer.fails("report", "--track", "solve", STORED / "unfinished-sweep-1")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--track", "lern", "random"], "did you mean 'learn'"),
        (["--track", "adapt", "random", "--players", 5], "has no such game"),
        (["--track", "play", "counter"], "cannot play classic"),
        (["--track", "solve", STORED / "run-1"], "trained on none"),
        (["--track", "play", "random", "random=blocker"], "in the report twice"),
        (["--track", "play", "random", "--games", 0], "games must be"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(arguments, error, elfer, tmp_path):
    assert error in elfer.fails("report", *arguments, "--out", "out")
    assert not (tmp_path / "out").exists()


def test_solve_gives_each_deck_to_the_runs_that_were_trained_on_it(tmp_path):
    cases = '[cases]\na = {colours = 1, numbers = "7-15", hand_size = 3}\n'
    cases += 'b = {variant = "ratefix", players = 3, league = {}}\n'
    (tmp_path / "sweep.toml").write_text(toml(RAW | {"seeds": [0, 1]}) + cases)
    runs = sweep(tmp_path / "sweep.toml", tmp_path / "mine")
    (row,) = own(report([tmp_path / "mine"], tmp_path / "out", track="solve", games=30))
    assert (row["agent"], row["seeds"], [*row["columns"]]) == ("mine", 2, ["small", "ratefix"])
    assert "has 2 of the 5 tasks" in row["departures"]
    likeliest = np.mean([exact_exploitability(run, rules=LADDER["small"]) for run in runs[:2]])
    assert 0 < row["tasks"]["small"]["mean"] <= likeliest + 1e-6
    # An untrained network's one favourite guess loses far more than its near-uniform sample.
    assert 0.2 < row["tasks"]["ratefix"]["mean"] < 0.3
    with pytest.raises(ElferError, match="2 seeds for one game and 1 for another"):
        report({"mine": runs[:3]}, tmp_path / "uneven", track="solve")


def test_solve_is_exact_and_leaves_out_what_an_agent_cannot_state(tmp_path, caplog):
    class Silent(Agent):
        def act(self, observation):
            return observation["action_mask"].argmax()

    (row,) = own(report(["blocker"], tmp_path / "a", track="solve", **SMALL))
    assert [*row["tasks"]["small"].values()] == pytest.approx([1 / 56] * 3, abs=1e-6)
    (row,) = own(report([Silent()], tmp_path / "b", track="solve", variant="ratefix"))
    assert row["tasks"] == {}
    assert "does not state its probabilities" in caplog.text


def test_adapt_plays_matches_against_the_strangers(tmp_path):
    agents = {"mine": ["blocker", "counter"]}
    (row,) = own(report(agents, tmp_path, track="adapt", games=120))
    direct = evaluate("blocker", "stranger-teaser", Rules(2), games=40, rounds=3, seed=2222)
    assert row["tasks"]["classic, stranger-teaser"]["mean"] == pytest.approx(direct.win_rate)
    for game, worst in row["worst"].items():
        rates = {n: row["tasks"][f"{game}, {n}"]["mean"] for n in population("strangers", game)}
        assert worst["win_rate"] == pytest.approx(min(rates.values()), abs=1e-6)
        assert rates[worst["against"]] == min(rates.values())
    assert (row["seeds"], [*row["worst"]]) == (1, ["classic", "ratefix"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"league": {"regular-hasty": 0.5, "blocker": 0.5}}, []),
        ({"league": {"Stranger-Helper": 1}}, ["was trained against Stranger-Helper"]),
        (
            {"eval_against": "stranger-helper"},
            ["was evaluated against a stranger while it trained"],
        ),
    ],
)
def test_adapt_marks_a_run_that_met_a_stranger(settings, expected, tmp_path):
    run = train(**RAW | settings, out=tmp_path / "run")
    assert marks([run], tmp_path / "out", "adapt")[1:] == expected


def test_a_track_resumes_and_only_as_it_began(tmp_path):
    options = {"track": "learn", "games": 40}
    whole = report(["greedy"], tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        report(["greedy"], tmp_path / "cut", progress=stop_at(0.5), **options)
    with pytest.raises(ElferError, match="begun with other track"):
        report(["greedy"], tmp_path / "cut", resume=True, **options | {"track": "play"})
    played = []
    assert (
        report(["greedy"], tmp_path / "cut", resume=True, progress=played.append, **options)
        == whole
    )
    assert len(played) == 3
    assert json.loads((tmp_path / "cut/report.json").read_text())["format"] == "elfer-track"


def test_a_name_stays_text(tmp_path):
    report({"a|b $\\x <i>": "greedy"}, tmp_path, track="learn", **FEW)
    assert "<i>" not in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "$\\x" not in (tmp_path / "report.tex").read_text(encoding="utf-8")


def test_one_agent_and_one_number_of_players_need_no_list(tmp_path):
    (row,) = own(report("blocker", tmp_path / "a", track="play", players=2, games=40))
    cells = report("blocker", tmp_path / "b", players=np.int64(3), games=3)["cells"]
    assert (len(row["tasks"]), {cell["players"] for cell in cells}) == (5, {3})


def test_a_curve_says_nothing_of_the_time_before_its_first_point(tmp_path):
    with RunLog(tmp_path / "run", "mine", 0, players=2, games=2) as log:
        for steps in range(150_000, 1_050_001, 150_000):
            log.measure("random", steps)
    (row,) = own(report([f"trusted:{tmp_path / 'run'}"], tmp_path / "out", track="learn", **FEW))
    assert row["curve"]["steps"][0] == 200_000


def test_the_budget_is_what_the_run_used_whatever_its_curve_says(tmp_path):
    path = train(**RAW, out=tmp_path / "run") / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"steps": 5_000_000}))
    assert "was trained for more than 1,000,000 decisions" in marks([path.parent], tmp_path / "out")


def test_a_run_of_another_deck_is_no_seed_of_a_task(tmp_path):
    deck, short = {"colours": 1, "hand_size": 3}, RAW | {"steps": 64}
    runs = [
        train(**short | deck | own_settings, seed=seed, out=tmp_path / str(seed))
        for seed, own_settings in enumerate(
            [{"numbers": "7-15"}, {"numbers": "7-15", "width": 4}, {"numbers": "8-14"}]
        )
    ]
    (row,) = own(report({"mine": runs}, tmp_path / "out", track="solve", **SMALL))
    assert row["seeds"] == 2
    assert {"has fewer than 3 seeds", "has seeds with different settings"} < {*row["departures"]}


@pytest.mark.parametrize("is_pickle", [False, True])
def test_a_copy_of_a_seed_is_no_seed(is_pickle, tmp_path, caplog):
    class Fixed(Agent):
        def act(self, observation):
            return observation["action_mask"].nonzero()[0][self.place]

    for seed in range(2):
        if is_pickle:
            with RunLog(tmp_path / f"mine/seed-{seed}", "mine", seed, players=2, games=2) as log:
                (agent := Fixed()).place = -seed
                log.measure(agent, 1)
        else:
            train(**RAW | {"steps": 64}, seed=seed, out=tmp_path / f"mine/seed-{seed}")
    name = f"trusted:{tmp_path}/mine"
    (honest,) = own(report([name], tmp_path / "a", track="learn", **FEW))
    path = shutil.copytree(tmp_path / "mine/seed-0", tmp_path / "mine/seed-2") / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seed": 2}))
    (row,) = own(report([name], tmp_path / "b", track="learn", **FEW))
    assert (row["seeds"], row["columns"]) == (2, honest["columns"])
    assert "has the same agent as several seeds, which count as one" in row["departures"]
    assert report([name], tmp_path / "c", games=20)["cells"][0]["seeds"] == 2
    assert "count as one" in caplog.text


def test_a_peeking_seed_is_found_in_any_place(tmp_path):
    agents = {"mine": ["blocker", "clairvoyant:1"]}
    assert "sees every hand" in marks(agents, tmp_path / "a", "play")
    cells = report(agents, tmp_path / "b", variant="mini", games=4, search_games=2)["cells"]
    assert {(cell["sees_hidden_cards"], cell["games"]) for cell in cells} == {(True, 2)}


def test_two_identical_rows_differ_by_next_to_nothing(tmp_path):
    results = report(
        {"a": "blocker", "b": "blocker"}, tmp_path, track="learn", **FEW | {"games": 2000}
    )
    gap = results["comparisons"][0]
    assert (gap["mean"], gap["p_value"], gap["low"]) == (0, 1, pytest.approx(-gap["high"]))
    assert gap["high"] == pytest.approx(1 - (0.025 / 3) ** (1 / 1000), rel=0.2)


def test_no_wins_are_no_proof_that_it_never_wins(tmp_path):
    class Lowest(Agent):
        def act(self, observation):
            return observation["action_mask"].argmax()

    (row,) = own(report([Lowest()], tmp_path, track="adapt", variant="ratefix", games=180))
    expected = {"mean": 0, "low": 0, "high": pytest.approx(1 - 0.025 ** (1 / 20), abs=1e-5)}
    assert row["tasks"]["ratefix, stranger-gloomy"] == expected


def test_a_compact_network_of_ones_own_is_marked_and_plays_what_it_can(tmp_path):
    class Short(nn.Linear):
        def __init__(self, inputs, actions):
            super().__init__(inputs, actions)

        def forward(self, observations):
            return (logits := super().forward(observations)), logits[:, 0]

    run = train(**RAW | {"network": Short, "encoding": "compact"}, out=tmp_path / "run")
    (row,) = own(report([f"trusted:{run}"], tmp_path / "out", track="learn", games=40))
    assert {"reads features that were written by hand", "has 4 of the 6 tasks"} < {
        *row["departures"]
    }
    assert "score" in row["columns"]


def test_q_values_are_scored_by_the_move_that_they_play(tmp_path):
    table = {"variant": "ratefix", "players": 3}
    run = train(**RAW | table | {"steps": 64, "algo": "dmc"}, out=tmp_path / "run")
    (row,) = own(report([run], tmp_path / "out", track="solve", variant="ratefix", games=30))
    played = best_guesses(run, Rules(**table), games=30, seed=2222).gain
    assert row["tasks"]["ratefix"]["mean"] == pytest.approx(played, abs=1e-6)
    assert load_agent(STORED / "release-810411e/runs/dmc").gives_q_values


def test_the_probability_of_improvement_is_found_within_each_task():
    track = TRACKS["solve"]
    rows = scoring.published(track)
    best, rule = (next(r for r in rows if r["role"] == role) for role in ("baseline", "rule"))
    (gap,) = scoring.with_rows(track, [best], [rule])["comparisons"]
    wins = [np.less(best["by_seed"][t.name], rule["tasks"][t.name]["mean"]) for t in track.tasks]
    assert gap["probability_of_improvement"] == pytest.approx(np.mean(wins))
    assert 0.7 < np.mean(wins) < 0.9  # the rule is better in ratefix


def test_a_short_run_shows_its_real_budget(tmp_path):
    with RunLog(tmp_path / "run", "short", 0, players=2, games=2) as log:
        log.measure("random", 1234)
    report([f"trusted:{tmp_path / 'run'}"], tmp_path / "out", track="learn", **FEW)
    text = (tmp_path / "out/report.md").read_text(encoding="utf-8")
    assert "| short† | entry | 1 | 1,234 |" in text
    assert "| ppo-conv | baseline | 10 | 1,000,000 |" in text
    assert "million" not in text
    assert "- ppo-conv: PPO with a convolution over the cards. Half of its rounds" in text


@pytest.mark.parametrize(("track", "game"), [("solve", "decks"), ("adapt", "classic")])
def test_a_track_of_two_games_leads_with_each(track, game, tmp_path):
    rows = report([], tmp_path, track=track)["rows"]
    assert f"| decisions | {game} | ratefix | score |" in (tmp_path / "report.md").read_text(
        "utf-8"
    )
    assert all({game, "ratefix", "score"} <= {*row["columns"]} for row in rows)
