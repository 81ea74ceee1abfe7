"""The browser's table."""

import re
import threading
from functools import partial

import pytest
from play.browsing import actions_sent, deal, end_turn, held_up, last_choice, place
from playwright.sync_api import expect

from elfer_env import Agent, Record, Rules

from helpers import move

pytestmark = pytest.mark.slow
PHONE = (360, 640)
#: One colour dealt out, so that most cards fit one after another.
RUNS = Rules(2, colours=1, hand_size=10)


def centre(page, selector):
    page.locator(selector).first.scroll_into_view_if_needed()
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
        ("en", ["With the house rule", "did not take are your penalty", "all four colours"]),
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
            page.click("#next")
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


def test_a_hung_server_is_mentioned_until_it_answers(open_page):
    page = deal(open_page("blocker", rules=Rules(2, "junior"), seed=1))
    page.evaluate("{ const after = setTimeout; setTimeout = (then, ms) => after(then, ms / 20); }")
    held_up(page, lambda: expect(page.locator("#alert")).to_contain_text("has not answered"))
    expect(page.locator("#alert")).to_be_empty()


def test_a_click_that_began_on_another_position_is_dropped(open_page):
    first = deal(open_page("blocker", rules=Rules(2, "junior", hand_size=17), seed=1))
    move(first, first.locator(".hand .fits").first.click)
    sent, second = actions_sent(first), first.context.new_page()
    second.goto(first.url)
    second.click("#resume")
    move(second, second.locator(".hand .fits").first.click)
    first.mouse.move(*centre(first, "#other"))
    first.mouse.down()
    first.evaluate("dispatchEvent(new Event('focus'))")  # as a click on a window behind does
    expect(first.locator("#alert")).to_contain_text("moved on in another tab")
    first.mouse.up()
    first.wait_for_timeout(200)
    assert (sent, place(first)) == ([], place(second))


def test_a_refused_card_gets_its_reason_and_the_opening_has_one_slot(open_page):
    page = deal(open_page("blocker", rules=Rules(2), seed=6))
    expect(page.locator(".game > .about")).to_have_text("Classic · 2 players")
    expect(page.locator(".slot.open")).to_have_count(1)
    opening = page.get_attribute(".hand .fits", "aria-label")
    page.locator(".hand .card:not(.fits)[aria-label$=' 11']").first.click(force=True)
    expect(page.locator(".status")).to_contain_text(f"You must open the round with {opening}.")
    last_choice(page)
    page.wait_for_selector(".own.active")
    card = page.locator(".hand .colour0:not(.fits)").first
    card.click(force=True)
    slots = [f"red {number}" for number in page.locator(".open.colour0").all_inner_texts()]
    reason = f"{card.get_attribute('aria-label')} does not fit. Its row takes {' or '.join(slots)}"
    expect(page.locator(".status")).to_contain_text(reason)


def test_it_says_who_is_thinking(open_page):
    may_move = {"Ann": threading.Event(), "Bob": threading.Event()}

    class Slow(Agent):
        def act(self, observation):
            may_move[self.name].wait(30)
            return observation["action_mask"].argmax()

    agents = [type(name, (Slow,), {})() for name in may_move]
    page = deal(open_page(*agents, rules=Rules(3, "ratefix")))
    page.fill("#guess", "30")
    page.click(".own form button")
    for name, event in may_move.items():
        expect(page.locator(".status strong")).to_have_text(f"{name} is thinking …")
        page.keyboard.type("2")  # the field keeps its focus, and what is typed ahead
        event.set()
    page.wait_for_selector(".own.active")
    page.click("#language")
    expect(page.locator("#guess")).to_be_focused()
    expect(page.locator("#guess")).to_have_value("22")
    expect(page.locator(".sheet")).to_contain_text("Die Karten, die an die anderen gingen")


def test_without_the_server_download_says_so_and_new_game_still_asks(open_page):
    page, asked = deal(open_page("blocker", rules=Rules(2, "mini"), rounds=2)), []
    while last_choice(page):
        pass
    expect(page.locator(".status > span")).to_have_text(re.compile(r"You: penalty \d+"))
    page.route("**/api/**", lambda route: route.abort())
    for each in ("#download", "#review"):
        page.click(each)
        expect(page.locator("#alert")).to_contain_text("does not answer")
        page.click("#alert")
    page.on("dialog", lambda question: (asked.append(question.message), question.dismiss()))
    page.click("#new")
    assert (asked, page.locator("#next").count()) == (["Leave this game?"], 1)


def test_the_opponents_go_on_when_the_server_is_back(open_page):
    page = deal(open_page("blocker", rules=Rules(2, "junior"), seed=1))
    page.route("**/*turns=1", lambda route: route.abort(), times=1)
    end_turn(page)
    expect(page.locator("#alert")).to_contain_text("does not answer")
    page.wait_for_selector(".own.active")
    expect(page.locator("#alert")).to_be_empty()


def test_the_form_keeps_its_settings_until_the_server_has_others(open_page):
    page = open_page()
    chosen = {"variant": "free_start", "players": "3", "opponent1": "greedy", "rounds": "5"}
    for field, value in chosen.items():
        page.select_option(f"#{field}", value)
    page.check("#playOn")
    for variant, players in (("mini", "2"), ("free_start", "3")):
        page.select_option("#variant", variant)
        expect(page.locator("#players")).to_have_value(players)
    page.reload()
    assert {field: page.input_value(f"#{field}") for field in chosen} == chosen
    expect(page.locator("#playOn")).to_be_checked()
    options = page.request.get(f"{page.url}api/options").json() | {"rounds": 2}
    page.route("**/options", lambda route: route.fulfill(json=options))
    page.reload()
    assert [page.input_value("#variant"), page.input_value("#rounds")] == ["classic", "2"]


@pytest.mark.parametrize("language", ["en", "de"])
def test_names_stay_whole_on_a_small_phone(language, open_page):
    page = deal(open_page("pretrained-medium", rules=Rules(6), size=(320, 640), language=language))
    heights = page.eval_on_selector_all(".seat strong", "all => all.map((e) => e.offsetHeight)")
    assert max(heights) < 20
    assert page.evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize(
    ("variant", "first"),
    [
        ("partners", ["Partners", "The calls in Partners"]),
        ("ratefix", ["Ratefix", "The cards"]),
        ("classic", ["The cards", "What fits"]),
    ],
)
def test_the_rules_of_the_game_in_play_come_first(variant, first, open_page):
    page = deal(open_page("random", rules=Rules(variant=variant)))
    page.click("#rules")
    headings = page.locator("dialog h3").all_inner_texts()
    assert (headings[:2], len(headings)) == (first, len({*headings}))
