"""Torch modules and SB3 models of any kind, as agents."""

import copy
import sys
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

from elfer_env import BatchEnv, ElferError, RecurrentAgent, Rules, compact, evaluate, load_agent
from elfer_env.evaluation import tournament
from elfer_env.solo import ElferGymEnv
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import TorchAgent, train

from helpers import STORED, TINY

SEEN, MASKS = BatchEnv(Rules(2), 16, 0, skip_forced=True).reset()[:2]
SHORT, FEW = compact.encode(SEEN, MASKS)
SIZE = SHORT.shape[1]


def best_legal(scores, masks):
    return np.where(masks, scores.detach().numpy(), -np.inf).argmax(axis=1)


def test_a_stock_layer_is_an_agent_in_either_encoding():
    plain, short = nn.Linear(1052, 82), nn.Linear(SIZE, 9)
    assert np.array_equal(
        TorchAgent(plain).act_batch(SEEN, MASKS),
        best_legal(plain(torch.tensor(SEEN).float()), MASKS),
    )
    agent, chosen = (
        TorchAgent(short, encoding="compact"),
        best_legal(short(torch.tensor(SHORT)), FEW),
    )
    assert np.array_equal(agent.act_batch(SEEN, MASKS), compact.action_to_v0(SEEN, chosen))
    assert np.array_equal(agent.act_batch(SHORT, FEW), chosen)  # as in a compact env
    assert agent.win_probs(SEEN, MASKS) is None
    assert evaluate(TorchAgent(nn.Linear(SIZE, 21), encoding="compact"), games=4).games == 4


@pytest.mark.parametrize(
    ("variant", "inputs", "actions"),
    [("free_start", SIZE, 9), ("classic", SIZE, 82), ("ratefix", 16, 39)],
)
def test_a_compact_network_for_another_game_is_refused(variant, inputs, actions):
    with pytest.raises(ElferError, match=f"has {actions} compact actions"):
        evaluate(TorchAgent(nn.Linear(inputs, actions), encoding="compact"), variant=variant)


def test_an_optional_state_is_a_memory_only_if_one_comes_back():
    class Optional(nn.Linear):
        def forward(self, observations, state=None):
            logits = super().forward(observations)
            return logits, logits[:, 0], *[logits[:, :3]] * self.remembers

    class Subclass(TorchAgent):
        pass

    network = Optional(SIZE, 9)
    network.remembers = False
    assert len(TorchAgent(network, encoding="compact").act_batch(SEEN, MASKS)) == 16
    network.remembers = True
    assert (
        len(TorchAgent(network, encoding="compact").step_batch(SEEN, MASKS, [None] * 16)[1][0]) == 3
    )
    with pytest.raises(ElferError, match="has a memory, which this would lose"):
        Subclass(network, encoding="compact").act_batch(SEEN, MASKS)


class Stacked(nn.Module):
    """An LSTM's memory: a pair, with the games on its second axis."""

    def __init__(self):
        super().__init__()
        self.lstm, self.out = nn.LSTM(SIZE, 5, 2), nn.Linear(5, 9)

    def forward(self, observations, state):
        outputs, state = self.lstm(observations[None], state)
        return self.out(outputs[0]), state


def test_a_recurrent_module_keeps_each_games_memory_apart():
    agent = copy.deepcopy(TorchAgent(network := Stacked(), encoding="compact"))
    assert isinstance(agent, RecurrentAgent)
    memories = agent.step_batch(SEEN[:8], MASKS[:8], [None] * 8)[1]
    actions, memories = agent.step_batch(SEEN[::-1], MASKS[::-1], [*memories, *[None] * 8])
    for game, before in ((0, SHORT[:1]), (15, None)):
        state = None if before is None else network(torch.tensor(before), None)[1]
        logits, (hidden, _) = network(torch.tensor(SHORT[[15 - game]]), state)
        assert memories[game][:10].tolist() == pytest.approx(hidden.ravel().tolist(), abs=1e-5)
        assert actions[game] == compact.action_to_v0(
            SEEN[15 - game], best_legal(logits, FEW[15 - game])[0]
        )


def test_a_module_that_gives_no_logits_is_named():
    with pytest.raises(ElferError, match="must return logits"):
        TorchAgent(nn.Sequential(nn.Linear(1052, 1), nn.Flatten(0))).act_batch(SEEN, MASKS)


@pytest.mark.parametrize("encoding", ["v0", "compact"])
@pytest.mark.parametrize("algorithm", [PPO, A2C, DQN, QRDQN, TRPO, ARS, MaskablePPO, RecurrentPPO])
def test_a_zip_plays_as_its_model_predicts(algorithm, encoding, tmp_path):
    env = ElferVecEnv(1 if algorithm is ARS else 16, players=2, encoding=encoding)
    options = {
        DQN: {"buffer_size": 16},
        QRDQN: {"buffer_size": 16},
        ARS: {"zero_policy": False},
        MaskablePPO: {"n_steps": 8},
    }
    model = algorithm(
        "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy",
        env,
        seed=0,
        **options.get(algorithm, {} if algorithm is A2C else {"n_steps": 8}),
    )
    model.save(tmp_path / "m.zip")
    agent, state, memories = load_agent(f"trusted:{tmp_path}/m.zip"), None, [None] * 16
    given, masks = (SHORT, FEW) if encoding == "compact" else (SEEN, MASKS)
    for _ in range(3):  # with every action allowed, it must choose as the model does
        expected, state = model.predict(given, state, deterministic=True)
        if algorithm is RecurrentPPO:
            actions, memories = agent.step_batch(given, np.ones_like(masks), memories)
            assert memories[3][:256].tolist() == pytest.approx(state[0][0, 3], abs=1e-5)
        else:
            actions = agent.act_batch(given, np.ones_like(masks))
        assert actions.tolist() == expected.tolist()
    assert evaluate(agent, players=2, games=2).illegal_rate == 0
    replaced = evaluate(agent, players=2, games=4, illegal="substitute").illegal_rate
    assert (replaced > 0) == (algorithm is not MaskablePPO)


@pytest.mark.parametrize("encoding", ["v0", "compact"])
def test_vec_normalize_statistics_are_used_when_given_and_missed_when_not(encoding, tmp_path):
    env = VecNormalize(ElferVecEnv(4, players=2, encoding=encoding, illegal="substitute"))
    model = PPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(64)
    model.save(tmp_path / "m.zip")
    env.save(statistics := tmp_path / "v.pkl")
    given, masks = (SHORT, FEW) if encoding == "compact" else (SEEN, MASKS)
    expected, name = (
        model.predict(env.normalize_obs(given), deterministic=True)[0],
        f"trusted:{tmp_path}/m.zip",
    )
    for agent in (
        load_agent(f"{name}+{statistics}"),
        load_agent(name, vec_normalize=statistics),
        load_agent(model),
    ):
        assert agent.act_batch(given, np.ones_like(masks)).tolist() == expected.tolist()
    with pytest.raises(ElferError, match="name its saved statistics too"):
        load_agent(name)
    assert tournament([model, "random"], tmp_path / "t", players=2, games=2)["agents"] == [
        "PPO",
        "random",
    ]


@pytest.mark.parametrize("is_normalised", [True, False])
@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_zip_that_was_saved_again_must_be_told_its_statistics(algorithm, is_normalised, tmp_path):
    env = ElferVecEnv(4, players=2, encoding="compact", illegal="substitute")
    env = VecNormalize(env, norm_obs=is_normalised)
    sizes = {"buffer_size": 16} if algorithm is DQN else {"n_steps": 16, "n_epochs": 1}
    model = algorithm("MlpPolicy", env, seed=0, **sizes).learn(64)
    model.save(path := tmp_path / "m.zip")
    (again := algorithm.load(path, env=env)).save(path)
    for unclear in (f"trusted:{path}", algorithm.load(path)):
        with pytest.raises(ElferError, match=r"\+vecnormalize.pkl.*vec_normalize=False"):
            load_agent(unclear)
    told = load_agent(f"trusted:{path}", vec_normalize=env if is_normalised else False)
    expected = model.predict(env.normalize_obs(SHORT), deterministic=True)[0]
    for agent in (told, load_agent(again)):
        assert agent.act_batch(SHORT, np.ones_like(FEW)).tolist() == expected.tolist()


def test_a_model_that_was_loaded_again_does_not_hide_a_wrapper_that_scales(tmp_path):
    def again(env):
        PPO("MlpPolicy", env, n_steps=8, batch_size=8).learn(8).save(tmp_path / "m.zip")
        return PPO.load(tmp_path / "m.zip", env=env)

    env = ElferGymEnv(players=2, illegal="substitute")
    assert evaluate(again(env), players=2, games=2).games == 2
    with pytest.raises(ElferError, match="whether it was trained on normalised observations"):
        load_agent(again(gymnasium.wrappers.NormalizeObservation(env)))


def memories_at_first_decisions(agent):
    """Of each round of some matches: whether the agent had a memory then."""
    found, step = [], agent.step_batch

    def watched(observations, masks, memories):
        is_first = observations[:, 172] == 20  # the tricks left
        found.extend(m is not None for m, first in zip(memories, is_first, strict=True) if first)
        return step(observations, masks, memories)

    agent.step_batch = watched
    evaluate(agent, variant="ratefix", players=2, games=2, rounds=2)
    return found


def test_a_recurrent_ppo_model_begins_each_round_afresh_as_in_training():
    env = ElferVecEnv(2, variant="ratefix", players=2, encoding="compact")
    model = RecurrentPPO("MlpLstmPolicy", env, n_steps=8, n_epochs=1).learn(16)
    assert memories_at_first_decisions(load_agent(model)) == [False] * 4


class Remembering(nn.GRUCell):
    def __init__(self, inputs, actions):
        super().__init__(inputs, actions)

    def forward(self, observations, memory):
        memory = super().forward(observations, memory)
        return memory, memory[:, 0], memory


@pytest.mark.parametrize("rounds", [None, 2])
def test_a_runs_memory_lasts_as_long_as_it_did_in_training(rounds, tmp_path):
    settings = {"variant": "ratefix", "encoding": "compact", "steps": 64, "rounds": rounds}
    run = train(**TINY | settings, network=Remembering, out=tmp_path)
    found = memories_at_first_decisions(load_agent(f"trusted:{run}"))
    assert found == [False, False, bool(rounds), bool(rounds)]


def stacked_by_gymnasium(**options):
    env = gymnasium.make("elfer/ElferRaus-v0", **options)
    return DummyVecEnv([lambda: gymnasium.wrappers.FrameStackObservation(env, 3)])


@pytest.mark.parametrize(
    ("algorithm", "encoding", "wrap"),
    [
        (PPO, "compact", lambda **options: VecFrameStack(ElferVecEnv(1, **options), 3)),
        (DQN, "v0", lambda **options: VecFrameStack(ElferVecEnv(1, **options), 2)),
        (RecurrentPPO, "compact", lambda **options: VecFrameStack(ElferVecEnv(1, **options), 2)),
        (PPO, "compact", lambda **o: VecNormalize(VecFrameStack(ElferVecEnv(1, **o), 3))),
        (PPO, "compact", lambda **o: VecFrameStack(VecNormalize(ElferVecEnv(1, **o)), 3)),
        (PPO, "compact", stacked_by_gymnasium),
    ],
)
def test_a_frame_stack_plays_as_in_its_own_env(algorithm, encoding, wrap):
    options = {"players": 2, "encoding": encoding, "skip_forced": True, "illegal": "substitute"}
    sizes = {"buffer_size": 16} if algorithm is DQN else {"n_steps": 8, "batch_size": 8}
    policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
    model = algorithm(policy, env := wrap(**options), seed=0, **sizes).learn(8)
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    agent, plain = load_agent(model), gymnasium.make("elfer/ElferRaus-v0", **options)
    env.seed(3)
    stack, seen, state, memories, chosen = env.reset(), plain.reset(seed=3)[0], None, [None], set()
    everything = np.ones((1, plain.action_space.n), np.int8)
    for _ in range(8):
        expected, state = model.predict(stack, state, deterministic=True)
        actions, memories = agent.step_batch(seen[None], everything, memories)
        assert actions == expected
        chosen.add(int(actions[0]))
        stack, seen = env.step(actions)[0], plain.step(actions[0])[0]
    assert len(chosen) > 1 or algorithm is not PPO
    assert evaluate(agent, players=2, games=4, rounds=2).games == 4


@pytest.mark.parametrize("skip_forced", [False, True])
def test_a_memory_must_be_told_what_its_zip_does_not_say_of_forced_moves(skip_forced, tmp_path):
    env = ElferGymEnv(players=2, encoding="compact", skip_forced=skip_forced)
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs={"lstm_hidden_size": 8})
    for weights in model.policy.parameters():
        weights.data *= 8  # so that its choices hang on its memory
    expected = evaluate(model, players=2, games=20)
    model.action_space = gymnasium.spaces.Discrete(env.action_space.n)  # as a wrapper may do
    model.save(path := tmp_path / "m.zip")
    for unclear in (model, f"trusted:{path}"):
        with pytest.raises(ElferError, match="needs the skip_forced of its training env"):
            load_agent(unclear)
    right, wrong = (
        evaluate(load_agent(f"trusted:{path}", skip_forced=each), players=2, games=20)
        for each in (skip_forced, not skip_forced)
    )
    assert right.mean_penalty == expected.mean_penalty != wrong.mean_penalty


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds bytecode")
def test_an_older_zip_with_a_memory_plays_as_it_did_once_it_is_told():
    name = f"trusted:{STORED}/release-810411e/zips/lstm.zip"
    with pytest.raises(ElferError, match="needs the skip_forced"):
        load_agent(name)
    result = evaluate(load_agent(name, skip_forced=True), "random", players=2, games=10)
    assert result.mean_penalty == pytest.approx(14.0)


@pytest.mark.parametrize("skip_forced", [False, True])
@pytest.mark.parametrize("match", [{}, {"rounds": 2, "observe_score": True}], ids=str)
def test_a_memory_is_shown_forced_moves_if_it_was_trained_on_them(skip_forced, match):
    options = {"players": 2, "variant": "junior", "illegal": "substitute", **match}
    env = ElferGymEnv(encoding="compact", skip_forced=skip_forced, seat=0, **options)
    lstm = {"lstm_hidden_size": 8, "ortho_init": False}
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs=lstm)
    for weights in model.policy.parameters():
        weights.data *= 8  # so that its choices hang on its memory
    mirror = ElferGymEnv(opponents=model, seat=1, **options)
    for seed in range(6):
        seen, state, is_over = env.reset(seed=seed)[0], None, False
        while not is_over:
            action, state = model.predict(seen, state, deterministic=True)
            seen, _, is_over, *_ = env.step(int(action))
        is_over = not mirror.reset(seed=seed)
        while not is_over:
            is_over = mirror.step(load_agent("blocker").act(mirror.game.observe(1)))[2]
        assert mirror.game.actions == env.game.actions


@pytest.mark.parametrize("illegal", [-1, -128, -1e9, -np.inf, 2])
@pytest.mark.parametrize(
    "make",
    [
        *(partial(load_agent, name) for name in ("random", "blocker", "pretrained", "ismcts:2")),
        partial(load_agent, "regular-hasty"),
        partial(TorchAgent, nn.Linear(SIZE, 9), encoding="compact"),
    ],
)
def test_a_mask_of_anything_but_zeros_and_ones_is_refused(make, illegal):
    agent, additive = make(), np.where(MASKS, 0, illegal)
    asks = [agent.act_batch, compact.encode] + [agent.action_probs] * (not agent.is_slow)
    for ask in asks:
        with pytest.raises(ElferError, match="1 for each legal action"):
            ask(SEEN, additive)
    assert MASKS[np.arange(16), agent.act_batch(SEEN, additive == 0)].all()


def test_a_compact_ratefix_model_plays_ratefix_alone():
    env = ElferVecEnv(2, players=2, variant="ratefix", encoding="compact")
    agent = load_agent(MaskablePPO("MlpPolicy", env, n_steps=8, batch_size=16).learn(16))
    assert (agent.variants, evaluate(agent, players=2, variant="ratefix", games=2).games) == (
        ("ratefix",),
        2,
    )
