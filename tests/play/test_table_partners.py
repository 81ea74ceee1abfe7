"""The browser's table in `partners`."""

import re

import pytest
from play.browsing import CUT_OFF, PHONE, deal, end_turn, last_choice, moves_sent, on_phones
from playwright.sync_api import expect

from elfer_env import SILENT, Agent, Record, Rules

pytestmark = pytest.mark.slow
PARTNERS = Rules(variant="partners")
SHORT_PARTNERS = Rules(variant="partners", colours=2, numbers=(7, 15), hand_size=4)


@pytest.mark.parametrize(
    ("engine", "language", "size"), [("chromium", "de", (390, 720)), ("firefox", "en", (1366, 657))]
)
def test_a_whole_round_of_partners(language, size, open_page):
    rules = Rules(variant="partners", colours=2, hand_size=6)
    page = deal(open_page(rules=rules, size=size, language=language))
    words = {
        "en": ("your partner", "I need red, high", "partner win the round|goes to the opponents"),
        "de": ("dein Partner", "Ich brauche Rot, hoch", "Partner gewinnt die|geht an die Gegner"),
    }[language]
    expect(page.locator(".seat.partner")).to_contain_text(words[0])
    assert page.evaluate("document.querySelector('.hand').getBoundingClientRect().bottom") < size[1]
    page.keyboard.type("cc")
    end_turn(page)
    page.wait_for_selector(".own.active")
    expect(page.locator(".own q")).to_have_text(words[1])
    page.select_option("#call", "-1")
    while page.locator("#call option[value='-1']").count():
        last_choice(page)
    page.select_option("#call", "85")
    while last_choice(page):
        pass
    expect(page.locator(".status strong")).to_contain_text(re.compile(words[2]))
    href = page.url + page.get_attribute("#download", "href")
    game = Record.from_json(page.evaluate("(at) => fetch(at).then((got) => got.text())", href)).game
    calls = [each.action for each in game.history if each.player == 0 and each.action >= SILENT]
    assert (calls[:2], {*calls[2:]}) == ([84, 85], {SILENT})
    assert page.locator("tbody .total").all_inner_texts() == [*map(str, game.penalties[:2])]
    page.click("#review")
    page.wait_for_selector(".advice[aria-busy=false]")
    page.keyboard.press("End")
    expect(page.locator(".ending")).to_contain_text(re.compile(words[2]))
    expect(page.locator("#alert")).to_be_empty()


@pytest.mark.parametrize(
    ("against", "partner", "seats"),
    [
        ((), "greedy", ["greedy", "pretrained-partner-v1", "pretrained-partner-v1"]),
        (("caller",), None, ["pretrained-partner-v1", "caller", "caller"]),
        (("blocker",), "decoder", ["decoder", "blocker", "blocker"]),
    ],
)
def test_a_named_agent_takes_only_the_seats_it_was_named_for(against, partner, seats, open_page):
    page = open_page(*against, rules=PARTNERS, partner=partner)
    assert [page.input_value(f"#{id}") for id in ("partner", "opponent0", "opponent1")] == seats


def test_only_an_agent_that_is_not_shipped_is_ones_own(open_page):
    shipped = "decoder", "staller", "regular-needy", "muted:caller", "pretrained-portable"
    page = open_page(*shipped, type("Mine", (Agent,), {})(), rules=PARTNERS)
    own = page.locator("#partner option", has_text="your own agent")
    expect(own).to_have_text(["Mine – your own agent"])


@on_phones
def test_in_partners_the_hand_stays_on_a_phones_screen(language, font, open_page):
    options = {"size": PHONE, "language": language, "font": font}
    rules = Rules(variant="partners", hand_size=17)
    page = deal(open_page("caller", partner="caller", rules=rules, seed=15, **options))
    bottom = "document.querySelector('.hand').getBoundingClientRect().bottom + scrollY"
    sizes = []
    for _ in range(10):
        page.select_option("#call", "85")
        page.keyboard.press("h")  # the longest line
        page.wait_for_selector(".own .hinted")
        sizes.append(page.locator(".hand > *").count())
        assert page.evaluate(bottom) <= PHONE[1]
        assert page.evaluate(CUT_OFF) == []
        last_choice(page)
        page.wait_for_selector(".own.active")
    assert max(sizes) > 20, "choose a seed on which the hand grows"


@on_phones
def test_the_end_of_a_match_of_pairs_goes_by_sides(language, font, open_page):
    options = {"size": PHONE, "language": language, "font": font}
    page = deal(open_page("caller", partner="caller", rules=SHORT_PARTNERS, rounds=2, **options))
    for button in ("#next", None):
        while last_choice(page):
            pass
        if button:
            move_on = page.locator(button)
            move_on.click()
            move_on.wait_for(state="detached")
    href = page.url + page.get_attribute("#download", "href")
    saved = page.evaluate("(at) => fetch(at).then((got) => got.text())", href)
    match = Record.from_json(saved).match
    won, lost, out, of_pair, sides = {
        "en": (
            "partner win the {}",
            "The {} goes to the opponents",
            "out",
            "pair's penalty {} ",
            "The opponents",
        ),
        "de": (
            "Partner gewinnt die {}",
            "Die {} geht an die Gegner",
            "fertig",
            "Paar: {} ",
            "Die Gegner",
        ),
    }[language]
    parts = ("round", "match") if language == "en" else ("Runde", "Partie")
    for part, winners in zip(parts, (match.game.winners, match.winners), strict=True):
        assert (won if 0 in winners else lost).format(part) in page.inner_text(".status strong")
    for seat, text in enumerate(page.locator(".seat").all_inner_texts(), 1):
        assert (out in text) == (not match.game.hands[seat])
        assert of_pair.format(match.totals[seat]) in text
    assert page.locator("tbody th").last.inner_text() == sides
    assert "caller" not in page.inner_text(".columns")
    assert page.evaluate(CUT_OFF) == []


def test_beside_a_regular_the_player_speaks_its_words_and_their_half_row_is_marked(open_page):
    page = deal(open_page("shuffled:caller", partner="regular-needy", rules=PARTNERS))
    sent = moves_sent(page)
    for _ in range(2):
        page.select_option("#call", label="I need green, high")
        end_turn(page)
        page.wait_for_selector(".own.active")
    page.reload()
    assert sent()[-1]["call"] == "call 2"
    green = page.locator(".row").nth(2).locator("> *")
    expect(green.last).to_have_class(re.compile("called0"))
    expect(green.nth(10)).not_to_have_class(re.compile("called"))
    assert page.locator(".called1").count() == 0  # shuffled words may mean anything
    own, _, opponent, _ = page.locator(".said li").all()
    expect(own.locator(".chip")).to_have_attribute("title", "I need green, high ×2")
    expect(opponent.locator(".chip").first).to_have_attribute("title", re.compile(r"call \d"))


@on_phones
def test_beside_the_learner_words_are_numbers_and_it_says_how_it_reads_them(
    language, font, open_page
):
    options = {"size": PHONE, "language": language, "font": font}
    page = open_page("blocker", rules=SHORT_PARTNERS, rounds=2, **options)
    page.select_option("#partner", "pretrained-adaptive-v1")
    word = {"en": "call", "de": "Ruf"}[language]
    labels = deal(page).locator("#call option").all_inner_texts()
    assert labels[1:-1] == [f"{word} {number}" for number in range(1, 9)]
    assert (page.locator(".meanings").count(), page.locator(".meanings li").count()) == (1, 0)
    page.select_option("#call", "89")
    while last_choice(page):
        assert page.locator(".called0").count() == 0
    expect(page.locator(".meanings li")).to_have_count(9)
    assert page.evaluate(CUT_OFF) == []
    learnt = page.inner_text(".meanings")
    assert not re.search("green|blue|Grün|Blau|NaN", learnt)  # of which this deck has none
    page.click("#next")
    page.wait_for_selector(".own.active")
    page.reload()
    expect(page.locator(".meanings")).to_have_text(learnt, use_inner_text=True)
