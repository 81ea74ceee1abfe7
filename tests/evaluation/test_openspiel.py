import copy
import pickle
import random
from collections import Counter, defaultdict

import numpy as np
import pyspiel
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from open_spiel.python.algorithms.exploitability import exploitability
from open_spiel.python.observation import INFO_STATE_OBS_TYPE, make_observation
from open_spiel.python.policy import TabularPolicy
from scipy import stats

from elfer_env import (
    Agent,
    ElferError,
    Game,
    Mixture,
    RecurrentAgent,
    Rules,
    evaluate,
)
from elfer_env.agents.openspiel import as_policy
from elfer_env.evaluation.exact import LADDER, cfr_exploitability, exact_exploitability
from elfer_env.openspiel import load_game, state_of
from elfer_env.training import exploit

from helpers import ROW_SETUPS, decks, play

MINI = Rules(variant="mini")
TINY = [
    Rules(2, colours=1, numbers=(8, 14), hand_size=2),
    Rules(2, "number_change", colours=1, numbers=(9, 14), hand_size=2),
    Rules(2, "junior", play_on_after_draw=True, colours=1, numbers=(8, 14), hand_size=2),
]


@pytest.mark.parametrize(
    "rules", [*ROW_SETUPS[::4], Rules(2, drop_blue=False, play_on_after_draw=True)], ids=str
)
def test_random_sim(rules):
    game = load_game(rules)
    assert game.rules == rules
    pyspiel.random_sim_test(game, num_sims=1, serialize=rules == MINI, verbose=False)


def test_chance_deals_every_hand_with_an_eleven_equally_often():
    def deals(state, chance):
        if state.round:
            yield state.round.hands, chance
        else:
            for outcome, share in state.chance_outcomes():
                yield from deals(state.child(outcome), chance * share)

    probs = dict(deals(pyspiel.load_game("elfer_raus(variant=mini)").new_initial_state(), 1))
    assert list(probs.values()) == pytest.approx([1 / 420] * 420)  # 560, less a quarter


def test_information_states_have_perfect_recall_and_no_more():
    rng, game = random.Random(0), load_game(MINI)
    pasts, worlds = defaultdict(set), defaultdict(set)
    for _ in range(400):
        state, own = game.new_initial_state(), ((), ())
        while not state.is_terminal():
            action, player = rng.choice(state.legal_actions()), state.current_player()
            if player >= 0:
                key = state.information_state_string()
                pasts[key].add((own[player], tuple(state.observation_tensor())))
                worlds[key].add(state.round.hands)
                own = tuple(
                    (*past, (key, action)) if s == player else past for s, past in enumerate(own)
                )
            state.apply_action(action)
    assert max(map(len, pasts.values())) == 1
    assert max(map(len, worlds.values())) > 1


def states(game, seed):
    rng, state = random.Random(seed), game.new_initial_state()
    while not state.is_terminal():
        if not state.is_chance_node():
            yield state
        state = state.child(rng.choice(state.legal_actions()))


@pytest.mark.parametrize(
    "rules", [MINI, *TINY, Rules(3, colours=1, numbers=(7, 15), hand_size=2)], ids=str
)
def test_tensors_tell_apart_exactly_what_their_strings_do(rules):
    game, recalled, observed = load_game(rules), set(), set()
    for state in (state for seed in range(120) for state in states(game, seed)):
        for seat in range(rules.players):
            recalled.add(
                (state.information_state_string(seat), (*state.information_state_tensor(seat),))
            )
            observed.add((state.observation_string(seat), (seat, *state.observation_tensor(seat))))
    for pairs in (recalled, observed):
        assert len(pairs) == len(dict(pairs)) == len({tensor for _, tensor in pairs}) > 300


def test_the_methods_in_python_answer_as_openspiels_own_do():
    game = load_game(Rules(3, "junior", colours=2, hand_size=3))
    for state in [game.new_initial_state(), *states(game, 0), *states(game, 1)]:
        for name in ("observation_tensor", "information_state_tensor", "legal_actions"):
            for seat in range(3):
                ours = getattr(state, name)(seat)
                assert ours == getattr(pyspiel.State, name)(state, seat)
                ours.clear()  # the caller's own list
        assert len(state.information_state_tensor(0)) == game.information_state_tensor_size()


def test_the_strings_and_the_tensors_parts():
    state = state_of(play(Game.from_deal(MINI, ["R8 R11 R12", "R7 R9 R14"], "R13 R10"), "R11 draw"))
    assert state.information_state_string() == (
        "player 0; R8 R11 R12; 0 starts; 0 lays R11; 1 draws 2 cards, lays R10"
    )
    assert state.observation_string().splitlines() == [
        "player 0 holds R8 R12",
        "to move: player 0",
        "fits: R9+1 R12+2; pile: 0",
        "player 0 has 2; laid R11; lacks none",
        "player 1 has 4; laid R10*+1; lacks R12",
    ]
    observer = make_observation(state.get_game(), INFO_STATE_OBS_TYPE)
    observer.set_from(state, 1)
    assert observer.dict["drawn_at"].tolist() == [0, 0, 0, 1, 0, 0, 0.5, 0]
    assert (observer.dict["laid_at"] * 8).tolist() == [0, 0, 0, 2, 1, 0, 0, 0]
    assert observer.dict["laid_by"].argmax(axis=1).tolist() == [3, 4]


def test_what_does_not_belong_to_the_game_is_refused():
    game = load_game(MINI)
    with pytest.raises(ElferError, match="the round is of classic"):
        state_of(Game(TINY[0]), game)
    with pytest.raises(ElferError, match="chance node"):
        as_policy("blocker", game).action_probabilities(game.new_initial_state())
    with pytest.raises(ElferError, match="not during the deal"):
        game.new_initial_state().resample_from_infostate(0, random.random)
    with pytest.raises(ElferError, match="must be a Rules"):
        load_game("mini")


def test_a_deck_is_given_as_parameters():
    game = pyspiel.load_game("elfer_raus(players=2,colours=1,lowest=6,highest=16,hand_size=4)")
    assert game.rules == pyspiel.load_game(str(load_game(game.rules))).rules == LADDER["large"]
    assert pyspiel.load_game("elfer_raus(variant=mini,highest=15)").rules.numbers == (7, 15)


@settings(max_examples=40)
@given(decks(), st.integers(0, 2**32))
def test_a_resampled_state_is_the_same_to_its_player_and_depends_on_nothing_else(deck, seed):
    rng, game = random.Random(seed), load_game(Rules(**deck))
    state, seat = rng.choice([*states(game, seed)]), rng.randrange(deck["players"])
    twin = state.resample_from_infostate(seat, lambda: 0.25)
    assert twin.information_state_string(seat) == state.information_state_string(seat)
    assert twin.information_state_tensor(seat) == state.information_state_tensor(seat)
    assert twin.observation_tensor(seat) == state.observation_tensor(seat)
    assert twin.resample_from_infostate(seat, lambda: 0.25).history() == twin.history()


@pytest.mark.parametrize("rules", TINY, ids=str)
def test_resampled_states_are_as_likely_as_chance_makes_them(rules):
    def walk(state, chance):
        if state.is_chance_node():
            for outcome, share in state.chance_outcomes():
                walk(state.child(outcome), chance * share)
        elif not state.is_terminal():
            sets[state.information_state_string(0)][(*state.history(),)] = chance, state
            for action in state.legal_actions():
                walk(state.child(action), chance)

    sets, rng, p_values = defaultdict(dict), random.Random(0), []
    walk(load_game(rules).new_initial_state(), 1)
    for worlds in rng.sample([each for each in sets.values() if len(each) > 1], 12):
        probs, (state, *_) = zip(*worlds.values(), strict=True)
        drawn = Counter(
            (*state.resample_from_infostate(0, rng.random).history(),) for _ in range(100)
        )
        assert set(drawn) <= set(worlds)
        expected = np.array(probs) * 100 / sum(probs)
        p_values.append(stats.chisquare([drawn[key] for key in worlds], expected).pvalue)
    assert stats.combine_pvalues(p_values).pvalue > 0.001


@pytest.mark.parametrize(
    ("rules", "name"), [(MINI, "greedy"), *((each, "random") for each in TINY)], ids=str
)
def test_our_exploitability_is_openspiels(rules, name):
    theirs = exploitability(game := load_game(rules), as_policy(name, game))
    assert exact_exploitability(name, rules=rules) == pytest.approx(theirs, abs=1e-9)


def test_a_memory_that_starts_at_random_makes_no_policy():
    class Sided(RecurrentAgent):
        def initial_memory(self):
            return self.rng.integers(2)

    for agent in (Sided(), Mixture([Sided(), "random"])):
        with pytest.raises(ElferError, match="Sided has an initial_memory that differs"):
            as_policy(agent, load_game(MINI))


def test_a_policy_that_uses_its_whole_information_state_goes_through_exploit_and_evaluate():
    game, rng = load_game(rules := TINY[0]), np.random.default_rng(0)
    table = TabularPolicy(game)
    weights = rng.random(table.legal_actions_mask.shape) ** 4 * table.legal_actions_mask
    table.action_probability_array = weights / weights.sum(axis=1, keepdims=True)
    assert exploit(table, rules)["exploitability"] == pytest.approx(
        exploitability(game, table), abs=1e-9
    )
    back = as_policy(table, game)
    for state in table.states[::20]:
        assert back.action_probabilities(state) == pytest.approx(table.action_probabilities(state))
    blocker = as_policy("blocker", load_game(Rules(3)))
    assert (
        evaluate(blocker, players=3, games=3, rounds=2).wins
        == evaluate("blocker", players=3, games=3, rounds=2).wins
    ).all()
    with pytest.raises(
        ElferError, match="TabularPolicy is a policy for classic, 2 players, 1 colour"
    ):
        evaluate(table, players=2)


def test_our_equilibrium_is_one_for_openspiel():
    game = load_game(MINI)
    assert exploitability(game, as_policy("equilibrium", game)) < 1e-6


@pytest.mark.slow
def test_openspiels_cfr_runs_on_mini():
    assert 0 < cfr_exploitability(2) < 0.06  # the uniform policy that it starts from has 0.133


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_games_and_states_survive_being_copied(duplicate):
    game = duplicate(load_game(Rules(2, drop_blue=False)))
    state = game.new_initial_state()
    while len(state.history()) < 90:
        state.apply_action(state.legal_actions()[0])
    twin = duplicate(state)
    assert game.rules == twin.get_game().rules == Rules(2, drop_blue=False)
    assert twin.information_state_string(0) == state.information_state_string(0)
    assert twin.child(twin.legal_actions()[0]).history()[:-1] == state.history()


def test_chance_refuses_an_outcome_that_it_does_not_offer():
    rng, refused = random.Random(0), set()
    for rules in (MINI, Rules(2, "junior")) * 5:
        state = load_game(rules).new_initial_state()
        while not state.is_terminal():
            if state.is_chance_node():
                before = state.history()
                with pytest.raises(ElferError, match="chance cannot choose"):
                    state.apply_action(min(set(range(80)) - set(state.legal_actions())))
                assert state.history() == before
                refused.add("draw" if state.round else "deal")
            state.apply_action(rng.choice(state.legal_actions()))
    assert refused == {"draw", "deal"}


def test_an_agent_that_states_nothing_is_sampled_for_openspiel():
    class Coin(Agent):
        def act(self, observation):
            return self.rng.choice(observation["action_mask"].nonzero()[0])

    state = load_game(Rules(variant="mini")).new_initial_state()
    while state.is_chance_node() or len(state.legal_actions()) != 2:
        state.apply_action(state.legal_actions()[-1])
    probs = as_policy(Coin(), state.get_game()).action_probabilities(state)
    assert [*probs.values()] == pytest.approx([0.5, 0.5], abs=0.15)
