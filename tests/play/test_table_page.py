import re
from functools import partial

import pytest
from playwright.sync_api import expect

from elfer_env import Record, Rules

from helpers import move

pytestmark = pytest.mark.slow
both_engines = pytest.mark.parametrize("engine", ["chromium", "firefox"])
PHONE = (360, 640)
#: One colour dealt out, so that most cards fit one after another.
RUNS = Rules(2, colours=1, hand_size=10)


def deal(page):
    page.click("#deal")
    page.wait_for_selector(".own.active")
    return page


def actions_sent(page):
    sent = []
    page.on("request", lambda r: r.method == "POST" and sent.append(r.url.split("/")[-1]))
    return sent


def last_choice(page):
    return move(page, page.locator(".hand .fits, #other:enabled").last.click)


def centre(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def twice(page, how, selector):
    """With the first one's answer drawn in between, as at a person's pace."""
    x, y = centre(page, selector)
    for count in (1, 2):
        if how == "tap":
            page.touchscreen.tap(x, y)
        else:
            page.mouse.move(x, y)
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
        page.wait_for_timeout(120)


@pytest.mark.parametrize(
    ("engine", "how"), [("chromium", "click"), ("chromium", "tap"), ("firefox", "click")]
)
def test_a_double_click_or_tap_does_one_thing(how, open_page):
    page = open_page("blocker", rules=RUNS, size=PHONE, touch=how == "tap")
    sent = actions_sent(page)
    twice(page, how, "#deal")
    for count in range(1, 7):
        page.wait_for_selector(".own.active")
        page.wait_for_timeout(500)
        assert len(sent) == count
        twice(page, how, ".hand .fits, #other:enabled")


@both_engines
def test_a_laid_card_leaves_a_gap_and_a_held_key_lays_one(open_page):
    page = deal(open_page("blocker", rules=Rules(2, "junior", hand_size=17), seed=1))
    cards, sent = page.locator(".hand .card"), actions_sent(page)
    place = cards.last.bounding_box()["x"]

    def hold(key):
        for _ in range(4):
            page.keyboard.down(key)
            page.wait_for_timeout(150)
        page.keyboard.up(key)

    hold("1")
    expect(page.locator(".hand .slot")).to_have_count(1)
    assert (len(sent), cards.last.bounding_box()["x"]) == (1, place)
    assert page.locator(".hand .fits").count()  # which a repeat would have laid
    hold("Enter")
    expect(page.locator(".hand .slot")).to_have_count(0)
    assert len(sent) == 2


@both_engines
def test_enter_plays_the_hint_which_is_worded_like_its_button(open_page):
    rules = Rules(2, colours=2, numbers=(6, 16), hand_size=11)
    page, hints = deal(open_page("blocker", rules=rules, seed=4)), set()
    while not page.locator("#download").count():
        page.keyboard.press("h") if len(hints) % 2 else page.click("#hint")
        expect(page.locator(".status strong")).to_contain_text("Hint: ")
        hints.add(hint := page.inner_text(".status strong").removeprefix("Hint: "))
        focused = page.locator(":focus")
        assert hint == (focused.get_attribute("aria-label") or focused.inner_text())
        expect(focused).to_have_css("outline-color", "rgb(59, 139, 255)")
        move(page, lambda: page.keyboard.press("Enter"))
        page.wait_for_selector(".own.active, #download")
    assert {"Pass", "End turn"} < hints


@both_engines
def test_a_guess_shows_its_range_and_typing_replaces_the_hint(open_page):
    page = deal(open_page("random", rules=Rules(3, "ratefix"), language="de", size=PHONE))
    assert page.get_attribute("#guess", "placeholder") == "3–60"
    page.click("#hint")
    expect(page.locator("#guess")).not_to_have_value("")
    page.keyboard.type("99")
    page.keyboard.press("Enter")
    expect(page.locator("#alert")).to_contain_text("von 3 bis 60")
    takers = set()
    page.keyboard.press("ControlOrMeta+a")
    while move(page, lambda: page.keyboard.type("31\n")):
        page.wait_for_selector(".own.active, #download")
        expect(page.locator(".moves li")).to_have_count(4)
        takers.add(page.inner_text(".trick").split("Stich an ")[1])
    assert "dich" in takers


def test_after_a_lost_answer_the_table_is_fetched_again(open_page):
    page = deal(open_page("blocker", language="de", size=PHONE))

    def lose(arrives, route):
        if arrives:
            route.fetch()
        route.abort()

    for arrives, words in ((True, "ging verloren"), (False, "nicht an")):
        page.route("**/moves*", partial(lose, arrives), times=1)
        page.locator(".hand .fits, #other:enabled").first.click()
        expect(page.locator("#alert")).to_contain_text(words)
        expect(page.locator("#alert")).to_be_in_viewport(ratio=1)
        shown = page.inner_text("main")
        page.reload()
        expect(page.locator("main")).to_have_text(shown, use_inner_text=True)


def test_a_new_tab_offers_the_game_and_the_old_one_catches_up(open_page):
    first = deal(open_page("blocker"))
    second = first.context.new_page()
    second.goto(first.url)
    second.click("#resume")
    last_choice(second)
    second.wait_for_selector(".own.active")
    shown = second.inner_text("main")
    first.evaluate("document.querySelector('.hand .fits, #other:enabled').click()")
    expect(first.locator("#alert")).to_contain_text("moved on")
    expect(first.locator("main")).to_have_text(shown, use_inner_text=True)
    second.on("dialog", lambda question: question.accept())
    with second.expect_response(lambda answer: answer.request.method == "DELETE"):
        second.click("#new")
    first.evaluate("document.querySelector('.hand .fits, #other:enabled').click()")
    expect(first.locator("#alert")).to_contain_text("no longer has this game")
    expect(first.locator("#deal")).to_be_visible()


@pytest.mark.parametrize(
    ("language", "words"),
    [
        ("en", ["80 cards", "fits if", "you pass", "End turn", "leave blue out", "lot decides"]),
        ("de", ["80 Karten", "passt, wenn", "passen", "Zug beenden", "Blau weg", "Gleichstand"]),
    ],
)
def test_the_rules_say_what_a_newcomer_asks(language, words, open_page):
    page = open_page(language=language)
    page.wait_for_selector("#deal")
    page.click("#rules")
    assert [each for each in words if each not in page.inner_text("dialog")] == []


def test_ones_own_last_turn_stays_among_the_last_moves(open_page):
    page = deal(open_page("greedy", rules=Rules(6), seed=1))
    for _ in range(8):
        move(page, page.locator(".hand .fits, #other:enabled").first.click)
        page.wait_for_selector(".own.active, #download")
        expect(page.locator(".moves")).to_contain_text("You:")


def test_a_long_match_on_a_phone(open_page, tmp_path):
    class Named:
        def act(self, observation):
            return observation["action_mask"].argmax()

    Named.__name__ = "runs/a-sweep-with-a-long-name/learning_rate=0.001/seed-7"
    rules = Rules(2, colours=1, numbers=(8, 14), hand_size=2)
    page, saved = open_page(Named(), rules=rules, rounds=10, size=PHONE, seed=7), {}

    def download(selector):
        with page.expect_download() as started:
            page.click(selector)
        started.value.save_as(path := tmp_path / started.value.suggested_filename)
        saved[path.name] = Record.load(path)

    page.click("#deal")
    for number in range(1, 11):
        page.wait_for_selector(".own.active, #download")
        if number == 3:
            expect(page.locator("#earlier")).to_have_text("Download 2 of 10 rounds")
            download("#earlier")
        while last_choice(page):
            pass
        expect(page.locator(".seat .shown")).to_have_count(1)
        if number < 10:
            page.keyboard.press("Enter")
            expect(page.locator(".sheet h2")).to_contain_text(f"Round {number + 1} of")
    download("#download")
    early, whole = saved.values()
    assert [len(early.games), len(whole.games)] == [2, 10]
    match = whole.match
    assert match.winners != whole.game.winners, "choose a seed on which the two differ"
    assert ("★" in page.inner_text(".seat")) == (1 in match.winners)
    assert re.search(rf"seed-7\s+penalty {match.totals[1]} in all", page.inner_text(".seat"))
    assert page.inner_text("thead th") == "Player"
    cells = "[...document.querySelectorAll('.sheet td, .sheet th, .seat strong')]"
    fits = "c.scrollWidth <= c.clientWidth && c.getBoundingClientRect().right <= 360"
    assert page.evaluate(f"{cells}.every((c) => {fits} && c.clientHeight < 60)")
