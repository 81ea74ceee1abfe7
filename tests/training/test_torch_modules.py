"""Ordinary torch modules train, come back as they were saved, and are told apart."""

import copy
import random
from functools import partial

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn
from torch.nn.utils import parametrizations

from elfer_env import BatchEnv, ElferError, Rules, evaluate, load_agent
from elfer_env.evaluation import report
from elfer_env.solo.sb3 import ElferVecEnv
from elfer_env.training import (
    HalfRowNetwork,
    SelfPlay,
    TorchAgent,
    load_weights,
    save_weights,
    train,
)

from helpers import TINY, a_choice

SEEN, MASKS = BatchEnv(Rules(2), 64, 0, skip_forced=True).reset()[:2]
SMALL = TINY | {"steps": 256, "batch_size": 128, "minibatch_size": 64, "num_envs": 4}
SMALL |= {"eval_games": 2, "eval_points": 1, "encoding": "compact"}


class Net(nn.Module):
    def __init__(self, first=nn.Identity, skip=False, gain=1, stops=False, for_a_loss=0, seed=0):
        super().__init__()
        self.for_a_loss, self.seed = for_a_loss, seed
        self.first, self.last, self.skip, self.stops = first(), nn.Linear(91, 10), skip, stops
        self.middle = nn.Linear(91, 91)
        self.middle.weight.data *= gain

    def forward(self, observations):
        hidden = self.middle(self.first(observations)).tanh() + observations * self.skip
        values = self.last(hidden.detach() if self.stops else hidden)[:, -1]
        return self.last(hidden)[:, :-1], values


class Projection(nn.Module):
    """Holds a random matrix outside its `state_dict`."""

    def __init__(self, how):
        super().__init__()
        self.how, self.matrix = how, None
        if how == "buffer":
            del self.matrix
            self.register_buffer("matrix", torch.randn(91, 91), persistent=False)
        elif how != "late":
            self.matrix = {
                "tensor": torch.randn(91, 91),
                "changing": torch.randn(91, 91),
                "array": np.random.default_rng().normal(size=(91, 91)),
                "list": [[random.gauss() for _ in range(91)] for _ in range(91)],
            }[how]

    def forward(self, x):
        if self.matrix is None:
            self.matrix = torch.randn(91, 91)
        if self.how == "changing" and self.training:
            self.matrix = self.matrix * 0.9
        return x @ torch.as_tensor(self.matrix).float()


def chain(*layers):
    return lambda: nn.Sequential(*(make() for make in layers))


LINEAR = partial(nn.Linear, 91, 91)
LAYERS = {
    "lazy": partial(nn.LazyLinear, 91),
    "lazy batch norm": chain(LINEAR, nn.LazyBatchNorm1d),
    "batch norm and dropout": chain(LINEAR, partial(nn.BatchNorm1d, 91), nn.Dropout),
    "spectral norm": lambda: parametrizations.spectral_norm(LINEAR()),
    "weight norm": lambda: nn.utils.weight_norm(LINEAR()),
    "transformer": chain(
        partial(nn.Unflatten, 1, (7, 13)),
        partial(nn.TransformerEncoderLayer, 13, 1, 8, batch_first=True),
        nn.Flatten,
    ),
}
HOLDERS = {
    how: partial(Projection, how)
    for how in ("tensor", "buffer", "array", "list", "late", "changing")
}


def trained(out, make, **settings):
    runs, firsts = [], []

    def note(run):
        runs.append(run)
        firsts.append([each.detach().clone() for each in run.network.parameters()])

    train(make_network=make, out=out, callbacks=[note], **SMALL | settings)
    assert not any(map(torch.equal, firsts[0], firsts[-1]))
    return runs[-1].agent()


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("first", LAYERS | HOLDERS)
def test_it_trains_resumes_and_loads_as_it_was(first, tmp_path):
    make = partial(Net, (LAYERS | HOLDERS)[first])
    trained(tmp_path, make)
    agent = trained(tmp_path, make, resume=True, steps=640)
    torch.manual_seed(1)
    assert np.allclose(load_agent(f"trusted:{tmp_path}").forward(SEEN)[0], agent.forward(SEEN)[0])


@pytest.mark.parametrize("algo", ["sb3", "dmc", "nfsp", "escher", "psro"])
def test_every_trainer_takes_lazy_layers_and_batch_norm(algo, tmp_path):
    make, more = partial(Net, LAYERS["lazy batch norm"]), {"responses": 1, "payoff_games": 2}
    train(make_network=make, algo=algo, out=tmp_path, **SMALL | (more if algo == "psro" else {}))
    assert evaluate(f"trusted:{tmp_path}", players=2, games=2).games == 2


def test_a_trainers_own_heads_may_be_lazy(tmp_path):
    class Heads(SelfPlay):
        def make_heads(self):
            return {"used": nn.LazyLinear(1), "unused": nn.LazyLinear(1)}

        def loss(self, batch, outputs):
            loss, metrics = super().loss(batch, outputs)
            return loss + self.heads["used"](outputs.values[:, None]).square().mean(), metrics

    trained(tmp_path, Net, trainer=Heads)
    trained(tmp_path, Net, trainer=Heads, resume=True, steps=640)


def test_batch_norm_trains_in_a_long_unroll(tmp_path):
    class Recurrent(Net):
        recurrent = True

        def forward(self, observations, memory):
            memory = self.first(observations) + (0 if memory is None else memory / 2)
            return *super().forward(memory), memory

    agent = trained(tmp_path, partial(Recurrent, LAYERS["batch norm and dropout"]), unroll=32)
    assert evaluate(agent, players=2, games=2).games == 2


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("first", [*LAYERS, "late"])
def test_being_measured_does_it_no_harm(first):
    network = Net((LAYERS | HOLDERS)[first])
    evaluate(TorchAgent(network, encoding="compact"), players=2, games=2)
    before = copy.deepcopy(network.state_dict())
    evaluate(TorchAgent(network, encoding="compact"), players=2, games=2)
    assert all(map(torch.equal, before.values(), network.state_dict().values()))
    assert all(each.training for each in network.modules())
    sum(each.square().sum() for each in network(torch.randn(32, 91))).backward()
    assert all(each.grad is not None for each in network.parameters())


@pytest.mark.parametrize("first", ["tensor", "buffer", "array", "late", "lazy"])
def test_a_weights_file_has_all_of_it(first, tmp_path):
    network, other = (Net((LAYERS | HOLDERS)[first]) for _ in range(2))
    outputs = network(inputs := torch.randn(4, 91))[0]
    save_weights(network, tmp_path / "w")
    assert torch.equal(load_weights(other, tmp_path / "w")(inputs)[0], outputs)


@pytest.mark.parametrize("holder", [list, tuple, lambda each: {"a.b": each[0], 2: each[1]}])
def test_a_weights_file_has_the_tensors_in_a_list_or_dict(holder, tmp_path):
    network, other = Net(), Net()
    network.held, other.held = (holder([torch.randn(1), torch.randn(1).numpy()]) for _ in range(2))
    network.cache, other.cache = {7: torch.ones(1)}, {}
    save_weights(network, tmp_path / "w")
    assert load_weights(other, tmp_path / "w").held == network.held


NET = """
    from torch import nn

    class Net(nn.Linear):
        scale = 1

        def __init__(self):
            super().__init__(91, 10)

        def forward(self, observations):
            out = self.scale * super().forward(observations)
            return out[:, 1:], out[:, 0]
"""


def test_what_cannot_be_rebuilt_is_refused(module):
    module("net", NET)
    train(network="net:Net", out="run", **SMALL)
    train(
        network="net:Net", out="set", callbacks=[lambda r: setattr(r.network, "scale", 2)], **SMALL
    )
    module("net", NET.replace("scale = 1", "scale = -1"))
    assert load_agent("trusted:run")
    for name in ("trusted:run/weights.safetensors", "trusted:set"):
        with pytest.raises(ElferError, match="does not give the outputs that it gave"):
            load_agent(name)


def test_one_of_our_networks_with_another_layer_is_a_network_of_ones_own(tmp_path):
    def make():
        network = HalfRowNetwork()
        name = next(iter(network))
        network[name] = nn.Sequential(network[name], nn.Softplus())
        return network

    agent = trained(tmp_path, make, encoding="v0")
    assert np.allclose(load_agent(f"trusted:{tmp_path}").forward(SEEN)[0], agent.forward(SEEN)[0])


class Projecting(FlattenExtractor):
    def __init__(self, space):
        super().__init__(space)
        self.matrix = torch.randn(91, 91)

    def forward(self, observations):
        return observations @ self.matrix


def test_an_sb3_model_keeps_a_random_tensor_and_its_zip_is_refused(tmp_path):
    env, options = ElferVecEnv(1, players=2, encoding="compact"), {"n_steps": 8, "batch_size": 8}
    model = PPO("MlpPolicy", env, policy_kwargs={"features_extractor_class": Projecting}, **options)
    theirs = model.policy.features_extractor.matrix
    assert torch.equal(load_agent(model).network.policy.features_extractor.matrix, theirs)
    model.save(tmp_path / "model.zip")
    with pytest.raises(ElferError, match=r"lacks the random .*matrix"):
        load_agent(f"trusted:{tmp_path}/model.zip")


ABLATIONS = {
    "plain": Net,
    "skip": lambda: Net(skip=True),
    "gain": lambda: Net(gain=0.5),
    "stops": lambda: Net(stops=True),
    "loss": lambda: Net(for_a_loss=0.1),
    "dropout": lambda: Net(partial(nn.Dropout, 0.1)),
    "more dropout": lambda: Net(partial(nn.Dropout, 0.2)),
}


def test_each_argument_of_a_network_makes_a_row_and_its_seeds_do_not(elfer):
    def seeded(seed):
        torch.manual_seed(seed)
        return Net(HOLDERS["array"], seed=seed)

    for seed in range(2):
        made = Net(LINEAR)
        own = {"seeded": partial(seeded, seed), "made": lambda made=made: made}
        for name, make in (ABLATIONS | own).items():
            train(make_network=make, seed=seed, out=f"{name}/seed-{seed}", **SMALL | {"steps": 1})
    cells = report("trusted:.", ".board", games=2, workers=1)["cells"]
    assert {each["agent"]: each["seeds"] for each in cells} == dict.fromkeys(ABLATIONS | own, 2)
    for name in [*ABLATIONS][1:]:
        with pytest.raises(ElferError, match="the network has changed"):
            train(make_network=ABLATIONS[name], out="plain/seed-0", resume=True, steps=600)


class Counting(nn.Module):
    def forward(self, observations, rnn=None):
        count = observations[:, :1] * 0.0 + (1 if rnn is None else rnn + 1)
        return count.expand(-1, 82), count[:, 0], count


def test_a_network_states_that_it_is_recurrent():
    seen = a_choice()[0]
    with pytest.raises(ElferError, match="recurrent = True or recurrent = False"):
        evaluate(TorchAgent(Counting()), players=2, games=2)
    agent = TorchAgent(type("Stated", (Counting,), {"recurrent": True})())
    assert agent.step(seen, agent.step(seen, None)[1])[1].tolist() == [2]
    assert TorchAgent(Counting(), recurrent=False).act(seen) == seen["action_mask"].argmax()


class Masking(nn.Linear):
    def __init__(self, has_extra=False):
        super().__init__(1052, 83)
        self.has_extra = has_extra

    def forward(self, observations, mask=None):
        out = super().forward(observations.float())
        return (out[:, 1:], out[:, 0], out) if self.has_extra else (out[:, 1:], out[:, 0])


def test_an_optional_argument_for_which_nothing_comes_back_needs_no_statement(caplog):
    assert TorchAgent(Masking()).action_probs(SEEN, MASKS).sum() == len(SEEN)
    assert caplog.text == ""


def test_an_unclear_network_is_not_trained_but_a_stored_one_still_plays(tmp_path, monkeypatch):
    make, settings = partial(Masking, has_extra=True), SMALL | {"encoding": "v0"}
    with pytest.raises(ElferError, match="recurrent = True or recurrent = False"):
        train(make_network=make, out=tmp_path / "new", **settings)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(nn.Module, "recurrent", False, raising=False)
        run = train(make_network=make, out=tmp_path / "old", **settings)
        expected = load_agent(f"trusted:{run}").act_batch(SEEN, MASKS)
    assert np.array_equal(load_agent(f"trusted:{run}").act_batch(SEEN, MASKS), expected)
