"""An `Observer` sees what `Game.observe` shows, and takes exactly the moves that can happen."""

import copy
import functools
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import (
    DRAW,
    END_TURN,
    OBSERVATION,
    ElferError,
    Game,
    IllegalActionError,
    Move,
    Observer,
    Rules,
    card_name,
)

from helpers import PARTNERS, ROW_SETUPS, decks, play, played, rigged, same


def watching(game, seat):
    history = game.history_for(seat)
    observer = Observer(game.rules, seat, history.hand, history.first_player)
    for move in history.moves:
        observer.see(move)
    return observer


def follows(rules, seed):
    game, seat = played(rules, seed), seed % rules.players
    history = game.history_for(seat)
    observer = Observer(rules, seat=seat, hand=history.hand, first_player=history.first_player)
    for position, move in itertools.zip_longest(game.positions(), history.moves):
        assert same(observer.observation(), position.observe(seat))
        assert observer.current_player == position.current_player
        assert observer.is_over == position.is_over
        if move:
            observer.see(move)


@pytest.mark.parametrize("rules", [*ROW_SETUPS, PARTNERS], ids=str)
def test_it_equals_the_games_observation(rules):
    follows(rules, rules.players + len(rules.variant))


@settings(max_examples=25)
@given(decks(), st.integers(0, 1000))
def test_on_any_deck(fields, seed):
    follows(Rules(**fields), seed)


@functools.cache
def all_that_a_seat_can_see(rules):
    """For each start and each sequence of moves as seat 0 sees it, the moves that can come next."""
    following = {}

    def walk(game, key):
        following.setdefault(key, set())
        for action in game.legal_actions():
            (after := game.clone()).apply(action)
            following[key].add(move := after.history[-1].seen_by(0))
            walk(after, (*key, move))

    size, cards = rules.hand_size, sorted({*rules.deck} - {*rules.laid_out})
    for order, first in itertools.product(itertools.permutations(cards), range(rules.players)):
        hands = [order[seat * size : (seat + 1) * size] for seat in range(rules.players)]
        if all(list(hand) == sorted(hand) for hand in hands):
            try:
                game = Game.from_deal(rules, hands, order[rules.players * size :], first)
            except ElferError:
                continue
            walk(game, (hands[0], first))
    return following


@pytest.mark.parametrize(
    "rules",
    [
        Rules(2, colours=1, numbers=(9, 13), hand_size=2),
        Rules(3, colours=2, numbers=(11, 12), hand_size=1),
        Rules(2, "number_change", colours=1, numbers=(9, 13), hand_size=1),
    ],
    ids=str,
)
def test_it_takes_exactly_the_moves_that_some_deal_allows(rules):
    following = all_that_a_seat_can_see(rules)
    moves = {*itertools.chain(*following.values())}
    for hand, first, *before in sorted(following, key=repr)[:: len(following) // 60 + 1]:
        observer = Observer(rules, 0, hand, first)
        for move in before:
            observer.see(move)
        taken = set()
        for move in moves:
            try:
                copy.copy(observer).see(move)
                taken.add(move)
            except IllegalActionError:
                pass
        assert taken == following[hand, first, *before]
    for start in itertools.product(itertools.combinations(rules.deck, rules.hand_size), (0, 1)):
        if start not in following:
            with pytest.raises(ElferError, match="cannot begin"):
                Observer(rules, 0, *start)


@pytest.mark.parametrize(
    ("before", "move", "reason"),
    [
        ("", Move(1, "R12"), "turn of player 0"),
        ("", Move(0, "Y11"), "must open with R11"),
        ("R11", Move(1, "R11"), "already on the table"),
        ("R11", Move(1, "Y11"), "player 1 does not hold it"),
        ("R11", Move(1, "R14"), "does not fit"),
        ("R11", Move(1, END_TURN), "must DRAW"),
        ("R11", Move(1, DRAW, kept=(None,)), "takes up to 3 cards"),
        ("R11", Move(1, DRAW, "R14"), "ends early only with one that fits"),
        ("R11", Move(1, DRAW, "Y11"), "Y11 is not in the pile"),
        ("R11", Move(1, "R12", kept=(None,)), "only a draw keeps cards"),
        ("R11 draw R10 end Y11 end", Move(1, "R12"), "earlier move showed"),
    ],
)
def test_an_impossible_move_is_refused_with_its_reason(before, move, reason):
    game = play(rigged(Rules(3), ["R11 Y11", "", "R10"], "R5 R6 R7"), before)
    observer = watching(game, 0)
    state = pickle.dumps(observer)
    with pytest.raises(IllegalActionError, match=reason):
        observer.see(move)
    assert pickle.dumps(observer) == state


def test_a_move_that_is_written_with_names_can_be_printed():
    assert "R10" in str(Move(0, "R10"))
    assert "R13" in str(Move(0, 81, laid="R13"))


def test_it_takes_names_and_ignores_cards_that_the_seat_cannot_see():
    game = play(rigged(Rules(3), ["R11 Y11", "", "R10"], "R5 R6 R7"), "R11 draw R10 end")
    hand = " ".join(map(card_name, game.deal.hands[0]))
    observer = Observer(Rules(3), 0, hand, 0)
    for move in (0, "red 11"), (1, "draw", None, ["R5", "R6", "R7"]), (2, "R10"), (2, "end"):
        observer.see(Move(*move))
    assert same(observer.observation(), game.observe(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Observer(Rules(2, "ratefix"), 0, [], 0), "row games"),
        (lambda: Observer(Rules(variant="mini"), 2, "R7 R8 R9", 0), "seat must be from 0 to 1"),
        (lambda: Observer(Rules(variant="mini"), 0, "R7 R8", 1), "has 2 cards"),
        (lambda: Observer(Rules(variant="mini"), 0, "R7 R8 R8", 1), "R8, more than once"),
        (lambda: Observer(Rules(variant="mini"), 0, "R7 R8 G8", 1), "G8, which is not dealt"),
        (lambda: Observer(Rules(variant="mini"), 0, "R7 R8 R9", 1).see(10), "takes a Move"),
        (lambda: Observer(Rules(variant="mini"), 0, "R7 R8 R9", 1).see(Move(1, 99)), "0 to 81"),
        (lambda: Observer(Rules(variant="mini"), 0, "R7 R8 R9", 1).see(Move(1, "R12")), "an 11"),
        (lambda: watching(played(Rules(2)), 0).see(Move(1, DRAW)), "round is over"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ElferError, match=message):
        call()


def before_a_draw():
    observer = Observer(Rules(2, hand_size=3), seat=1, hand="R7 R12 R14", first_player=0)
    for move in (Move(0, "R11"), Move(1, "R12"), Move(1, "end")):
        observer.see(move)
    return observer


@pytest.mark.parametrize(
    ("kept", "count"),
    [([], 0), ("", 0), ([None], 1), ("G10", 1), ("G10 blue 3", 2), (np.array([0, 1]), 2)],
)
def test_each_kept_card_counts_once(kept, count):
    move = Move(0, DRAW, "R13", kept)
    for told in (move, move.seen_by(1)):
        (observer := before_a_draw()).see(told)
        assert (
            OBSERVATION.split(observer.observation()["observation"])["hand_sizes"][1] == 2 + count
        )


@pytest.mark.parametrize(
    "field",
    [
        *({"kept": each} for each in (None, 0, 2, np.int64(2), False, {"R5": 1}, [True], "two")),
        *({"laid": each} for each in (0, -1, True, "", ["R13"], "R13 R15")),
        *({"action": each} for each in (None, True, 81.0, "81", "draw 2", ["draw"])),
        *({"player": each} for each in (None, False, 0.0, "0", 2, -2)),
    ],
    ids=str,
)
def test_a_field_that_could_be_misread_is_refused(field):
    with pytest.raises(ElferError):
        before_a_draw().see(Move(0, "draw", "R13")._replace(**field))
