"""There is one trainer, and its hooks serve research on teamwork."""

import ast
import inspect
import json

import numpy as np
import pytest
from torch import nn

from elfer_env import SILENT, ElferError, RecurrentAgent, evaluate, load_agent, training
from elfer_env.evaluation import report
from elfer_env.networks.weights import Weights
from elfer_env.training import SelfPlay, SignallingAndListening, TalkerNetwork, sweep, train

from helpers import PARTNERS, ROOT, TINY, TINY_PAIR, stop_at, toml


def tensors(run):
    return {name: each.tobytes() for name, each in Weights.load(run).tensors.items()}


@pytest.mark.parametrize("settings", [TINY, TINY_PAIR, TINY_PAIR | {"critic": "state"}])
def test_a_subclass_that_only_calls_its_base_gives_the_same_weights(settings, tmp_path):
    class Same(SelfPlay):
        def loss(self, batch, outputs):
            return super().loss(batch, outputs)

    own = train(trainer=Same, out=tmp_path / "own", **settings)
    assert tensors(own) == tensors(train(out=tmp_path / "stock", **settings))


@pytest.mark.parametrize(
    ("settings", "takes_compact", "encoding", "sizes"),
    [
        (TINY, True, "v0", (1052, 82)),
        (TINY | {"encoding": "compact"}, True, "compact", (91, 21)),
        (TINY | {"encoding": "compact"}, False, "compact", (1052, 82)),
        (TINY_PAIR, True, "compact", (127, 18)),
        (TINY_PAIR | {"encoding": "v0"}, True, "v0", (1057, 91)),
    ],
)
def test_the_hooks_see_the_runs_encoding(settings, takes_compact, encoding, sizes, tmp_path):
    class Noting(SelfPlay):
        def loss(self, batch, outputs):
            seen.add((batch["observation"].shape[1], outputs.logits.shape[1]))
            return super().loss(batch, outputs)

    seen, Noting.takes_compact = set(), takes_compact
    run = train(trainer=Noting, out=tmp_path, **settings | {"steps": 64})
    assert (seen, json.loads((run / "run.json").read_text())["encoding"]) == ({sizes}, encoding)


class Listener(RecurrentAgent):
    wants_moves = True

    def __init__(self):
        super().__init__()
        self.seats, self.heard = set(), set()

    def __deepcopy__(self, memo):
        return self

    def step(self, observation, memory):
        seat = observation["moves"].seat
        assert memory in (None, seat)
        self.seats.add(seat)
        moves = (each for each in observation["moves"] if hasattr(each, "player"))
        self.heard |= {m.action for m in moves if m.player == (seat + 2) % 4 and m.action >= SILENT}
        return observation["action_mask"].argmax(), seat


def test_a_trainer_seats_each_new_match_and_decides_what_its_seat_sees_and_says(tmp_path):
    class Rotating(SelfPlay):
        def before_rounds(self, rows):
            rounds.append(len(rows))

        def choose_seats(self, rows):
            matches.append(len(rows))
            order = [self.LEARNER, *map(self.members.index, ("blocker", "mate", "blocker"))]
            return np.array([np.roll(order, self.rng.integers(4)) for _ in rows])

        def transform_observations(self, rows, seats, observations, masks):
            assert np.array_equal(self.look(rows, seats)[0], observations)
            masks[:, 11:] = 0
            observations[:, 0] = 1.5
            return observations, masks

        def transform_actions(self, rows, seats, actions):
            return np.where(actions == 10, 17, actions)  # call 1 is heard as call 8

        def loss(self, batch, outputs):
            assert (batch["action"].max(), *batch["observation"][:, 0].unique()) == (10, 1.5)
            return super().loss(batch, outputs)

    mate, matches, rounds = Listener(), [], []
    settings = TINY_PAIR | {"num_envs": 8, "rounds": 2, "league": {"blocker": 0}}
    train(trainer=Rotating, agents={"mate": mate}, partners={"mate": 0}, out=tmp_path, **settings)
    assert matches[0] == 8 < sum(matches) <= sum(rounds) / 2 + 4
    assert (mate.seats, mate.heard) == ({0, 1, 2, 3}, {SILENT, SILENT + 8})


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        ({"choose_seats": lambda self, rows: np.zeros((len(rows), 2), int)}, "LEARNER at least"),
        ({"choose_seats": lambda self, rows: np.tile([-1, 9], (len(rows), 1))}, "into members"),
        ({"choose_seats": lambda self, rows: rows}, "whole numbers"),
        ({"transform_actions": lambda self, rows, seats, actions: 0 * rows + 81}, "illegal move"),
    ],
)
def test_a_hooks_mistake_is_named(hook, cause, tmp_path):
    with pytest.raises(ElferError, match=cause):
        train(trainer=type("Wrong", (SelfPlay,), hook), out=tmp_path, **TINY)


def test_the_critic_that_sees_every_hand_hears_every_call(tmp_path):
    class Noting(SelfPlay):
        def critic_inputs(self, rows):
            features = super().critic_inputs(rows)
            calls = PARTNERS.state_layout.split(self.games.state(rows))["calls"]
            heard.append(features[:, -33:-1].reshape(-1, 4, 8) @ np.arange(1, 9))
            assert np.array_equal(heard[-1], calls)
            return features

    heard = []
    train(trainer=Noting, critic="state", out=tmp_path, **TINY_PAIR)
    assert np.concatenate(heard).max() == 8


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.talker = TalkerNetwork(8)

    def forward(self, observations):
        return self.talker(observations)


@pytest.mark.parametrize("own", [{}, {"make_network": Own, "encoding": "compact"}])
def test_kept_checkpoints_load_as_agents_and_survive_a_resumption(own, tmp_path):
    def note(run):
        steps.append(run.progress.steps)

    steps, settings = [], TINY_PAIR | own | {"batch_size": 256, "keep": 2, "out": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        train(progress=stop_at(0.7), **settings)
    train(resume=True, callbacks=[note], **settings)
    first, middle, last = sorted((tmp_path / "checkpoints").iterdir(), key=lambda p: int(p.name))
    assert (first.name, tensors(last)) == ("0", tensors(tmp_path))
    assert int(middle.name) == min(each for each in steps if each >= 750)
    assert tensors(first) != tensors(middle) != tensors(last)
    assert evaluate(f"trusted:{middle}" if own else middle, rules=PARTNERS, games=4).games == 4


def test_a_sweep_keeps_them_too_and_they_are_no_seeds(tmp_path):
    (file := tmp_path / "sweep.toml").write_text(
        toml(TINY | {"steps": 64, "keep": 1, "seeds": [0, 1]})
    )
    runs = sweep(file, tmp_path / "out", workers=1)
    assert load_agent(runs[1] / "checkpoints/0").weights.about["steps"] == 0
    assert report(tmp_path / "out", tmp_path / "report", games=2)["cells"][0]["seeds"] == 2


def test_talker_and_eccles_by_their_public_names_are_the_shipped_ones(tmp_path):
    named = train(algo="eccles", out=tmp_path / "a", **TINY_PAIR)
    given = {"trainer": SignallingAndListening, "network": TalkerNetwork, "encoding": "compact"}
    assert tensors(train(out=tmp_path / "b", **given, **TINY_PAIR)) == tensors(named)


def test_no_shipped_trainer_or_benchmark_overrides_a_private_method():
    private = {name for name in vars(SelfPlay) if name[0] == "_" != name[1]}
    classes = (getattr(training, name) for name in training.__all__)
    shipped = [c for c in classes if inspect.isclass(c) and SelfPlay in c.__mro__[1:]]
    assert len(shipped) == 6
    assert not any(private & {*vars(each)} for each in shipped)
    for script in (ROOT / "benchmarks").glob("*.py"):
        nodes = ast.walk(ast.parse(script.read_text()))
        methods = (m for node in nodes if isinstance(node, ast.ClassDef) for m in node.body)
        names = {m.name for m in methods if isinstance(m, ast.FunctionDef)}
        assert not {name for name in names if name[0] == "_" != name[1]}
