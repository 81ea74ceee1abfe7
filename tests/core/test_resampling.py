import contextlib
import itertools
import random
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from elfer_env import OBSERVATION, ElferError, Game, Rules, resample

from helpers import ROW_RULES, played, playing, same

MINI = Rules(variant="mini")


@pytest.mark.parametrize("rules", ROW_RULES, ids=str)
def test_resampled_games_agree_with_the_observation_and_can_be_played_out(rules):
    rng = random.Random(1)
    for game in playing(Game(rules, 5)):
        seat = rng.randrange(rules.players)
        (world,) = resample(game.observe(seat), seed=0, seat=seat)
        assert same(world.observe(seat), game.observe(seat))
        assert sorted([*world.table, *world.pile, *sum(world.hands, ())]) == list(rules.deck)
        lacks = OBSERVATION.split(world.observe(0)["observation"])["lacks"]
        assert not any(lacks[other][list(hand)].any() for other, hand in enumerate(world.hands))
        if len(game.actions) % 25 == 0:
            assert list(playing(world))[-1].winners


def test_the_distribution_on_mini_is_that_of_all_deals_that_show_the_same():
    """Each deal is as likely as any other, so count those whose play gives the observation."""
    games = [played(MINI, seed, moves) for seed in range(25) for moves in (0, 1, 2, 3)]
    deals = []
    for order in itertools.permutations(MINI.deck):
        hands = [list(order[:3]), list(order[3:6])]
        if 10 in order[:6] and hands == list(map(sorted, hands)):
            deals.append(Game.from_deal(MINI, hands, order[6:]))
    probs, dealt = [], {deal: deal.hands for deal in deals}
    for game, seat in itertools.product(games, range(2)):
        seen, hand, expected = game.observe(seat), game.deal.hands[seat], Counter()
        for deal in deals:
            if dealt[deal][seat] != hand:
                continue
            trial = deal.clone()
            for action in game.actions:
                if action in trial.legal_actions():
                    trial.apply(action)
            if trial.actions == game.actions and same(trial.observe(seat), seen):
                expected[trial.hands, trial.pile] += 1
        drawn = Counter((g.hands, g.pile) for g in resample(seen, 300, seed=len(probs), seat=seat))
        assert set(drawn) <= set(expected)
        if len(expected) > 1:
            wanted = np.array(list(expected.values())) * 300 / expected.total()
            probs.append(stats.chisquare([drawn[key] for key in expected], wanted).pvalue)
    assert len(probs) > 50
    assert stats.kstest(probs, "uniform").pvalue > 0.01


def test_cards_that_several_seats_lack_are_placed_as_by_rejection():
    rules = Rules(4)
    for game in playing(Game(rules, 8), 8):
        parts = OBSERVATION.split(game.observe(0)["observation"])
        if (parts["lacks"][1:4].sum(axis=1) > 1).sum() > 1 and parts["pile_size"] > 3:
            break
    unseen = np.flatnonzero(parts["deck"] - parts["table"] - parts["hand"])
    holders = np.repeat([1, 2, 3, 5], [*parts["hand_sizes"][1:4], parts["pile_size"]])
    blind = np.random.default_rng(0).permuted(np.tile(holders, (200_000, 1)), axis=1)
    kept = blind[~parts["lacks"][blind, unseen].any(axis=1)]
    assert 1000 < len(kept) < len(blind) / 2
    in_pile = np.mean([np.isin(unseen, g.pile) for g in resample(game.observe(0), 4000, seed=0)], 0)
    assert in_pile == pytest.approx((kept == 5).mean(axis=0), abs=0.05)


def test_damaged_observations_are_refused_or_still_make_a_sound_game():
    rng, seen = np.random.default_rng(0), played(Rules(3), 2, 30).observe(0)["observation"]
    refused = 0
    for _ in range(600):
        damaged = seen.copy()
        damaged[rng.choice([*range(0, 640, 3), *range(1040, 1052)], 1)] = rng.integers(-1, 7)
        try:
            (world,) = resample(damaged, seed=0)
        except ElferError:
            refused += 1
        else:
            assert sorted([*world.table, *world.pile, *sum(world.hands, ())]) == list(range(80))
    assert refused > 200
    with pytest.raises(ElferError, match="not an observation of a row game"):
        resample(Game(Rules(2, "ratefix")).observe(0))


@pytest.mark.parametrize("variant", ["classic", "free_start", "junior"])
def test_every_damaged_observation_that_is_accepted_can_be_played_to_its_end(variant):
    rules, accepted = Rules(4, variant), 0
    for moves in (0, 1, 2):
        seen = played(rules, 0, moves).observe(0)["observation"]
        for place in [*range(80, 240), 1048]:  # the table, what fits, and has_laid
            damaged = seen.copy()
            damaged[place] ^= 1
            with contextlib.suppress(ElferError):
                (world,) = resample(damaged, seed=0)
                assert len([*itertools.islice(playing(world), rules.most_moves)]) < rules.most_moves
                accepted += 1
    assert accepted
