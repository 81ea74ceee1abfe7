"""Each refusal names its cause."""

import gymnasium
import numpy as np
import pytest

import elfer_env
from elfer_env import (
    ElferError,
    compact,
)

from helpers import a_choice

SEEN = a_choice()[0]


def finished(env, action):
    env.reset(seed=0)
    for _ in range(100):
        env.step(action)


REFUSALS = {
    "expected a mask of 82": lambda: compact.encode(SEEN["observation"], np.ones(9)),
    "unknown agent 'me'": lambda: elfer_env.env().observe("me"),
    "call reset": lambda: finished(gymnasium.make("elfer/ElferRaus-v0", illegal="substitute"), 0),
    "is over: call reset": lambda: finished(
        elfer_env.parallel_env(players=2), {"player_0": 9, "player_1": 9}
    ),
    "only action left is None": lambda: finished(elfer_env.env(illegal="forfeit"), 0),
    "no reset options": lambda: gymnasium.make_vec("elfer/ElferRaus-v0").reset(options={"a": 1}),
    "seat must be": lambda: gymnasium.make("elfer/ElferRaus-v0").reset(options={"seat": 4}),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()
