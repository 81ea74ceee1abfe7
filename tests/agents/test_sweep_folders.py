"""A sweep's folder is a population, with the checkpoints that its runs kept."""

import json
import shutil

import gymnasium
import pytest

from elfer_env import ElferError, evaluate, load_agent
from elfer_env.evaluation import tournament
from elfer_env.training import sweep, train

from helpers import PARTNERS, TINY_PAIR, toml

SMALL = TINY_PAIR | {"steps": 600, "batch_size": 256, "eval_games": 4, "eval_points": 1}


def swept(folder, **settings):
    (file := folder / "sweep.toml").write_text(
        toml(SMALL | {"keep": 2, "seeds": [0, 1]} | settings)
    )
    return sweep(file, folder / "population", workers=1)[0].parent.parent


@pytest.fixture(scope="module")
def population(tmp_path_factory):
    return swept(tmp_path_factory.mktemp("sweep"))


def record(run):
    return json.loads((run / "run.json").read_text())


def test_it_has_each_checkpoint_once_and_draws_a_member_for_each_match(population):
    members = load_agent(population, temperature=1).members
    assert [each.weights.about["seed"] for each in members] == [0, 0, 0, 1, 1, 1]
    assert ({each.temperature for each in members}, members[0].weights.about["steps"]) == ({1}, 0)
    options = {"rules": PARTNERS, "opponents": population, "reveal_opponents": True}
    env = gymnasium.make("elfer/ElferRaus-v0", partner=f"shuffled:{population}", **options)
    assert {env.reset(seed=seed)[1]["opponents"][0] for seed in range(40)} == {*range(6)}
    assert evaluate("caller", partner=population, rules=PARTNERS, games=4).partner == str(
        population
    )


def test_a_run_records_what_its_population_cost(population, tmp_path):
    cost = sum(record(run)["steps"] for run in population.glob("*/seed-*"))
    run = train(partners={f"shuffled:{population}": 1}, out=tmp_path / "a", **SMALL)
    assert record(run)["population_steps"] == cost >= 1200
    later = train(league={str(run): 0.5}, out=tmp_path / "b", **SMALL)
    assert record(later)["population_steps"] == cost + record(run)["steps"]
    assert (
        record(train(partners={"caller": 1}, out=tmp_path / "c", **SMALL))["population_steps"] == 0
    )


def test_a_changed_or_unfinished_one_is_refused(population, tmp_path):
    folder = shutil.copytree(population, tmp_path / "copy")
    given = [folder, "caller"], tmp_path / "table", PARTNERS
    tournament(*given, games=4, workers=1)
    shutil.rmtree(folder / "default/seed-1/checkpoints/0")
    with pytest.raises(ElferError, match="has changed"):
        tournament(*given, games=4, resume=True)
    shutil.rmtree(folder / "default/seed-1")
    with pytest.raises(ElferError, match="unfinished sweep"):
        load_agent(folder)


def test_one_with_code_of_the_users_needs_trust(module, tmp_path):
    module("mine", "from elfer_env.training import TalkerNetwork\nclass Net(TalkerNetwork): pass")
    folder = swept(tmp_path, network="mine:Net", encoding="compact", seeds=[0], keep=1)
    with pytest.raises(ElferError, match="trusted:"):
        load_agent(folder)
    assert len(load_agent(f"trusted:{folder}").members) == 2
