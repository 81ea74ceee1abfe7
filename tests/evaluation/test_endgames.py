import copy
import random

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from elfer_env import END_TURN, ElferError, Game, Rules, load_agent
from elfer_env.solver.endgame import endgame_values

import reference
from helpers import cards, decks, play, playing


def slow_winner(game, known):
    key = frozenset(game.table), game.player, game.has_laid, game.first_card
    if game.winner is None and key not in known:
        winners = (slow_winner(after(game, action), known) for action in game.legal())
        known[key] = game.player if game.player in winners else 1 - game.player
    return known[key] if game.winner is None else game.winner


def after(game, action):
    twin = copy.copy(game)
    for name in ("table", "laid_by", "waiting"):
        setattr(twin, name, copy.copy(getattr(game, name)))
    twin.hands, twin.lacks = [*map(set, game.hands)], [set(), set()]
    twin.apply(action)
    return twin


@given(decks(players=2, most_cards=14), st.integers(0, 2**32))
def test_values_are_those_of_a_search_with_the_reference(deck, seed):
    rules, rng, known = Rules(**deck), random.Random(seed), {}
    game, table = Game(rules, seed), {*map(reference.card, rules.deck)}
    slow = reference.RowGame(rules.variant, rules.play_on_after_draw, *game.deal[:3], table)
    while not game.is_over:
        if not game.pile:
            winners = {action: slow_winner(after(slow, action), known) for action in slow.legal()}
            values = {action: 1 if seat == slow.player else -1 for action, seat in winners.items()}
            assert endgame_values(game) == values
            assert endgame_values(game.observe(game.current_player)) == values
        game.apply(action := rng.choice(slow.legal()))
        slow.apply(action)
    assume(known)


def test_only_holding_back_wins():
    rules = Rules(2, colours=1, numbers=(8, 15), hand_size=4)
    game = play(Game.from_deal(rules, ["R11 R10 R14 R15", "R12 R13 R9 R8"], ""), "R11 R12")
    assert endgame_values(game) == {cards("R13")[0]: -1, END_TURN: 1}


def test_at_full_size_a_won_endgame_is_won_against_any_defence():
    opponent, won = load_agent("pretrained"), 0
    for seed in range(30):
        game = next(
            each for each in playing(Game(Rules(2), seed), seed) if not each.pile or each.is_over
        )
        seat = game.current_player
        if game.is_over or max(endgame_values(game).values()) < 0:
            continue
        while not game.is_over:
            values, is_own = endgame_values(game), game.current_player == seat
            game.apply(
                max(values, key=values.get) if is_own else opponent.act(game.observe(1 - seat))
            )
        assert game.winner == seat
        won += 1
    assert won > 5


@pytest.mark.parametrize(
    ("rules", "reason"),
    [(Rules(2), "has 20 left"), (Rules(3), "two players"), (Rules(2, "ratefix"), "row games")],
)
def test_a_position_with_hidden_cards_is_refused(rules, reason):
    with pytest.raises(ElferError, match=reason):
        endgame_values(Game(rules, 0))


def test_an_endgame_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("elfer_env.solver.endgame._MEMO_SIZES", (16, 64))
    with pytest.raises(ElferError, match="past the limit"):
        endgame_values(Game(Rules(2, hand_size=30), 0))
