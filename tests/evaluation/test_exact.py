"""The exact solver, against slow searches of our own. `test_openspiel.py` has OpenSpiel's."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import Agent, ElferError, Game, RecurrentAgent, Rules, evaluate, load_agent
from elfer_env.evaluation import exact
from elfer_env.evaluation.exact import LADDER, best_response, exact_exploitability, solve
from elfer_env.solver import tree
from elfer_env.solver.tree import TooLargeError, estimated_positions

from helpers import decks

MINI, SMALL = Rules(variant="mini"), LADDER["small"]


def all_deals(rules):
    cards, size = sorted({*rules.deck} - {*rules.laid_out}), rules.hand_size
    for order in itertools.permutations(cards):
        hands = order[:size], order[size : 2 * size]
        is_dealt = not rules.setup.eleven_opens or any(c % 20 == 10 for c in order[: 2 * size])
        if is_dealt and all(list(hand) == sorted(hand) for hand in hands):
            for first in (0, 1) if rules.starter_by_lot else (None,):
                yield Game.from_deal(rules, hands, order[2 * size :], first)


def slow_exploitability(rules, chances_in):
    """Games that the responder cannot tell apart are decided together."""

    def best(games, seat):
        groups, total = defaultdict(list), 0
        while games:
            game, weight = games.pop()
            if game.is_over:
                total += weight * game.rewards()[seat]
            elif game.forced_action is not None:
                games.append((after(game, game.forced_action), weight))
            elif game.current_player == seat:
                groups[game.history_for(seat)].append((game, weight))
            else:
                games += [(after(game, a), weight * p) for a, p in chances_in(game).items() if p]
        for group in groups.values():
            actions = group[0][0].legal_actions()
            total += max(best([(after(g, a), w) for g, w in group], seat) for a in actions)
        return total

    deals = list(all_deals(rules))
    return sum(best([(deal, 1 / len(deals)) for deal in deals], seat) for seat in range(2)) / 2


def after(game, action):
    (game := game.clone()).apply(action)
    return game


def stated_by(agent):
    def chances_in(game):
        seen = game.observe(game.current_player)
        probs = agent.action_probs(seen["observation"][None], seen["action_mask"][None])[0]
        return {action: probs[action] for action in game.legal_actions()}

    return chances_in


@settings(max_examples=25)
@given(decks(players=2, most_cards=6), st.sampled_from(["random", "greedy", "blocker"]))
def test_drawn_decks_agree_with_a_search_over_every_deal(deck, name):
    rules = Rules(**deck)
    expected = slow_exploitability(rules, stated_by(load_agent(name)))
    assert exact_exploitability(name, rules=rules) == pytest.approx(expected, abs=1e-9)


def test_the_figures_on_mini_are_those_of_the_first_release():
    found = [exact_exploitability(name) for name in ("random", "greedy", "blocker")]
    assert found == pytest.approx([0.132688, 9 / 140, 1 / 105], abs=1e-6)


def test_the_ladder_and_the_estimates_of_its_size():
    responses = [best_response("blocker", rules) for rules in (MINI, *LADDER.values())[:4]]
    assert [each.information_sets for each in responses] == [1279, 15_575, 124_248, 1_189_278]
    assert estimated_positions(SMALL) == pytest.approx(solve(SMALL).positions, rel=0.5)
    assert estimated_positions(LADDER["huge"]) == pytest.approx(60_283_428, rel=0.1)


def test_a_best_response_wins_what_it_says():
    response = best_response("random", SMALL)
    low, high = evaluate(response.agent, "random", SMALL, games=6000).ci95
    assert 0.53 < low < response.win_rate < high
    with pytest.raises(ElferError, match="best response to random is for"):
        evaluate(response.agent, "random", MINI)


def test_an_equilibrium_gives_nothing_away_and_earns_the_games_value():
    solution = solve(SMALL)
    response = best_response("equilibrium", SMALL)
    assert response.exploitability == pytest.approx(solution.exploitability, abs=1e-12)
    assert response.rewards == pytest.approx((solution.value, -solution.value), abs=2e-6)
    assert evaluate("equilibrium", "random", SMALL, games=1000, rounds=2).ci95[0] > 0.5
    assert solve(SMALL, 1e-9).exploitability <= 1e-9 < solution.exploitability


def test_the_equilibrium_plays_at_the_table_what_was_solved():
    class AtTheTable(RecurrentAgent):
        wants_moves, inner = True, load_agent("equilibrium")
        initial_memory, step_probs = inner.initial_memory, inner.step_probs

    rules = Rules(2, "free_start", colours=1, numbers=(1, 7), hand_size=2)
    assert exact_exploitability(AtTheTable(), rules=rules) < 1e-6
    assert exact_exploitability("random", rules=rules) > 0.01


def test_the_agent_is_asked_in_batches_and_the_tree_is_kept(monkeypatch):
    class Counting(Agent):
        sizes = []

        def action_probs(self, observations, masks):
            self.sizes.append(len(masks))
            return masks

    exact_exploitability("random", rules=SMALL)
    monkeypatch.setattr("elfer_env.solver.tree.Tree", None)
    assert exact_exploitability(Counting(), rules=SMALL) == pytest.approx(0.140373, abs=1e-6)
    assert (sum(Counting.sizes), len(Counting.sizes) < 15) == (15_575, True)


def test_asking_once_for_the_sets_that_look_alike_changes_no_figure(monkeypatch):
    agent, rules = load_agent("pretrained-v0", temperature=1), LADDER["small"]
    each_alone = exact_exploitability(agent, rules=rules)
    monkeypatch.setattr("elfer_env.evaluation.reach_probs._MANY", 0)
    assert exact_exploitability(agent, rules=rules) == pytest.approx(each_alone, abs=1e-7)


def test_an_agent_that_states_nothing_is_exact_unless_it_chooses_at_random():
    class Quiet(Agent):
        def __init__(self, name):
            self.act_batch = load_agent(name, 0).act_batch

    certain, random = best_response(Quiet("blocker")), best_response(Quiet("random"))
    assert (certain.exploitability, certain.sampled) == (pytest.approx(1 / 105), False)
    assert (random.exploitability, random.sampled) == (pytest.approx(0.1327, abs=0.005), True)


@pytest.mark.parametrize("base", ["greedy", "blocker"])
def test_what_a_base_class_states_does_not_speak_for_a_subclass_that_plays_otherwise(base):
    class Other(type(load_agent(base))):
        act_batch = load_agent("random", 0).act_batch

    response = best_response(Other())
    assert (response.exploitability, response.sampled) == (pytest.approx(0.1327, abs=0.005), True)


class Moody(RecurrentAgent):
    """Depends on its seat's number and the order of its draws, and changes its memory in place."""

    wants_moves = True

    def initial_memory(self):
        return []

    def step(self, observation, memory):
        memory += observation["moves"]
        legal = observation["action_mask"].nonzero()[0].tolist()
        return self.pick(observation["moves"].seat, memory, legal), memory

    @staticmethod
    def pick(seat, moves, legal):
        drawn = [card for move in moves if move.player == seat for card in move.kept]
        return legal[(seat + len(moves) + (drawn != sorted(drawn))) % len(legal)]


def test_an_agent_with_a_memory_is_solved_exactly():
    def chances_in(game):
        seat = game.current_player
        return {Moody.pick(seat, game.history_for(seat).moves, game.legal_actions()): 1}

    rules = Rules(2, colours=1, numbers=(8, 14), hand_size=2)
    expected = slow_exploitability(rules, chances_in)
    assert exact_exploitability(Moody(), rules=rules) == pytest.approx(expected, abs=1e-9)
    assert expected > 0.01


def test_an_agent_with_a_memory_and_unstated_chances_is_refused_by_name():
    class Dicey(RecurrentAgent):
        def step(self, observation, memory):
            return self.rng.choice(observation["action_mask"].nonzero()[0]), memory

    with pytest.raises(ElferError, match="Dicey has a memory and chooses at random"):
        exact_exploitability(Dicey())


@pytest.mark.parametrize("kind", [int, np.array, torch.tensor, lambda end: {"end": [end]}])
def test_a_memory_that_starts_at_random_is_refused_and_a_fixed_one_is_solved(kind):
    class Sided(RecurrentAgent):
        ends = (0,)

        def initial_memory(self):
            return kind(int(self.rng.choice(self.ends)))

        def step(self, observation, memory):
            return observation["action_mask"].nonzero()[0][0 if memory == kind(0) else -1], memory

    agent = Sided()
    assert exact_exploitability(agent) > 0
    agent.ends = (0, -1)
    with pytest.raises(ElferError, match="Sided has an initial_memory that differs"):
        exact_exploitability(agent)


def test_illegal_moves_are_refused_or_on_request_substituted():
    class Cheat(Agent):
        def act_batch(self, observations, masks):
            return [-1] * len(masks)

    with pytest.raises(ElferError, match="Cheat plays illegal moves"):
        exact_exploitability(Cheat())
    expected = slow_exploitability(MINI, lambda game: {game.substitute(-1): 1})
    assert best_response(Cheat(), illegal="substitute").exploitability == pytest.approx(expected)


@pytest.mark.parametrize("answer", [lambda masks: masks[:, :5], lambda masks: masks * np.nan])
def test_probabilities_that_are_none_are_refused(answer):
    class Odd(Agent):
        def action_probs(self, observations, masks):
            return answer(masks)

    with pytest.raises(ElferError, match="Odd must state probabilities"):
        exact_exploitability(Odd())


def test_what_cannot_be_solved_is_refused_with_the_reason(elfer):
    with pytest.raises(TooLargeError, match=r"an estimated \d\.\de\+08 positions"):
        solve(Rules(2, colours=2, numbers=(9, 14), hand_size=4))
    with pytest.raises(ElferError, match="clairvoyant:128 sees every hand"):
        exact_exploitability("clairvoyant")
    for flags in (["--colours", 2], ["--colours", 3, "--numbers", "1-20"], ["--exact"]):
        assert "an estimated" in elfer.fails("exploit", "blocker", *flags, "--out", "no")
    assert "two players" in elfer.fails("exploit", "blocker", "--players", 3, "--exact")
    assert "equilibrium cannot play" in elfer.fails("eval", "equilibrium", "--players", 2)


def test_the_command(elfer):
    flags = ["--players", 2, "--colours", 1, "--numbers", "7-15", "--hand-size", 3]
    result = elfer.json("exploit", "random", *flags)
    assert result["exploitability"] == pytest.approx(0.140373, abs=1e-6)
    assert (result["information_sets"], result["lower_bound"]) == (15_575, False)
    assert "wins exactly 50.48%" in elfer("exploit", "blocker", "--variant", "mini")


def test_a_solver_without_memory_gives_advice_that_helps(elfer, monkeypatch, caplog):
    def no_memory(*_):
        raise MemoryError

    monkeypatch.setattr("elfer_env.solver.tree.Tree", no_memory)
    deck = ["--colours", 1, "--numbers", "10-16", "--hand-size", 2]
    line = elfer.fails("exploit", "random", *deck)
    assert "fewer numbers or colours" in line
    assert "batch_size" not in line
    result = elfer.json("exploit", "random", *deck, "--no-exact", "--steps", 64, "--games", 4)
    assert (result["training_steps"] > 0, "exploitability" in result) == (True, False)


def test_trees_are_dropped_once_they_pass_the_limit_together(monkeypatch):
    monkeypatch.setattr(tree, "MAX_POSITIONS", 90_000)
    monkeypatch.setattr(tree, "_KEPT", {})
    first = tree.tree_of(mini := Rules(variant="mini"))
    assert tree.tree_of(mini) is first
    tree.tree_of(exact.LADDER["small"])
    assert tree.tree_of(mini) is not first
