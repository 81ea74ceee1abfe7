import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from elfer_env import Record, Rules

from helpers import ROOT, move, played, press

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(browser):
    """Starts `elfer ... --web`, and opens its page. No console error may occur."""
    servers, errors = [], []

    def visit(*arguments, width=1280):
        command = [
            sys.executable,
            "-m",
            "elfer_env",
            *arguments,
            "--web",
            "--port",
            "0",
            "--no-browser",
        ]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        address = re.search(r"http://127\.0\.0\.1:\d+/", servers[-1].stdout.readline())[0]
        page = browser.new_page(viewport={"width": width, "height": 800}, locale="en-GB")
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda sent: sent.url.startswith(address) or errors.append(sent.url))
        page.goto(address)
        return page

    yield visit
    for server in servers:
        server.kill()
        server.communicate()
    assert errors == []


def test_a_whole_game_with_a_reload_then_its_record_in_the_viewer(visit, tmp_path):
    page = visit("play", "--seed", "0")
    page.select_option("#players", "3")
    page.select_option("#pace", "instant")
    page.click("#deal")

    def click():
        page.locator(".hand .fits, #other:enabled").last.click()

    for _ in range(6):
        move(page, click)
    page.wait_for_selector(".own.active")
    before = page.inner_text("main")
    page.reload()
    expect(page.locator("main")).to_have_text(before, use_inner_text=True)
    page.keyboard.press("h")
    expect(page.locator(".status")).to_contain_text("Hint: ")
    page.click("#language")
    expect(page.locator("#hint")).to_have_text("Tipp")
    page.click("#language")
    while move(page, click):
        pass
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "game.json")
    record = Record.load(tmp_path / "game.json")
    assert record.names == ("you", "pretrained-v1", "pretrained-v1")
    assert page.locator("tbody .total").all_inner_texts() == list(map(str, record.game.penalties))

    page.click("#new")
    page.set_input_files("#file", tmp_path / "game.json")
    page.click("#difference")
    expect(page.locator("p.differs")).to_contain_text("would have chosen")
    expect(page.locator(".chart .estimate")).to_have_count(3)
    page.keyboard.press("End")
    moves = len(record.game.actions)
    expect(page.locator("#position")).to_have_text(f"Move {moves} of {moves}")


def test_the_example_gru_plays_in_the_browser(visit, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = visit(
        "play", "--against", "agents.gru_agent:GRUAgent", "--players", "2", "--variant", "junior"
    )
    page.select_option("#pace", "instant")
    page.click("#deal")
    while move(page, page.locator(".hand .fits, #other:enabled").first.click):
        pass
    saved = json.loads(page.request.get(page.url + page.get_attribute("#download", "href")).text())
    assert saved["names"] == ["you", "agents.gru_agent:GRUAgent"]


def test_a_deck_of_ones_own_is_dealt_until_it_is_unticked(visit):
    page = visit("play", "--players=2", "--colours=1", "--numbers=6-16", "--hand-size=4")
    page.on("dialog", lambda question: question.accept())
    for places in (11, 60):
        page.set_checked("#ownDeck", places == 11)
        page.click("#deal")
        expect(page.locator(".row > *")).to_have_count(places)
        page.click("#new")


def test_on_a_phone_names_stay_text_and_ratefix_plays(visit, tmp_path):
    name = "<img src=x onerror=alert(1)>"
    Record(played(Rules(2), 3), (name, "b")).save(tmp_path / "game.json")
    page = visit("replay", str(tmp_path / "game.json"), "--seat", "1", width=380)
    expect(page.locator(".seats")).to_contain_text(name)
    expect(page.locator(".seat .shown")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.click("#new")
    for field, value in {"variant": "ratefix", "players": "6", "pace": "instant"}.items():
        page.select_option(f"#{field}", value)
    page.click("#deal")
    while move(page, lambda: (page.fill("#guess", "63"), press(page, "Enter"))):
        assert page.evaluate("document.documentElement.scrollWidth") == 380
    saved = json.loads(page.request.get(page.url + page.get_attribute("#download", "href")).text())
    assert [trick.split()[0] for trick in saved["moves"]] == ["63"] * 7


def test_repeated_opponents_take_the_seats(visit):
    page = visit("play", "--against", "greedy", "--against", "blocker", "--against", "greedy")
    expect(page.locator("#players")).to_have_value("4")
    chosen = [page.input_value(f"#opponent{seat}") for seat in range(3)]
    assert chosen == ["greedy", "blocker", "greedy"]
    assert all(" – " in text for text in page.locator("#opponent0 option").all_inner_texts())
    assert "your own" not in page.inner_text("#opponent0")
