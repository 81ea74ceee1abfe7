import random
import threading
import time

import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st

from elfer_env import Game, Record, Rules, action_name, load_agent
from elfer_env.core.variants import VARIANTS
from elfer_env.evaluation import review
from elfer_env.play.web import create_app
from elfer_env.render.view import view_of
from elfer_env.solver.endgame import endgame_values

from helpers import played, thrown_away


@pytest.fixture
def client():
    return TestClient(create_app(seed=0, max_tables=2), base_url="http://127.0.0.1:8011")


def opened(client, game):
    return client.post("/api/records", content=Record(game).to_json()).json()["key"]


def open_table(client, **settings):
    return client.post("/api/tables", json={"opponents": ["random"], **settings})


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "partners"])
def test_no_response_during_play_holds_a_hidden_card(variant, client):
    rng, answer = random.Random(0), open_table(client, variant=variant, rounds=2).json()
    path, frames = f"/api/tables/{answer['table']}", answer["frames"]
    while not frames[-1]["winners"]:
        assert client.get(f"{path}/record").status_code == 409
        assert client.get(f"{path}/hint").json()["action"] in frames[-1]["legal"]
        frames += client.get(path).json()["frames"]
        action = rng.choice(frames[-1]["legal"])
        name = str(action) if variant == "ratefix" else action_name(action)
        frames += client.post(f"{path}/moves", json={"action": name}).json()["frames"]
    record = Record.from_json(client.get(f"{path}/record").text)
    assert record.match is None  # its seed would tell the next deal
    positions = list(record.game.positions())
    for frame in frames:
        game = positions[frame.pop("move_count")]
        own = set() if variant == "ratefix" else set(game.hands[0])
        shown = [*frame.pop("table"), *frame.pop("last_laid")]
        shown += [card for hand in frame.pop("hands") for card in hand or ()]
        for move in frame.pop("moves"):
            shown += [move.get("laid"), *move.get("kept", ()), *move.get("cards", ())]
        assert game.is_over or set(shown) <= {None, *game.table, *own}
        assert frame.pop("legal") == (game.legal_actions() if game.current_player == 0 else [])
        assert game.is_over or not (frame["penalties"] or frame["match"]["sheet"])
        public = {
            "rules",
            "deck",
            "seat",
            "names",
            "fits",
            "hand_sizes",
            "pile_size",
            "turn",
            "won",
        }
        assert set(frame) == {*public, "winners", "penalties", "match", "calls", "calling"}
    assert client.post(f"{path}/rounds").json()["frames"][0]["match"]["round"] == 2


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.test"},
        {"host": "127.0.0.1.example.test"},
        {"origin": "http://example.test"},
        {"origin": "http://127.0.0.1:9"},
        {"origin": "null"},
    ],
)
def test_foreign_hosts_and_origins_are_refused(headers, client):
    assert client.get("/api/options", headers=headers).status_code == 403
    assert client.get("/", headers={"origin": "http://127.0.0.1:8011"}).status_code == 200


def test_requests_and_tables_are_limited(client):
    assert client.post("/api/replay", content=b" " * 1_000_001).status_code == 413
    assert client.post("/api/replay", content=iter([b"{}"])).status_code == 411
    assert "nested" in client.post("/api/replay", content=b"[" * 9999 + b"]" * 9999).json()["error"]
    first, _, third = (open_table(client) for _ in range(3))
    assert third.status_code == 429
    client.delete(f"/api/tables/{first.json()['table']}")
    assert open_table(client).status_code == 200


@pytest.mark.parametrize(
    "name", ["agents.my_agent:OuterCardsFirst", "tests/stored/run-1", "ismcts:99999"]
)
def test_only_the_agents_named_at_start_up_are_offered(name, client):
    key = opened(client, played(Rules(), moves=3))
    assert "unknown agent" in open_table(client, opponents=[name]).json()["error"]
    assert (
        "unknown agent"
        in client.post("/api/replay", json={"key": key, "agent": name}).json()["error"]
    )


def test_every_agent_that_was_ever_offered_still_is(client):
    offered = client.get("/api/options").json()["variants"]
    assert {*offered["classic"]["agents"]} >= {
        *("pretrained-v1", "expert:256", "pretrained-v0", "pretrained-medium-v0"),
        *("pretrained-easy-v0", "ismcts:1000", "blocker", "greedy", "random"),
    }
    assert offered["ratefix"]["agents"] == ["pretrained-v1", "expert:256", "counter", "random"]


def test_the_default_guessers_do_not_guess_alike(client):
    first = client.get("/api/options").json()["variants"]["ratefix"]["agents"][0]
    key = open_table(client, variant="ratefix", players=4, opponents=[first]).json()["table"]
    for _ in range(10):
        client.post(f"/api/tables/{key}/moves", json={"action": "42"})
    actions = Record.from_json(client.get(f"/api/tables/{key}/record").text).game.actions
    assert sum(len({*actions[at + 1 : at + 4]}) > 1 for at in range(0, 40, 4)) >= 8


def test_an_illegal_move_gets_its_reason_and_changes_nothing(client):
    path = f"/api/tables/{open_table(client, players=2).json()['table']}"
    before = client.get(path).json()
    assert "B1 is illegal" in client.post(f"{path}/moves", json={"action": "B1"}).json()["error"]
    assert client.get(path).json() == before


@pytest.mark.parametrize(
    ("agent", "estimates"),
    [
        *((name, True) for name in ("pretrained-v0", "pretrained-v1", "expert:256", "ismcts:1000")),
        ("blocker", False),
    ],
)
def test_the_viewer_gives_an_opinion_of_one_seats_decisions(agent, estimates, client):
    game = played(Rules(2, "junior"), 1)
    key = client.post("/api/records", content=Record(game).to_json().encode("utf-16")).json()["key"]
    answer = client.post("/api/replay", json={"key": key, "seat": 1, "agent": agent}).json()
    assert all(frame["hands"][0] is None for frame in answer["frames"])
    assert any(answer["opinions"])
    for position, opinion in zip(game.positions(), answer["opinions"], strict=False):
        assert bool(opinion) == (position.current_player == 1 and len(position.legal_actions()) > 1)
        if opinion:
            assert sum(chance for _, chance in opinion["chances"]) == pytest.approx(1, abs=1e-4)
            assert opinion["differs"] == (opinion["played"] != opinion["choice"])
            assert (opinion["win_chance"] is not None) == estimates


def test_a_move_meant_for_another_position_is_refused(client):
    answer = open_table(client, variant="ratefix", players=2).json()
    moves = f"/api/tables/{answer['table']}/moves?seen=1.0"
    first, second = (client.post(moves, json={"action": "20"}) for _ in range(2))
    assert (first.status_code, second.status_code, second.json()["code"]) == (200, 409, "stale")


def test_the_finished_rounds_do_not_tell_the_deals_to_come(client):
    key = open_table(client, variant="ratefix", players=6, rounds=2).json()["table"]
    path, names, records = f"/api/tables/{key}", [], []
    assert client.get(f"{path}/rounds").status_code == 409
    for _ in range(2):
        for _ in range(7):
            client.post(f"{path}/moves", json={"action": "60"})
        client.post(f"{path}/rounds")
        names.append((answer := client.get(f"{path}/rounds")).headers["content-disposition"])
        records.append(Record.from_json(answer.text))
    early, whole = records
    assert ([len(each.games) for each in records], early.match.rounds) == ([1, 2], 2)
    assert early.match.next_round().deal != whole.game.deal
    assert ["after-round-1-of-2" in name for name in names] == [True, False]


@pytest.mark.parametrize("agent", ["ismcts:1000", "expert:256", "random"])
def test_a_position_gets_the_same_advice_in_every_view(agent, client):
    record = Record(played(Rules(2), 2, moves=24)).to_json()
    asked = {"key": client.post("/api/records", content=record).json()["key"], "agent": agent}
    whole, own = (
        client.post("/api/replay", json=asked | {"seat": seat}).json()["opinions"]
        for seat in (None, 1)
    )
    assert any(own)
    assert own == [each if each and each["player"] == 1 else None for each in whole]
    assert {each["stated"] for each in own if each} == {agent == "random"}


def test_the_moves_that_threw_a_won_game_away_are_the_solvers(client):
    found = 0
    for game in map(thrown_away, range(4)):
        key = opened(client, game)
        answer = client.post("/api/replay", json={"key": key, "opinions": False}).json()
        expected = {}
        for place, (position, action) in enumerate(
            zip(game.positions(), game.actions, strict=False)
        ):
            values = {} if position.pile else endgame_values(position)
            if values.get(action) == -1 and 1 in values.values():
                expected[str(place)] = [each for each in values if values[each] == 1]
        assert (answer["thrown_away"], answer["unsolved"]) == (expected, [])
        found += len(expected)
    assert found


def test_only_the_latest_records_stay_open(client):
    keys = [opened(client, played(Rules(2), seed, moves=1)) for seed in range(21)]
    asked = (client.post("/api/replay", json={"key": key, "opinions": False}) for key in keys[:2])
    assert [answer.status_code for answer in asked] == [404, 200]
    assert client.post("/api/records", content=b" " * 4_000_001).status_code == 413


@given(st.text("ab/", max_size=90), st.text("ab/", max_size=90))
def test_long_names_keep_what_tells_them_apart(head, tail):
    names = view_of(played(Rules(3), moves=0), names=[f"{head}{n}{tail}" for n in "123"]).names
    assert all(n in name and len(name) <= 40 for n, name in zip("123", names, strict=True))
    assert not any(name.startswith("#") for name in names)


def test_a_mixed_strategy_does_not_disagree_with_its_own_guesses(client):
    game, agent = Game(Rules(4, "ratefix"), 0), load_agent("pretrained-v1", 0)
    while not game.is_over:
        game.apply(agent.act(game.observe(game.current_player)))
    key = opened(client, game)
    opinions = client.post("/api/replay", json={"key": key}).json()["opinions"]
    assert sum(each["differs"] for each in opinions) <= 2


def test_the_opponents_turns_can_be_fetched_one_by_one(client):
    whole = open_table(client, players=6, variant="free_start").json()["frames"]
    client = TestClient(create_app(seed=0), base_url=client.base_url)
    settings = {"opponents": ["random"], "players": 6, "variant": "free_start"}
    answer = client.post("/api/tables?turns=0", json=settings).json()
    (*frames,), turns = answer["frames"], 0
    while not frames[-1]["legal"]:
        _, *new = client.get(f"/api/tables/{answer['table']}?turns=1").json()["frames"]
        assert len({frame["moves"][-1]["player"] for frame in new}) == 1
        frames, turns = frames + new, turns + 1
    assert (frames, turns) == (whole, 6 - whole[0]["turn"])


def test_the_opening_card_is_shown_only_to_who_holds_it():
    game = Game(Rules(3), 0)
    shown = {seat: view_of(game, seat).fits for seat in (None, 0, 1, 2)}
    knows = (None, game.current_player)
    assert shown == {seat: (*game.legal_actions(),) * (seat in knows) for seat in shown}


@pytest.mark.parametrize("rules", [Rules(2, "mini"), Rules(3, "ratefix")], ids=["mini", "ratefix"])
def test_a_review_comes_in_the_background_and_is_that_of_the_command(rules, client):
    asked = {"key": opened(client, game := played(rules, 1)), "seat": 1}
    while not (answer := client.post("/api/review", json=asked).json())["seats"]:
        assert 0 <= answer["progress"] <= 1
        time.sleep(0.05)
    (shown,), expected = answer["seats"], review(game)["seats"][1]
    assert (shown["loss"], shown["luck"]) == (expected["loss"], expected["luck"])
    losses = [[each["loss"] for each in seat["decisions"]] for seat in (shown, expected)]
    assert losses[0] == losses[1]
    assert all(each["played"] == game.actions[each["move"] - 1] for each in shown["decisions"])
    assert all(each["has_better"] == (each["loss"] >= 0.01) for each in shown["decisions"])
    for wrong, status in (({"seat": 9}, 400), ({"round": 2}, 400), ({"key": "x"}, 404)):
        assert client.post("/api/review", json=asked | wrong).status_code == status


def test_a_review_waits_for_newer_ones_and_never_begins_again(client, monkeypatch):
    begun, steps = [], threading.Semaphore(0)

    def slow(game, worlds, progress):
        begun.append(game.actions)
        while not steps.acquire(timeout=0.01):
            progress(0.5)
        return {"seats": []}

    monkeypatch.setattr("elfer_env.play.reviews.review", slow)
    asked = [{"key": opened(client, played(Rules(4), seed))} for seed in range(3)]

    def done(each):
        return client.post("/api/review", json=each).json()["seats"] is not None

    assert not any([*map(done, asked)])
    time.sleep(0.2)
    steps.release(3)
    for each in reversed(asked):
        while not done(each):
            time.sleep(0.01)
    assert len(begun) == 3


def test_a_record_of_a_later_release_is_not_called_damaged(client):
    later = Record(played(Rules(2), 1)).to_json().replace('"version": 1', '"version": 9')
    assert client.post("/api/records", content=later).json()["code"] == "newer"


def test_in_partners_a_call_goes_with_the_move_that_ends_the_turn(client):
    table = open_table(client, variant="partners", players=4, opponents=["blocker"]).json()
    path, frame = f"/api/tables/{table['table']}", table["frames"][-1]
    assert frame["names"][2] == "pretrained-partner-v1"
    while not frame["winners"]:
        assert not frame["calling"]
        assert frame["hands"][1:] == [None] * 3
        hint = client.get(f"{path}/hint").json()
        assert (
            hint["call"] is None if hint["action"] == 81 else hint["action"] != 80 or hint["call"]
        )
        move = {"action": Rules().family.action_name(hint["action"]), "call": "call 3"}
        frame = client.post(f"{path}/moves", json=move).json()["frames"][-1]
    game = Record.from_json(client.get(f"{path}/record").text).game
    assert {m.action for m in game.history if m.player == 0 and m.action > 81} == {85}
    for agent in ("pretrained-partner-v1", "pretrained-v0", "greedy"):
        asked = {"key": opened(client, game), "agent": agent}
        assert any(client.post("/api/replay", json=asked).json()["opinions"])


def test_the_learners_reading_comes_after_a_round_and_only_to_who_saw_its_cards(client):
    name, settings = "pretrained-adaptive-v1", {"variant": "partners", "players": 4, "rounds": 2}
    table = open_table(client, opponents=[name], partner=name, **settings).json()
    path, frame = f"/api/tables/{table['table']}", table["frames"][-1]
    while not frame["winners"]:
        assert frame["meanings"] == {}
        move = {"action": action_name(frame["legal"][0]), "call": "call 5"}
        frame = client.post(f"{path}/moves", json=move).json()["frames"][-1]
    record = Record.from_json(client.get(f"{path}/rounds").text)
    expected = {"2": load_agent(name).meanings(record.games, 2).tolist()}
    assert frame["meanings"] == expected
    assert None not in frame["hands"]
    assert client.post(f"{path}/rounds").json()["frames"][-1]["meanings"] == expected
    asked = {"key": client.post("/api/records", content=record.to_json()).json()["key"]}
    for seat, shown in ((None, ["1", "2", "3"]), (0, []), (2, ["2"])):
        answer = client.post("/api/replay", json=asked | {"seat": seat, "opinions": False}).json()
        assert (answer["meanings_before"], [*answer["meanings_after"]]) == ({}, shown)


@pytest.mark.parametrize("variant", ["partners", "classic"])
def test_a_forfeit_or_another_game_under_the_learners_name_still_opens(variant, client):
    (game := played(Rules(4, variant), moves=1)).forfeit()
    record = Record(game, ["pretrained-adaptive-v1"] * 4).to_json()
    asked = {"key": client.post("/api/records", content=record).json()["key"], "opinions": False}
    assert client.post("/api/replay", json=asked).status_code == 200
