"""The browser's viewer."""

import re
import threading

import pytest
from play.browsing import CUT_OFF, PHONE, advised, both_engines, match_of, on_phones, position
from playwright.sync_api import expect

from elfer_env import Agent, Record, Rules

from helpers import ROOT, played, thrown_away

pytestmark = pytest.mark.slow
GAME = thrown_away(0)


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
        line = page.get_attribute(f".chart .estimate.series{seat}", "d")
        assert re.fullmatch(rf"M[\d. ]+(H[\d.]+V[\d.]+){{{len(places) - 1}}}", line)  # steps
        assert page.get_attribute(f".points.series{seat}", "d").count("M") == len(places)
        expect(page.locator(f".loss.series{seat}")).to_have_count(len(places))
    expect(page.locator(".legend")).to_contain_text(f"the real winner: Player {GAME.winner}")
    for mark, words in ((".mark", "would have chosen"), (".blunder", "throws away a won game")):
        reached = []
        for index in range(count := page.locator(mark).count()):
            box = page.locator(mark).nth(index).bounding_box()
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            assert words in page.inner_text(".columns")
            reached.append(position(page))
        assert 0 < len({*reached}) == count


def test_a_search_shows_its_choice_and_no_percentages(open_page):
    page = advised(open_page("ismcts:20", record=Record(GAME)))
    page.click("#difference")
    assert "gives no probabilities" in page.inner_text(".advice")
    assert page.locator(".chances").count() == 0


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


def test_a_reload_and_a_link_keep_the_opened_record_and_the_place(open_page, tmp_path):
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
    link, page = page.url, page.context.new_page()
    page.goto(link)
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
    page.reload()
    assert (position(page), page.input_value("#seat")) == (1, "0")


@pytest.mark.parametrize(("engine", "size"), [("chromium", (1366, 657)), ("firefox", (390, 720))])
def test_table_hand_and_buttons_fit_together(size, open_page):
    page = advised(open_page(record=match_of(Rules(3), 2, 2), record_name="game.json", size=size))
    parts = '[...document.querySelectorAll(".rows, #next, .seats")]'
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


def test_a_copied_link_outlasts_its_adviser_and_a_new_record_keeps_the_view(open_page, tmp_path):
    page = advised(open_page(record=Record(GAME), seat=1))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.click("#next")
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Link copied")
    link = page.evaluate("navigator.clipboard.readText()")
    assert link == page.url
    page.goto(link.replace("pretrained-v1", "gone"))
    expect(page.locator("#alert")).to_contain_text("gone is not offered")
    expect(advised(page).locator(".advice h2")).to_have_text("pretrained-v1")
    assert page.locator(".advice [role=alert]").count() == 0
    Record(played(Rules(3), 1, moves=4)).save(path := tmp_path / "other.json")
    page.set_input_files("#file", path)
    expect(page.locator(".about")).to_contain_text("other.json")
    assert (page.input_value("#seat"), page.locator(".shown").count()) == ("1", 1)
    page.select_option("#seat", "2")
    Record(GAME).save(path := tmp_path / "two.json")
    advised(page).set_input_files("#file", path)
    expect(page.locator(".about")).to_contain_text("two.json")
    assert (page.input_value("#seat"), page.locator(".shown").count()) == ("0", 1)


def test_a_seat_without_a_choice_is_not_the_advisers_fault(open_page):
    page = advised(open_page(record=Record(played(Rules(2), 3, moves=1))))
    expect(page.locator(".legend")).to_have_text("There was no choice to make in this round.")
    expect(page.locator(".advice")).to_contain_text("forced")


def test_ratefix_lists_no_guess_of_0_percent_but_the_played_one(open_page):
    page = advised(open_page("counter", record=Record(played(Rules(3, "ratefix"), 1))))
    for agent in ("counter", "pretrained-v1"):
        page.select_option("#agent", agent)
        for _ in range(3):
            rows = advised(page).locator(".chances li").all_inner_texts()
            assert not [row for row in rows if re.search(r"\b0%", row) and "played" not in row]
            page.click("#next")
    assert sum(int(each) for row in rows for each in re.findall(r"(\d+)%", row)) > 94


def test_the_first_record_is_never_lost(open_page, tmp_path):
    Record(played(Rules(3), 1, moves=4)).save(path := tmp_path / "other.json")
    page = advised(open_page(record=Record(GAME), record_name="first.json"))
    page.click("#next")
    with page.expect_file_chooser() as chooser:
        page.click("#open")
    chooser.value.set_files(path)
    expect(page.locator(".about")).to_contain_text("other.json")
    page.go_back()
    expect(page.locator("#position")).to_have_text(f"Move 1 of {len(GAME.actions)}")
    page.click("#new")
    page.reload()
    page.click("#firstRecord")
    expect(page.locator(".about")).to_contain_text("first.json")


def test_a_link_to_a_closed_record_waits_for_its_file(open_page, tmp_path):
    Record(GAME).save(path := tmp_path / "game.json")
    link = advised(open_page(record=Record(GAME), record_name="<b>.json")).url
    page = open_page()
    page.wait_for_selector("#deal")
    page.goto(f"{page.url}#{link.split('#')[1].replace('move=0', 'move=5')}")
    expect(page.locator("#alert")).to_contain_text("no longer has <b>.json")
    page.set_input_files("#file", path)
    assert position(page) == 5
    page.go_back()
    expect(page.locator("#deal")).to_be_visible()


def test_the_viewer_outlasts_a_lost_request_and_drops_a_late_record(open_page):
    page, held = advised(open_page(record=Record(GAME))), []
    page.route("**/replay", lambda route: route.abort(), times=1)
    page.select_option("#seat", "1")
    expect(page.locator("#alert")).to_contain_text("does not answer")
    expect(advised(page).locator(".rows")).to_be_visible()
    page.click("#new")
    page.route("**/replay", lambda route: held.append(route), times=1)
    page.click("#firstRecord")
    page.click("#deal")
    page.wait_for_selector(".own")
    held[0].continue_()
    page.wait_for_timeout(1000)
    assert page.get_attribute("main", "class") == "game"


@pytest.mark.parametrize("rules", [Rules(2), Rules(6, "ratefix")], ids=["classic", "ratefix"])
def test_on_a_small_phone_german_fits_and_the_plot_stands_still(rules, open_page):
    names = [f"runs/a-sweep-with-a-long-name/seed-{seat}" for seat in range(rules.players)]
    record = Record(game := played(rules, 3, moves=45), names)
    page = advised(open_page(record=record, size=(320, 640), language="de"))
    measure = """() => [
        document.documentElement.scrollWidth,
        Math.round(document.querySelector(".plot").getBoundingClientRect().top + scrollY),
        document.querySelector(".told").scrollHeight,
    ]"""
    seen = set()
    for _ in range(len(game.actions) + 1):
        seen.add(tuple(page.evaluate(measure)))
        page.keyboard.press("ArrowRight")
    assert [width for width, *_ in seen] == [320]
    assert min(page.eval_on_selector_all("select", "all => all.map((e) => e.offsetWidth)")) > 300


def test_both_languages_have_every_word_with_the_same_gaps():
    words = (ROOT / "elfer_env/play/static/words.js").read_text("utf-8")
    entries = re.findall(r'^  [^ \]].*?: \[\s*(".*?"),\s*(".*?"),?\s*\],$', words, re.M)
    assert len(entries) == len(re.findall(r"^  \S.*: \[", words, re.M)) > 100
    assert [each for each in entries if each[0].count("{}") != each[1].count("{}")] == []


@pytest.mark.parametrize("seat", ["2", "9", "-1", "x"])
def test_a_link_to_a_seat_that_does_not_exist_says_so(seat, open_page):
    page = advised(open_page("blocker", record=Record(played(Rules(2), 3, moves=4))))
    page.goto(f"{page.url}&seat={seat}")
    expect(page.locator("#alert")).to_contain_text("no such seat")
    expect(page.locator(".seat .shown")).to_have_count(1)


@on_phones
@pytest.mark.parametrize("variant", ["classic", "partners", "ratefix"])
def test_on_a_phone_no_line_is_cut_off_and_the_menus_are_near(variant, language, font, open_page):
    game = played(Rules(4, variant), 3, moves=60)
    names = ["pretrained-partner-v1"] * 4
    page = advised(
        open_page("random", record=Record(game, names), size=PHONE, language=language, font=font)
    )
    assert variant == "ratefix" or any(move.action == 81 and move.laid for move in game.history)
    seen = page.evaluate(f"""() => Array.from({{ length: {len(game.actions)} }}, () => {{
        document.getElementById("next").click();
        const stepper = document.querySelector(".stepper");
        return [({CUT_OFF})(), stepper.offsetHeight, stepper.innerText];
    }})""")
    cut_off, heights, texts = zip(*seen, strict=True)
    assert ([*filter(None, cut_off)], len({*heights})) == ([], 1)
    assert variant == "partners" or any("★ Be" in text for text in texts)
    page.click("#menus")
    for each in ("#seat", "#agent"):
        expect(page.locator(each)).to_be_in_viewport()
