"""`shuffled:`, `deaf:`, `muted:` and the settings that train with them."""

import copy
import itertools

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from elfer_env import (
    CALLS,
    SILENT,
    Agent,
    ElferError,
    Move,
    Record,
    RecurrentAgent,
    RoundEnd,
    compact,
    evaluate,
    load_agent,
)
from elfer_env.agents.muted import with_prefixes
from elfer_env.training import SelfPlay, train

from helpers import PARTNERS, TINY, TINY_PAIR, played


def calls_in(observation):
    return PARTNERS.observation_layout.split(observation)["calls"].tolist()


class Counting(RecurrentAgent):
    """Says its eight words in turn, and notes all that it hears."""

    wants_moves = True

    def __init__(self):
        super().__init__()
        self.seats = []

    def __deepcopy__(self, memo):
        return self

    def initial_memory(self):
        self.seats.append(notes := {"said": [], "moves": [], "seen": []})
        return notes

    def step(self, observation, notes):
        notes["seat"] = observation["moves"].seat
        notes["moves"] += observation["moves"]
        notes["seen"].append(calls_in(observation["observation"]))
        if not observation["action_mask"][SILENT]:
            return observation["action_mask"].argmax(), notes
        notes["said"].append(CALLS[len(notes["said"]) % 8])
        return notes["said"][-1], notes


def calls_of(moves, seat):
    return [
        m.action for m in moves if isinstance(m, Move) and m.player == seat and m.action >= SILENT
    ]


def dictionaries(seed, inner=None):
    """By match and seat, as the partner of a learner in the env: the table's call for each own."""
    inner = inner or Counting()
    agent = with_prefixes(inner, ["shuffled"], None)
    options = {"rules": PARTNERS, "opponents": agent, "rounds": 2, "moves": True, "seat": 0}
    env, found = gymnasium.make("elfer/ElferRaus-v0", **options).unwrapped, []
    for match in range(3):
        inner.seats.clear()
        moves, is_over = [*env.reset(seed=None if match else seed)[1]["moves"]], False
        while not is_over:
            *_, is_over, _, info = env.step(env.action_masks().argmax())
            moves += info["moves"]
        for seat in (1, 3):
            own = [notes for notes in inner.seats if notes["seat"] == seat]
            pairs = {*zip([c for n in own for c in n["said"]], calls_of(moves, seat), strict=True)}
            assert len(pairs) == len(dict(pairs)) == len({*dict(pairs).values()}) == 8
            assert any(isinstance(move, RoundEnd) for move in moves)
            found.append(tuple(dict(pairs)[call] for call in CALLS))
            # It hears the other seat in its own words, and its own calls as it meant them.
            own_word = {SILENT: SILENT} | {table: word for word, table in pairs}
            for other in range(4):
                heard = calls_of(own[0]["moves"], other)
                assert heard == [own_word[call] for call in calls_of(moves, other)][: len(heard)]
    return found


def test_a_permutation_lasts_a_match_differs_between_seats_and_matches_and_follows_the_seed():
    assert len({*dictionaries(0), *dictionaries(1)}) == 12
    assert dictionaries(0) == dictionaries(0)


def test_it_outlasts_a_memory_that_is_reset_each_round():
    (inner := Counting()).resets_each_round = True
    assert len({*dictionaries(0, inner)}) == 6
    assert len(inner.seats) == 4


@given(
    st.integers(0, 999),
    st.integers(1, 150),
    st.sets(st.sampled_from(["muted", "deaf", "shuffled"]), min_size=1),
)
def test_both_encodings_are_translated_alike_and_only_in_their_calls(seed, moves, prefixes):
    class Echo(Agent):
        def act(self, observation):
            shown.append(observation["observation"])
            return observation["action_mask"].nonzero()[0][-1]

    game, shown = played(PARTNERS, seed, moves), []
    if game.is_over:
        return
    seen = game.observe(game.current_player)
    small = dict(zip(seen, compact.encode(*seen.values()), strict=True))
    agent, before = with_prefixes(Echo(), prefixes, seed), copy.deepcopy(seen)
    if "shuffled" in prefixes:
        memory = agent.initial_memory()
        plain, short = (agent.step(each, memory)[0] for each in (seen, small))
    else:
        plain, short = map(agent.act, (seen, small))
    assert np.array_equal(seen["observation"], before["observation"])
    assert np.array_equal(compact.encode(shown[0], seen["action_mask"])[0], shown[1])
    assert np.array_equal(shown[0][:1052], seen["observation"][:1052])
    assert "deaf" not in prefixes or not any(calls_in(shown[0]))
    if seen["action_mask"][SILENT]:
        assert plain == compact.action_to_v0(seen["observation"], short)
        assert (plain == SILENT) == ("muted" in prefixes)


def test_a_deaf_agent_hears_no_call_in_its_moves_and_still_speaks():
    agent = with_prefixes(inner := Counting(), ["deaf"], 0)
    evaluate(agent, "caller", PARTNERS, games=4)
    assert {call for n in inner.seats for s in range(4) for call in calls_of(n["moves"], s)} == {
        SILENT
    }
    assert not any(any(calls) for notes in inner.seats for calls in notes["seen"])
    rates = [evaluate(a, partner=b, rules=PARTNERS, games=2000).win_rate for a, b in PAIRS]
    assert rates[0] == rates[1] == 0.5 < rates[2] - 0.02
    assert rates[3] < 0.51


PAIRS = [("deaf:caller", None), ("muted:caller", None), ("caller", None), ("shuffled:caller", None)]


def test_they_nest_in_any_order_and_take_any_agent():
    names = (":".join(each) for each in itertools.permutations(["Shuffled", "muted ", "deaf"]))
    assert {load_agent(f"{name}:caller").name for name in names} == {"muted:deaf:shuffled:caller"}
    for name in ("pretrained", "decoder", "ismcts:2", "pretrained-portable", "clairvoyant:1"):
        result = evaluate(f"shuffled:deaf:{name}", rules=PARTNERS, games=4)
        assert result.agent.startswith("deaf:shuffled:")
    assert evaluate("shuffled:blocker", players=2, games=40).win_rate == 0.5


def test_its_stated_probabilities_and_its_records_have_the_calls_as_they_were_heard(tmp_path):
    agent, game = load_agent("shuffled:caller", 3), played(PARTNERS, moves=1)
    batch, memory = (
        [each[None] for each in game.observe(game.current_player).values()],
        agent.initial_memory(),
    )
    said = agent.step_batch(*batch, [memory])[0][0]
    assert agent.step_probs(*batch, [memory])[0][0, said] == 1
    assert said != load_agent("caller").act_batch(*batch)[0]
    inner = Counting()
    evaluate("shuffled:caller", inner, PARTNERS, games=1, record=tmp_path)
    history = Record.load(min(tmp_path.iterdir())).game.history
    heard = [calls_of(notes["moves"], 0) for notes in inner.seats if notes["seat"] == 1]
    assert any(calls_of(history, 0)[: len(each)] == each != [] for each in heard)


@pytest.mark.parametrize("encoding", ["compact", "v0"])
def test_training_shuffles_the_learner_and_its_partner_but_not_its_opponents(encoding, tmp_path):
    class FirstWord(SelfPlay):
        def transform_observations(self, rows, seats, observations, masks):
            said = self.games.states["calls"][rows, seats]
            table.update(said.tolist())
            layout = (
                PARTNERS.compact_layout if encoding == "compact" else PARTNERS.observation_layout
            )
            own = layout.split(observations)["calls"][:, 0]
            assert np.array_equal(own[:, 0] > 0 if encoding == "compact" else own == 1, said > 0)
            masks[:, -9] = masks[:, -7:] = 0
            return observations, masks

    mate, other, table = Counting(), Counting(), set()
    agents = {
        "agents": {"mate": mate, "other": other},
        "partners": {"mate": 0.9},
        "league": {"other": 1},
    }
    train(
        trainer=FirstWord,
        shuffle_calls=True,
        encoding=encoding,
        network="talker",
        out=tmp_path,
        **agents,
        **TINY_PAIR,
    )
    assert table == {*range(9)}
    long = [notes for notes in other.seats if len(notes["said"]) > 9]
    assert {tuple(calls_of(n["moves"], (n["seat"] + 2) % 4)[:8]) for n in long} == {(*CALLS,)}
    assert len({tuple(calls_of(notes["moves"], 2)[:8]) for notes in long}) > 3


def test_the_settings_are_for_partners_and_repeat(tmp_path):
    with pytest.raises(ElferError, match="no other game has calls"):
        train(shuffle_calls=True, **TINY)
    settings = TINY_PAIR | {"shuffle_calls": True, "partners": {"snapshots": 0.5, "caller": 0.2}}
    runs = [train(out=tmp_path / name, **settings) for name in "ab"]
    one, other = (load_agent(run).weights.tensors["code.weight"] for run in runs)
    assert np.array_equal(one, other)


def test_exploit_also_reports_a_response_that_is_deaf(elfer):
    options = ["exploit", "caller", "--variant", "partners", "--games", 40, "--out", "run"]
    assert "Overhearing gains" in elfer(*options, "--steps", 300)
    found = elfer.json(*options, "--resume", "--steps", 600)
    assert found["deaf"]["agent"] == "deaf:run/deaf"
    assert found["overhearing"]["mean"] == pytest.approx(
        found["win_rate"] - found["deaf"]["win_rate"]
    )
    hearing, deaf = (load_agent(name).weights for name in ("run", "run/deaf"))
    assert (hearing.architecture.network, deaf.about["steps"] >= 600) == ("silent", True)
    first = load_agent(
        train(**TINY_PAIR | {"network": "silent", "keep": 1, "steps": 1}) / "checkpoints/0"
    )
    for weights, has_learnt in ((hearing, True), (deaf, False)):
        ears = weights.tensors["their_code.weight"], first.weights.tensors["their_code.weight"]
        assert np.array_equal(*ears) != has_learnt
