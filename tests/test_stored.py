"""What the releases stored still opens, whole. Their own code wrote these samples."""

import importlib
import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import minari
import numpy as np
import pytest
from sb3_contrib import RecurrentPPO

import elfer_env
from elfer_env import (
    BatchEnv,
    ElferError,
    Game,
    Record,
    Rules,
    evaluate,
    load_agent,
)
from elfer_env.evaluation import (
    call_meanings,
    grade,
    payoff_matrix,
    report,
    review,
    tournament,
)
from elfer_env.evaluation.reports.tracks import TRACKS, boards, scoring
from elfer_env.stored import unpickle
from elfer_env.text import TextAgent, transcript
from elfer_env.training import (
    load_config,
    sweep,
    train,
    tune,
)

from helpers import (
    ROOT,
    STORED,
    a_choice,
)


def stored(name):
    return json.loads((STORED / name).read_text(encoding="utf-8"))


def test_a_version_1_track_report_is_still_drawn(tmp_path):
    report, track = stored("track-1.json"), TRACKS["learn"]
    boards.save(track, scoring.with_rows(track, report["rows"]), tmp_path)
    assert "| ppo-conv | baseline | 3 |  | 63.5 ± 1.8 |" in (tmp_path / "report.md").read_text(
        "utf-8"
    )


def test_a_version_1_record_opens():
    record = Record.load(STORED / "record-1.json")
    assert record.names == ("you", "greedy", "greedy")
    assert [list(row) for row in record.match.score_sheet] == [[0, 20, 20], [0, 13, 22]]


def test_a_version_1_record_with_a_deck_of_its_own_opens():
    game = Record.load(STORED / "record-1-own-deck.json").game
    assert game.rules == Rules(2, colours=1, numbers=(6, 16), hand_size=4)
    assert game.is_over


def test_a_network_for_partners_plays_as_it_did():
    """It pins the compact encoding of that game, and `caller`, too."""
    result = evaluate(
        STORED / "partners-1.safetensors", partner="caller", variant="partners", games=400
    )
    assert result.mean_penalty == pytest.approx(16.205, abs=0.1)


def test_version_1_weights_play_as_their_evaluation_says():
    before = stored("evaluation-1.json")
    now = evaluate(STORED / "run-1", "blocker", players=2, games=200).to_dict()
    assert before.keys() <= now.keys()
    assert now["mean_penalty"] == pytest.approx(before["mean_penalty"], abs=0.5)


def test_a_version_1_run_resumes(tmp_path):
    run = shutil.copytree(STORED / "run-1", tmp_path / "run")
    assert load_config(run / "config.toml").width == 4
    train(out=run, resume=True, steps=4000)
    curve = json.loads((run / "run.json").read_text())["curve"]
    assert curve[:-1] == stored("run-1/run.json")["curve"]
    assert curve[-1]["updates"] == 4


def test_an_unfinished_version_1_run_of_maskable_ppo_resumes(tmp_path):
    run = shutil.copytree(STORED / "unfinished-run-1", tmp_path / "run")
    record = json.loads((train(out=run, resume=True) / "run.json").read_text())
    assert (record["finished"], record["updates"]) == (True, 4)
    assert record["curve"][:2] == stored("unfinished-run-1/run.json")["curve"]


def test_an_unfinished_version_1_sweep_resumes(tmp_path):
    out = shutil.copytree(STORED / "unfinished-sweep-1", tmp_path / "out")
    before = (out / "default/seed-0/weights.safetensors").read_bytes()
    first, second = sweep(STORED / "unfinished-sweep-1.toml", out, resume=True, workers=1)
    assert (first / "weights.safetensors").read_bytes() == before
    assert load_agent(second).weights.about["seed"] == 1


@pytest.mark.parametrize(
    ("name", "variant", "penalty"), [("half-rows", "classic", 21.25), ("ratefix", "ratefix", 29.47)]
)
def test_sb3_zips_of_the_first_release_play_as_they_did(name, variant, penalty):
    agent = f"trusted:{STORED}/sb3-zips-1/{name}.zip"
    result = evaluate(agent, players=2, variant=variant, games=200)
    assert result.mean_penalty == pytest.approx(penalty, abs=0.5)


@pytest.mark.parametrize(
    ("name", "penalty"),
    [
        ("outside-run-1", 25.235),
        ("own-network-1.safetensors", 36.155),
        ("compact-mlp-1.safetensors", 20.715),
    ],
)
def test_stored_agents_of_other_kinds_play_as_they_did(name, penalty, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)  # for the class that one of them names
    result = evaluate(f"trusted:{STORED / name}", players=2, games=200)
    assert result.mean_penalty == pytest.approx(penalty, abs=0.5)


def test_a_version_2_plan_resumes(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "tournament-plan-2", tmp_path / "out")
    monkeypatch.chdir(STORED / "run-1")
    agents = ["weights.safetensors", "pretrained-v0", "ismcts:2"]
    results = tournament(agents, folder, players=2, games=4, resume=True)
    assert results == tournament(agents, tmp_path / "fresh", players=2, games=4)


@pytest.mark.parametrize(
    ("command", "name", "key", "options"),
    [
        (tournament, "tournament-1/results.json", "cross_play", {"players": 2}),
        (report, "report-1/report.json", "cells", {"variant": "mini"}),
    ],
)
def test_version_1_results_resume(command, name, key, options, tmp_path):
    folder = shutil.copytree((STORED / name).parent, tmp_path / "out")
    options = options | {"games": 20, "resume": True}
    results = command(["greedy", "blocker"], folder, **options)
    assert stored(name).keys() <= results.keys()
    # The first release's intervals were too narrow for so few games.
    means = [
        re.findall(r'"mean": (\d\.\d{1,6})', json.dumps(each[key]))
        for each in (results, stored(name))
    ]
    assert means[0] == means[1] != []


holds_bytecode = pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds bytecode")
AGENTS, THEN = stored("release-810411e/agents.json"), stored("release-c621908/then.json")
OLDER_FIELD = ["theirs:Lowest", "trusted:zips/lstm.zip", "trusted:runs/outside"]
FIELD = ["theirs:Lowest", "theirs:talker", "staller"]


def in_a_copy(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / release, tmp_path / "release"))
    monkeypatch.syspath_prepend(Path.cwd())
    # The user's own code gets the upgrade steps of the changelog. What was stored gets none.
    code = Path("theirs.py").read_text()
    Path("theirs.py").write_text(code.replace("_chances", "_probs").replace("certainly", "one_hot"))
    yield
    sys.modules.pop("theirs", None)


@pytest.fixture
def of_0_2(tmp_path, monkeypatch):
    yield from in_a_copy("release-810411e", tmp_path, monkeypatch)


def note_skip_forced():
    """The changelog's step for a zip with a memory that does not say how it was trained."""
    model = RecurrentPPO.load("zips/lstm.zip")
    model.action_space.skip_forced = True
    model.save("zips/lstm.zip")


@pytest.fixture
def of_0_3(tmp_path, monkeypatch):
    yield from in_a_copy("release-c621908", tmp_path, monkeypatch)


@holds_bytecode
@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_plays_as_it_did_from_0_2(of_0_2, name):
    then = AGENTS[name]
    if name.endswith("lstm.zip"):
        note_skip_forced()
    assert load_agent(name, 0)
    if "rules" in then:  # a chat agent has no server here
        result = evaluate(name, "random", games=10, **then["rules"])
        assert result.mean_penalty == pytest.approx(then["mean_penalty"])


def unpickled(name):
    return pickle.loads(Path(f"objects/{name}.pickle").read_bytes())


def test_pickled_games_and_results_open_from_0_2(of_0_2):
    for game in (unpickled("game"), unpickled("record").game):
        assert game.deal == Game(Rules(2), 1).deal
    assert unpickled("match").game.deal == Game(Rules(3), 1).deal
    assert unpickled("evaluation") == evaluate("greedy", players=2, games=4)


def test_pickled_envs_play_on_from_0_2(of_0_2):
    env = unpickled("aec")
    for _ in env.agent_iter():
        observation, _, is_over, *_ = env.last()
        env.step(None if is_over else observation["action_mask"].argmax())
    assert env.unwrapped.game.deal == Game(Rules(3), 1).deal

    env, fresh = unpickled("parallel"), elfer_env.parallel_env(players=2)
    fresh.reset(seed=1)
    guesses = {"player_0": 20, "player_1": 22}
    assert repr(env.step(guesses)) == repr(fresh.step(guesses))

    batch, fresh = unpickled("batch"), BatchEnv(Rules(2), 2, 1, encoding="compact")
    actions = fresh.reset().action_mask.argmax(axis=1)
    assert all(map(np.array_equal, batch.step(actions), fresh.step(actions)))

    env, is_over = unpickled("gym"), False
    while not is_over:
        _, reward, is_over, *_ = env.step(env.action_masks().argmax())
    assert (abs(reward), env.reset()[1]["penalty"]) == (1, 0)

    envs = unpickled("vector")
    assert [envs.step(np.array([42, 42]))[2].all() for _ in range(10)] == [False] * 9 + [True]


@pytest.mark.parametrize(
    "name", ["nfsp", "dmc", "lookahead", pytest.param("own", marks=holds_bytecode)]
)
def test_an_unfinished_run_resumes_from_0_2(of_0_2, name):
    run = Path("runs", name)
    before = json.loads((run / "run.json").read_text())
    train(run / "config.toml", out=run, resume=True)
    after = json.loads((run / "run.json").read_text())
    assert (before["finished"], after["finished"]) == (False, True)
    assert after["curve"][: len(before["curve"])] == before["curve"]


def test_an_unfinished_sweep_resumes_from_0_2(of_0_2):
    done = []
    runs = sweep("sweep.toml", "sweep", resume=True, workers=1, progress=done.append)
    assert (done, [load_agent(run).weights.about["seed"] for run in runs]) == ([1], [0, 1])


@holds_bytecode
def test_an_unfinished_tournament_resumes_from_0_2(of_0_2):
    note_skip_forced()
    now = tournament(OLDER_FIELD, "tournament", players=2, games=4, resume=True)
    then = json.loads(Path("tournament.json").read_text())
    for name, row in then["cross_play"].items():
        assert [c["mean"] for c in now["cross_play"][name].values()] == [
            c["mean"] for c in row.values()
        ]


@holds_bytecode
def test_unfinished_reports_resume_from_0_2(of_0_2):
    note_skip_forced()
    options = {"resume": True, "workers": 1}
    now = report(OLDER_FIELD[:2], "report", players=[2], games=4, **options)
    then = json.loads(Path("report.json").read_text())
    assert [c["win_rates"] for c in now["cells"]] == [c["win_rates"] for c in then["cells"]]
    agents = [OLDER_FIELD[0], "sweep/default/seed-0/weights.safetensors"]
    now = report(agents, "track", track="learn", games=40, **options)
    assert now == report(agents, "fresh", track="learn", games=40, **options)


def test_a_data_set_opens_from_0_2(of_0_2):
    dataset = minari.MinariDataset("dataset-v0/data")
    assert dataset.total_episodes == 3
    assert dataset.recover_environment().unwrapped.rules == Rules(3, "junior")


@holds_bytecode
def test_a_random_tensor_is_drawn_again_as_in_training_from_0_3(of_0_3):
    result = evaluate("trusted:runs/projected", "random", players=2, games=40)
    assert result.mean_penalty == pytest.approx(THEN["projected"])


@holds_bytecode
def test_an_ablation_has_two_rows_from_0_3(of_0_3):
    cells = report("trusted:ablation", "out", games=2, workers=1)["cells"]
    assert {each["agent"] for each in cells} == {"plain", "skip"}


@pytest.mark.parametrize("name", ["own", "default"])
def test_an_unfinished_run_resumes_from_0_3(of_0_3, name):
    train(f"runs/{name}/config.toml", out=f"runs/{name}", resume=True)
    assert json.loads(Path("runs", name, "run.json").read_text())["finished"]


@holds_bytecode
@pytest.mark.parametrize(("file", "out"), [("sweep", "sweep"), ("default", "default-sweep")])
def test_an_unfinished_sweep_resumes_and_is_one_row_from_0_3(of_0_3, file, out):
    sweep(f"{file}.toml", out, resume=True, workers=1)
    cells = report(f"trusted:{out}", "out", games=2, workers=1)["cells"]
    assert {(each["agent"], each["seeds"]) for each in cells} == {("default", 2)}


def test_an_unfinished_tournament_resumes_from_0_3(of_0_3):
    now = tournament(FIELD, "tournament", players=2, games=4, resume=True)
    assert now["cross_play"] == THEN["tournament"]


def test_an_unfinished_tournament_plays_those_of_the_others_again_from_0_3(of_0_3, caplog):
    code = Path("theirs.py")
    code.write_text(
        code.read_text().replace("action_masks.argmax(", "81 - action_masks[:, ::-1].argmax(")
    )
    now = tournament(FIELD, "tournament", players=2, games=4, resume=True)
    assert now == tournament(FIELD, "fresh", players=2, games=4)
    assert "theirs:Lowest has no identity()" in caplog.text


def test_the_transcript_of_a_match_goes_on_with_its_prompt_from_0_3(of_0_3):
    before = Path("match.jsonl").read_text()
    with transcript("match.jsonl", resume=True):
        agent = TextAgent(importlib.import_module("theirs").reply, identity="text")
        result = evaluate(agent, variant="mini", rounds=2, games=6)
    assert (result.mean_penalty, Path("match.jsonl").read_text()) == (THEN["match"], before)


def test_pickled_envs_play_on_from_0_3(of_0_3):
    env = pickle.loads(Path("objects/gym.pickle").read_bytes())
    while not env.step(env.action_masks().argmax())[2]:
        pass
    assert env.reset()[1]["round"] in (0, 1)
    envs = pickle.loads(Path("objects/vector.pickle").read_bytes())
    assert sum(envs.step(envs.action_masks().argmax(axis=1))[2].sum() for _ in range(20)) > 4


def test_stored_call_meanings_keep_their_keys_and_their_meaning():
    old, new = json.loads((STORED / "calls-1.json").read_text()), call_meanings("caller", games=9)
    assert old == new | {"package_version": old["package_version"]}


def test_stored_grades_and_reviews_keep_their_keys_and_their_meaning():
    old, new = json.loads((STORED / "grade-1.json").read_text()), grade("staller", 5)
    assert (old.keys() <= new.keys(), old["losses"]) == (True, new["losses"])
    old = json.loads((STORED / "review-1.json").read_text())
    new = review(STORED / "record-1-own-deck.json", worlds=8)
    assert old.keys() <= new.keys()
    assert old["seats"][0].keys() <= new["seats"][0].keys()


def test_a_stored_tournament_has_a_payoff_matrix_too():
    results = json.loads((STORED / "tournament-1/results.json").read_text())
    assert payoff_matrix(STORED / "tournament-1").shape == (len(results["agents"]),) * 2
    with pytest.raises(ElferError, match="not an elfer-tournament"):
        payoff_matrix({"agents": []})
    for mean in (None, "n/a", np.nan):
        results["cross_play"]["greedy"]["blocker"]["mean"] = mean
        with pytest.raises(ElferError, match="damaged"):
            payoff_matrix(results)


def test_the_stored_tournament_resumes_by_the_bare_name(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "tournament-plan-2", tmp_path / "out")
    monkeypatch.chdir(STORED / "run-1")
    agents = ["weights.safetensors", "Pretrained", "ismcts:2"]
    results = tournament(agents, folder, players=2, games=4, resume=True)
    assert results["agents"][1] == "pretrained-v0"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds bytecode")
def test_a_version_1_network_opens():
    result = evaluate(f"trusted:{STORED / 'network-1'}", players=2, games=200)
    assert result.mean_penalty == pytest.approx(27.31, abs=0.5)


def test_stored_trials_resume(tmp_path):
    folder = shutil.copytree(STORED / "tuning-1", tmp_path / "out")
    stored = json.loads((folder / "trials.json").read_text())["studies"]
    assert tune(STORED / "tuning-1.toml", folder, track="learn", resume=True) == stored
    (folder / "trials.json").write_text('{"format": "elfer-tuning", "version": 1, "studies": []}')
    with pytest.raises(ElferError, match="is damaged"):
        tune(STORED / "tuning-1.toml", folder, track="learn", resume=True)


def test_a_version_1_data_set_opens():
    dataset = minari.MinariDataset(STORED / "dataset-1-v0" / "data")
    assert dataset.storage.metadata["elfer"]["format"] == "elfer-dataset"
    assert dataset[0].infos["action_mask"][0, dataset[0].actions[0]] == 1
    assert dataset.recover_environment().reset(seed=0)[0].shape == (91,)


@holds_bytecode
def test_a_stored_class_states_its_probabilities_under_the_new_name(of_0_2):
    batch = [each[None] for each in a_choice()[0].values()]
    careful = load_agent("trusted:agents/careful")  # it overrides the method, and calls its base's
    assert "action_probs" in vars(type(careful))
    assert np.array_equal(careful.action_probs(*batch), load_agent("blocker").action_probs(*batch))
    assert load_agent("trusted:agents/lowest").action_probs(*batch).max() == 1


def test_a_users_own_pickle_of_0_2_opens_with_unpickle():
    assert unpickle(b"celfer_env.agents.search\nISMCTSAgent\n.") is type(load_agent("ismcts"))


def test_old_work_keeps_the_critic_that_was_the_default(of_0_3):
    for run in sweep("default.toml", "default-sweep", resume=True, workers=1):
        assert load_config(run / "config.toml").critic == "state"
    assert load_config(sweep("default.toml", "new", workers=1)[0] / "config.toml").critic != "state"
