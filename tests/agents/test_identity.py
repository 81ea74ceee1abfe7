"""What makes two agents the same, and what does not."""

import copy
import random
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import openai
import pytest
import torch
from torch import nn

from elfer_env import Agent, ElferError, Mixture, RecurrentAgent, RoundEnd, evaluate, load_agent
from elfer_env.evaluation import RunLog, report, tournament
from elfer_env.text import TextAgent
from elfer_env.training import TorchAgent, train

from helpers import TINY, stop_at

TABLE = {}


class Tabular(Agent):
    def __init__(self, seed=None):
        super().__init__(seed)
        self.started, self.log = time.time(), []

    def act_batch(self, observations, masks):
        self.log.append(len(masks))
        key = observations.shape[1], int(observations[0, -2])  # which tells the variant
        return (masks * (100 + TABLE.get(key, 0) * np.arange(masks.shape[1]))).argmax(axis=1)


@pytest.fixture(autouse=True)
def empty_table():
    yield
    TABLE.clear()


def test_a_table_counts_though_it_was_empty_and_a_log_or_a_start_time_does_not():
    agent = Tabular()
    first = agent.identity()
    evaluate(agent, games=4)
    assert agent.identity() == Tabular().identity() == first
    TABLE[1052, 0] = 1
    assert Tabular().identity() != first


def test_resuming_asks_about_the_game_that_is_played(tmp_path):
    begin = partial(tournament, [Tabular(), "random"], tmp_path, variant="junior", games=4)
    begin()
    TABLE[1052, 0] = 1  # classic
    assert begin(resume=True)
    TABLE[1052, 3] = 1
    with pytest.raises(ElferError, match="Tabular has changed"):
        begin(resume=True)


@pytest.mark.parametrize(
    "draw",
    [random.random, np.random.rand, lambda: torch.rand(()).item(), np.random.default_rng().random],
)
def test_an_agent_with_dice_of_its_own_is_itself(draw):
    class Dice(Agent):
        def act(self, observation):
            legal = observation["action_mask"].nonzero()[0]
            return legal[int(draw() * len(legal))]

    random.seed(1)
    before = random.getstate()
    assert Dice().identity() == Dice().identity() != Tabular().identity()
    assert random.getstate() == before


def test_what_it_does_in_later_rounds_counts():
    class Grudge(RecurrentAgent):
        wants_moves, place = True, 0

        def step(self, observation, memory):
            memory = memory or any(isinstance(move, RoundEnd) for move in observation["moves"])
            return observation["action_mask"].nonzero()[0][self.place if memory else 0], memory

    assert Grudge().identity() != type("Grudge", (Grudge,), {"place": -1})().identity()


def test_each_of_our_kinds_knows_its_own_settings():
    staller, net = load_agent("staller"), nn.Linear(91, 9)
    staller.weights = staller.weights | {"stop": -25}
    nudged = copy.deepcopy(net)
    nudged.bias.data += 1e-3  # which changes no choice
    agents = [
        *map(load_agent, ("staller", "blocker", "ismcts:2", "ismcts:3", "pretrained")),
        staller,
        load_agent("pretrained", temperature=1),
        *(Mixture(["blocker", "greedy"], weights) for weights in ([1, 1], [1, 1.01])),
        *(TorchAgent(each, encoding="compact") for each in (net, nudged)),
        TorchAgent(net, encoding="compact", masked=False),
    ]
    identities = [each.identity() for each in agents]
    assert len({*identities}) == len(agents)
    for agent in agents:
        agent.seed(5)
        agent.name = "another"
    assert [copy.deepcopy(each).identity() for each in agents] == identities


def test_a_language_model_is_never_asked_and_is_known_by_what_it_reads():
    def model(name, options):
        calls, count, cache = [], 0, {}
        client = openai.OpenAI(api_key=str(random.random()), base_url="http://127.0.0.1:1")
        counts = SimpleNamespace(calls=0, name=name)

        def reply(messages):
            nonlocal count
            calls.append(client.chat)
            count += 1
            counts.calls += 1
            cache[len(calls)] = options
            return f"{counts.name} {options}"

        return TextAgent(reply), calls

    agent, calls = model("a", {"effort": 1})
    before = agent.identity()
    assert calls == []
    agent.reply([])
    assert agent.identity() == before == model("a", {"effort": 1})[0].identity()
    assert model("b", {"effort": 1})[0].identity() != before
    assert model("a", {"effort": 2})[0].identity() != before
    assert TextAgent(agent.reply, identity="mine").identity() == "mine"


SMALL = TINY | {"steps": 64, "eval_games": 2, "eval_points": 1}


def rows(*agents):
    cells = report(agents, "board", games=2, workers=1, overwrite=True)["cells"]
    return {cell["agent"]: len(cell["win_rates"]) for cell in cells}


def test_what_does_not_matter_to_a_method_splits_no_row(elfer):
    train(out="ours/seed-0", **SMALL)
    train(out="ours/seed-1", seed=1, checkpoint_seconds=5, **SMALL | {"threads": 2})
    for seed, inner in enumerate([{"a": 1, "b": 2.0}, {"b": 2, "a": 1}]):
        with RunLog(f"own/{seed}", "own", seed, players=2, games=2, settings={"x": inner}) as log:
            log.measure(("greedy", "random")[seed], 1)
    assert rows("ours", "trusted:own") == {"ours": 2, "own": 2}


def test_other_first_weights_or_another_opponent_of_one_name_split_it(elfer):
    for seed in range(2):
        train(out="start", seed=seed, overwrite=True, **SMALL)
        train(out=f"init/{seed}", init="start", **SMALL)
    train(out="league/a", **SMALL)
    train(out="league/b", agents={"blocker": load_agent("greedy")}, **SMALL)
    assert len(rows("init", "league")) == 4


def test_an_object_under_one_of_our_names_is_not_that_agent(tmp_path):
    settings = TINY | {"out": tmp_path, "checkpoint_seconds": 0}
    with pytest.raises(KeyboardInterrupt):
        train(agents={"blocker": Tabular()}, progress=stop_at(0.3), **settings)
    with pytest.raises(ElferError, match="blocker has changed"):
        train(resume=True, **settings)


@pytest.mark.parametrize("name", ["blocker", "Pretrained", "staller", "regular-hasty", "ismcts:2"])
def test_a_run_that_is_named_like_an_agent_is_neither_hidden_nor_mistaken(name, elfer):
    assert "decisions in" in elfer("train", "--players", 2, "--steps", 64, "--out", name)
    for command in ("eval", "report"):
        assert f"write ./{name} for the folder" in elfer.fails(command, name)
    result = elfer.json("eval", f"./{name}", "--players", 2, "--games", 2)
    assert (result["agent"], result["against"]) == (f"./{name}", "blocker")


def test_a_logged_agent_that_its_pickle_does_not_hold_is_refused(elfer):
    class Reading(Agent):
        def act_batch(self, observations, masks):
            return (masks * (100 + np.load("sign.npy") * np.arange(82))).argmax(axis=1)

    np.save("sign.npy", 1)
    with RunLog("run", "mine", 0, players=2, games=2) as log:
        log.measure(Reading(), 1)
    assert load_agent("trusted:run").name == "run"
    np.save("sign.npy", -1)
    with pytest.raises(ElferError, match="does not make the moves of the one that was measured"):
        load_agent("trusted:run")
