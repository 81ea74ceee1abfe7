import hashlib
import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import Agent, ElferError, Game, Match, Record, Rules, action_name, load_agent
from elfer_env.evaluation import action_values, grade, graded_positions, review
from elfer_env.evaluation.exact import endgame_values
from elfer_env.evaluation.grading.positions import HELD_OUT_FILE, position_in
from elfer_env.text.puzzle_sets import held_out_games

from helpers import ALL_RULES, played, playing, thrown_away, with_other_hidden_cards

SMALL = Rules(3, colours=1, numbers=(5, 17), hand_size=3)


def seen_in(game):
    return game.observe(game.current_player)


def played_by(agents, rules, number=0, game=None):
    game, agents = game or Game(rules, 5, number=number), [load_agent(a, number) for a in agents]
    while not game.is_over:
        game.apply(agents[game.current_player % len(agents)].act(seen_in(game)))
    return game


@settings(max_examples=25)
@given(st.sampled_from(ALL_RULES), st.integers(0, 99), st.integers(0, 60))
def test_values_are_chances_of_the_legal_actions_and_ignore_hidden_cards(rules, seed, moves):
    if (game := played(rules, seed, moves)).is_over:
        return
    result, legal = action_values(seen_in(game), worlds=4, seed=seed), game.legal_actions()
    for column in (result.values, result.errors):
        assert np.flatnonzero(~np.isnan(column)).tolist() == legal
        assert column.shape == (rules.actions,)
    assert ((result.values[legal] >= 0) & (result.values[legal] <= 1 + 1e-9)).all()
    assert ((result.errors[legal] == 0) == result.exact).all()
    twin = with_other_hidden_cards(game, game.current_player, random.Random(seed))
    again = action_values(seen_in(twin)["observation"], worlds=4, seed=seed)
    assert np.array_equal(again.values, result.values, equal_nan=True)


def test_the_errors_are_the_spread_over_seeds_and_shared_worlds_shrink_them():
    position = next(p for p in graded_positions(held_out=True) if 0.4 < p.values[p.best] < 0.6)
    one, other, *_ = position.values
    results = [action_values(seen_in(position.game), 64, s, judge="blocker") for s in range(150)]
    values, errors = np.transpose([(each.values[one], each.errors[one]) for each in results])
    gains, paired = np.transpose([each.gain(one, other) for each in results])
    assert errors.mean() == pytest.approx(values.std(), rel=0.2)
    assert paired.mean() == pytest.approx(gains.std(), rel=0.3)
    assert gains.std() < 2**0.5 * values.std()


def test_an_endgame_has_the_solvers_values():
    for _, game in held_out_games()[:10]:
        result = action_values(seen_in(game))
        assert result.exact
        assert {a: 2 * result.values[a] - 1 for a in game.legal_actions()} == endgame_values(game)


def test_a_guess_wins_as_often_as_its_exact_value_says():
    rules, rng = Rules(3, "ratefix"), np.random.default_rng(0)
    start = played(rules, 1, 3 * (done := rules.hand_size - 3))
    result, judge = action_values(seen_in(start)), load_agent("pretrained-v1", 0)
    stacks, wins = [list(stack[:done]) for stack in start.deal.hands], []
    unseen, best = sorted({*range(80)} - {*start.table}), int(np.nanargmax(result.values))
    for _ in range(1500):
        cards = rng.permutation(unseen).tolist()
        hands = [stack + cards[3 * seat : 3 * seat + 3] for seat, stack in enumerate(stacks)]
        lots = [*start.deal.lots[:done], *rng.integers(60, size=3).tolist()]
        game = Game.from_deal(start.rules, hands, cards[9:], lots=lots)
        for action in (*start.actions, best):
            game.apply(action)
        game = played_by([judge], game.rules, len(wins), game)
        wins.append((0 in game.winners) / len(game.winners))
    assert 0.05 < result.values[best] < 0.95
    assert np.mean(wins) == pytest.approx(result.values[best], abs=0.035)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: Game(Rules(2), 0).observe(1 - Game(Rules(2), 0).current_player), {}, "no move"),
        (lambda: seen_in(played(Rules(2)))["observation"], {}, "no move"),
        (lambda: seen_in(played(Rules(2, "ratefix")))["observation"], {}, "no move"),
        (Game, {}, "game.observe"),
        (lambda: np.zeros(7), {}, "one observation in v0"),
        (lambda: seen_in(Game()), {"worlds": 10**6}, "worlds"),
        (lambda: seen_in(Game(Rules(2, "ratefix"))), {"judge": "counter"}, "always pretrained-v1"),
    ],
)
def test_values_are_refused_with_the_cause(make, options, message):
    with pytest.raises(ElferError, match=message):
        action_values(make(), **options)


def test_the_held_out_set_is_frozen_and_even_from_its_start():
    digest = hashlib.sha256(HELD_OUT_FILE.read_bytes().replace(b"\r", b"")).hexdigest()
    assert digest[:16] == "5db19ddfeb14d64a"
    positions = [*graded_positions(held_out=True)]
    assert len({each.number for each in positions}) == len(positions) >= 2000
    players = np.array([each.game.rules.players for each in positions])
    start, whole = (np.bincount(part)[2:] / len(part) for part in (players[:100], players))
    assert whole.min() > 1 / 4
    assert start == pytest.approx(whole, abs=0.1)  # two standard errors
    positions[0].game.apply(positions[0].best)
    assert next(graded_positions(held_out=True)).game.actions != positions[0].game.actions


def test_the_stored_grades_are_what_the_procedure_gives():
    stored = next(graded_positions(held_out=True))
    again = position_in(2828, stored.number, held_out=True)
    assert again.game.actions == stored.game.actions
    assert again.values == pytest.approx(stored.values, abs=0.02)  # CPUs round differently


def test_fresh_positions_follow_their_seed():
    one, again, other = (next(graded_positions(1, seed)) for seed in (2828, 2828, 1))
    assert (one.game.actions, one.values) == (again.game.actions, again.values)
    assert one.game.deal not in (other.game.deal, next(graded_positions(held_out=True)).game.deal)


class Oracle(Agent):
    def __init__(self, pick):
        positions = graded_positions(60, held_out=True)
        self.moves = {seen_in(each.game)["observation"].tobytes(): pick(each) for each in positions}

    def act(self, observation):
        return self.moves[observation["observation"].tobytes()]


def test_the_best_moves_lose_nothing_and_an_illegal_one_counts_as_the_worst():
    best = grade(Oracle(lambda each: each.best), 60)
    assert best["loss"]["low"] < best["loss"]["mean"] == 0 < best["loss"]["high"]
    worst = grade(Oracle(lambda each: min(each.values, key=each.values.get)), 60)
    illegal = grade(Oracle(lambda each: -5), 60)
    assert illegal["loss"] == worst["loss"]
    assert (illegal["illegal_rate"], worst["illegal_rate"]) == (1, 0)


def test_the_parts_of_a_grade_add_up_and_a_prefix_is_graded_alike(elfer):
    whole = elfer.json("grade", "greedy")
    assert np.mean(whole["losses"]) == pytest.approx(whole["loss"]["mean"], abs=1e-6)
    kinds = {kind: each["mean"] for kind, each in whole["by_mistake"].items()}
    assert sum(kinds.values()) == pytest.approx(whole["loss"]["mean"])
    assert kinds["held too long"] == 0 < kinds["opened the wrong row"] < kinds["laid too much"]
    for parts in (whole["by_phase"], whole["by_players"]):
        assert sum(each["positions"] for each in parts.values()) == whole["positions"]
    assert grade("staller", 50)["losses"] == grade("staller")["losses"][:50]
    two = elfer.json("grade", "staller", "--players", 2)
    assert two["loss"]["mean"] == pytest.approx(grade("staller")["by_players"]["2"]["mean"])
    assert "(sees every hand)" in elfer("grade", "clairvoyant:2", "--count", 3)
    assert "count" in elfer.fails("grade", "greedy", "--count", 10**6)
    assert "cannot play classic" in elfer.fails("grade", "counter")


def test_better_players_lose_less():
    names = ("pretrained-v1", "pretrained-medium", "blocker", "random")
    losses = [grade(name)["loss"] for name in names]
    assert all(one["high"] < other["low"] for one, other in itertools.pairwise(losses))


def test_a_review_names_the_move_that_threw_the_game_away(elfer):
    game, start = thrown_away(0), held_out_games()[0][1]
    Record(game, ("Ann\x1b[2J", "[bold]Bo")).save("game.json")
    seat = elfer.json("review", "game.json", "--worlds", 2)["seats"][start.current_player]
    (move,) = (each for each in seat["decisions"] if each["move"] == len(start.actions) + 1)
    winning = [action_name(a) for a, value in endgame_values(start).items() if value > 0]
    assert (move["loss"], move["error"], move["exact"]) == (1, 0, True)
    assert (move["best"] in winning, move["mistake"]) == (True, "opened the wrong row")
    text = elfer("review", "game.json", "--worlds", 2)
    assert f"laying {move['played']} wins 0% of the time, and laying {move['best']} wins" in text
    assert ("\x1b" in text, "[bold]Bo" in text) == (False, True)


@pytest.mark.parametrize("rules", [SMALL, Rules(variant="mini"), Rules(4, "ratefix")], ids=str)
def test_the_results_without_luck_add_up_to_one_win(rules):
    for seed in range(3):
        seats = review(game := played(rules, seed), worlds=8)["seats"]
        assert sum(each["without_luck"]["mean"] for each in seats) == pytest.approx(1)
        assert sum(each["luck"] for each in seats) == pytest.approx(0)
        choices = [each for each in [*game.positions()][:-1] if each.forced_action is None]
        assert sum(len(each["decisions"]) for each in seats) == len(choices)
        for move in (move for each in seats for move in each["decisions"]):
            assert not move["mistake"] or move["loss"] > 3 * move["error"]


def test_the_result_without_luck_has_the_same_mean_and_less_spread():
    games = (played_by(["greedy", "pretrained-v1", "pretrained-v1"], SMALL, n) for n in range(150))
    seats = [review(game, worlds=8, seed=n)["seats"][0] for n, game in enumerate(games)]
    results, skills = np.transpose([(s["result"], s["without_luck"]["mean"]) for s in seats])
    assert skills.mean() == pytest.approx(results.mean(), abs=0.1)
    assert skills.mean() < 1 / 3
    assert skills.std() < results.std() / 2


def test_noise_is_not_called_a_mistake():
    seats = review(played_by(["pretrained-v1"], Rules(2)), worlds=4)["seats"]
    assert not any(m["mistake"] for each in seats for m in each["decisions"] if not m["exact"])


def test_a_seats_review_ignores_the_cards_that_it_did_not_see():
    game = played(Rules(3), 2, 12)
    twin = with_other_hidden_cards(game, 0, random.Random(0), swaps=40)
    one, other = (review(each, worlds=2)["seats"][0] for each in (game, twin))
    assert (twin.deal != game.deal, one["result"], one["without_luck"]) == (True, None, None)
    assert one == other
    assert one["decisions"]


def test_a_review_takes_one_round_of_a_match(elfer):
    match = Match(SMALL, 2, 0)
    match.games = [[*playing(Game(SMALL, seed))][-1] for seed in range(2)]
    Record(match.game, (), match).save("match.json")
    first = elfer.json("review", "match.json", "--round", 1, "--worlds", 2)
    assert first["seats"] == review(match.games[0], worlds=2)["seats"]
    assert review(match, worlds=2)["round"] == 2
    assert "round 2 of 2" in elfer("review", "match.json", "--worlds", 2)
    assert "round" in elfer.fails("review", "match.json", "--round", 3)
    assert "cannot be read" in elfer.fails("review", "missing.json")
    assert review(Game(SMALL, 0))["seats"][0]["loss"] == {"mean": 0, "low": 0, "high": 0}


def test_a_review_says_why_there_is_no_result(elfer):
    Record(game := Game(SMALL, 0)).save("game.json")
    assert "unfinished" in elfer("review", "game.json")
    game.forfeit()
    Record(game).save("game.json")
    assert f"Seat {game.forfeited} then lost by an illegal move" in elfer("review", "game.json")
    with pytest.raises(ElferError, match="expected a Record"):
        review({"format": "elfer-record"})
