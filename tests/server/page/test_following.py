"""Playing a person's route, and correcting it."""

import re
import shutil

import pytest

import dico_edge
from dico_edge.alerts.rules import AlertRule
from tests.support import drawn
from tests.support.browsing import (
    RED_BLUE,
    allow_console_error,
    begin_case,
    button,
    double_click,
    expect,
    poll,
    saved,
    settled,
    undo,
)
from tests.support.drawn import Walk
from tests.support.rig import rig
from tests.support.waiting import until

ACROSS_FILES = Walk(drawn.RED_BLUE, (0.5, 3.5), (0.2, 0.6))
ROUTE = ["22:00:00", "22:00:02", "22:05:00"]
SEEK = "(video, time) => new Promise(done => { video.pause(); video.onseeked = done; video.currentTime = time; })"


@pytest.fixture(scope="module")
def _routes(bundle, tmp_path_factory, _own_cache):
    """Somebody crosses two files beside a stranger, and comes back. Next day a look-alike comes twice."""
    folder = tmp_path_factory.mktemp("routes")
    walks = [ACROSS_FILES, Walk(drawn.GREEN_PURPLE, (2.1, 3.8), (0.9, 0.8))]
    for name, begins in (("gate_20260310T220000Z.avi", 0), ("gate_20260310T220002Z.avi", 2)):  # No browser plays AVI.
        drawn.write_frames(folder / "site" / name, (drawn.scene(walks, begins + n / 10) for n in range(20)))
    for place, name in enumerate(("gate_20260310T220500Z", "yard_20260311T090000Z", "yard_20260311T090500Z")):
        drawn.write_video(folder / "site" / f"{name}.mp4", 2, [Walk(drawn.RED_BLUE, (0, 1.5), (0.2 + place / 10, 0.7))])
    dico_edge.index(folder / "site", folder / "gallery", model=bundle, backend="cpu", precision="fp32")
    return folder / "gallery"


@pytest.fixture
def first(_routes, tmp_path, search):
    """The id of the route's first sighting."""
    shutil.copytree(_routes, tmp_path / "gallery")
    return search(sort="time").hits[0].id


@pytest.fixture
def address(first, start, page):
    """The page is open on the route, by a link as alerts give them. No clip comes, so nothing plays on."""
    page.route(re.compile("clip.mp4"), lambda _: None)
    page.goto(f"{(address := start().address)}#follow={first}&seen={first}")
    expect(stops(page)).to_have_text(ROUTE)
    return address


def stops(page):
    return page.locator("#route .stops .thumb")


def box_position(page):
    screen, box = page.locator("video").bounding_box(), page.locator("#box").bounding_box()
    return (box["x"] - screen["x"]) / screen["width"]


def test_a_route_plays_from_file_to_file_with_a_box_on_the_person(page, first, start):
    page.goto(f"{start().address}#q=red+top&camera=yard&sort=time&follow={first}")
    expect(stops(page)).to_have_text(ROUTE)
    expect(page.locator("#route [aria-current=true]")).to_have_text(ROUTE[-1])
    expect(button(page, "Play")).to_be_visible()

    page.route(re.compile(f"{first}/(clip|frame)"), lambda _: None)
    stops(page).first.click()
    expect(page.get_by_text("Getting the clip")).to_be_visible()
    expect(page.locator("#box, video, .stage img:visible")).to_have_count(0)
    button(page, "Pause").click()
    page.unroute_all()
    expect(page.locator("video")).to_be_visible()
    button(page, "Full screen").click()
    expect(page.locator(":fullscreen video")).to_be_visible()
    for second in (0.9, 1.5):
        page.get_by_label("Position").fill(str(second))
        until(lambda: box_position(page) == pytest.approx(ACROSS_FILES.box(second)[0], abs=0.02))  # noqa: B023
    button(page, "Full screen").click()
    page.get_by_text("Why it matched").click()
    expect(page.locator("#why canvas")).to_have_count(4)


def test_the_slider_and_clock_of_a_long_sighting_are_true_and_it_plays_once_its_footage_is_back(
    page, start, index, search, tmp_path
):
    file = drawn.write_video(tmp_path / "gate_20260310T220000Z.mp4", 26, [Walk(drawn.RED_BLUE, (0, 25))], fps=3)
    index(file)
    (hit,) = search(sort="time").hits
    away = file.rename(tmp_path / "away")
    allow_console_error(page, "status of 404")
    page.clock.install()
    page.goto(f"{start().address}#follow={hit.id}")
    expect(page.locator(".controls")).to_contain_text(f"{file.name} has been moved, changed or deleted")
    away.rename(file)
    page.clock.run_for(5000)
    expect(video := page.locator("video")).to_be_visible()

    button(page, "Pause").click()
    for second, in_piece in ((23, 3), (12, 12)):
        page.get_by_label("Position").fill(str(second))
        until(lambda: video.evaluate("video => video.currentTime") == pytest.approx(in_piece, abs=0.05))  # noqa: B023
        expect(page.locator(".clock")).to_have_text(f"22:00:{second}")
    page.get_by_label("Position").fill("19.5")
    button(page, "Play").click()
    expect(page.locator(".clock")).to_have_text(re.compile("22:00:2[1-5]"))  # It has played on into the next piece.

    dico_edge.forget("gallery", ids=hit.id)
    poll(page)
    expect(page.locator("#notice")).to_contain_text("has been erased")
    expect(page.locator("main video, main img")).to_have_count(0)


def test_a_correction_is_remembered_by_the_tab_its_link_and_then_the_case(page, new_page, address):
    double_click(button(page, "Dismiss gate at 22:00:00"))
    expect(stops(page)).to_have_text(ROUTE[1:])
    link = page.url
    page.get_by_role("link", name="Results").click()
    page.reload()
    settled(page).filter(has_text="22:05:00").locator(".open").click()
    expect(stops(page)).to_have_text(ROUTE[1:])

    colleague = new_page()
    colleague.goto(link)
    expect(stops(colleague)).to_have_text(ROUTE[1:])
    button(page, "Keep the whole route").click()
    begin_case(page, "theft")
    saved(page)
    colleague.goto(f"{address}#case={dico_edge.case('theft')['id']}&view=case")
    colleague.locator(".entry .thumb").last.click()
    expect(stops(colleague)).to_have_text(ROUTE[1:])
    colleague.get_by_text("1 sighting dismissed").click()
    button(colleague, "Put back").click()
    saved(colleague)
    poll(page)
    expect(stops(page)).to_have_text(ROUTE)


def test_a_join_is_previewed_leaves_out_whoever_is_in_the_same_frames_and_can_be_undone(page, address):
    alike = page.locator("#alike")
    expect(alike.locator(".where")).to_have_text([re.compile("^yard")])  # And not the stranger at the gate.
    button(alike, "Add to route").click()
    expect(page.locator("dialog").get_by_role("checkbox", checked=True)).to_have_count(2)
    page.get_by_role("checkbox", name="yard at 09:05:00").uncheck()
    button(page, "Add 1 sighting").click()
    expect(stops(page)).to_have_text([*ROUTE, "09:00:00"])
    undo(page)
    expect(stops(page)).to_have_text(ROUTE)
    button(alike, "Dismiss").click()
    expect(alike).to_contain_text("There is nobody else")
    undo(page)
    expect(button(alike, "Add to route")).to_be_visible()


def test_a_split_can_be_undone_at_once_or_by_somebody_else_later(page, new_page, address):
    def people():
        return dico_edge.info("gallery")["people"]

    before = people()
    button(page, "Dismiss gate at 22:00:00").click()
    page.get_by_text("1 sighting dismissed").click()
    button(page, "Split off").click()
    expect(button(page, "Join again")).to_be_visible()
    assert people() == before + 1
    undo(page)
    expect(button(page, "Split off")).to_be_visible()
    assert people() == before
    button(page, "Split off").click()
    expect(button(page, "Join again")).to_be_visible()

    (colleague := new_page()).goto(re.sub(r"&(without|seen)=\w+", "", page.url))
    expect(stops(colleague)).to_have_text(ROUTE[1:])
    colleague.get_by_text("1 sighting dismissed").click()
    button(colleague, "Join again").click()
    expect(stops(colleague)).to_have_text(ROUTE)
    assert people() == before


def test_a_route_stays_open_when_the_sighting_that_it_was_opened_from_is_erased(page, address, first):
    allow_console_error(page, "status of 404")
    dico_edge.forget("gallery", ids=first)
    poll(page)
    expect(page.locator("#notice")).to_contain_text("1 sighting on this page has been erased")
    expect(stops(page)).to_have_text(ROUTE[1:])
    page.reload()
    expect(stops(page)).to_have_text(ROUTE[1:])


def test_a_caption_that_is_being_typed_survives_a_reload_and_removing_one_can_be_undone(page, address):
    page.get_by_text("Describe them").click()
    page.get_by_label("Describe this person").fill("a red top")
    page.reload()
    page.get_by_text("Describe them").click()
    button(page, "Add").click()
    button(page, "Remove a red top").click()
    saved(page)
    assert dico_edge.info("gallery")["captions"] == 0
    undo(page)
    until(lambda: dico_edge.info("gallery")["captions"] == 1)


def test_an_alerts_link_shows_the_person_says_that_a_clip_is_coming_and_then_plays_it(page, start, model, tmp_path):
    walk = Walk(drawn.RED_BLUE, (2, 9))
    with rig(model, tmp_path / "gallery", AlertRule("red", RED_BLUE, inbox=True), clip_seconds=5) as live:
        (sighting,) = live.play([walk], 4).gallery.sightings
        page.goto(f"{start().address}#follow={sighting.id}&seen={sighting.id}")
        expect(page.get_by_text("Route: 1 sighting on 1 camera")).to_be_visible()
        expect(page.locator(".stage img, #box")).to_have_count(2)
        expect(page.locator(".controls")).to_contain_text("The clip is still being recorded")
        live.play([walk], 13).stop()
        zero = live.gallery.clips.span(sighting.id)[0]
    poll(page)
    expect(video := page.locator("video")).to_be_visible()
    video.evaluate(SEEK, 2)
    until(lambda: box_position(page) == pytest.approx(walk.box(zero + 2)[0], abs=0.02))
