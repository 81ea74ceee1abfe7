import contextlib
import random
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elfer_env import Agent, BatchEnv, ElferError, Game, Rules, evaluate, load_agent, resample
from elfer_env.agents.base import as_batch

from helpers import (
    ROOT,
    ROW_RULES,
    ROW_SETUPS,
    cards,
    play,
    played,
    playing,
    rigged,
    with_other_hidden_cards,
)

PRETRAINED = ["pretrained", "pretrained-medium", "pretrained-easy"]


@pytest.mark.parametrize(("players", "rate"), [*enumerate([79.1, 79.6, 74.7, 65.9, 55.6], 2)])
def test_blocker_against_random_agrees_with_an_independent_implementation(players, rate):
    result = evaluate("blocker", "random", players=players, games=30_000)
    assert 100 * result.win_rate == pytest.approx(rate, abs=1)


def test_blocker_lays_one_card_towards_its_far_cards():
    game = play(rigged(Rules(6), ["R11", "R10 R12 R13 R20 Y1 Y2 Y3 G1 G2 G3"]), "R11")
    blocker = load_agent("blocker")
    assert [blocker.act(game.observe(1))] == cards("R12")
    assert blocker.act(play(game, "R12").observe(1)) == 80


@pytest.mark.parametrize(("name", "last"), [("random", [80]), ("greedy", [])])
def test_random_and_greedy_choose_evenly(name, last):
    seen = play(rigged(Rules(), ["R11", "R10 R12 R13 B11"]), "R11 R12").observe(1)
    batch = [np.tile(array, (6000, 1)) for array in seen.values()]
    actions, counts = np.unique(load_agent(name, 0).act_batch(*batch), return_counts=True)
    assert actions.tolist() == cards("R10 R13 B11") + last
    assert counts / 6000 == pytest.approx(1 / len(actions), abs=0.025)


def test_counter_guesses_the_mean_of_the_unseen_cards_and_beats_random():
    game = played(Rules(4, "ratefix"), 0, 36)
    unseen = [card % 20 + 1 for card in range(80) if card not in game.table]
    assert load_agent("counter").act(game.observe(0)) == round(4 * np.mean(unseen))
    assert evaluate("counter", "random", variant="ratefix", games=400).win_rate > 0.6


@pytest.mark.parametrize("name", ["random", "greedy", "montecarlo:4", "ismcts:8"])
def test_agents_draw_from_generators_of_their_own(name):
    step = BatchEnv(Rules(), 64, 0, skip_forced=True).reset()
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    one, again, other = (load_agent(name, s).act_batch(*step[:2]).tolist() for s in (1, 1, 2))
    assert one == again != other
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


@pytest.mark.parametrize("rules", ROW_SETUPS, ids=str)
@pytest.mark.parametrize("name", ["montecarlo:16", "ismcts:40", "expert:40"])
def test_a_search_agents_seeded_choice_does_not_depend_on_unseen_cards(name, rules):
    rng, differed = random.Random(0), 0
    choices = [
        g.clone() for s in range(8) for g in playing(Game(rules, s)) if len(g.legal_actions()) > 1
    ]
    for game in rng.sample(choices, 3):
        seat = game.current_player
        twin = with_other_hidden_cards(game, seat, rng, swaps=15)
        views = [each.observe(seat) for each in (game, twin)]
        # The share of won rollouts shows any difference in the worlds, and a choice seldom does.
        one, other = (
            (load_agent(name, 5).act(seen), *load_agent(name, 5).win_probs(*as_batch(seen)))
            for seen in views
        )
        assert one == other
        assert one[0] in game.legal_actions()
        differed += (twin.hands, twin.pile) != (game.hands, game.pile)
    assert differed


@pytest.mark.parametrize("name", ["montecarlo:64", "ismcts:200", "clairvoyant:8"])
def test_search_beats_greedy(name):
    assert evaluate(name, "greedy", players=2, games=60).win_rate > 0.65


def test_clairvoyant_is_marked_and_needs_the_state(elfer):
    assert [a["name"] for a in elfer.json("agents") if a["sees_hidden_cards"]] == ["clairvoyant"]
    assert "SEES EVERY HAND" in elfer("agents")
    assert "(sees every hand)" in elfer("eval", "clairvoyant:1", "--games", 4)
    assert elfer.json("eval", "clairvoyant:1", "--games", 4)["sees_hidden_cards"] == [
        "clairvoyant:1"
    ]
    with pytest.raises(ElferError, match=r"needs game\.state"):
        load_agent("clairvoyant").act(Game().observe(0))


@pytest.mark.parametrize("players", range(2, 7))
def test_pretrained_beats_blocker(players):
    assert evaluate("pretrained", players=players, games=12_000, seed=1).ci95[0] > 1 / players


def test_the_ladder_is_in_order():
    results = [evaluate(name, players=2, games=4000) for name in [*PRETRAINED, "greedy"]]
    assert all(a.ci95[0] > b.ci95[1] for a, b in zip(results, results[1:], strict=False))  # noqa: RUF007


def test_a_bare_name_is_the_newest():
    names = [load_agent(name).name for name in PRETRAINED]
    assert names == ["pretrained-v1", "pretrained-medium-v0", "pretrained-easy-v0"]


@pytest.mark.parametrize("name", [*PRETRAINED, "pretrained-v0"])
def test_pretrained_picks_its_weights_from_the_observation(name):
    tables = [rules for rules in ROW_RULES if rules.variant != "mini"]
    batch, agent = BatchEnv(tables, len(tables), 0, skip_forced=True), load_agent(name)
    step = batch.reset()
    for _ in range(30):
        step = batch.step(agent.act_batch(step.observation, step.action_mask))
    probs, values = agent.evaluate_batch(step.observation, step.action_mask)
    assert not probs[step.action_mask == 0].any()
    for game, rules in enumerate(tables):
        seen = {"observation": step.observation[game], "action_mask": step.action_mask[game]}
        assert agent.probabilities(seen) == pytest.approx(probs[game], abs=1e-4)
        assert agent.probabilities(seen).sum() == pytest.approx(1, abs=1e-5)
        assert agent.act(seen) == agent.probabilities(seen).argmax()
        own_value = agent.weights_for(rules).forward(step.observation[game][None])[1][0]
        assert agent.value(seen) == pytest.approx(values[game], abs=1e-4) == own_value


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("blocker", "ratefix"),
        ("ismcts", "ratefix"),
        ("pretrained-v0", "mini"),
        ("pretrained-v0", "ratefix"),
        ("counter", "classic"),
    ],
)
def test_an_agent_says_when_it_cannot_play_a_game(name, variant):
    game = Game(Rules(variant=variant), 0)
    with pytest.raises(ElferError, match=f"{name}.* cannot play"):
        load_agent(name).act(game.observe(game.current_player))
    with pytest.raises(ElferError, match=f"cannot play {variant}"):
        evaluate(name, "random", variant=variant)


@pytest.mark.parametrize(
    "name", ["random", "greedy", "blocker", "pretrained", "ismcts:5", "expert:5"]
)
def test_an_agent_refuses_what_is_no_decision(name):
    game, agent = Game(Rules(2), 0), load_agent(name)
    with pytest.raises(ElferError, match="empty mask"):
        agent.act(game.observe(1 - game.current_player))
    with pytest.raises(ElferError, match="expects observations"):
        agent.act_batch(np.zeros((1, 10)), np.ones((1, 82)))
    with pytest.raises(ElferError, match="takes a dict"):
        agent.act(np.zeros(1052))


def test_the_example_agent_loads_by_module_and_class(monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "path", sys.path[:])
    one, again = (evaluate("agents.my_agent:OuterCardsFirst", "random", games=200) for _ in "ab")
    assert one.win_rate == again.win_rate > 0.3


@pytest.mark.parametrize(
    ("name", "full"),
    [
        (" Blocker ", "blocker"),
        ("ISMCTS: 1e3", "ismcts:1000"),
        ("Pretrained_Easy", "pretrained-easy-v0"),
    ],
)
def test_names_as_people_type_them(name, full):
    assert load_agent(name).name == full


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("bloker", "did you mean 'blocker'"),
        ("pretrained-v9", "unknown agent"),
        ("ismcts:0", "from 1 to 100,000"),
        ("montecarlo:1e9", "from 1 to 100,000"),
        ("ismcts:lots", "write it like ismcts:1000"),
        ("runs/none", "no run folder or weights file"),
        ("no_such_module:Agent", "cannot import no_such_module"),
        ("json:JSONDecoder", "is no agent"),
        (3, "is no agent"),
    ],
)
def test_bad_names(name, cause):
    with pytest.raises(ElferError, match=cause):
        load_agent(name)


@settings(max_examples=300)
@given(
    st.sampled_from(["", "ismcts:", "pretrained-", "zz.", "~zz"]),
    st.text(st.characters(exclude_characters=":")),
)
def test_fuzzed_names_load_or_are_refused(start, text):
    with contextlib.suppress(ElferError):
        assert load_agent(start + text).name


class Dicer(Agent):
    def act(self, observation):
        return self.rng.choice(np.flatnonzero(observation["action_mask"]))


def test_an_instance_is_named_after_its_class_and_seeded_by_the_evaluation():
    one, again = (evaluate(Dicer(), players=2, games=40) for _ in "ab")
    assert (one.agent, one) == ("Dicer", again)
    assert type("Loaded", (Dicer,), {})().name == "Loaded"


@pytest.mark.parametrize("agent", ["blocker", Dicer()], ids=["name", "instance"])
def test_an_option_that_an_agent_lacks_is_refused(agent):
    with pytest.raises(ElferError, match="temperature"):
        load_agent(agent, temperature=1)


def test_the_twin_games_do_tell_an_agent_that_peeks():
    game = next(g for g in playing(Game(Rules(2), 0)) if len(g.legal_actions()) > 1)
    twin = with_other_hidden_cards(game, seat := game.current_player, random.Random(0))
    mask = game.observe(seat)["action_mask"][None]
    one, other = (
        load_agent("clairvoyant", 5).win_probs(g.state()[None], mask) for g in (game, twin)
    )
    assert one != other


@pytest.mark.parametrize("name", ["random", "pretrained", "ismcts", "expert"])
def test_every_agent_has_a_seeded_generator(name):
    assert load_agent(name, 1).rng.random() == Agent(1).rng.random() != Agent(2).rng.random()


@pytest.mark.parametrize("name", ["blocker", "pretrained", "montecarlo:2", "expert:4"])
def test_observations_of_any_type_play_alike_and_changed_ones_are_refused(name):
    seen, masks = BatchEnv(Rules(2), 8, 0, skip_forced=True).reset()[:2]
    expected = load_agent(name, 0).act_batch(seen, masks).tolist()
    for kind in (np.float16, np.float64, np.uint8, np.int64):
        assert (
            load_agent(name, 0).act_batch(seen.astype(kind), masks.astype(kind)).tolist()
            == expected
        )
    spread = (seen - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-8)
    for changed in (
        seen / 2,
        seen * 2,
        seen + 256.0,
        seen > 0,
        spread,
        spread.astype(np.int8),
        seen * np.nan,
    ):
        with pytest.raises(ElferError, match="not scaled or normalised"):
            load_agent(name).act_batch(changed, masks)
    with pytest.raises(ElferError, match="a mask must be 1"):
        load_agent(name).act_batch(seen, np.where(masks, 0, -np.inf))
    with pytest.raises(ElferError, match="not scaled or normalised"):
        resample(seen[0] / 2)
