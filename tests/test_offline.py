import tracemalloc

import minari
import numpy as np
import pytest

from elfer_env import ElferError, Game, Rules, compact, load_agent
from elfer_env.offline import write_dataset

from helpers import STORED, stop_at


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


@pytest.mark.parametrize("encoding", ["v0", "compact"])
@pytest.mark.parametrize(
    ("rules", "name"), [(Rules(3), "blocker"), (Rules(3, "ratefix"), "counter")], ids=str
)
def test_minari_loads_episodes_that_replay_on_training_deals(rules, name, encoding, elfer):
    table = ["--variant", rules.variant, "--players", 3, "--encoding", encoding]
    written = elfer.json("dataset", name, *table, "--episodes", 7, "--seed", 5)
    dataset, agent = minari.load_dataset(written["name"]), load_agent(name)
    assert (dataset.total_episodes, dataset.total_steps) == (7, written["steps"])
    assert written["name"] in minari.list_local_datasets()
    env = dataset.recover_environment()
    assert (env.unwrapped.rules, env.observation_space) == (rules, dataset.observation_space)
    for number, episode in enumerate(dataset):
        game, seat, steps = Game(rules, 5, number=number), number % 3, []
        while game.play_forced() or not game.is_over:
            action = agent.act(seen := game.observe(game.current_player))
            if game.current_player == seat:
                shown = (*seen.values(), action)
                if encoding == "compact":
                    own = compact.action_from_v0(seen["observation"], action)
                    shown = (*compact.encode(*seen.values()), own)
                steps.append(shown)
            game.apply(action)
        stored = episode.observations[:-1], episode.infos["action_mask"][:-1], episode.actions
        assert all(map(np.array_equal, stored, zip(*steps, strict=True)))
        assert episode.rewards.tolist() == [0] * (len(steps) - 1) + [game.rewards()[seat]]
        assert episode.terminations.tolist() == [False] * (len(steps) - 1) + [True]
        assert all(map(dataset.observation_space.contains, episode.observations))


def test_no_game_comes_twice_even_on_a_tiny_deck(caplog):
    deck = {"players": 2, "colours": 1, "numbers": "9-13", "hand_size": 2}
    written = write_dataset("blocker", episodes=1000, **deck)
    games = [(e.observations.tobytes(), *e.actions) for e in minari.load_dataset(written["name"])]
    assert 0 < len(games) == len({*games}) == written["episodes"] < 1000
    assert f"only {len(games)} different games" in caplog.text


@pytest.mark.slow
def test_memory_does_not_grow():
    def peak(episodes):
        tracemalloc.start()
        write_dataset("blocker", variant="junior", episodes=episodes, name=f"n{episodes}-v0")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(1)
    assert peak(1024) < 1.3 * peak(512)


def test_nothing_is_left_of_an_interrupted_one_and_nothing_is_overwritten(home, elfer):
    with pytest.raises(KeyboardInterrupt):
        write_dataset("random", episodes=300, name="mine-v0", progress=stop_at(0.5))
    assert [*home.iterdir()] == []
    arguments = ["dataset", "random", "--episodes", 2, "--name", "mine-v0", "--out", "data"]
    assert "MINARI_DATASETS_PATH=data" in elfer(*arguments)
    assert "exists" in elfer.fails(*arguments)


@pytest.mark.parametrize(
    ("agent", "options", "error"),
    [
        ("random", {"name": "../up-v0"}, "is named like"),
        ("random", {"name": "mine"}, "is named like"),
        ("random", {"episodes": 0}, "episodes must be"),
        ("random", {"encoding": "pixels"}, "unknown encoding"),
        ("random", {"players": 2, "hand_size": 1}, "never has a choice"),
        ("clairvoyant", {}, "sees every hand"),
    ],
)
def test_mistakes_are_named(agent, options, error):
    with pytest.raises(ElferError, match=error):
        write_dataset(agent, **options)


def test_a_version_1_data_set_opens():
    dataset = minari.MinariDataset(STORED / "dataset-1-v0" / "data")
    assert dataset.storage.metadata["elfer"]["format"] == "elfer-dataset"
    assert dataset[0].infos["action_mask"][0, dataset[0].actions[0]] == 1
    assert dataset.recover_environment().reset(seed=0)[0].shape == (91,)
