import json
import random
import re
import shutil

import pytest

from elfer_env import ElferError, Mixture, evaluate
from elfer_env.evaluation import grade
from elfer_env.text import CutOff, Reply, TextAgent, score_puzzles, transcript

from helpers import STORED

RUNS = {
    "eval": lambda agent: evaluate(agent, variant="mini", games=30, illegal="substitute").to_dict(),
    "same prompts": lambda agent: evaluate(
        agent, variant="ratefix", players=6, games=6, illegal="substitute"
    ).to_dict(),
    "grade": lambda agent: grade(agent, 40),
    "puzzles": lambda agent: score_puzzles(agent, 20),
}


class Model:
    """Answers at random, sometimes with no move, until it has been asked `most` times."""

    def __init__(self, most=10**9):
        self.calls, self.most = [], most

    def __call__(self, messages):
        if len(self.calls) >= self.most:
            raise KeyboardInterrupt
        self.calls.append(messages)
        moves = messages[-1]["content"].split("Legal moves: ")[1].splitlines()[0].split(", ")
        odd = [Reply(" h\u00a0m \ud83d\u2028\r\n", 10, 1), CutOff("Move:", 10, 1)]
        return random.choice(
            [*odd, *(Reply(f"Move: {m}", 10, 1) for m in random.choices(moves, k=4))]
        )


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("parallel", [1, 4])
@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_an_interrupted_run_goes_on_and_asks_nothing_twice(run, parallel, tmp_path):
    path = tmp_path / "log.jsonl"
    with pytest.raises(KeyboardInterrupt), transcript(path):
        run(TextAgent(Model(12), identity="mine"))
    assert len(lines(path)) == 12
    with path.open("a") as killed:
        killed.write(path.read_text()[:70])
    with transcript(path, resume=True):
        result = run(TextAgent(model := Model(), parallel=parallel, identity="mine"))
    assert len(model.calls) == len(written := lines(path)) - 12
    assert result["tokens"] == {"prompt": 10 * len(written), "completion": len(written)}
    assert result["cut_off"] == sum(each["cut_off"] for each in written)
    assert all(each["legal"] == (each["reply"] == f"Move: {each['move']}") for each in written)
    with transcript(path, resume=True):
        assert run(TextAgent(Model(0), parallel=parallel, identity="mine")) == result


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_transcript_that_an_editor_saved_is_resumed_and_extended(encoding, tmp_path):
    path, text = tmp_path / "log.jsonl", (STORED / "transcript-1.jsonl").read_text()
    path.write_text(f"\n{text.strip()}", encoding, newline="\r\n")
    with transcript(path, resume=True):
        result = grade(TextAgent(model := Model(), retries=0, identity="text"), 3)
    assert (len(model.calls), len(lines(path)), result["tokens"]["prompt"]) == (1, 3, 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("my notes", "line 1: is not valid JSON"),
        ('{"format": "elfer-puzzle", "version": 1}', "not an elfer-transcript"),
        ('{"format": "elfer-transcript", "version": 2}', "upgrade"),
        ('{"format": "elfer-transcript", "version": 1}', "'agent' is missing"),
        ('{"format": "elfer-transcript", "vers\n{}', "line 1"),
    ],
)
def test_another_file_is_refused_and_left_as_it_is(text, message, elfer, tmp_path):
    (path := tmp_path / "log.jsonl").write_text(text)
    assert message in elfer.fails("grade", "blocker", "--transcript", path, "--resume")
    assert path.read_text() == text


def test_a_transcript_is_neither_overwritten_nor_left_empty(elfer, tmp_path):
    shutil.copy(STORED / "transcript-1.jsonl", "log.jsonl")
    assert "--resume" in elfer.fails("puzzles", "blocker", "--transcript", "log.jsonl")
    assert "--transcript" in elfer.fails("eval", "blocker", "--resume")
    status, _, notes = elfer.run("grade", "blocker", "--count", 2, "--transcript", "new.jsonl")
    assert (status, "no language model" in notes[0]) == (0, True)
    assert not (tmp_path / "new.jsonl").exists()


def test_the_tokens_of_opponents_count_once():
    agent = TextAgent(model := Model())
    for against in (agent, Mixture([TextAgent(model), "blocker"])):
        model.calls.clear()
        result = evaluate(agent, against, variant="mini", games=20, illegal="substitute")
        assert result.tokens["completion"] == len(model.calls) > 0
    with pytest.raises(ElferError, match="tokens"):
        Reply("Move: R10", -1)


def test_a_failure_of_the_model_causes_no_further_calls():
    def reply(messages):
        calls.append(messages)
        return 1 / (len(calls) - 8) and "Move: END_TURN"

    calls = []
    with pytest.raises(ElferError, match=r"mine \(in one of 30 games\) raised ZeroDivisionError"):
        grade(TextAgent(reply, retries=0, name="mine"), 30, players=2)
    assert len(calls) == 8


def test_a_model_with_another_name_is_asked_itself(tmp_path):
    with transcript(shutil.copy(STORED / "transcript-1.jsonl", tmp_path), resume=True):
        grade(TextAgent(model := Model(), retries=0, name="other"), 2)
    assert len(model.calls) == 2


def nth(place, calls):
    def reply(messages):
        calls.append(messages)
        moves = messages[0]["content"].split("Legal moves: ")[1].splitlines()[0].split(", ")
        return f"Move: {moves[place]}"

    return reply


@pytest.mark.parametrize("name", [None, "mine"])
def test_no_model_gets_the_replies_of_another(name, tmp_path):
    def losses(*places):
        with transcript(tmp_path / "log.jsonl", resume=True):
            agents = (TextAgent(nth(p, calls), name=name, identity=str(p)) for p in places)
            return [grade(agent, 9)["loss"] for agent in agents]

    calls = []
    (first,) = losses(0)
    with pytest.raises(ElferError, match="may be another"):
        losses(-1)
    assert losses(0, -1) == losses(0, -1) == [first, grade(TextAgent(nth(-1, [])), 9)["loss"]]
    assert len(calls) == 18


def test_a_function_without_an_identity_gets_its_replies_back_once_it_has_one(tmp_path):
    def loss(**options):
        with transcript(tmp_path / "log.jsonl", resume=True):
            return grade(TextAgent(nth(0, calls), **options), 9)["loss"]

    calls = []
    first = loss()
    for options in ({}, {"identity": "any"}):
        with pytest.raises(ElferError, match="may be another") as refusal:
            loss(**options)
    assert loss(identity=re.findall("identity='(.*)'", str(refusal.value))[0]) == first
    assert len(calls) == 9


@pytest.mark.parametrize(
    "command", [("puzzles", "--out"), ("positions", "--out"), ("grade", "random", "--transcript")]
)
def test_a_folder_is_no_file(command, elfer):
    assert re.search("exists: choose|Is a directory", elfer.fails(*command, "."))
