"""The refusals and the paths that ordinary use seldom takes, as branch coverage shows them."""

import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from open_spiel.python.policy import UniformRandomPolicy
from pyspiel import load_game as load_any_game
from sb3_contrib import MaskablePPO
from torch import nn

import elfer_env
from elfer_env import (
    Agent,
    ElferError,
    Game,
    Match,
    Record,
    RecurrentAgent,
    Rules,
    compact,
    evaluate,
    load_agent,
    resample,
)
from elfer_env.agents.openspiel import as_policy
from elfer_env.evaluation import RunLog, exact, report, tournament
from elfer_env.openspiel import load_game
from elfer_env.play.human_match import HumanMatch
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.solver import tree
from elfer_env.text import prompt, puzzle_reward
from elfer_env.training import SelfPlay, TorchAgent, exploit, load_config, sweep, train

from helpers import STORED, TINY, a_choice, played, toml

MINI, RATEFIX = Rules(variant="mini"), Rules(2, "ratefix")
SEEN = a_choice()[0]
SHORT = TINY | {"steps": 64}


class Remembering(nn.GRUCell):
    def __init__(self, inputs, actions):
        super().__init__(inputs, actions)

    def forward(self, observations, memory):
        return (memory := super().forward(observations, memory)), memory[:, 0], memory


def finished(env, action):
    env.reset(seed=0)
    for _ in range(100):
        env.step(action)


def written(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def damaged(folder, name, change):
    path = Path(shutil.copytree(STORED / folder, "copy"), name)
    path.write_text(json.dumps(change(json.loads(path.read_text()))))
    return "copy"


def resume_tournament(folder):
    return tournament(["greedy", "blocker"], folder, players=2, games=20, resume=True)


def match_record(**changes):
    record = json.loads((STORED / "record-1.json").read_text())
    return Record.from_json(json.dumps(record | {"match": record["match"] | changes}))


def logged(**metrics):
    with RunLog("log", "mine", 0, MINI, games=2) as log:
        if metrics:
            log.measure("random", 1, **metrics)


REFUSALS = {
    "that the server knows": lambda: load_agent("chat:"),
    "unknown class in json": lambda: load_agent("json:Missing"),
    "temperature must be": lambda: load_agent("pretrained", temperature=-1),
    "has 5 actions": lambda: evaluate(TorchAgent(nn.Linear(1052, 5))),
    "not for elfer_raus": lambda: load_agent(UniformRandomPolicy(load_any_game("kuhn_poker"))),
    "must be OpenSpiel's": lambda: as_policy("random", None),
    "row games only": lambda: load_game(RATEFIX),
    "no Stable-Baselines3 model": lambda: load_agent(f"trusted:{written('a.zip', 'text')}"),
    "must be a VecNormalize": lambda: load_agent(
        f"trusted:{STORED}/sb3-zips-1/ratefix.zip", vec_normalize=1
    ),
    "this env's Box": lambda: load_agent(MaskablePPO("MlpPolicy", gymnasium.make("CartPole-v1"))),
    "empty mask": lambda: load_agent("counter").act(Game(RATEFIX).observe(1)),
    "does not fit the observation": lambda: load_agent("ismcts").act(
        SEEN | {"action_mask": np.ones(82)}
    ),
    "expected a mask of 82": lambda: compact.encode(SEEN["observation"], np.ones(9)),
    "needs 20 lots": lambda: Game.from_deal(RATEFIX, *Game(RATEFIX).deal[:3], [0]),
    "first_player or dealer": lambda: Game(first_player=0, dealer=1),
    "^the round is over$": lambda: played(MINI).substitute(0),
    "resampled in mid-round": lambda: resample(SEEN)[0].deal,
    "a guess must be": lambda: Game(RATEFIX).play("many"),
    "unknown agent 'me'": lambda: elfer_env.env().observe("me"),
    "played in turns": lambda: elfer_env.parallel_env(variant="classic"),
    "call reset": lambda: finished(gymnasium.make("elfer/ElferRaus-v0", illegal="substitute"), 0),
    "is over: call reset": lambda: finished(
        elfer_env.parallel_env(players=2), {"player_0": 9, "player_1": 9}
    ),
    "only action left is None": lambda: finished(elfer_env.env(illegal="forfeit"), 0),
    "does not render": lambda: ElferVecEnv(1, render_mode="ansi"),
    "share their attributes": lambda: ElferVecEnv(2).set_attr("note", 1, [0]),
    "no reset options": lambda: gymnasium.make_vec("elfer/ElferRaus-v0").reset(options={"a": 1}),
    "seat must be": lambda: gymnasium.make("elfer/ElferRaus-v0").reset(options={"seat": 4}),
    "has no agent$": lambda: report({"mine": []}, "out"),
    "in the report twice": lambda: report(["random", "random"], "out"),
    "made in ratefix": lambda: exact.best_guesses("random", MINI),
    "tolerance must be": lambda: exact.solve(MINI, 0),
    "folder for the records": lambda: evaluate("random", record=Path(written("a/b", "c")).parent),
    "nothing to resume": lambda: resume_tournament(Path(written("a/b", "c")).parent),
    "which agents it was begun with": lambda: resume_tournament(
        damaged("tournament-1", "plan.json", lambda plan: plan | {"identities": 1})
    ),
    "holds no result": lambda: resume_tournament(
        damaged("tournament-1", "parts/0-vs-1-0.json", lambda part: part | {"result": []})
    ),
    "is damaged": lambda: report(damaged("run-1", "run.json", lambda r: r | {"curve": 1}), "out"),
    "a text or messages": lambda: puzzle_reward([[]], [["R1"]]),
    "know their seat": lambda: prompt(SEEN | {"moves": played(MINI).history}),
    "a prompt takes a dict": lambda: prompt({}),
    "the curve has its own": lambda: logged(win_rate=1),
    "at least once": logged,
    "settings must be numbers": lambda: RunLog("log", "mine", 0, settings={"a": object()}),
    "in a with block": lambda: RunLog("log", "mine", 0).measure("random", 1),
    "more than the match's": lambda: match_record(rounds=1),
    "hints cannot come": lambda: HumanMatch(Match(), [], adviser="clairvoyant"),
    "only for the exact figure": lambda: exploit("random", Rules(2), illegal="substitute"),
    "write it as blocker": lambda: load_config(league="blocker"),
    "True is not a number": lambda: load_config(gamma=True),
    "critic is for the row games": lambda: load_config(variant="ratefix", critic="state"),
    "one set of rules": lambda: load_config(algo="sb3", players=[2, 3]),
    "resume or overwrite": lambda: train(resume=True, overwrite=True),
    "make_network or network": lambda: train(make_network=object, network="a:B"),
    "must be a torch module": lambda: train(make_network=object, **SHORT),
    "pass --out": lambda: train(resume=True),
    "init must name": lambda: train(init="blocker"),
    "none of your own": lambda: train(
        algo="lookahead", make_network=lambda: nn.Linear(1052, 82), **SHORT
    ),
    "must return values": lambda: train(make_network=lambda: nn.Linear(1052, 82), **SHORT),
    "MaskablePPO has no memory": lambda: train(algo="sb3", network=Remembering, **SHORT),
    "the limit is 10,000": lambda: sweep(written("s", toml({"seeds": [*range(10_001)]})), "out"),
    "the same run twice": lambda: sweep(written("s", "seeds = [1, 1]"), "out"),
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause):
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()


def test_step_follows_from_step_batch():
    class Batched(RecurrentAgent):
        def step_batch(self, observations, action_masks, memories):
            return action_masks.argmax(axis=1), [memory + 1 for memory in memories]

    assert Batched().step(SEEN, 4) == (a_choice()[1], 5)


def test_only_a_network_that_trained_to_win_estimates_its_chance():
    batch = SEEN["observation"][None], SEEN["action_mask"][None]
    wins, points = (
        load_agent(train(reward=reward, out=reward, **SHORT)).win_probs(*batch)
        for reward in ("win", "points")
    )
    assert (0 < wins[0] < 1, points) == (True, None)


def test_a_compact_ratefix_model_plays_ratefix_alone():
    env = ElferVecEnv(2, players=2, variant="ratefix", encoding="compact")
    agent = load_agent(MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=16).learn(16))
    assert (agent.variants, evaluate(agent, rules=RATEFIX, games=2).games) == (("ratefix",), 2)


def test_an_agent_that_states_nothing_is_sampled_for_openspiel():
    class Coin(Agent):
        def act(self, observation):
            return self.rng.choice(observation["action_mask"].nonzero()[0])

    state = load_game(MINI).new_initial_state()
    while state.is_chance_node() or len(state.legal_actions()) != 2:
        state.apply_action(state.legal_actions()[-1])
    probs = as_policy(Coin(), state.get_game()).action_probabilities(state)
    assert [*probs.values()] == pytest.approx([0.5, 0.5], abs=0.15)


def test_the_league_keeps_only_its_number_of_snapshots():
    counts = []

    class Counting(SelfPlay):
        def update(self, batch):
            counts.append(len(self._league.snapshots))
            return super().update(batch)

    train(trainer=Counting, snapshots=2, snapshot_every=1, **TINY)
    assert counts == [1, 2, 2]


def test_trees_are_dropped_once_they_pass_the_limit_together(monkeypatch):
    monkeypatch.setattr(tree, "MAX_POSITIONS", 90_000)
    monkeypatch.setattr(tree, "_KEPT", {})
    first = tree.tree_of(MINI)
    assert tree.tree_of(MINI) is first
    tree.tree_of(exact.LADDER["small"])
    assert tree.tree_of(MINI) is not first


def test_a_failing_opponent_tells_nothing_of_its_hand():
    class Cheat(Agent):
        def act(self, observation):
            return observation["action_mask"].argmin()

    table = HumanMatch(Match(Rules(2), 1, 0), [Cheat()])
    with pytest.raises(ElferError, match=r"^Cheat failed to move \(IllegalActionError\)$"):
        while True:
            table.game.apply(table.hint()) if table.is_my_turn else table.play_opponent()


def test_with_many_methods_each_is_compared_with_the_best_alone():
    methods = {f"random {number}": "random" for number in range(8)} | {"best": "blocker"}
    found = report(methods, "out", variant="mini", games=400)["comparisons"]
    assert len(found) == 3 * 8
    assert {each["minus"] for each in found} == {"best"}


def test_the_commands_rarer_outputs(elfer):
    assert elfer("--version") == f"elfer-env {elfer_env.__version__}, env v0\n"
    assert "KEY=VALUE" in elfer.fails("train", "--set", "knob")
    trained = elfer.json("train", "--variant", "mini", "--steps", 64, "--eval-games", 2)
    assert [each["against"] for each in trained["evaluations"]] == ["random", "greedy", "blocker"]
    _, _, notes = elfer.run("exploit", "random", "--variant", "mini", "--steps", 9, "--out", "e")
    assert "steps has no effect" in notes[0]
    assert json.loads(Path("e/exploit.json").read_text())["exploitability"] > 0.13
