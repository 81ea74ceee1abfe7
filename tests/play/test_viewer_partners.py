"""The browser's viewer in `partners`."""

import re

import pytest
from play.browsing import advised, match_of, position
from playwright.sync_api import expect

from elfer_env import Game, Record, Rules, load_agent

pytestmark = pytest.mark.slow


def pairs(*names):
    game, agents = Game(Rules(variant="partners"), 1), [load_agent(name, 0) for name in names]
    while not game.is_over:
        game.apply(agents[game.current_player].act(game.observe(game.current_player)))
    return Record(game, names)


def go_to(page, move):
    page.evaluate(f"location.hash = location.hash.replace(/move=\\d+/, 'move={move}')")
    page.wait_for_selector(f'#position[data-move="{move}"]')
    return advised(page)


def test_an_advisers_call_is_in_its_own_words_and_compared_by_what_it_says(open_page):
    record = pairs(*["caller"] * 4)
    others = "regular-warner", "shuffled:caller", "blocker", "muted:caller", "stranger-silent"
    page = advised(open_page("regular-needy", *others, record=record))
    go_to(page, record.game.actions.index(88))
    expect(page.locator(".advice p").first).to_contain_text("I need green, high")
    expect(page.locator(".chances li")).to_have_text([re.compile("I need green, high.*played")])
    calls = {place for place, action in enumerate(record.game.actions) if action >= 82}
    marked = """all => all.map((mark) => Number(mark.getAttribute("d").match(/[\\d.]+/)[0]))"""
    said = ["I need green, high", "Avoid ", "call ", *["stay silent"] * 3]
    for name, words in zip(("regular-needy", *others), said, strict=True):
        page.select_option("#agent", name)
        expect(advised(page).locator(".advice").locator(".chances, .choice")).to_contain_text(words)
        if name != "regular-warner":  # which does speak where caller is silent
            lefts = page.eval_on_selector_all(".mark", marked)
            assert not calls & {round((x - 2) * len(record.game.actions) / 488) for x in lefts}


def test_an_adviser_that_would_say_something_else_differs(open_page):
    record = pairs(*["stranger-closer"] * 4)
    page = advised(open_page("deaf:caller", record=record))
    for _ in range(page.locator(".mark").count()):
        page.click("#difference")
        if record.game.actions[position(page)] > 82:
            break
    expect(page.locator("p.differs")).to_contain_text("would have chosen I need")


def test_the_plot_and_the_result_go_by_pairs(open_page):
    record = pairs("caller", "blocker", "caller", "blocker")
    page = advised(open_page(record=record))
    colours = page.eval_on_selector_all(
        ".chart .estimate", "a => a.map((e) => getComputedStyle(e).color)"
    )
    assert colours[0] == colours[2] != colours[1] == colours[3]
    page.keyboard.press("End")
    expect(page.locator(".ending")).to_have_text(
        f"The round goes to pair {'AB'[record.game.winners[0]]}."
    )


def test_the_learners_reading_is_of_finished_rounds_and_only_where_its_hand_is_open(open_page):
    match = match_of(Rules(variant="partners"), 2, 2).match
    record = Record(match.game, ("you", "a", "pretrained-adaptive-v1", "b"), match)
    page = advised(open_page("blocker", record=record, round_number=1))
    panel = page.locator(".meanings")
    expect(panel).to_contain_text("after each round")
    page.click("#last")
    expect(panel.locator("li")).to_have_count(9)
    learnt = panel.inner_text()
    page.select_option("#round", "2")
    expect(page.locator("#position")).to_contain_text("Move 0")
    expect(panel).to_have_text(learnt, use_inner_text=True)
    page.select_option("#seat", "0")
    expect(panel).to_contain_text("cards that this view hides")
    page.select_option("#seat", "2")
    expect(panel).to_have_text(learnt, use_inner_text=True)
