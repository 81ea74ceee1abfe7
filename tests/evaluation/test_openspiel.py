import copy
import pickle
import random
from collections import defaultdict

import pyspiel
import pytest

from elfer_env import Agent, ElferError, Rules
from elfer_env.evaluation.exact import cfr_exploitability, exact_exploitability
from elfer_env.openspiel import load_game

from helpers import ROW_TABLES

MINI = Rules(variant="mini")


@pytest.mark.parametrize(
    "rules", [*ROW_TABLES[::4], Rules(2, drop_blue=False, play_on_after_draw=True)], ids=str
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

    chances = dict(deals(pyspiel.load_game("elfer_raus(variant=mini)").new_initial_state(), 1))
    assert list(chances.values()) == pytest.approx([1 / 420] * 420)  # 560, less a quarter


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


@pytest.mark.slow
def test_exact_exploitability_and_cfr_run_on_mini(elfer):
    result = elfer.json("exploit", "blocker", "--variant", "mini")  # which calls `exploit`
    assert (result["exploitability"], result["lower_bound"]) == (pytest.approx(1 / 105), False)
    assert 0 < cfr_exploitability(2) < 0.06  # the uniform policy that it starts from has 0.133


def test_an_agent_that_plays_illegal_moves_has_no_exploitability():
    class Cheat(Agent):
        def act_batch(self, observations, masks):
            return [0] * len(masks)

    with pytest.raises(ElferError, match="Cheat plays illegal moves"):
        exact_exploitability(Cheat())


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
