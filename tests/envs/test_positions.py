"""Saving and loading positions, worlds for many observations, and rollouts."""

import pickle
import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elfer_env import (
    Agent,
    BatchEnv,
    ElferError,
    Game,
    IllegalActionError,
    Mixture,
    Positions,
    RecurrentAgent,
    Rules,
    evaluate,
    load_agent,
    resample,
    resample_batch,
    rollout,
)

from helpers import ALL_RULES, ROOT, ROW_RULES, STORED, decks, played, same

RULES = Rules(3)


def first_legal(step):
    return step.action_mask.argmax(axis=1)


def running(rules=RULES, count=6, steps=25, **options):
    step = (batch := BatchEnv(rules, count, 0, **options)).reset()
    for _ in range(steps):
        step = batch.step(first_legal(step))
    return batch, step


def trace(batch, step, steps=300):
    return [(step := batch.step(first_legal(step)))._asdict() for _ in range(steps)]


def states(positions):
    return [game.state().tolist() for game in positions.to_games()]


@pytest.mark.parametrize("options", [{}, {"encoding": "compact", "skip_forced": True}])
@pytest.mark.parametrize("rules", [RULES, Rules(3, "ratefix"), [Rules(2), Rules(5, "junior")]])
def test_a_batch_goes_on_from_its_saved_positions_as_it_did_before(rules, options):
    batch, step = running(rules, **options)
    saved = pickle.loads(pickle.dumps(batch.positions()))
    before = trace(batch, step)
    for loader in (batch, BatchEnv(rules, 6, 0, **options)):
        again = loader.load(saved)
        assert np.array_equal(again.observation, step.observation)
        assert all(map(same, before, trace(loader, again)))


def test_positions_are_indexed_repeated_and_joined_like_a_list_of_their_games():
    games = [played(rules, 1, 9) for rules in (Rules(2), RULES, Rules(6, "free_start"))]
    positions, plain = Positions.from_games(games), [game.state().tolist() for game in games]
    for rows, expected in [
        ([2, 0, 0, -1], [2, 0, 0, 2]),
        (slice(1, None), [1, 2]),
        (np.array([True, False, True]), [0, 2]),
        (1, [1]),
        ([], []),
    ]:
        assert states(positions[rows]) == [plain[row] for row in expected]
        assert [g.rules for g in positions[rows].to_games()] == [games[r].rules for r in expected]
    assert states(positions.repeat(2)) == [plain[row] for row in (0, 0, 1, 1, 2, 2)]
    assert states(Positions.concatenate([positions[2], positions])) == [plain[2], *plain]
    assert states(positions.repeat([2, 0, 1])) == [plain[row] for row in (0, 0, 2)]
    games[0].apply(games[0].legal_actions()[0])
    assert states(positions) == plain
    assert BatchEnv(RULES, 2).load(positions[[1, 1]]).observation.shape == (2, 1052)
    assert rollout(positions[[]], "random", first_actions=[]).shape == (0, 6)


@pytest.mark.parametrize("count", [1, 6])
def test_after_loaded_worlds_each_slot_goes_on_with_its_own_next_deal(count):
    rules = Rules(2, hand_size=5)
    batch, step = running(rules, count, steps=330)
    worlds = resample_batch(step.observation, seed=0)
    assert {game.rules for game in worlds.to_games()} != {rules}  # they guess the cards dealt
    numbers, step, checked = step.game_number, batch.load(worlds), set()
    while len(checked) < count:
        step = batch.step(first_legal(step))
        for slot in set(np.flatnonzero(step.done)) - checked:
            expected = Game(rules, 0, number=numbers[slot] + count)
            assert np.array_equal(batch.state(slot)[0], expected.state())
            checked.add(slot)


@pytest.mark.parametrize("illegal", ["raise", "forfeit", "substitute"])
@pytest.mark.parametrize("encoding", ["v0", "compact"])
@pytest.mark.parametrize("rules", [RULES, Rules(2, "ratefix")])
def test_without_autoreset_a_finished_game_stands_still_and_pays_once(rules, encoding, illegal):
    batch, step = running(rules, steps=0, autoreset=False, encoding=encoding, illegal=illegal)
    paid = 0
    for _ in range(250):
        step = batch.step(np.where(step.done, -5, first_legal(step)))
        paid += step.rewards
        assert np.array_equal(step.done, step.player == -1)
        assert not step.action_mask[step.done].any()
        assert not (step.forfeited.any() or batch.substituted.any())
    assert step.done.all()
    final = np.array([game.rewards() for game in batch.positions().to_games()], np.float32)
    assert np.array_equal(paid, final)
    assert np.array_equal(batch.load(batch.positions()).rewards, final)
    assert batch.reset().game_number.tolist() == [*range(6, 12)]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda b, p: b.load(p[:2]), "expected 6 positions"),
        (lambda b, p: b.load(p.to_games()), "expected Positions"),
        (lambda b, p: b.load(np.zeros((6, 560), np.uint8)), "expected Positions"),
        (lambda b, p: b.load(running(Rules(4))[0].positions()), "position 0 is of classic, 4"),
        (lambda b, p: b.load(running(Rules(3, "ratefix"))[0].positions()), "is of ratefix"),
        (lambda b, p: b.load(running(Rules(3, colours=3, hand_size=9))[0].positions()), "is of"),
        (lambda b, p: BatchEnv(RULES, 6, rounds=2).load(p), "single round"),
        (lambda b, p: Positions(np.zeros(6)), "come from"),
        (lambda b, p: Positions.from_games([]), "at least one Game"),
        (lambda b, p: Positions.from_games([Game(), None]), "at least one Game"),
        (lambda b, p: Positions.from_games([Game(), Game(Rules(4, "ratefix"))]), "not ratefix"),
        (lambda b, p: p[[[0, 1]]], "one dimension"),
        (lambda b, p: p.repeat(1_000_000), "number of positions"),
        (lambda b, p: rollout([Game()], "blocker"), "expected Positions"),
        (lambda b, p: rollout(p, "counter"), "cannot play classic"),
        (lambda b, p: rollout(p, ["blocker"] * 2), "one agent or 3"),
        (lambda b, p: rollout(p, "blocker", first_actions=[0]), "expected 6 actions"),
        (lambda b, p: rollout(p, "blocker", first_actions=[10**6] * 6), "in position 0"),
        (lambda b, p: resample_batch(np.zeros(1052)), r"observations \[game, size\]"),
        (lambda b, p: resample_batch(np.zeros((1, 174))), "not an observation of a row game"),
        (lambda b, p: resample_batch(np.full((2, 91), 0.5)), "in the encoding v0"),
        (lambda b, p: p.repeat([1, 2]), "one count or 6"),
        (lambda b, p: resample_batch([Game().observe(0), np.ones(1052)]), "observation 1: "),
        (lambda b, p: resample_batch([Game().observe(0), np.ones(5)]), "same length"),
        (lambda b, p: resample_batch([Game().observe(0)] * 2, 10**6), "count must be"),
        (lambda b, p: resample_batch([Game().observe(0)], seat=[0, 1]), "one seat or 1"),
        (lambda b, p: resample_batch([Game().observe(0)], seat=4), "seat must be"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(call, cause):
    batch, _ = running()
    positions = batch.positions()
    with pytest.raises(ElferError, match=cause):
        call(batch, positions)
    assert states(batch.positions()) == states(positions)


def test_a_damaged_pickle_is_refused_and_a_stored_one_opens():
    data = bytearray((STORED / "positions-1.pickle").read_bytes())
    expected = Positions.from_games([played(Rules(2), 0, 20), played(Rules(4, "junior"), 1, 7)])
    assert states(pickle.loads(data)) == states(expected)
    data[-100] ^= 64
    with pytest.raises(ElferError, match="damaged"):
        pickle.loads(data)


@given(st.lists(st.tuples(decks(), st.integers(0, 40)), min_size=1, max_size=3), st.integers(0, 9))
def test_worlds_agree_with_their_observations_in_order(cases, seed):
    games = [played(Rules(**deck), seed, moves) for deck, moves in cases]
    seats = [seed % game.rules.players for game in games]
    seen = [game.observe(seat) for game, seat in zip(games, seats, strict=True)]
    worlds = resample_batch(seen, 3, seed=seed, seat=seats)
    for index, world in enumerate(worlds.to_games()):
        assert same(world.observe(seats[index // 3]), seen[index // 3])
    alone = resample(seen[0], 3, seed=seed, seat=seats[0])
    assert states(worlds[:3]) == states(Positions.from_games(alone))


class Plain(Agent):
    """blocker, but without its compiled way."""

    def __init__(self, name="blocker"):
        self.inner = load_agent(name)

    def act_batch(self, observations, action_masks):
        return self.inner.act_batch(observations, action_masks)


@given(st.sampled_from(ALL_RULES), st.integers(0, 99), st.sampled_from(["win", "points"]))
def test_a_rollout_is_the_game_played_on_move_by_move(rules, seed, reward):
    name = rules.family.baselines[-1]
    games = [played(rules, seed, moves) for moves in (0, 11, 40, 10_000)]
    positions = Positions.from_games(games)
    first, before = [[0, *game.legal_actions()][-1] for game in games], states(positions)
    for game, action in zip(games, first, strict=True):
        while not game.is_over:
            game.apply(action)
            seen = game.observe(game.current_player)
            action = None if game.is_over else load_agent(name).act(seen)
    for agent in (name, Plain(name)):
        rewards = rollout(positions, agent, first_actions=first, reward=reward)
        assert rewards == pytest.approx(np.array([game.rewards(reward) for game in games]))
    assert states(positions) == before


@pytest.mark.parametrize(
    "agent", ["random", Mixture(["random", "greedy"]), ["pretrained", "random", "clairvoyant:1"]]
)
def test_a_seed_fixes_a_rollout_of_any_agent(agent):
    positions = running()[0].positions().repeat(4)
    one, again, other = (rollout(positions, agent, seed=seed) for seed in (0, 0, 1))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)


def test_a_rollout_tells_an_agent_the_moves_from_its_start_and_refuses_illegal_ones():
    told = []

    class Listener(RecurrentAgent):
        wants_moves = True

        def step(self, observation, memory):
            told.append(observation["moves"])
            return 81, memory

    batch, step = running(count=1, skip_forced=True)
    rollout(batch.positions(), Listener(), first_actions=first_legal(step), illegal="substitute")
    assert told[0][0][:2] == (step.player[0], first_legal(step)[0])
    with pytest.raises(IllegalActionError, match=r"Listener .* played an illegal move"):
        rollout(batch.positions(), Listener())


def test_the_example_search_is_short_and_as_strong_as_montecarlo():
    path = ROOT / "agents/rollout_agent.py"
    assert len(path.read_text().splitlines()) < 40
    example = runpy.run_path(str(path))["RolloutAgent"]
    rates = [evaluate(a, players=2, games=400).win_rate for a in (example(0, 32), "montecarlo:32")]
    assert rates[0] == pytest.approx(rates[1], abs=0.07)
    assert rates[0] > 0.53
    for rules in ROW_RULES[::7]:
        assert evaluate(example(0, 2), rules=rules, games=1).games == rules.players


@pytest.mark.parametrize("moves", [1, 2, 4])
def test_a_position_inside_a_trick_shows_no_sealed_guess(moves):
    game, told = played(Rules(3, "ratefix"), 0, moves), []
    (twin,) = (positions := Positions.from_games([game])).to_games()
    for seat in range(3):
        assert twin.history_for(seat).moves == game.history_for(seat).moves[moves // 3 * 3 :]

    class Listener(RecurrentAgent):
        wants_moves = True

        def step(self, observation, memory):
            told.append(observation["moves"])
            return 20, memory

    rollout(positions, Listener())
    assert all([move.player for move in seen] in ([], [0, 1, 2]) for seen in told)
    assert next(filter(None, told))[0].action == game.actions[moves // 3 * 3]


def test_positions_of_another_seed_do_not_turn_a_batchs_deals_back():
    batch, foreign = BatchEnv(RULES, 2, 0), BatchEnv(RULES, 2, 1)
    foreign.reset()
    for first in (2, 4):
        batch.load(foreign.positions())
        assert batch.reset().game_number.tolist() == [first, first + 1]
