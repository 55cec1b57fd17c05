"""Asking, and judging the people who are found."""

import re

import pytest

import dico_edge
from tests.support import drawn, needs
from tests.support.browsing import (
    GREEN_PURPLE,
    RED_BLUE,
    allow_console_error,
    ask,
    begin_case,
    button,
    double_click,
    drag,
    expect,
    settled,
    undo,
)
from tests.support.scenes import NOON, Scene, Seen
from tests.support.serving import photo_of

SEARCHES = re.compile("/api/search")
PASTE = """([name, bytes]) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""
TEXT_EDGES = """(labels) => labels.flatMap((label) => {
    const text = new Range();
    text.selectNodeContents(label);
    const { left, right } = text.getBoundingClientRect();
    return [left, right];
})"""


def test_filters_narrow_a_search_and_a_time_with_no_footage_is_not_said_to_show_nobody(page, server):
    cards, chips = settled(page, "5 people found, the latest first"), page.locator(".chips")
    expect(cards.first).to_contain_text(re.compile(r"yard 09:00:02.*11 Mar"))
    page.keyboard.type(RED_BLUE)  # Choosing a camera must send this too.
    button(page, "Filters").click()
    for camera in ("gate", "yard"):
        button(page, camera).click()
    expect(cards).to_have_count(4)
    expect(chips).to_contain_text("red top")
    page.get_by_label("Since", exact=True).fill("2026-03-10 22:00")
    ask(page, "06:00", "Until")
    expect(chips).to_contain_text(re.compile(r"10 Mar( 2026)? 22:00:00 to 11 Mar( 2026)? 06:00:59"))
    expect(cards).to_have_count(3)
    page.locator("[type=datetime-local]").first.fill("2026-03-10T22:01")
    settled(page, "Nothing was searched")

    allow_console_error(page, "status of 400.*whenever")
    ask(page, "whenever", "Since")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("Cannot read 'whenever'")
    button(page, "Remove whenever, 06:00").click()
    ask(page, "22:00-22:30", "Hours")
    page.get_by_text(re.compile(r"Not searched: \d gaps?")).click()
    expect(page.locator("#coverage")).to_contain_text(
        re.compile(r"yard, 10 Mar( 2026)? 22:00:00 to 22:30:00 \(30 min\)")
    )


def test_an_area_is_drawn_named_replaced_only_when_asked_and_never_dropped_in_silence(page, server):
    def open_area():
        button(page, "Area or direction…").click()
        expect(page.locator(".canvas img")).to_have_js_property("naturalWidth", 320)

    chips, name = page.locator(".chips"), page.get_by_label("Name, to use it again")
    button(page, "Filters").click()
    button(page, "gate").click()
    open_area()
    page.get_by_label("Going").select_option("left")
    drag(page.locator(".drawing"), (0.4, 0.5), (0.6, 0.9))
    name.fill("path")
    button(page, "Search this area").click()
    expect(chips).to_contain_text("in path, going left")
    expect(settled(page)).to_have_text([re.compile("22:00:07")])  # They came into view at 22:00:06.

    open_area()
    page.get_by_label("Left %").fill("30")
    expect(page.locator("dialog")).to_contain_text("not the area that is saved as “path”")
    button(page, "Search this area").click()
    expect(chips).to_contain_text("in the area")
    assert dico_edge.zone()[0]["box"] == [0.4, 0.5, 0.6, 0.9] and "zone=0.3%2C0.5%2C0.6%2C0.9" in page.url
    open_area()
    name.fill("path")
    button(page, "Replace “path” and search").click()
    expect(chips).to_contain_text("in path")
    assert dico_edge.zone()[0]["box"] == [0.3, 0.5, 0.6, 0.9]

    button(page, "yard").click()
    expect(page.locator(".toast")).to_contain_text("The area was taken off")
    button(page, "Put it back").click()
    expect(chips).to_contain_text("in path, going left")
    open_area()
    button(page, "Remove the name").click()
    expect(button(page, "path")).to_have_count(0)
    assert dico_edge.zone() == []
    undo(page)
    expect(button(page, "path")).to_be_visible()


def test_an_area_and_a_period_must_be_met_at_once_and_a_walk_out_and_back_goes_both_ways(page, start, model, tmp_path):
    Scene(model, tmp_path / "gallery").commit("1", NOON, Seen("a", (0, 4, 8), (0.1, 0.9, 0.1)))
    right_side = f"{start().address}#camera=gate&zone=0.7,0,1,1"
    page.goto(f"{right_side}&direction=left")
    expect(settled(page, "1 person")).to_have_text([re.compile("12:00:04")])
    page.goto(f"{right_side}&since=2026-03-10+12:00:00&until=2026-03-10+12:00:01")
    expect(settled(page, "Nobody was seen in that area")).to_have_count(0)


@pytest.fixture
def reads_phrases(page, start, index, site):
    """The page, on a model with part slots."""
    with dico_edge.Model(needs.FORMAT_2 / "bundle", "cpu", "fp32") as model:
        index(site / "door", model=model.bundle.path)
        page.goto(start(model=model).address)
        yield
        page.goto("about:blank")


def test_a_chip_changes_its_own_words_and_no_others(page, reads_phrases):
    chips, description = page.locator(".chip .words"), page.get_by_label("Description")
    ask(page, "A man in dark clothes and blu jeans, no hat")
    expect(chips).to_have_text(["man", "in dark", "blue jeans", "no hat"])
    for press, then in {
        "Remove no hat": "A man in dark clothes and blu jeans",
        "Undo": "A man in dark clothes and blu jeans, no hat",
        "With hat": "A man in dark clothes and blu jeans, hat",
        "Not blue jeans": "A man in dark clothes and no blu jeans, hat",
        "Remove no blue jeans": "A man in dark clothes, hat",
    }.items():
        button(page, press).click()
        expect(description).to_have_value(then)

    ask(page, "a man in a red top at the door on 2026-03-10, with a woman in a blue coat")
    expect(chips).to_have_text(["man", "red top", "on door", re.compile("10 Mar.* 00:00:00 to 23:59:59")])
    expect(page.locator(".chips")).to_contain_text("left out “with a woman in a blue coat” (somebody else)")
    button(page, "not a filter?").first.click()
    expect(settled(page)).to_have_count(1)  # The still has no date, so the period left it out.
    button(page, "Remove no filters from the words").click()
    button(page, "Remove on door").click()
    page.get_by_role("button", name="Remove 10 Mar").click()
    expect(description).to_have_value("a man in a red top, with a woman in a blue coat")


def test_the_witness_is_asked_for_what_is_missing_and_each_answer_is_added(page, reads_phrases):
    witness, description = page.locator("#witness"), page.get_by_label("Description")
    ask(page, "lost boy, red jkt")
    expect(witness).to_contain_text("What was on their legs?")
    for press in ("blue", "jeans", "Add “blue jeans”"):
        button(witness, press).click()
    expect(description).to_have_value("lost boy, red jkt, blue jeans")
    expect(witness).to_contain_text("Did they have a bag?")
    double_click(button(witness, "Don't know"))
    page.reload()
    expect(witness).to_contain_text("What shoes did they have?")
    for press in ("white", "Add “white shoes”"):
        button(witness, press).click()
    expect(description).to_have_value("lost boy, red jkt, blue jeans, white shoes")
    expect(witness).to_have_count(0)

    ask(page, "a woman in a green dress")  # Somebody else, of whom the witness may know more.
    button(witness, "no bag").click()
    expect(page.locator(".chip.unwanted")).to_contain_text("no bag")
    ask(page, "a tall man")
    expect(page.locator(".chips")).to_contain_text("can't tell from pictures: tall")


def test_a_phrase_is_ticked_crossed_unsure_or_not_judged_and_no_score_is_shown(page, server):
    fits = {"red top": (0.5, True, False), "jeans": (0.49, True, False), "hat": (0.01, True, True)}
    parts = [
        {"text": text, "part": "top", "wanted": True, "fit": fit, "judged": judged, "misfit": misfit}
        for text, (fit, judged, misfit) in (fits | {"child": (0.9, False, False)}).items()
    ]

    def with_parts(route):
        answer = route.fetch().json()
        answer["people"][0]["best"]["parts"] = parts
        route.fulfill(json=answer)

    page.route(SEARCHES, with_parts)
    ask(page, RED_BLUE)
    first = settled(page, "strong match").first
    said = ["red top: fits", "jeans: unsure", "hat: does not fit", "child: can't tell"]
    expect(first.locator(".ticks li")).to_have_text(said)
    expect(first).to_contain_text("Strong match")
    assert not re.search(r"\b0\.\d\d", page.locator("body").inner_text() + first.evaluate("card => card.outerHTML"))


def test_a_photo_is_uploaded_or_pasted_and_does_not_stay_in_the_next_search(page, server):
    photo = {"name": "a.heic", "mimeType": "image/heic"}
    photo["buffer"] = photo_of(drawn.BLUE_RED, drawn.GREEN_PURPLE, kind="HEIF")
    page.get_by_label("Photo", exact=True).set_input_files(photo)
    expect(page.locator(".pick")).to_have_count(2)
    max(page.locator(".pick").all(), key=lambda pick: pick.bounding_box()["x"]).click()
    expect(settled(page, "match").first).to_contain_text("22:00:12")
    page.reload()
    expect(settled(page, "match").first).to_contain_text("22:00:12")
    page.evaluate("sessionStorage.clear()")  # As for whoever is sent the link.
    page.reload()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("photos are not kept")

    allow_console_error(page, "status of 400.*/api/photo")
    page.evaluate(PASTE, ["huge.png", 25_100_000])
    expect(page.locator("dialog")).to_contain_text("“huge.png” cannot be used. It is 25.1 MB, and the limit is 25 MB")
    page.evaluate(PASTE, ["notes.txt", list(b"no picture")])
    expect(page.locator("dialog")).to_contain_text("“notes.txt” cannot be used")
    page.evaluate(PASTE, ["pasted.png", list(photo_of(drawn.BLUE_RED))])
    button(page, "Person 1").click()
    expect(settled(page, "match").first).to_contain_text("22:00:06")

    examples = page.locator(".chip.like")
    button(page.locator(".card").first, "This is them").click()
    for refined in ("a blue top", "a blue top and red trousers"):
        ask(page, refined)
        expect(examples).to_have_count(2)
    ask(page, GREEN_PURPLE)
    expect(examples).to_have_count(0)
    expect(settled(page).first).to_contain_text("22:00:12")
    button(page, "Keep them in").click()
    expect(examples).to_have_count(2)
    button(page, "New search").click()
    settled(page, "the latest first")
    expect(page.locator(".chip")).to_have_count(0)


def test_the_keys_judge_only_somebody_who_is_on_screen(page, server):
    ask(page, RED_BLUE)
    cards = settled(page, "among 5 people")
    first, last = (card.get_attribute("data-id") for card in (cards.first, cards.last))
    page.keyboard.press("ArrowDown")
    for _ in range(3):  # A key that is held down repeats.
        page.keyboard.down("n")
    page.keyboard.up("n")
    expect(settled(page)).to_have_count(4)
    expect(cards.first.locator(".open")).to_be_focused()

    page.set_viewport_size({"width": 500, "height": 400})
    chosen = page.locator(f"[data-id='{last}']")
    chosen.locator(".open").evaluate("button => { button.focus({ preventScroll: true }); scrollTo(0, 0); }")
    page.keyboard.press("y")
    expect(chosen.locator(".picture")).to_be_in_viewport()
    assert "&like=" not in page.url
    page.keyboard.press("y")
    expect(page.locator(".chip.like")).to_be_attached()
    assert settled(page).last.get_attribute("data-id") != last
    expect(chosen.locator(".open")).to_be_focused()
    expect(chosen.locator(".picture")).to_be_in_viewport()
    assert dico_edge.audit()[-1]["detail"]["query"] == f"{RED_BLUE}, like {last}, unlike {first}"
    page.keyboard.press("Control+z")
    expect(cards).to_have_count(5)


def test_a_double_click_rules_out_one_person_and_ruling_out_all_is_not_seeing_nobody(page, server):
    cards = page.locator(".card")
    double_click(button(cards.first, "Not them"))
    expect(settled(page, "4 people")).to_have_count(4)
    for left in reversed(range(4)):
        button(cards.first, "Not them").click()
        expect(cards).to_have_count(left)
    settled(page, "Everybody who was found has been ruled out")
    undo(page)
    expect(settled(page)).to_have_count(1)


def test_the_timeline_shows_people_and_gaps_and_coverage_is_one_line(page, start, gallery, index, tmp_path):
    drawn.write_video(tmp_path / "more" / "gate_20260310T230000+0100.mp4", 1, [])
    (tmp_path / "more" / "<img src=x>.mp4").touch()
    index(tmp_path / "more")
    page.goto(start().address)
    ask(page, RED_BLUE)
    expect(settled(page, "among 5").first.locator(".picture")).to_be_in_viewport(ratio=1)
    assert page.locator("#coverage").bounding_box()["height"] < 30
    page.get_by_text("Not searched: 1 gap, 1 unread file").click()
    expect(page.locator("#coverage")).to_contain_text("<img src=x>.mp4")
    page.get_by_text("Not searched: 1 gap, 1 unread file").click()

    button(page, "Whole period").click()
    gate, yard = (page.get_by_role("group", name=camera, exact=True) for camera in ("gate", "yard"))
    expect(gate.locator(".gap")).to_have_attribute("title", re.compile("22:00:16 to 23:00:00"))
    lane, gap, pin = (each.bounding_box() for each in (gate, gate.locator(".gap"), yard.locator(".pin")))
    assert gap["width"] / lane["width"] == pytest.approx(1 / 11, abs=0.01)
    assert pin["x"] + pin["width"] / 2 == pytest.approx(lane["x"] + lane["width"], abs=2)
    button(yard, "yard at 09:00:02").click()
    expect(page.locator("h1")).to_contain_text(re.compile("yard.*09:00:02"))


def test_the_timeline_does_not_hatch_a_camera_whose_undated_footage_was_searched(page, start, gallery, index, tmp_path):
    index(drawn.write_video(tmp_path / "phone.mp4", 5, [drawn.Walk(drawn.RED_BLUE, (1, 4))]))
    page.goto(start().address)
    ask(page, RED_BLUE)
    settled(page, "among 6")
    gate, *undated = (page.get_by_role("group", name=camera, exact=True) for camera in ("gate", "phone", "door"))
    for lane in undated:  # A video, and a still.
        expect(lane).to_have_text("Searched, but undated")
        expect(lane.locator(".track")).to_have_css("background-image", "none")
    expect(gate.locator(".track")).to_have_css("background-image", re.compile("gradient"))

    page.route(re.compile("/api/cameras$"), lambda route: route.fulfill(json={"cameras": [], "zones": []}))
    ask(page, GREEN_PURPLE)  # As when a site answers the search, but is too slow to list its cameras.
    expect(page.locator(".bar.searched")).to_have_count(0)
    expect(gate).to_be_visible()
    expect(gate).not_to_contain_text("undated")


@pytest.mark.parametrize("width", [390, 800, 1400])
def test_no_label_of_the_timeline_covers_another(new_page, start, gallery, index, tmp_path, width):
    index(drawn.write_video(tmp_path / "porch_20201228T000000+0100.mp4", 5, [drawn.Walk(drawn.RED_BLUE, (1, 4))]))
    page = new_page(viewport={"width": width, "height": 700})
    page.goto(start().address + "#camera=porch")
    settled(page, "1 person")
    button(page, "Timeline").click()
    for view in ("Whole period", "Zoom in"):
        button(page, view).click()
        expect(button(page, view)).to_be_hidden()
        edges = page.locator(".axis :is(b, span):visible").evaluate_all(TEXT_EDGES)
        assert len(edges) >= 6 and edges == sorted(edges)


def test_a_slow_or_failing_server_never_mixes_up_searches(page, gallery, start):
    page.clock.install()
    page.goto(start().address)
    ask(page, GREEN_PURPLE)
    cards, failure = settled(page, "among"), page.locator("main").get_by_role("alert")
    page.route(re.compile("/api/search.q="), lambda _: None)
    ask(page, RED_BLUE)
    expect(page.locator("#verdict")).to_contain_text(f"still from “{GREEN_PURPLE}”")
    button(cards.first, "Keep").click()
    begin_case(page, "slow")
    cards.first.locator(".open").click()
    page.get_by_text("Describe them, to teach the search").click()
    button(page, f"Confirm as “{GREEN_PURPLE}”").click()
    expect(page.locator("#saved")).to_have_text("Saved")
    assert dico_edge.case("slow")["sightings"][0]["found_by"] == f"“{GREEN_PURPLE}”"
    assert dico_edge.info("gallery")["captions"] == 1
    page.keyboard.press("Escape")
    expect(cards.first.locator(".open")).to_be_focused()

    page.clock.fast_forward(30_000)
    expect(failure).to_contain_text("no answer in 30 seconds")
    expect(cards).to_have_count(0)
    allow_console_error(page, "status of 500")
    page.route(SEARCHES, lambda route: route.fulfill(status=500, body="<html>"))
    button(page, "Try again").click()
    expect(failure).to_contain_text("status 500")
    page.unroute_all()
    button(page, "Try again").click()
    expect(settled(page, "among").first).not_to_contain_text("22:00:12")
