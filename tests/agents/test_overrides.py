"""The agent that plays is the one that was given, with every change that its user made."""

import gymnasium
import minari
import numpy as np
import pytest
from stable_baselines3 import PPO
from torch import nn

import elfer_env
from elfer_env import (
    SILENT,
    Agent,
    BatchEnv,
    ElferError,
    Mixture,
    RecurrentAgent,
    Rules,
    evaluate,
    load_agent,
    rollout,
)
from elfer_env.agents.pretrained import PretrainedAgent
from elfer_env.evaluation import call_meanings, grade, tournament
from elfer_env.evaluation.exact import exact_exploitability
from elfer_env.offline import write_dataset
from elfer_env.play.analysis import opinions
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.text import TextAgent
from elfer_env.training import TorchAgent, train

from helpers import PARTNERS, TINY_PAIR, a_choice, played

MINI = Rules(variant="mini")


def highest(masks):
    return masks.shape[-1] - 1 - masks[..., ::-1].argmax(axis=-1)


METHODS = {
    "act": lambda observation: highest(observation["action_mask"]),
    "act_batch": lambda observations, masks: highest(masks),
    "step": lambda observation, memory: (highest(observation["action_mask"]), memory),
    "step_batch": lambda observations, masks, memories, moves=(): (highest(masks), memories),
}


class Highest(Agent):
    act = staticmethod(METHODS["act"])


class Batched(Agent):
    def act_batch(self, observations, masks):
        return masks.argmax(axis=1)


class Single(Agent):
    def act(self, observation):
        return observation["action_mask"].argmax()


class Stepping(RecurrentAgent):
    def step_batch(self, observations, masks, memories):
        return masks.argmax(axis=1), memories


class Foreign:
    def act_batch(self, observations, masks):
        return masks.argmax(axis=1)


def derived(agent, method):
    agent.__class__ = type("Derived", (type(agent),), {method: staticmethod(METHODS[method])})
    return agent


def patched(agent, method):
    setattr(agent, method, METHODS[method])
    return agent


CASES = {
    "pretrained act": (lambda: load_agent("pretrained"), "act"),
    "pretrained act_batch": (lambda: load_agent("pretrained"), "act_batch"),
    "blocker act": (lambda: load_agent("blocker"), "act"),
    "blocker act_batch": (lambda: load_agent("blocker"), "act_batch"),
    "equilibrium step": (lambda: load_agent("equilibrium"), "step"),
    "text step": (lambda: TextAgent(str, parallel=2), "step"),
    "text act": (lambda: TextAgent(str, parallel=2), "act"),
    "own act": (Batched, "act"),
    "own act_batch": (Single, "act_batch"),
    "own step": (Stepping, "step"),
    "foreign act": (Foreign, "act"),
}


def in_the_env(agent):
    env, seen = gymnasium.make("elfer/ElferRaus-v0", rules=MINI, opponents=agent).unwrapped, []
    for seed in range(20):
        env.reset(seed=seed)
        while not env.step(env.action_masks().argmax())[2]:
            pass
        seen.append(env.game.actions)
    return seen


def in_the_vector_env(agent):
    envs = gymnasium.make_vec("elfer/ElferRaus-v0", 16, rules=MINI, opponents=agent)
    envs.reset(seed=0)
    return [envs.step(envs.action_masks().argmax(axis=1))[0].tolist() for _ in range(8)]


def in_rollouts(agent):
    (batch := BatchEnv(MINI, 64, 0)).reset()
    return rollout(batch.positions(), agent).tolist()


def as_an_adviser(agent):
    found = (
        each for s in range(9) for each in opinions(load_agent(agent), [played(MINI, s)], None)
    )
    return [each["choice"] for each in found if each]


INTERFACES = [
    lambda agent: evaluate(agent, "random", MINI, games=60).wins.tolist(),
    lambda agent: evaluate(Mixture([agent]), "random", MINI, games=60).wins.tolist(),
    lambda agent: round(exact_exploitability(agent), 9),
    in_the_env,
    in_the_vector_env,
    in_rollouts,
    as_an_adviser,
]


@pytest.fixture(scope="module")
def expected():
    results = [interface(Highest()) for interface in INTERFACES]
    for interface, result in zip(INTERFACES, results, strict=True):
        assert interface("blocker") != result != interface(Single())
    return results


@pytest.mark.parametrize("change", [derived, patched])
@pytest.mark.parametrize(("make", "method"), CASES.values(), ids=CASES)
def test_an_override_plays_in_every_interface(make, method, change, expected):
    agent = change(make(), method)
    assert [interface(agent) for interface in INTERFACES] == expected


def test_it_plays_in_a_tournament_a_grade_and_a_data_set(tmp_path):
    def results(agent, out):
        agent.name = "mine"
        table = tournament([agent, "random"], out / "table", players=2, games=40, workers=1)
        written = write_dataset(agent, players=2, episodes=2, out=out, reference_games=0)
        episode = minari.MinariDataset(f"{written['path']}/data")[0]
        return table["cross_play"], grade(agent, 9)["loss"], [*episode.actions], [*episode.infos]

    found = results(derived(PretrainedAgent(), "act"), tmp_path / "a")
    assert found == results(Highest(), tmp_path / "b")


def test_the_other_method_follows_and_the_inherited_one_can_still_be_called():
    class Contrary(PretrainedAgent):
        def act(self, observation):
            mask = observation["action_mask"].copy()
            mask[super().act(observation)] = 0
            return mask.argmax()

    seen = a_choice()[0]
    batch, usual = [each[None] for each in seen.values()], PretrainedAgent().act(seen)
    assert Contrary().act_batch(*batch)[0] == Contrary().act(seen) != usual
    assert patched(PretrainedAgent(), "act_batch").act(seen) == highest(seen["action_mask"])
    mixture = patched(Mixture(["greedy"]), "step")
    assert mixture.step_batch(*batch, [None])[0] == highest(batch[1])


def test_a_replaced_network_plays_in_the_envs_compiled_step_and_states_its_own_guesses():
    def forward(observations):
        logits, values = PretrainedAgent().forward(observations)
        return np.float32(0 * logits + 100 * np.arange(logits.shape[1])), values

    (agent := PretrainedAgent()).forward = forward
    assert in_the_env(agent) == in_the_env(Highest())
    step = BatchEnv(Rules(2, "ratefix"), 1, 0).reset()
    assert agent.action_probs(step.observation, step.action_mask)[0, 40] == pytest.approx(1)


def test_a_change_in_the_middle_of_an_episode_counts_at_once():
    agent, asked = load_agent("blocker"), []
    env = gymnasium.make("elfer/ElferRaus-v0", players=2, opponents=agent).unwrapped
    env.reset(seed=0)
    agent.act = lambda seen: asked.append(seen) or highest(seen["action_mask"])
    while not env.step(env.action_masks().argmax())[2]:
        pass
    assert asked


def test_what_could_not_take_effect_is_refused():
    with pytest.raises(ElferError, match="never asked to act: override step"):
        evaluate(derived(Mixture(["random"]), "act"), games=4)
    with pytest.raises(ElferError, match="overrides step"):
        exact_exploitability(derived(Mixture(["random", "greedy"]), "step"))
    agent = TorchAgent(nn.Linear(91, 9), encoding="compact")
    agent.forward = PretrainedAgent().forward
    (env := elfer_env.env(players=2, encoding="compact")).reset(seed=0)
    with pytest.raises(ElferError, match="overrides forward"):
        agent.act(env.last()[0])


def test_an_sb3_model_with_its_own_predict_is_refused_and_one_with_act_plays(expected):
    model = PPO("MlpPolicy", ElferVecEnv(1, rules=MINI))
    model.predict = lambda observation: (0, None)
    with pytest.raises(ElferError, match="PPO has its own predict"):
        load_agent(model)
    assert INTERFACES[0](patched(model, "act")) == expected[0]


def test_a_rules_weights_are_its_own():
    load_agent("staller").weights["stop"] = -25
    assert load_agent("staller").weights["stop"] == 25


@pytest.mark.parametrize("observe_score", [False, True])
@pytest.mark.parametrize("encoding", ["v0", "compact"])
@pytest.mark.parametrize("name", ["Highest", "Remembering"])
def test_a_muted_agent_is_silent_in_both_encodings(name, encoding, observe_score, module):
    module("loud", LOUD)
    agent = load_agent(f"muted:loud:{name}")
    env = elfer_env.env(PARTNERS, encoding=encoding, observe_score=observe_score)
    env.reset(seed=0)
    while not env.game.is_over:
        seen = env.last()[0]
        env.step(agent.act(seen) if name == "Highest" else agent.step(seen, None)[0])
    assert max(env.game.actions) == SILENT


LOUD = """
    from elfer_env import Agent, RecurrentAgent

    SEATS = {}

    class Highest(Agent):
        def act(self, observation):
            return observation["action_mask"].nonzero()[0][-1]

    class Remembering(RecurrentAgent):
        def step(self, observation, memory):
            return Highest().act(observation), memory

    class Noting(Remembering):
        wants_moves = True

        def step(self, observation, memory):
            SEATS.setdefault(self, set()).add(observation["moves"].seat)
            return super().step(observation, memory)
"""
NOTING = "loud:Noting"


def one_episode(**options):
    env = gymnasium.make("elfer/ElferRaus-v0", rules=PARTNERS, **options).unwrapped
    env.reset(seed=0)
    while not env.step(env.action_masks().argmax())[2]:
        pass


def one_rollout(agent):
    (batch := BatchEnv(PARTNERS, 2, 0)).reset()
    rollout(batch.positions(), agent)


@pytest.mark.parametrize(
    "play",
    [
        lambda: evaluate(Mixture([NOTING]), rules=PARTNERS, games=4),
        lambda: evaluate(
            Mixture([Mixture([NOTING])]), rules=PARTNERS, illegal="substitute", games=4
        ),
        lambda: tournament([Mixture([NOTING]), "random"], "out", PARTNERS, games=4, workers=1),
        lambda: write_dataset(NOTING, NOTING, PARTNERS, episodes=1, out=".", reference_games=0),
        lambda: write_dataset(Mixture([NOTING]), rules=PARTNERS, episodes=1, out="."),
        lambda: one_episode(opponents=NOTING, partner=NOTING),
        lambda: one_episode(opponent_pool=[NOTING]),
        lambda: one_rollout(NOTING),
        lambda: call_meanings(NOTING, games=1),
        lambda: train(league={NOTING: 1}, out="out", **TINY_PAIR | {"steps": 64, "eval_games": 4}),
    ],
)
def test_no_instance_of_named_code_has_two_seats(play, module):
    module("loud", LOUD)
    play()
    seats = __import__("loud").SEATS.values()
    assert len(seats) >= 2
    assert {len(each) for each in seats} == {1}
