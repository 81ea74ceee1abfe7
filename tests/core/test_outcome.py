"""Who won, and what that is worth, for seats alone and for sides."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import elfer_env
from elfer_env import Match, Rules, evaluate
from elfer_env.core.outcome import even_share, win_reward, win_share, win_shares

from helpers import ALL_RULES, PARTNERS, played, playing


@given(st.lists(st.integers(0, 3), min_size=2, max_size=6))
def test_the_lowest_penalties_share_the_win_and_the_rewards_add_up_to_zero(penalties):
    shares = win_shares(rules := Rules(len(penalties)), penalties)
    assert (shares > 0).tolist() == [each == min(penalties) for each in penalties]
    assert shares.sum() == pytest.approx(1)
    assert win_reward(shares, rules.players).sum() == pytest.approx(0)
    assert win_share(win_reward(shares, rules.players), rules.players) == pytest.approx(shares)


def test_every_other_game_has_one_seat_to_a_side():
    for rules in (each for each in ALL_RULES if each.variant != "partners"):
        assert rules.sides == tuple((seat,) for seat in range(rules.players))
        assert win_reward(even_share(rules), len(rules.sides)) == pytest.approx(0)


def test_a_side_wins_and_loses_together():
    assert (PARTNERS.sides, even_share(PARTNERS)) == (((0, 2), (1, 3)), 0.5)
    for seed in range(20):
        game = played(PARTNERS, seed)
        own = [sum(card % 20 + 1 for card in hand) for hand in game.hands]
        first, second = own[0] + own[2], own[1] + own[3]
        assert game.penalties == (first, second) * 2
        assert game.rewards() == (np.sign(second - first), np.sign(first - second)) * 2
    (game := played(PARTNERS, moves=3)).forfeit()
    assert game.winners == PARTNERS.sides[1 - game.forfeited % 2]


def test_an_evaluation_gives_an_agent_its_whole_side():
    assert evaluate("blocker", "blocker", PARTNERS, games=200).win_rate == 0.5
    names = "blocker", "staller"
    one, other = (evaluate(*each, PARTNERS, games=400) for each in (names, names[::-1]))
    assert one.win_rate == pytest.approx(1 - other.win_rate)


@pytest.mark.parametrize("forfeits", [False, True])
def test_a_match_is_scored_as_in_the_envs(forfeits):
    match, env = Match(Rules(3), 3, 5), elfer_env.env(players=3, rounds=3, illegal="forfeit")
    env.reset(seed=5)
    while not match.is_over:
        game = match.next_round() if match.game.is_over else match.game
        if forfeits and len(match.games) == 2:
            game.forfeit()
            env.step(-1)
        for action in [*playing(game)][-1].actions:
            env.step(action)
    assert all(env.terminations.values())
    assert match.totals == tuple(env.infos["player_0"]["totals"])
    assert match.winners == tuple(np.flatnonzero([each > 0 for each in env.rewards.values()]))
