"""A run carries the code of a network of one's own."""

import json
import pickle
import subprocess
import sys

import pytest
from torch import nn

from elfer_env import ElferError, evaluate, load_agent
from elfer_env.training import train

from helpers import TINY

SCRIPT = f"""
from torch import nn
from elfer_env import evaluate
from elfer_env.training import train

class Mine(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.net = nn.Linear(inputs, actions + 1)

    def forward(self, observations):
        out = SIGN * self.net(observations.float())
        return out[:, :-1], out[:, -1]

for SIGN in (1, -1):
    run = train(network=Mine, out=f"run{{SIGN}}", **{TINY | {"steps": 64}})
    print(evaluate(f"trusted:{{run}}", players=2, games=40).mean_penalty)
"""


@pytest.mark.slow
def test_a_class_from_a_script_loads_in_another_process_as_each_run_had_it(elfer):
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).split()
    agents = [load_agent(f"trusted:run{sign}") for sign in (1, -1)]
    penalties = [evaluate(agent, players=2, games=40).mean_penalty for agent in agents]
    assert penalties == [*map(float, printed)]
    assert penalties[0] != penalties[1]
    assert "unasked" in elfer.fails("eval", "run1")
    assert "name its folder" in elfer.fails("eval", "trusted:run1/weights.safetensors")


NET = """
    import helper
    from torch import nn

    class Net(nn.Linear):
        def __init__(self, inputs, actions):
            super().__init__(inputs, actions)
        def forward(self, observations):
            return helper.split(super().forward(observations))
"""


@pytest.fixture
def run(module, tmp_path):
    module("helper", "def split(out): return out, out[:, 0]")
    module("net", NET)
    return train(network="net:Net", encoding="compact", out="run", **TINY | {"steps": 64})


def test_a_class_from_a_module_loads_without_the_module(run, module):
    before = evaluate(f"trusted:{run}", players=2, games=20)
    for name in ("net", "helper"):
        module(name, "raise ImportError('not on this machine')")
    assert evaluate(f"trusted:{run}", players=2, games=20) == before


def test_another_python_imports_the_class_and_leaves_the_bytecode_alone(run):
    before, path = evaluate(f"trusted:{run}", players=2, games=20), run / "network.pickle"
    path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()) | {"python": "3.0", "make": b""}))
    assert evaluate(f"trusted:{run}", players=2, games=20) == before


def test_what_make_network_builds_loads_too(tmp_path):
    class Halves(nn.Linear):
        def forward(self, observations):
            return super().forward(observations.float()).split([82, 1], dim=1)

    run = train(make_network=lambda: Halves(1052, 83), out=tmp_path, **TINY | {"steps": 64})
    assert type(load_agent(f"trusted:{run}").network).__name__ == "Halves"
    with pytest.raises(ElferError, match="name it trusted:"):
        load_agent(run)


def test_code_that_cannot_be_stored_still_trains(module, caplog):
    module(
        "helper",
        "import threading\nLOCK = threading.Lock()\ndef split(o): return LOCK and o, o[:, 0]",
    )
    module("net", NET)
    run = train(network="net:Net", encoding="compact", out="run", **TINY | {"steps": 64})
    assert "cannot be stored" in caplog.text
    assert json.loads((run / "run.json").read_text())["finished"]
    assert evaluate(f"trusted:{run}", players=2, games=2).games == 2
