"""Each refusal names its cause."""

import pytest
from torch import nn

from elfer_env import (
    ElferError,
    Rules,
)
from elfer_env.training import exploit, load_config, sweep, train

from helpers import TINY, toml, written

SHORT = TINY | {"steps": 64}


class Remembering(nn.GRUCell):
    def __init__(self, inputs, actions):
        super().__init__(inputs, actions)

    def forward(self, observations, memory):
        return (memory := super().forward(observations, memory)), memory[:, 0], memory


REFUSALS = {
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


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()
