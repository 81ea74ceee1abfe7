"""Each refusal names its cause."""

import gymnasium
import numpy as np
import pytest
from open_spiel.python.policy import UniformRandomPolicy
from pyspiel import load_game as load_any_game
from sb3_contrib import MaskablePPO
from torch import nn

from elfer_env import (
    ElferError,
    Game,
    Rules,
    evaluate,
    load_agent,
)
from elfer_env.agents.openspiel import as_policy
from elfer_env.openspiel import load_game
from elfer_env.training import TorchAgent

from helpers import STORED, a_choice, written

MINI, RATEFIX = Rules(variant="mini"), Rules(2, "ratefix")


SEEN = a_choice()[0]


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
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()
