import numpy as np
import pytest

from elfer_env import ElferError, Game, Rules, evaluate, load_agent
from elfer_env.agents.styles import Guessing, StyleAgent
from elfer_env.evaluation.exact import best_guesses

from helpers import ROW_RULES

RATEFIX = Rules(3, "ratefix")


def test_staller_beats_blocker():
    assert evaluate("staller", "blocker", players=2, games=2000).win_rate > 0.57


def test_staller_plays_every_row_game_legally():
    assert all(
        evaluate("staller", "random", rules, games=12).illegal_rate == 0 for rules in ROW_RULES
    )


def test_spreader_is_hard_to_exploit_and_guesses_as_it_states():
    assert best_guesses("spreader", RATEFIX, games=60).gain < 0.004
    agent, seen = load_agent("spreader", 0), Game(RATEFIX, 0).observe(0)
    batch = [np.repeat(seen[key][None], 4000, axis=0) for key in ("observation", "action_mask")]
    shares = np.bincount(agent.act_batch(*batch), minlength=61) / 4000
    assert shares == pytest.approx(agent.action_probs(*batch)[0], abs=0.015)


@pytest.mark.parametrize("players", [2, 3, 6])
def test_responder_learns_an_opponent_within_a_match(players):
    biased = StyleAgent(Guessing(bias=-4, spread=0.5))
    result = evaluate("responder", biased, Rules(players, "ratefix"), games=120, rounds=3)
    assert len(result.round_win_rates) == 3
    assert result.win_rate > min(result.round_win_rates) > 1 / players + 0.1


def test_they_refuse_an_empty_mask():
    for name, rules in (("staller", Rules()), ("spreader", RATEFIX)):
        seen = Game(rules, 0).observe(0)
        with pytest.raises(ElferError, match="empty mask"):
            load_agent(name).act(seen | {"action_mask": 0 * seen["action_mask"]})
