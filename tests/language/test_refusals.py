"""Each refusal names its cause."""

import pytest

from elfer_env import (
    ElferError,
    Rules,
)
from elfer_env.text import prompt, puzzle_reward

from helpers import a_choice, played

MINI, RATEFIX = Rules(variant="mini"), Rules(2, "ratefix")


SEEN = a_choice()[0]


REFUSALS = {
    "a text or messages": lambda: puzzle_reward([[]], [["R1"]]),
    "know their seat": lambda: prompt(SEEN | {"moves": played(MINI).history}),
    "a prompt takes a dict": lambda: prompt({}),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()
