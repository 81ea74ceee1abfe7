import threading

import pytest
from playwright.sync_api import expect

from elfer_env import Agent, Match, Record, Rules

from helpers import ROOT, played, playing, thrown_away

pytestmark = pytest.mark.slow
both_engines = pytest.mark.parametrize("engine", ["chromium", "firefox"])
GAME = thrown_away(0)


def advised(page):
    page.wait_for_selector(".advice[aria-busy=false]")
    return page


def position(page):
    return int(page.inner_text("#position").split()[1])


def match_of(rules, rounds, finished):
    match = Match(rules, rounds, 0)
    for number in range(finished):
        [*playing(match.next_round() if number else match.game)]
    return Record(match.game, (), match)


@both_engines
def test_the_plot_has_only_real_points_and_its_marks_lead_to_their_moves(open_page):
    page = advised(open_page(record=Record(GAME)))
    decisions = [
        [
            i
            for i, game in enumerate(GAME.positions())
            if len(game.legal_actions()) > 1 and game.current_player == seat
        ]
        for seat in range(2)
    ]
    for seat, places in enumerate(decisions):
        points = page.get_attribute(f".chart polyline.series{seat}", "points").split()
        assert (
            len(points)
            == len(places)
            == page.get_attribute(f".points.series{seat}", "d").count("M")
        )
    expect(page.locator(".legend")).to_contain_text(f"the real winner: Player {GAME.winner}")
    for mark, words in ((".mark", "would have chosen"), (".blunder", "throws away a won game")):
        reached = []
        for index in range(count := page.locator(mark).count()):
            box = page.locator(mark).nth(index).bounding_box()
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            assert words in page.inner_text(".advice")
            reached.append(position(page))
        assert 0 < len({*reached}) == count


def test_a_search_shows_its_choice_and_no_percentages(open_page):
    page = advised(open_page("ismcts:20", record=Record(GAME)))
    page.click("#difference")
    assert "gives no probabilities" in page.inner_text(".advice")
    assert "%" not in page.inner_text(".advice")


def test_a_slow_agent_shows_work_and_its_late_answer_undoes_nothing(open_page):
    may_answer, has_answered = threading.Event(), threading.Event()

    class Slow(Agent):
        def act(self, observation):
            may_answer.wait(30)
            has_answered.set()
            return observation["action_mask"].argmax()

    page = advised(open_page("blocker", Slow(), record=Record(GAME)))
    page.click("#difference")
    page.select_option("#agent", "Slow")
    expect(page.locator(".advice")).to_contain_text("Slow is thinking")
    assert page.locator(".chances, .mark").count() == 0
    page.select_option("#seat", "1")
    expect(page.locator(".seat .shown")).to_have_count(1)
    page.select_option("#agent", "greedy")
    shown = advised(page).inner_text("main")
    may_answer.set()
    assert has_answered.wait(30)
    page.wait_for_timeout(500)
    assert (page.inner_text("main"), page.input_value("#seat")) == (shown, "1")


def test_an_adviser_that_fails_is_named_and_the_record_still_shows(open_page):
    class Raises(Agent):
        def act(self, observation):
            raise KeyError("oops")

    class Cheats(Agent):
        def act(self, observation):
            return 79

    class Boasts(Agent):
        def act(self, observation):
            return observation["action_mask"].argmax()

        def win_probs(self, observations, action_masks):
            return [float("nan")]

    page = advised(open_page(Raises(), Cheats(), Boasts(), "counter", record=Record(GAME)))
    expect(page.locator(".about")).to_contain_text("counter cannot play this game")
    said = {
        "Raises": "Raises failed",
        "Cheats": "Cheats chose an illegal",
        "Boasts": "Boasts failed",
    }
    for name, words in said.items():
        page.select_option("#agent", name)
        expect(page.locator(".advice")).to_contain_text(words)
        page.click("#next")
    assert position(page) == 3


def test_a_reload_keeps_the_opened_record_and_the_place(open_page, tmp_path):
    match_of(Rules(4), 500, 500).save(path := tmp_path / "long match.json")
    assert path.stat().st_size > 750_000  # past a request's limit, once in base64
    page = advised(open_page(record=Record(GAME), record_name="first.json"))
    expect(page.locator(".about")).to_have_text("first.jsonClassic · 2 players")
    page.click("#new")
    page.set_input_files("#file", path)
    for field, value in {"round": "77", "seat": "2", "agent": "blocker"}.items():
        page.select_option(f"#{field}", value)
    advised(page).click("#difference")
    shown = page.inner_text("main")
    page.reload()
    expect(page.locator("main")).to_have_text(shown, use_inner_text=True)
    assert [page.input_value(f"#{each}") for each in ("round", "seat", "agent")] == [
        "77",
        "2",
        "blocker",
    ]
    assert "long match.json" in shown


def test_a_bad_file_is_named_and_can_be_chosen_again(open_page, tmp_path):
    page, path, text = open_page(language="de"), tmp_path / "spiel.json", Record(GAME).to_json()
    page.set_input_files("#file", ROOT / "docs/images/table.png")
    expect(page.locator("#alert")).to_have_text("table.png ist keine Aufzeichnung eines Spiels.")
    for content, words in ((" " * 4_000_001, "ist größer"), (text[:-30], "enthält einen Fehler")):
        path.write_text(content)
        page.set_input_files("#file", path)
        expect(page.locator("#alert")).to_contain_text(f"spiel.json {words}")
        expect(page.locator("#file")).to_have_value("")
    path.write_text(text)
    page.set_input_files("#file", path)
    expect(page.locator("#position")).to_be_visible()
    expect(page.locator("#alert")).to_be_empty()


def test_ratefix_shows_each_trick_whole(open_page):
    game = played(Rules(4, "ratefix"), 1, moves=7)
    page, trick = advised(open_page(record=Record(game))), game.history[3]
    page.keyboard.press("End")
    total, shown = sum(card % 20 + 1 for card in trick.cards), page.inner_text(".stepper")
    assert f"Total {total}, taken by Player {trick.taker}" in shown
    assert all(f"guessed {guess}" in shown for guess in game.actions[:4])


def forfeited():
    (game := played(Rules(2), 3, moves=9)).forfeit()
    return Record(game)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (Record(played(Rules(2), 3, moves=9)), "stops here, before the round is over"),
        (forfeited(), "an illegal move forfeits"),
        (match_of(Rules(2, "junior"), 2, 2), "The match goes to"),
        (match_of(Rules(2, "junior"), 5, 2), "round 2 of a match of 5"),
    ],
)
def test_the_end_is_explained(record, words, open_page):
    page = advised(open_page(record=record))
    assert page.locator(".ending").count() == 0
    page.click("#last")
    expect(page.locator(".ending")).to_contain_text(words)


@both_engines
def test_the_arrows_step_after_a_view_was_chosen(open_page):
    page = advised(open_page(record=Record(GAME)))
    page.focus("#seat")
    page.select_option("#seat", "0")
    expect(page.locator(".seat .shown")).to_have_count(1)
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft"):
        advised(page).keyboard.press(key)
    assert (position(page), page.input_value("#seat")) == (1, "0")


@both_engines
@pytest.mark.parametrize("size", [(1280, 800), (360, 640)], ids=["desk", "phone"])
def test_table_hand_and_buttons_fit_together(size, open_page):
    page = advised(open_page(record=match_of(Rules(3), 2, 2), record_name="game.json", size=size))
    parts = '[...document.querySelectorAll(".rows, #next, .held")]'
    boxes = f"{parts}.map((part) => part.getBoundingClientRect().toJSON())"
    tops = set()
    for _ in range(40):
        page.keyboard.press("ArrowRight")
        edges = [(box["top"], box["bottom"]) for box in page.evaluate(boxes)]
        assert 0 <= min(map(min, edges)) <= max(map(max, edges)) <= size[1]
        tops.add(edges[1][0])
    assert len(tops) == 1  # the buttons stay under the finger
    assert page.evaluate("document.documentElement.scrollWidth") <= size[0]


def test_a_step_while_another_round_is_on_its_way_does_no_harm(open_page):
    record, held = match_of(Rules(2, "junior"), 6, 6), []
    lengths = [len(game.actions) for game in record.games]
    page = advised(open_page(record=record, round_number=1 + lengths.index(max(lengths))))
    page.route("**/replay", lambda route: held.append(route), times=1)
    page.select_option("#round", str(1 + lengths.index(min(lengths))))
    page.keyboard.press("End")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.locator("#position")).to_have_text(f"Move 0 of {min(lengths)}")
