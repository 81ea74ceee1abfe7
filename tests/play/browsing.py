"""What the tests of the pages share."""

import pytest

from helpers import move

both_engines = pytest.mark.parametrize("engine", ["chromium", "firefox"])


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


def advised(page):
    page.wait_for_selector(".advice[aria-busy=false]")
    page.wait_for_selector(".review[aria-busy=false]")
    return page


def position(page):
    return int(page.get_attribute("#position", "data-move"))
