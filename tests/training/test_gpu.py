"""Training on a GPU. These tests are skipped where torch finds none."""

import json

import pytest
import torch
from torch import nn

from elfer_env import Rules, evaluate, load_agent
from elfer_env.baselines import RECIPES
from elfer_env.training import train
from elfer_env.training.config import ALGORITHMS
from elfer_env.training.sweeps import expand

from helpers import TINY, TINY_PAIR, stop_at

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NAMES = [f"{path.parent.name}/{path.stem}" for path in sorted(RECIPES.glob("*/*.toml"))]
SMALL = {name: value for name, value in TINY.items() if name != "players"}
LSTM = TINY_PAIR | {"network": "elfer_env.baselines.calls:TalkerWithLSTM", "encoding": "compact"}
LSTM |= {"rounds": 3, "episode": "match", "round_rewards": True, "unroll": 100}
METHODS = {name: TINY | {"algo": name} for name in ALGORITHMS} | {
    **{name: LSTM | {"algo": name} for name in ("eccles", "fcp", "liam")},
    **{name: TINY | {"network": name} for name in ("mlp", "portable", "reader")},
    **{name: TINY_PAIR | {"network": name} for name in ("talker", "listener", "silent")},
    "counts": TINY_PAIR | {"network": "elfer_env.baselines.counts:TalkerWithCounts", "rounds": 3},
    "memory": LSTM | {"network": "elfer_env.baselines.calls:TalkerWithMemory", "unroll": 8},
    "critic": TINY | {"critic": "state", "league": {"snapshots": 0.5}, "keep": 2},
    "escher": TINY | {"algo": "escher", "network": "mlp"},
}


class Own(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.net = nn.Linear(inputs, actions + 1)

    def forward(self, observations):
        out = self.net(observations.float())
        return out[:, :-1], out[:, -1]


def plays(run, rules):
    return evaluate(load_agent(f"trusted:{run}"), rules=rules, games=12).games == 12


@pytest.mark.parametrize("name", NAMES)
def test_each_recipe_trains(name, tmp_path):
    cases = {run.split("/")[0]: config for run, config in expand(name).items()}
    for case, config in cases.items():
        settings = config.to_dict() | SMALL | {"device": "cuda", "out": tmp_path / case}
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run = train(**{key: each for key, each in settings.items() if key != "population_steps"})
        assert torch.cuda.max_memory_allocated() > before
        assert plays(run, config.rule_sets()[0])


@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")], ids="-".join)
@pytest.mark.parametrize("name", METHODS)
def test_a_run_resumes_on_the_other_device(name, devices, tmp_path):
    settings, (first, second) = METHODS[name], devices
    with pytest.raises(KeyboardInterrupt):
        train(**settings, device=first, checkpoint_seconds=0, progress=stop_at(0.5), out=tmp_path)
    run = train(resume=True, device=second, out=tmp_path)
    assert json.loads((run / "run.json").read_text())["finished"]
    assert plays(run, Rules(settings["players"], settings.get("variant", "classic")))


def test_a_network_of_ones_own_plays_on_either_device(tmp_path):
    agent = load_agent(f"trusted:{train(**TINY, network=Own, device='cuda', out=tmp_path)}")
    assert {each.device.type for each in agent.network.parameters()} == {"cpu"}
    on_cpu = evaluate(agent, players=2, games=200).win_rate
    agent.network.cuda()
    assert evaluate(agent, players=2, games=200).win_rate == pytest.approx(on_cpu, abs=0.02)


def test_it_learns(tmp_path):
    run = train(players=2, steps=1_000_000, device="cuda", out=tmp_path)
    assert evaluate(run, "blocker", players=2, games=2000).win_rate > 0.55
