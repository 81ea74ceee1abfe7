"""Agents with a memory, wherever an agent plays."""

import random
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from elfer_env import (
    ElferError,
    Game,
    Match,
    Record,
    RecurrentAgent,
    RoundEnd,
    Rules,
    evaluate,
)
from elfer_env.evaluation import AgentError, report, tournament
from elfer_env.play.analysis import opinions
from elfer_env.play.human_match import HumanMatch
from elfer_env.play.web import create_app
from elfer_env.training import train

from helpers import (
    ALL_RULES,
    ROOT,
    TINY,
    a_choice,
    played,
    playing,
    with_other_hidden_cards,
)


class Bookkeeper(RecurrentAgent):
    """Fails unless its memory and the moves add up to exactly the table that it is shown."""

    wants_moves = True
    most_rounds = steps = 0

    def initial_memory(self):
        return {"seat": None, "moves": (), "rounds": 0}

    def step(self, observation, memory):
        moves, seen = observation["moves"], observation["observation"]
        assert memory["seat"] in (None, moves.seat)
        memory = {**memory, "seat": moves.seat}
        for move in moves:
            is_end = isinstance(move, RoundEnd)
            memory |= {
                "moves": () if is_end else (*memory["moves"], move),
                "rounds": memory["rounds"] + is_end,
            }
        if len(seen) > 1000:
            laid = sorted(move.laid for move in memory["moves"] if move.laid is not None)
            assert laid == np.flatnonzero(seen[400:480]).tolist()
        else:
            assert (
                sorted(c for m in memory["moves"] for c in m.cards)
                == np.flatnonzero(seen[:80]).tolist()
            )
        Bookkeeper.most_rounds = max(Bookkeeper.most_rounds, memory["rounds"])
        Bookkeeper.steps += 1
        return self.rng.choice(np.flatnonzero(observation["action_mask"])), memory


@pytest.fixture(autouse=True)
def fresh_counts():
    Bookkeeper.most_rounds = Bookkeeper.steps = 0


class Diarist(RecurrentAgent):
    """Plays its first legal action, and keeps every memory that it has begun."""

    wants_moves = True

    def __init__(self, seed=None):
        super().__init__(seed)
        self.diaries = []

    def initial_memory(self):
        self.diaries.append([])
        return self.diaries[-1]

    def step_batch(self, observations, action_masks, memories, moves):
        for diary, told in zip(memories, moves, strict=True):
            diary.append(told)
        return action_masks.argmax(axis=1), memories


@pytest.mark.parametrize("rules", [Rules(3), Rules(6, "junior"), Rules(3, "ratefix")], ids=str)
def test_the_moves_are_the_seats_history_through_a_whole_match(rules, tmp_path):
    agent = Diarist()
    evaluate(agent, "random", rules, games=rules.players, rounds=3, record=tmp_path)
    assert len(agent.diaries) == len({diary[0].seat for diary in agent.diaries}) > 1
    for diary in agent.diaries:
        seat, expected = diary[0].seat, []
        for number in range(3):
            game = Record.load(tmp_path / f"deal-{number:06}-seat-{seat}.json").game
            for position in game.positions():
                if position.current_player == seat and len(position.legal_actions()) > 1:
                    shown = [m for m in position.history_for(seat).moves if m.action is not None]
                    told = expected + shown
            hand = game.hands[seat] if rules.is_row_game else ()
            expected = [*expected, *game.history_for(seat).moves, RoundEnd(game.penalties, hand)]
        assert [move for moves in diary for move in moves] == told


@given(st.sampled_from(ALL_RULES), st.integers(0, 999), st.integers(4, 40))
def test_twin_games_tell_a_seat_the_same(rules, seed, length):
    game = played(rules, seed, length)
    seat = game.current_player
    twin = with_other_hidden_cards(game, seat, random.Random(seed))
    if twin.history_for(seat) == game.history_for(seat):  # else its own draws came in another order
        agents = Diarist(), Diarist()
        for agent, each in zip(agents, (game, twin), strict=True):
            opinions(agent, [each], seat)
        assert agents[0].diaries == agents[1].diaries
        kept = (
            c
            for d in agents[0].diaries
            for ms in d
            for m in ms
            if m.player != seat
            for c in getattr(m, "kept", ())
        )
        assert set(kept) <= {None}


@pytest.mark.parametrize("variant", ["classic", "ratefix"])
def test_in_evaluations_on_both_sides(variant):
    evaluate(Bookkeeper(), Bookkeeper(), players=3, variant=variant, games=12, rounds=3)
    assert Bookkeeper.most_rounds == 2


def test_in_tournaments_and_reports(tmp_path):
    tournament([Bookkeeper(), "random"], tmp_path / "t", players=3, games=6, workers=1)
    assert (in_tournament := Bookkeeper.steps) > 100
    report([Bookkeeper()], tmp_path / "r", players=[2], games=4, workers=1)
    assert Bookkeeper.steps > in_tournament + 100


@pytest.mark.parametrize("skip_forced", [False, True])
@pytest.mark.parametrize("many", [None, "same_step", "next_step"])
def test_as_an_opponent_in_the_one_seat_envs(many, skip_forced):
    options = {
        "id": "elfer/ElferRaus-v0",
        "players": 3,
        "opponents": Bookkeeper(),
        "skip_forced": skip_forced,
    }
    env = (
        gymnasium.make_vec(num_envs=3, autoreset_mode=many, **options)
        if many
        else gymnasium.make(**options)
    )
    info, ended = env.reset(seed=0)[1], 0
    while ended < 3:
        _, _, done, _, info = env.step(info["action_mask"].argmax(-1))
        info, ended = env.reset()[1] if done is True else info, ended + np.sum(done)
    assert (Bookkeeper.steps > 50, Bookkeeper.most_rounds) == (True, 0)


@pytest.mark.parametrize(
    "opponent",
    [{"league": {"mine:Bookkeeper": 0.5}}, {"algo": "sb3", "opponents": "mine:Bookkeeper"}],
)
def test_as_an_opponent_in_training(opponent, module, monkeypatch):
    module("mine", "")
    monkeypatch.setattr(__import__("mine"), "Bookkeeper", Bookkeeper, raising=False)
    train(out="run", **TINY | {"steps": 1000, "num_envs": 8} | opponent)
    assert Bookkeeper.steps > 200


def test_at_a_table_as_opponent_and_as_an_adviser_that_is_seldom_asked():
    table, rng = (
        HumanMatch(Match(Rules(3), 3, 0), [Bookkeeper()], adviser=(adviser := Diarist())),
        random.Random(0),
    )
    choices = 0
    while not table.match.is_over:
        if table.game.is_over:
            table.match.next_round()
        elif table.awaits_opponent:
            table.play_opponent()
        else:
            choices += len(table.game.legal_actions()) > 1
            if rng.random() < 0.2:
                assert table.hint() == table.hint() == table.game.legal_actions()[0]
                assert sum(map(len, adviser.diaries)) == choices
            table.game.apply(rng.choice(table.game.legal_actions()))
    assert Bookkeeper.most_rounds == 2


def test_a_saved_match_goes_on_with_what_the_opponent_had_seen():
    match = Match(Rules(2), 2, 0)
    list(playing(match.game))
    next(
        game
        for game in playing(match.next_round())
        if len(game.actions) > 9 and game.current_player == 1
    )
    HumanMatch(match, [Bookkeeper()]).play_opponent()
    assert Bookkeeper.most_rounds == 1


def test_in_the_browsers_table_and_viewer():
    client = TestClient(create_app([Bookkeeper()], seed=0), base_url="http://127.0.0.1")
    answer = client.post(
        "/api/tables", json={"opponents": ["Bookkeeper"], "variant": "ratefix", "rounds": 2}
    ).json()
    path = f"/api/tables/{answer['table']}"
    for step in [*["moves"] * 10, "rounds", *["moves"] * 10]:
        assert client.post(f"{path}/{step}", json={"action": "42"}).status_code == 200
    assert (Bookkeeper.steps, Bookkeeper.most_rounds) == (60, 1)
    opened = client.post("/api/records", content=client.get(f"{path}/record").content)
    assert all(client.post("/api/replay", json=opened.json()).json()["opinions"])
    assert Bookkeeper.steps == 60 + 80  # through the first round too


def test_an_agent_that_does_not_ask_gets_no_moves():
    class Counting(RecurrentAgent):
        longest = 0

        def step(self, observation, memory):
            assert set(observation) == {"observation", "action_mask"}
            self.longest = max(self.longest, memory := (memory or 0) + 1)
            return 42, memory

    evaluate(agent := Counting(), variant="ratefix", games=8, rounds=2)
    assert agent.longest == 20


def test_what_cannot_honour_a_memory_says_so():
    with pytest.raises(ElferError, match="Diarist has a memory: call step"):
        Diarist().act(Game().observe(0))


def test_lost_memories_are_blamed():
    class Forgetful(RecurrentAgent):
        def step_batch(self, observations, action_masks, memories):
            return action_masks.argmax(axis=1), []

    with pytest.raises(AgentError, match=r"Forgetful .* memories, one a game"):
        evaluate(Forgetful(), games=8)


SPY = """
    from elfer_env import OBSERVATION, Agent
    made = []
    class Spy(Agent):
        def __init__(self, seed=None):
            super().__init__(seed)
            made.append(self)
            self.hands = set()
        def act(self, seen):
            parts = OBSERVATION.split(seen["observation"])
            ever_held = parts["hand"] | (parts["laid_by"] == 1)
            self.hands.add(frozenset(ever_held.nonzero()[0]))
            return int(seen["action_mask"].argmax())
"""


@pytest.mark.parametrize(
    "play",
    [
        lambda: evaluate("spy:Spy", "spy:Spy", players=3, games=3),
        lambda: tournament(["spy:Spy", "random"], Path("t"), players=3, games=3, workers=1),
        lambda: report(["spy:Spy"], Path("r"), players=[3], games=3, workers=1),
    ],
    ids=["evaluate", "tournament", "report"],
)
def test_no_instance_of_a_named_agent_sees_two_hands_of_a_deal(play, module):
    module("spy", SPY)
    play()
    seen = [spy.hands for spy in __import__("spy").made if spy.hands]
    assert len(seen) >= 9
    assert all(len(frozenset.intersection(*hands)) >= 20 for hands in seen)


def test_the_example_gru_goes_through_a_report(elfer, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    cells = elfer.json("report", "agents.gru_agent:GRUAgent", "--players", 2, "--games", 200)[
        "cells"
    ]
    assert cells[0]["mean"]["mean"] > 0.7


def test_step_follows_from_step_batch():
    class Batched(RecurrentAgent):
        def step_batch(self, observations, action_masks, memories):
            return action_masks.argmax(axis=1), [memory + 1 for memory in memories]

    assert Batched().step(a_choice()[0], 4) == (a_choice()[1], 5)
