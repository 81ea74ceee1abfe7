import itertools

import numpy as np
import pytest

from elfer_env import BatchEnv, ElferError, Game, Rules, evaluate, load_agent
from elfer_env.agents.base import as_batch
from elfer_env.agents.search.worlds import Chain, next_world, start_chain
from elfer_env.core.compiled.jit import jit
from elfer_env.core.rng import generator
from elfer_env.core.rows.resampling import Position, draw_world
from elfer_env.evaluation.exact import best_guesses
from elfer_env.networks.compiled.reader import believe
from elfer_env.solver.endgame import endgame_values

from helpers import RATEFIX, SETUPS, playing


@jit
def _fill(games, plan, chain, rng):
    draw_world(games[0], plan, rng)
    start_chain(chain, games[0], rng)
    for index in range(1, len(games)):
        next_world(chain, games[index], rng)


def worlds(seen, count, fill_beliefs):
    position = Position(seen)
    chain = Chain.blind(position.plans[0].room.sum())
    fill_beliefs(chain.weights)
    games = position.rules.family.states(position.games.tobytes() * (count + 1))
    _fill(games, position.plans[0], chain, generator(0))
    return [Game._at(position.rules, game.tobytes()) for game in games[1:]]


def own_games(rules, count):
    """Each decision of rounds that `pretrained` plays against itself."""
    agent = load_agent("pretrained")
    for seed in range(count):
        game = Game(rules, seed)
        while not game.is_over:
            seen = game.observe(game.current_player)
            if game.forced_action is None:
                yield game, seen
            game.apply(agent.act(seen))


def test_a_worlds_chance_is_the_product_of_its_cards_weights():
    game = Game(Rules(2, colours=1, numbers=(7, 14), hand_size=3), 0)
    game.apply(game.forced_action)
    seen = game.observe(seat := game.current_player)["observation"]
    beliefs = np.random.default_rng(0).normal(size=(80, 6)).astype(np.float32)
    drawn = [w.hands[1] for w in worlds(seen, 20_000, lambda out: np.copyto(out, beliefs))]
    hands = [*itertools.combinations(sorted([*game.hands[1 - seat], *game.pile]), 2)]
    weights = np.exp([sum(beliefs[card, 1] - beliefs[card, 0] for card in hand) for hand in hands])
    shares = [drawn.count(hand) / len(drawn) for hand in hands]
    assert shares == pytest.approx(weights / weights.sum(), abs=0.015)


@pytest.mark.parametrize("rules", [Rules(2), Rules(5), Rules(3, "junior")], ids=str)
def test_every_world_agrees_with_the_observation(rules):
    beliefs = 30 * np.random.default_rng(0).normal(size=(80, 6)).astype(np.float32)
    for _, seen in own_games(rules, 2):
        for world in worlds(seen["observation"], 3, lambda out: np.copyto(out, beliefs)):
            assert (world.observe(0)["observation"] == seen["observation"]).all()
            assert len({*world.table, *world.pile, *sum(world.hands, ())}) == len(rules.deck)
            lacks = Position(seen["observation"]).games["lacks"][0]
            assert not (lacks & world._state["hands"][0]).any()


def test_beliefs_place_more_cards_rightly_than_blind_worlds():
    buffers, right = load_agent("pretrained").weights_for(Rules(2)).fused.buffers(), np.zeros(2)
    for game, seen in own_games(Rules(2), 15):
        other, view = set(game.hands[1 - game.current_player]), seen["observation"]
        for index, fill in enumerate([len, lambda out, view=view: believe(buffers, view, out)]):
            right[index] += sum(len(other & set(w.hands[1])) for w in worlds(view, 8, fill))
    assert right[1] > 1.005 * right[0]


@pytest.mark.parametrize("rules", SETUPS, ids=str)
@pytest.mark.parametrize("name", ["pretrained-v1", "expert:8"])
def test_both_play_every_game(name, rules):
    games = rules.players * (2 if name == "expert:8" else 100)
    result = evaluate(name, "random", rules, games=games)
    assert result.games == games
    if name == "pretrained-v1" and rules.variant not in ("junior", "mini"):  # mostly luck
        assert result.ci95[0] > 1 / rules.players


def test_expert_wins_the_endgames_that_can_be_won():
    agent, decisive = load_agent("expert:1", 0), 0
    for game in (g for seed in range(100) for g in playing(Game(Rules(2), seed), seed)):
        if not (game.pile or game.is_over) and len(game.table) > 40:
            values, seen = endgame_values(game), game.observe(game.current_player)
            decisive += len(set(values.values())) > 1
            assert values[agent.act(seen)] == max(values.values())
            assert agent.win_probs(*as_batch(seen))[0] == (max(values.values()) > 0)
    assert decisive > 10


def test_expert_overrules_the_network_but_seldom():
    decisions = [seen for _, seen in own_games(Rules(2), 20)]
    agents = load_agent("pretrained"), load_agent("expert:128", 0)
    protocol_violations = [len({agent.act(seen) for agent in agents}) > 1 for seen in decisions]
    assert 0 < np.mean(protocol_violations) < 0.15


def test_expert_takes_a_budget_and_can_do_without_beliefs():
    assert load_agent("Expert: 1e3").name == "expert:1000"
    blind = load_agent("expert", 0, beliefs=False)
    assert blind.name != load_agent("expert").name != load_agent("expert:9").name
    decisions = [as_batch(seen) for _, seen in own_games(Rules(2), 1)]
    one, other = ([a.win_probs(*d)[0] for d in decisions] for a in (blind, load_agent("expert", 0)))
    assert one != other
    with pytest.raises(ElferError, match="write it like expert:"):
        load_agent("expert:0")
    with pytest.raises(ElferError, match="beliefs must be True or False"):
        load_agent("expert", beliefs="no")


@pytest.mark.parametrize("rules", RATEFIX, ids=str)
def test_no_guess_beats_pretrained_in_ratefix(rules):
    assert best_guesses("pretrained", rules, games=60).gain < 0.002


@pytest.mark.parametrize("name", ["pretrained", "expert"])
def test_guesses_are_drawn_as_stated_and_by_each_seats_own_generator(name):
    batch = BatchEnv(Rules(4, "ratefix"), 4000, 0).reset()[:2]
    one, again, other = (load_agent(name, seed).act_batch(*batch) for seed in (1, 1, 2))
    assert (one == again).all()
    assert (one == other).mean() < 0.1
    stated = load_agent(name).action_probs(*batch)[0]
    assert np.bincount(one, minlength=len(stated)) / len(one) == pytest.approx(stated, abs=0.015)
    assert load_agent(name).win_probs(*batch) is None
    assert len(load_agent(name).act_batch(batch[0][:0], batch[1][:0])) == 0
    with pytest.raises(ElferError, match="empty mask"):
        load_agent(name).act_batch(batch[0], 0 * batch[1])
