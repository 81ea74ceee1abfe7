"""Each entry of `VARIANTS` works in every interface. JAX's are in test_jax.py."""

import gymnasium
import minari
import pytest
from fastapi.testclient import TestClient

import elfer_env
from elfer_env import BatchEnv, Match, Record, Rules, evaluate
from elfer_env.core.variants import VARIANTS
from elfer_env.evaluation import report
from elfer_env.offline import write_dataset
from elfer_env.openspiel import state_of
from elfer_env.play.human_match import HumanMatch
from elfer_env.play.web import create_app
from elfer_env.render import render
from elfer_env.text import TextEnv
from elfer_env.training import train

from helpers import TINY, played

pytestmark = pytest.mark.parametrize("variant", VARIANTS)


@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_the_envs_play_it(variant, encoding):
    options = {"variant": variant, "encoding": encoding}
    (env := elfer_env.env(**options)).reset(seed=0)
    for _ in env.agent_iter():
        seen, _, is_over, *_ = env.last()
        env.step(None if is_over else seen["action_mask"].argmax())
    batch = BatchEnv(Rules(variant=variant), 1, 0, encoding=encoding)
    step = batch.reset()
    while not step.done[0]:
        step = batch.step(step.action_mask.argmax(axis=1))
    assert step.rewards[0] == pytest.approx(env.game.rewards())
    (solo := gymnasium.make("elfer/ElferRaus-v0", **options).unwrapped).reset(seed=0)
    while not (result := solo.step(solo.action_masks().argmax()))[2]:
        pass
    assert result[1] == solo.game.rewards()[solo.seat]


def test_a_language_model_is_told_its_rules(variant):
    text, info = (env := TextEnv(variant=variant)).reset(seed=0)
    assert (VARIANTS[variant].starts in text) == env.rules.is_row_game
    while info["legal_moves"]:
        *_, info = env.step(f"Move: {info['legal_moves'][0]}")
    assert not info["forfeited"]


def test_it_is_recorded_drawn_and_known_to_openspiel(variant):
    game = played(Rules(variant=VARIANTS[variant].title[1]))
    assert Record.from_json(Record(game).to_json()).game.history == game.history
    assert variant in render(game)
    assert render(game, "rgb_array").ndim == 3
    if game.rules.is_row_game:
        assert state_of(game).returns() == [*game.rewards()]


def test_people_can_play_it(variant):
    table = HumanMatch(Match(Rules(variant=variant), 1, 0), [])
    while not table.game.is_over:
        table.game.apply(table.hint()) if table.is_my_turn else table.play_opponent()
    if variant == "partners":
        return  # which the browser refuses
    client = TestClient(create_app(["random"]), base_url="http://localhost")
    offered = client.get("/api/options").json()["variants"][variant]
    assert all(len(offered[key]) == 2 and all(offered[key]) for key in ("title", "about"))
    asked = {"variant": variant, "players": 2, "opponents": offered["agents"]}
    assert client.post("/api/tables", json=asked).json()["frames"][-1]["legal"]


def test_it_is_trained_on_measured_and_written_as_data(variant, tmp_path):
    run = train(
        **TINY | {"steps": 64, "players": min(VARIANTS[variant].hand_sizes)},
        variant=variant,
        out=tmp_path / "run",
    )
    rules = Rules(min(VARIANTS[variant].hand_sizes), variant)
    assert evaluate(run, rules=rules, games=4).games == 4
    assert {each["variant"] for each in report(run, tmp_path / "r", games=2)["cells"]} == {variant}
    data = write_dataset(run, rules=rules, episodes=2, out=tmp_path)
    assert minari.MinariDataset(f"{data['path']}/data").total_episodes == 2
