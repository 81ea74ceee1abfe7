"""What the tests of the pages share."""

import json

import pytest

from elfer_env import Match, Record

from helpers import move, playing

both_engines = pytest.mark.parametrize("engine", ["chromium", "firefox"])
PHONE = (390, 664)
#: Both languages in a wide font and a narrow one, shared between the engines.
on_phones = pytest.mark.parametrize(
    ("engine", "language", "font"),
    [
        ("chromium", "de", "wide"),
        ("chromium", "en", "narrow"),
        ("firefox", "en", "wide"),
        ("firefox", "de", "narrow"),
    ],
)
#: The text of each element that hides or spills some of it. Only a name may be shortened.
CUT_OFF = """() => [...document.querySelectorAll("main :is(p, li, .told, .line, .tricks, .seat)")]
    .filter((e) => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1)
    .map((e) => e.textContent)"""


def match_of(rules, rounds, finished):
    match = Match(rules, rounds, 0)
    for number in range(finished):
        [*playing(match.next_round() if number else match.game)]
    return Record(match.game, (), match)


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


def place(page):
    return page.get_attribute(".own", "data-place")


def end_turn(page):
    if not page.locator("#other:enabled").count():
        move(page, page.locator(".hand .fits").first.click)
    if page.locator(".own.active #other:enabled").count():
        move(page, page.locator("#other").click)


def held_up(page, act):
    """Ends the turn, and does `act` before the opponents' moves are let through."""
    held = []
    page.route("**/*turns=1", lambda route: held.append(route), times=1)
    end_turn(page)
    while not held:
        page.wait_for_timeout(20)
    act()
    held[0].continue_()
    page.wait_for_selector(".own.active")


def moves_sent(page):
    """Gives the moves from now on. The page notes them, since Firefox hides a request's body."""
    script = """{
        const send = fetch;
        window.fetch = (url, options) => {
            if (url.includes("/moves")) sessionStorage.sent += `${options.body}\\n`;
            return send(url, options);
        };
    }"""
    page.add_init_script(script)
    page.evaluate(f"() => {{ sessionStorage.sent = ''; {script} }}")
    return lambda: [*map(json.loads, page.evaluate("sessionStorage.sent").splitlines())]


def advised(page):
    page.wait_for_selector(".advice[aria-busy=false]")
    page.wait_for_selector(".review[aria-busy=true]", state="detached")
    return page


def position(page):
    return int(page.get_attribute("#position", "data-move"))
