"""Each refusal names its cause."""

import json

import pytest

from elfer_env import (
    ElferError,
    Game,
    Record,
    Rules,
    resample,
)

from helpers import STORED, a_choice, played

MINI, RATEFIX = Rules(variant="mini"), Rules(2, "ratefix")


SEEN = a_choice()[0]


def match_record(**changes):
    record = json.loads((STORED / "record-1.json").read_text())
    return Record.from_json(json.dumps(record | {"match": record["match"] | changes}))


REFUSALS = {
    "needs 20 lots": lambda: Game.from_deal(RATEFIX, *Game(RATEFIX).deal[:3], [0]),
    "first_player or dealer": lambda: Game(first_player=0, dealer=1),
    "^the round is over$": lambda: played(MINI).substitute(0),
    "resampled in mid-round": lambda: resample(SEEN)[0].deal,
    "a guess must be": lambda: Game(RATEFIX).play("many"),
    "more than the match's": lambda: match_record(rounds=1),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ElferError, match=cause):
        REFUSALS[cause]()
