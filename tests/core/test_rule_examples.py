"""A worked example for each line of the rules."""

import pytest

from elfer_env import (
    DRAW,
    END_TURN,
    OBSERVATION,
    ElferError,
    Game,
    Match,
    Rules,
    card_name,
    parse_card,
)

from helpers import ROW_SETUPS, cards, play, played, playing, rigged

every_count = pytest.mark.parametrize("players", range(2, 7))


def fitting(game):
    plane = OBSERVATION.split(game.observe(0)["observation"])["fits"]
    return plane.nonzero()[0].tolist()


def test_card_ids_and_actions():
    assert cards("R11 Y3 G20 B1 B20") == [10, 22, 59, 60, 79]
    assert [parse_card(card_name(card)) for card in range(80)] == list(range(80))
    assert (END_TURN, DRAW) == (80, 81)


@pytest.mark.parametrize("variant", ["classic", "number_change", "free_start"])
@pytest.mark.parametrize(("players", "size"), [(2, 20), (3, 20), (4, 15), (5, 12), (6, 10)])
def test_hand_sizes_and_pile(variant, players, size):
    game = Game(Rules(players, variant), 1)
    assert [len(hand) for hand in game.hands] == [size] * players
    assert len(game.pile) == 20


def test_two_players_leave_blue_out_unless_they_keep_it():
    assert max(max(Game(Rules(2), 0).pile), *map(max, Game(Rules(2), 0).hands)) == 59
    assert len(Game(Rules(2, drop_blue=False), 0).pile) == 40


@every_count
@pytest.mark.parametrize(
    ("first", "second", "opening"),
    [("Y11 G11", "R11", "R11"), ("G11", "Y11", "Y11"), ("", "G11", "G11")],
)
def test_the_highest_ranking_eleven_opens_alone_and_ends_the_turn(players, first, second, opening):
    game = rigged(Rules(players), [first, f"{second} {opening[0]}12"])
    assert (game.current_player, game.legal_actions()) == (1, cards(opening))
    assert play(game, opening).current_player == 2 % players


def test_the_opener_may_not_choose_among_its_elevens_and_blue_opens_last():
    assert rigged(Rules(4), ["B11 Y11"]).legal_actions() == cards("Y11")
    assert rigged(Rules(4), ["", "", "B11"]).current_player == 2


def test_a_deal_without_an_eleven_is_dealt_again():
    with pytest.raises(ElferError, match="no hand holds an 11"):
        rigged(Rules(4), [])
    # One shuffle in four leaves the only 11 of mini in the pile.
    assert all(10 not in Game(Rules(variant="mini"), seed).pile for seed in range(100))


@every_count
def test_elevens_and_neighbours_of_the_same_colour_fit(players):
    game = play(rigged(Rules(players), ["R11", "R10 R12 R13 Y11 Y12 G10"]), "R11")
    assert game.legal_actions() == cards("R10 R12 Y11")
    assert play(game, "R12 Y11").legal_actions() == [*cards("R10 R13 Y12"), END_TURN]


def test_rows_end_at_1_and_20_and_do_not_wrap_into_the_next_colour():
    yellow = " ".join(f"Y{n}" for n in (*range(11, 21), *range(10, 1, -1)))
    game = play(rigged(Rules(2), ["R11 R20 G1", yellow + " Y1"]), f"R11 {yellow}")
    assert fitting(game) == cards("R10 R12 Y1 G11")
    assert fitting(play(game, "Y1")) == cards("R10 R12 G11")


@every_count
def test_whoever_can_lay_must_even_an_eleven_and_may_then_hold_back(players):
    game = play(rigged(Rules(players), ["R11", "G11 G12"]), "R11")
    assert game.legal_actions() == cards("G11")
    assert play(game, "G11 end").current_player == 2 % players
    assert parse_card("G12") in game.hands[1]


@every_count
def test_ending_the_turn_is_an_action_even_when_nothing_more_fits(players):
    game = play(rigged(Rules(players), ["R11", "R12"]), "R11 R12")
    assert (game.current_player, game.legal_actions()) == (1, [END_TURN])


@every_count
@pytest.mark.parametrize(
    ("pile", "kept", "laid"),
    [
        ("R12", "", "R12"),
        ("Y9 R10 R12", "Y9", "R10"),
        ("Y9 G9 Y11", "Y9 G9", "Y11"),
        ("Y9 G9 R13 R12", "Y9 G9 R13", ""),
    ],
)
def test_a_draw_takes_up_to_three_and_lays_the_first_that_fits(players, pile, kept, laid):
    game = play(rigged(Rules(players), ["R11"], pile), "R11")
    before = set(game.hands[1])
    assert game.legal_actions() == [DRAW]
    game.apply(DRAW)
    assert set(game.hands[1]) - before == set(cards(kept))
    assert set(game.table) == set(cards(f"R11 {laid}"))
    assert len(game.pile) == 20 - len(cards(f"{kept} {laid}"))
    assert game.current_player == 2 % players


@every_count
def test_play_on_after_draw(players):
    rules = Rules(players, play_on_after_draw=True)
    game = play(rigged(rules, ["R11"], "R13 R12"), "R11 draw")
    assert (game.current_player, game.legal_actions()) == (1, [*cards("R13"), END_TURN])
    assert play(rigged(rules, ["R11"], "R13 Y9 G9"), "R11 draw").current_player == 2 % players


def test_a_short_pile_gives_fewer_cards():
    game = Game.from_deal(Rules(variant="mini"), ["R11 R10 R12", "R7 R8 R14"], "R9 R13")
    play(game, "R11 draw")
    assert (len(game.hands[1]), game.pile, game.current_player) == (5, (), 0)


@pytest.mark.parametrize("rules", [*ROW_SETUPS[:15], Rules(6, "junior")], ids=str)
def test_with_an_empty_pile_and_nothing_that_fits_the_only_action_is_a_pass(rules):
    for seed in range(200):
        for game in playing(Game(rules, seed), seed):
            is_fresh = game.actions[-1:] == (END_TURN,)
            if (
                is_fresh
                and not game.pile
                and not {*game.hands[game.current_player]} & {*fitting(game)}
            ):
                assert game.legal_actions() == [END_TURN]
                return
    pytest.fail("nobody ever had to pass")


def test_the_empty_hand_wins_at_once_and_the_others_count_their_numbers():
    game = Game.from_deal(Rules(variant="mini"), ["R11 R7 R14", "R10 R9 R12"], "R8 R13")
    play(game, "R11 R10 R9 R12")
    assert (game.is_over, game.winner, game.penalties) == (True, 1, (21, 0))
    assert game.legal_actions() == []
    assert game.rewards("points") == (-0.21, 0)


@every_count
def test_win_rewards(players):
    game = played(Rules(players))
    expected = [1 if seat == game.winner else -1 / (players - 1) for seat in range(players)]
    assert list(game.rewards()) == pytest.approx(expected)
    assert played(Rules(players), moves=5).rewards() == (0,) * players


@every_count
@pytest.mark.parametrize("variant", ["classic", "number_change", "junior", "ratefix"])
def test_a_match_adds_up_penalties_and_moves_the_dealer_on(players, variant):
    match = Match(Rules(players, variant), rounds=3, seed=4, dealer=0)
    while not match.is_over:
        list(playing(match.next_round() if match.game.is_over else match.game))
    totals = [sum(each) for each in zip(*(game.penalties for game in match.games), strict=True)]
    assert list(match.totals) == totals
    assert {totals[seat] for seat in match.winners} == {min(totals)}
    if variant in ("number_change", "junior"):
        assert [game.deal.first_player for game in match.games] == [s % players for s in (1, 2, 3)]


@every_count
def test_number_change_starts_rows_with_10_11_or_12_then_needs_neighbours(players):
    game = rigged(Rules(players, "number_change"), ["R10 R9", "R12 Y12 Y10 G11"], first_player=0)
    assert game.legal_actions() == cards("R10")
    assert play(game, "R10").current_player == 1
    assert game.legal_actions() == cards("Y10 Y12 G11")
    assert play(game, "Y12").legal_actions() == [*cards("G11"), END_TURN]


@every_count
def test_number_change_starter_draws_and_a_drawn_first_card_ends_the_turn(players):
    rules = Rules(players, "number_change", play_on_after_draw=True)
    game = rigged(rules, [], "R9 Y9 G9 R13 R12", first_player=1)
    assert (play(game, "draw").table, game.current_player) == ((), 2 % players)
    assert (play(game, "draw").table, game.current_player) == ((11,), 3 % players)


@every_count
@pytest.mark.parametrize("variant", ["number_change", "free_start", "junior"])
def test_the_starter_is_given_right_of_the_dealer_or_drawn_by_lot(players, variant):
    rules = Rules(players, variant)
    assert Game(rules, 0, dealer=players - 1).current_player == 0
    assert Game(rules, 0, first_player=1).current_player == 1
    assert Game(rules, 0, first_player=1).hands == Game(rules, 0).hands
    assert {Game(rules, seed).current_player for seed in range(60)} == set(range(players))


@every_count
def test_free_start_lets_any_card_open_and_its_number_start_the_other_rows(players):
    game = rigged(Rules(players, "free_start"), ["Y13 Y14", "R13 R11 G11 Y12"], first_player=0)
    assert game.legal_actions() == list(game.hands[0])
    assert play(game, "Y13").current_player == 1
    assert game.legal_actions() == cards("R13 Y12")


@every_count
def test_junior_lays_out_1s_and_11s_and_rows_grow_from_both_ends(players):
    game = rigged(Rules(players, "junior"), ["R2 R3 B10 Y5 Y6"], first_player=0)
    assert game.table == tuple(cards("R1 R11 Y1 Y11 G1 G11 B1 B11"))
    assert ([*map(len, game.hands)], len(game.pile)) == ([5] * players, 36 - 5 * players)
    assert play(game, "R2 B10").legal_actions() == [*cards("R3"), END_TURN]


@every_count
@pytest.mark.parametrize(("top", "hand", "table"), [("R2", 5, 9), ("R3", 6, 8)])
def test_junior_draws_one_card(players, top, hand, table):
    game = play(rigged(Rules(players, "junior"), [], top, first_player=0), "draw")
    assert (len(game.hands[0]), len(game.table), game.current_player) == (hand, table, 1)


def test_in_mini_holding_back_can_be_the_only_way_to_win():
    def wins(game, seat):
        if game.is_over:
            return game.winner == seat
        outcomes = (wins(after(game, action), seat) for action in game.legal_actions())
        return any(outcomes) if game.current_player == seat else all(outcomes)

    def after(game, action):
        game = game.clone()
        game.apply(action)
        return game

    assert any(
        [a for a in game.legal_actions() if wins(after(game, a), game.current_player)] == [END_TURN]
        for seed in range(2000)
        for game in playing(Game(Rules(variant="mini"), seed), seed)
        if not game.pile and len(game.legal_actions()) > 1
    )


@pytest.mark.parametrize(("players", "size"), [(2, 20), (3, 13), (4, 10), (5, 8), (6, 7)])
def test_ratefix_deal_guesses_and_closest_guess(players, size):
    game = Game(Rules(players, "ratefix"), 0)
    assert [len(stack) for stack in game.hands] == [size] * players
    assert game.legal_actions() == list(range(players, 20 * players + 1))
    tops = tuple(stack[0] for stack in game.hands)
    total = sum(card % 20 + 1 for card in tops)
    for seat in range(players):
        game.apply(total if seat == 1 else total + 1)
    assert game.history[-1][2:] == (tops, 1)
    assert game.table == tuple(sorted(tops))


def test_ratefix_lots_break_ties_and_a_tie_shares_the_win():
    rules = Rules(4, "ratefix")
    hands, pile, _, _ = Game(rules, 0).deal
    game = play(Game.from_deal(rules, hands, pile, lots=[0, 1] * 5), "40 " * 40)
    assert (game.winners, game.winner) == ((0, 1), None)
    assert game.rewards() == pytest.approx((1 / 3, 1 / 3, -1 / 3, -1 / 3))
    assert game.rewards("points") == (0.5, 0.5, 0, 0)
    assert {play(Game(rules, seed), "40 " * 4).history[-1].taker for seed in range(40)} == {
        0,
        1,
        2,
        3,
    }
