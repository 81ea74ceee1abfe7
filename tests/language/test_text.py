import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elfer_env import ElferError, Game, Rules, action_name, evaluate
from elfer_env.evaluation import AgentError
from elfer_env.text import PROMPT_VERSION, TextAgent, parse_reply, prompt

from helpers import ALL_RULES, STORED, decks, played, with_other_hidden_cards

PINNED = [
    Rules(2),
    Rules(3, "number_change", play_on_after_draw=True),
    Rules(4, "free_start"),
    Rules(2, "junior"),
    Rules(variant="mini"),
    Rules(3, "ratefix"),
]
ROW, GUESS = (Game(rules, 0) for rules in (Rules(2), Rules(3, "ratefix")))


def legal_moves(messages):
    return re.search(r"^Legal moves: (.*)$", messages[-1]["content"], re.MULTILINE)[1].split(", ")


def first_legal(messages):
    return f"Let me think.\n**Move: {legal_moves(messages)[0].lower()}**"


def conversations(rules, version=None):
    asked = []
    agent = TextAgent(
        lambda messages: asked.append(messages) or first_legal(messages), prompt_version=version
    )
    evaluate(agent, "random", rules, games=10 if rules.variant == "mini" else 1, rounds=2)
    return [messages[0]["content"] for messages in asked]


def samples(version):
    found = {}
    for rules in PINNED:
        texts = conversations(rules, version)
        ended = [text for text in texts if "the round ends" in text]
        found[str(rules)] = [texts[len(texts) // 3], *ended[:1]]
    return found


@pytest.mark.parametrize("version", range(1, PROMPT_VERSION + 1))
def test_the_prompt_is_the_pinned_one(version):
    pinned = json.loads((STORED / f"prompts-{version}.json").read_text(encoding="utf-8"))
    assert samples(version) == pinned


@given(
    st.sampled_from(ALL_RULES) | decks().map(lambda d: Rules(**d)), st.integers(0, 99), st.data()
)
def test_a_prompt_lists_the_legal_moves_and_hides_the_hidden_cards(rules, seed, data):
    game = played(
        rules, seed, data.draw(st.integers(0, max(len(played(rules, seed).actions) - 1, 0)))
    )
    if game.is_over:
        return
    seen = game.observe(seat := game.current_player)
    messages = prompt(seen)
    named = [parse_reply(f"Move: {name}", seen) for name in legal_moves(messages)]
    assert named == game.legal_actions()
    assert messages == prompt(
        with_other_hidden_cards(game, seat, random.Random(seed)).observe(seat)
    )
    assert len(messages[0]["content"]) < 2500


def test_the_past_shows_no_card_that_another_seat_kept():
    lines = [line for text in conversations(Rules(3)) for line in text.splitlines()]
    draws = [line for line in lines if re.match(r"- player \d draws [23]", line)]
    assert {"keeps" in line for line in draws if "player 1" in line} == {True}
    assert {"keeps" in line for line in draws if "player 1" not in line} == {False}


@pytest.mark.parametrize(
    ("reply", "move"),
    [
        ("Move: R10", "R10"),
        ("r10", "R10"),
        ("G11 opens too much, and Y12 helps them.\n\nmove: r10.", "R10"),
        ("**Move:** `R10`", "R10"),
        ("**Move**: **Red 10**", "R10"),
        ("### Final Move:\n\n- _R10_", "R10"),
        ("MOVE\uff1a\uff32\uff11\uff10", "R10"),
        ("Move: G11\nWait, no.\nMove: R10", "R10"),
        ("Move: R10 (and not G11)", "R10"),
        ("Move: R10\n\nThis move is better than G11.", "R10"),
        ("Move: R10\nLegal moves: G11, Y12", "R10"),
        ("Move: I lay the 10 of red", "R10"),
        ('{"reason": "G11 is bad", "move": "R10"}', "R10"),
        ("<think>Move: G11? No.</think>\nR10", "R10"),
        ("So the answer is $\\boxed{\\text{R10}}$, ahead of G11.", "R10"),
        ("Either G11 or R10. <answer>R10</answer>", "R10"),
        ("Of [G11, R10] I take [R10]", "R10"),
        ("G11 and R10 both fit. I will play R10.", "R10"),
        ("My best move is R10, since G11 helps them.", "R10"),
        (
            "Each possible move:\n\n1. **G12**: loses.\n2. R10: wins.\n\nThe best move is R10.",
            "R10",
        ),
        ("My reasoning for this move: G12 would help them. <answer>R10</answer>", "R10"),
        ("Move: R10\nAlternative move: G5\nOpponent's best move: G6", "R10"),
        ('{"move": "R10", "reason": "the other choice: G12 is worse"}', "R10"),
        ("### Final Move\nR10\n\nThis keeps G12 back.", "R10"),
        ("Best is R10. That keeps G12 in my hand.", "R10"),
        ("I\u2019ll play R10. Then the opponent must draw, or pass.", "R10"),
        ("R10\n\nThis blocks the opponent.", "R10"),
        ("Thinking it over, Move: R10", "R10"),
        ("Move: since R10 opens red, I choose END_TURN", "END_TURN"),
        ("Move: I won't play R10, or else G12", None),
        ("If I play R10, they win.", None),
        ("Move: R10\n\nIt was close. Best move: G12 would need a longer row.", "R10"),
        ("Move: R10\nOn my next turn I play G12.", "R10"),
        ("Move: R10\n\nThe row then reads [G12].", "R10"),
        ("Move: G12. No, wait. Final answer: R10", "R10"),
        ("Best move: G12\nAnswer: R10\nThen I will play G13.", "R10"),
        ("Move:\nR10\nLater I play G12.", "R10"),
        ("Move: END_TURN", "END_TURN"),
        ("**Move: END\\_TURN**", "END_TURN"),
        ("Move: end", "END_TURN"),
        ("I keep R10 back. I end my turn.", "END_TURN"),
        ("Move: pass", "END_TURN"),
        ("Move: Draw", "DRAW"),
        ("", None),
        ("R10 or G11", None),
        ("I will not play R10.", None),
        ("Should I play R10?", None),
        ("Move: R21", None),
        ("Move: X", None),
        ("Move: R100", None),
        ("<think>Perhaps Move: R10", None),
        ("Legal moves: R10, G11", None),
        ("In the end it is all luck.", None),
    ],
)
def test_replies_as_models_write_them(reply, move):
    action = parse_reply(reply, ROW.observe(ROW.current_player))
    assert (None if action is None else action_name(action)) == move


@pytest.mark.parametrize(
    ("begin", "end"),
    [
        ("<think>", "</think>"),
        ("<THINK>\n", "\n</THINK>\n"),
        ("<thinking>", "</thinking>"),
        ("<thought>", "</thought>"),
        ("<reasoning>", "</reasoning><response>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
        ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("analysis", "assistantfinal"),
        ("Here is my thought process:", "Here is my response:"),
    ],
)
def test_reasoning_is_no_answer(begin, end):
    seen, thought = ROW.observe(ROW.current_player), "We try it.\nMove: G12\n"
    for reply in (f"{begin}{thought}{end}R10", f"{thought}{end}I play R10.<|return|>"):
        assert action_name(parse_reply(reply, seen)) == "R10"
    assert parse_reply(begin + thought, seen) is None


@pytest.mark.parametrize(
    ("reply", "guess"),
    [
        ("3 cards of 10.5 make 31.5.\nMove: **32**.", 32),
        ("My guess is 31, above player 2.", 31),
        ("\\boxed{30.0}", 30),
        ("As player 1 I say 29", 29),
        ("Guess: 3 * 10.5 = 31.5, so 32", 32),
        ("Expected guess: 3 × 10.5 = 31.5\n\\boxed{32}", 32),
        ("Let me calculate my guess:\n\n1. The average is 10.5.\n2. I guess 32.", 32),
        ("Move: 999", 999),
        ("Move: 31.5", None),
        ("About 31.5", None),
        ("Move: -4", None),
        ("30 or 31", None),
    ],
)
def test_guesses(reply, guess):
    assert parse_reply(reply, GUESS.observe(0)) == guess


@given(
    st.text() | st.lists(st.sampled_from([*"[]{}*_ :\n9", "move", "r1", "\\boxed"])).map("".join)
)
def test_any_text_gives_an_action_or_none(text):
    assert parse_reply(text, ROW.observe(ROW.current_player)) in (None, *range(82))
    assert parse_reply(text * 1000 + "\nMove: 7", GUESS.observe(0)) == 7 or "think>" in text


@pytest.mark.parametrize("rules", PINNED, ids=str)
def test_a_model_plays_as_the_rule_that_it_follows(rules):
    class First:
        def act(self, observation):
            return observation["action_mask"].argmax()

    agents = First(), TextAgent(first_legal), TextAgent(first_legal, parallel=4)
    wins = [evaluate(agent, "random", rules, games=12).wins.tolist() for agent in agents]
    assert wins[0] == wins[1] == wins[2]


def test_a_bad_reply_is_objected_to_and_then_counts_as_illegal(caplog):
    asked = []

    def stubborn(messages):
        asked.append(messages)
        return "\x1b[2J\ud800 Move: B1" if len(messages) == 1 else "Hmm \x1b[2J"

    result = evaluate(TextAgent(stubborn), players=2, games=2, illegal="substitute")
    assert result.illegal_rate == 1
    assert [len(messages) for messages in asked[:4]] == [1, 3, 5, 1]
    assert [each["role"] for each in asked[2]] == ["user", "assistant"] * 2 + ["user"]
    assert asked[1][-1]["content"].startswith("B1 is not a legal move.\nLegal moves: ")
    assert json.dumps(asked[2], ensure_ascii=False).encode()
    assert (caplog.text.count("named no legal move"), "\x1b[2J" in caplog.text) == (1, False)
    with pytest.raises(AgentError, match="illegal move"):
        evaluate(TextAgent(stubborn, retries=0), players=2, games=2)


def test_a_retry_that_succeeds_is_no_illegal_move():
    agent = TextAgent(lambda messages: first_legal(messages) if messages[1:] else "?", retries=1)
    assert evaluate(agent, players=2, games=2, illegal="substitute").illegal_rate == 0


def test_mistakes_are_named():
    with pytest.raises(ElferError, match="must be a function"):
        TextAgent("gpt")
    with pytest.raises(AgentError, match="a reply must be text"):
        evaluate(TextAgent(lambda messages: {"content": "R10"}), players=2, games=2)
    with pytest.raises(ElferError, match="off turn"):
        prompt(ROW.observe(1 - ROW.current_player))
    with pytest.raises(ElferError, match="one observation in v0"):
        prompt({"observation": [0.0] * 91, "action_mask": [1] * 9})


if __name__ == "__main__":  # pins a new version
    with (STORED / f"prompts-{PROMPT_VERSION}.json").open("x", encoding="utf-8") as file:
        json.dump(samples(), file, indent=1)
