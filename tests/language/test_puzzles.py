import hashlib
import json
import re

import datasets
import numpy as np
import pytest

from elfer_env import ElferError, parse_card
from elfer_env.files import write_atomically, written_atomically
from elfer_env.outputs import write_json_lines
from elfer_env.text import TextAgent, puzzle_reward, puzzles, score_puzzles
from elfer_env.text.endgames import hard_endgames, rules_of_thumb, solved
from elfer_env.text.puzzle_sets import held_out_games

from helpers import STORED


def hands(puzzle):
    text = puzzle["prompt"][0]["content"]
    found = re.search(r"Your hand: (.*)\.\n.*can only be (.*)\.", text).groups()
    return [frozenset(map(parse_card, each.split())) for each in found]


def winning_cards(own, other):
    """A second solver, on the prompt's two hands alone: a card fits once its inner one is gone."""
    known = {}

    def playable(own, other):
        inner = {card: card + (card % 20 < 10) - (card % 20 > 10) for card in own}
        return [card for card in own if inner[card] == card or inner[card] not in own | other]

    def wins(own, other, has_laid):
        if (key := (own, other, has_laid)) not in known:
            cards = playable(own, other)
            ends = (has_laid or not cards) and not (own and wins(other, own, False))
            known[key] = ends or any(wins(own - {card}, other, True) for card in cards)
        return known[key]

    return {card: wins(own - {card}, other, True) for card in playable(own, other)}


def test_the_file_loads_in_datasets_and_its_answers_are_right(elfer, tmp_path):
    assert elfer.json("puzzles", "--count", 12, "--seed", 4)["puzzles"] == 12
    datasets.disable_progress_bars()
    loaded = datasets.load_dataset(
        "json", data_files="puzzles.jsonl", split="train", cache_dir=tmp_path / "cache"
    )
    assert loaded.to_list() == [*puzzles(12, seed=4)]
    for puzzle in loaded:
        stated = dict.fromkeys(map(parse_card, puzzle["losing_moves"]), False)
        stated |= dict.fromkeys(map(parse_card, puzzle["winning_moves"]), True)
        assert winning_cards(*hands(puzzle)) == stated
        assert 0 < len(puzzle["winning_moves"]) <= len(puzzle["losing_moves"])
    assert "exists" in elfer.fails("puzzles", "--count", 1)
    assert "count must be" in elfer.fails("puzzles", "--count", 0, "--out", "none.jsonl")


def test_fresh_puzzles_differ_from_each_other_and_from_the_held_out():
    lines = [*puzzles(8, seed=1), *puzzles(8, seed=3333), *puzzles(held_out=True)]
    assert len({line["prompt"][0]["content"] for line in lines}) == len(lines) == 516


def test_the_held_out_set_never_changes_and_is_what_the_search_finds():
    lines = [*puzzles(held_out=True)]
    stored = (STORED / "puzzles-1.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines[:2] == [*map(json.loads, stored)]
    assert hashlib.sha256(json.dumps(lines).encode()).hexdigest()[:16] == "27e1e44d0171b604"
    number, endgame = next(hard_endgames(3333, held_out=True))
    assert (number, endgame.game.actions) == (
        held_out_games()[0][0],
        held_out_games()[0][1].actions,
    )


def test_no_rule_of_thumb_solves_them_and_a_search_does():
    endgames = [solved(game) for _, game in held_out_games()]
    leads = [rules_of_thumb(each.game) @ each.wins - each.wins.mean() for each in endgames]
    assert np.abs(np.mean(leads, axis=0)).max() < 0.08
    for agent in ("random", "blocker", "stranger-helper", "stranger-sorter"):
        assert score_puzzles(agent)["solved"]["all"]["mean"] < 0.55
    assert score_puzzles("expert:1", 40)["solved"]["all"]["mean"] > 0.95


def test_an_agent_is_scored_on_the_puzzles_own_prompts(elfer):
    answers = {p["prompt"][0]["content"]: p for p in puzzles(70, held_out=True)}

    def scored(key):
        agent = TextAgent(lambda m: f"Move: {answers[m[0]['content']][key][0]}", retries=0)
        result = score_puzzles(agent, 70)
        return result["solved"]["all"]["mean"], result["illegal_rate"]

    assert [*map(scored, ("winning_moves", "losing_moves", "id"))] == [(1, 0), (0, 0), (0, 1)]
    assert "by guessing" in elfer("puzzles", "blocker", "--count", 20)
    assert "cannot play classic" in elfer.fails("puzzles", "counter")
    stored = json.loads((STORED / "puzzle-score-1.json").read_text(encoding="utf-8"))
    assert elfer.json("puzzles", "blocker")["solved"]["all"] == pytest.approx(
        stored["solved"]["all"]
    )


def test_the_reward_takes_what_grpo_passes():
    texts = ["G3 is bad. **Move: r10**", "Move: G3", "R10 or G3", "Move: R1"]
    columns = {"winning_moves": [["R10", "Y2"]] * 4, "prompts": [""] * 4, "trainer_state": None}
    chats = [[{"role": "assistant", "content": text}] for text in texts]
    for completions in (texts, chats):
        assert puzzle_reward(completions=completions, **columns) == [1.0, 0.0, 0.0, 0.0]
    with pytest.raises(ElferError, match="a list of completions"):
        puzzle_reward("Move: R10", ["R10"])


def test_a_second_writer_of_one_file_is_refused_and_damages_nothing(elfer, tmp_path):
    def meanwhile(_):
        assert "another process" in elfer.fails("puzzles", "--held-out", "--out", "p.jsonl")

    write_json_lines("p.jsonl", puzzles(2, held_out=True), meanwhile)
    lines = (tmp_path / "p.jsonl").read_text().splitlines()
    assert [*map(json.loads, lines)] == [*puzzles(2, held_out=True)]
    assert [path.name for path in tmp_path.iterdir()] == ["p.jsonl"]


def test_two_writers_of_any_file_leave_one_of_them_whole(tmp_path):
    with written_atomically(tmp_path / "file") as first:
        first.write(b"the first")
        first.flush()
        write_atomically(tmp_path / "file", "second")
    assert (tmp_path / "file").read_text() == "the first"
