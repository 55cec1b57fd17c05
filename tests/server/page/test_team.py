"""Users, reasons, the log, holds, erasure, masks and other sites."""

import shutil
import time

import dico_edge
from dico_edge.api.loading import resolve_settings
from dico_edge.federation.sites import SiteAddress
from dico_edge.gallery.store import is_gallery
from tests.support import drawn
from tests.support.browsing import (
    RED_BLUE,
    allow_console_error,
    ask,
    begin_case,
    button,
    double_click,
    drag,
    expect,
    poll,
    saved,
    settled,
    undo,
)
from tests.support.cameras import QuietCamera
from tests.support.galleries import contents, sql
from tests.support.waiting import until, watching

PASSWORD = "a long password"


def sign_in(page, name):
    allow_console_error(page, "status of 401")
    page.locator(".sign-in").get_by_label("Name").fill(name)
    ask(page, PASSWORD, "Password")


def add_user(page, name, role, *cameras):
    button(page, "Add a user").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("radio", name=role).check()
    for camera in cameras:
        button(page.locator("dialog"), camera).click()
    double_click(button(page, "Add"))


def test_an_admin_adds_a_guard_finds_their_search_in_the_log_and_removes_them(server, page, new_page):
    page.locator("#to-admin").click()
    allow_console_error(page, "status of 401")
    add_user(page, "Boss", "Admin")
    sign_in(page, "boss")
    add_user(page, " Zo\u00eb  <b>Ng ", "Viewer", "gate")
    row = page.get_by_role("listitem", name="Zo\u00eb <b>Ng")
    expect(row).to_contain_text("Only gate")
    dico_edge.policy(require_reason=True, refuse="asian")

    guard = new_page()
    allow_console_error(guard, "status of 40[13]")
    guard.goto(server.address)
    sign_in(guard, "ZOE\u0308 <b>ng")
    ask(guard, "Lost child, v\u00e9lo", "Reason")
    ask(guard, RED_BLUE)
    expect(settled(guard, "strong match")).to_have_count(3)
    expect(guard.locator("nav a")).to_have_text(["Search"])
    expect(guard.get_by_role("button", name="Keep")).to_have_count(0)
    ask(guard, "an Asian man")
    expect(guard.get_by_role("alert")).to_contain_text('does not allow searching people by "asian"')

    page.get_by_role("link", name="Log").click()
    page.get_by_label("What").select_option("Searches")
    page.get_by_label("With the words").fill("trousers")
    ask(page, "zo\u00eb <B>ng ", "User")
    entry = page.locator("#audit tbody tr")
    expect(entry).to_have_count(1)
    for words in ("Zo\u00eb <b>Ng", RED_BLUE, "Lost child, v\u00e9lo"):
        expect(entry).to_contain_text(words)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as CSV").click()
    assert download.value.path().read_text("utf-8-sig").count("Lost child") == 1
    button(page, "Check for changes").click()
    expect(page.locator("#audit")).to_contain_text("is unbroken")

    page.get_by_role("link", name="Users").click()
    page.on("dialog", lambda question: question.accept())
    button(row, "Remove").click()
    expect(row).to_have_count(0)
    expect(guard.locator(".sign-in")).to_be_visible()  # By its own poll, which comes every two seconds.
    sign_in(guard, "boss")
    expect(guard.get_by_label("Description")).to_have_value("")  # Nothing of the guard's is left for the next user.


def test_a_case_is_held_and_an_admin_hears_of_that_before_erasing_a_person(server, page, gallery):
    allow_console_error(page, "status of 409")
    ask(page, RED_BLUE)
    settled(page, "strong").first.locator(".open").click()
    button(page, "Keep the whole route").click()
    begin_case(page, "Theft")
    route = page.url
    page.locator("#to-case").click()
    button(page, "Hold these sightings\u2026").click()
    page.get_by_label("Until").fill("2090-06-01")
    ask(page, "Police request", "Reason for the hold")
    expect(page.locator("#hold")).to_contain_text("Held until the end of 1 Jun 2090: Police request")
    expect(button(page, "Delete")).to_be_disabled()
    page.goto(route)
    button(page, "Erase this person\u2026").click()
    double_click(button(page, "Erase 1 sighting"))
    expect(page.locator("dialog")).to_contain_text('held by the case "Theft"')
    assert len(contents(gallery)) == 5
    button(page, "Erase them all the same").click()
    expect(settled(page)).to_have_count(4)
    assert len(contents(gallery)) == 4


def test_a_mask_that_is_drawn_keeps_the_next_figure_out_with_no_restart(page, start, bundle, tmp_path):
    def walk_by(outfit):
        camera.send(outfit, 3)
        ended = camera.began + camera.visitor.times[-1]
        until(lambda: time.time() > ended + 1)

    gallery, file = tmp_path / "gallery", tmp_path / "site.toml"
    with QuietCamera().serving() as camera:
        file.write_text(f'[cameras.gate]  # by the road\nurl = "{camera.address}"\n')
        with watching([], bundle, gallery, config=file):
            until(lambda: is_gallery(gallery))
            page.goto(start(settings=resolve_settings({"config": file})).address + "#view=admin&tab=cameras")
            picture = page.get_by_alt_text("The view of gate")
            expect(picture).to_have_js_property("naturalWidth", 320)
            button(page, "Zone").click()
            drag(picture, (0.1, 0.1), (0.4, 0.9))
            ask(page, "door", "The zone's name")
            button(page.get_by_role("listitem", name="Zone \u201cdoor\u201d"), "Remove").click()
            expect(page.locator(".toast")).to_contain_text("Removed the zone")
            undo(page)
            until(lambda: [zone["name"] for zone in dico_edge.zone()] == ["door"])
            walk_by(drawn.RED_BLUE)
            until(lambda: contents(gallery))
            connections = camera.connections
            button(page, "Mask").click()
            drag(picture, (0.002, 0.1), (0.998, 0.998))
            double_click(button(page, "Save the mask"))
            expect(page.get_by_role("listitem", name="Mask 1")).to_be_visible()
            until(lambda: sql(gallery, "SELECT 1 FROM sources WHERE settings LIKE '%masks%'"))
            walk_by(drawn.GREEN_PURPLE)
    assert len(contents(gallery)) == 1 and camera.connections <= connections + 1  # That one is for the new picture.
    assert "# by the road" in file.read_text() and len(dico_edge.audit(action="areas")) == 4


def test_people_of_other_sites_are_played_and_kept_and_a_silent_site_is_named(page, start, gallery, index, tmp_path):
    clip = drawn.write_video(tmp_path / "gate_20260310T230000+0100.mp4", 5, [drawn.Walk(("red", "green"), (1, 4))])
    index(clip, tmp_path / "north")
    north, south = start(gallery=tmp_path / "north"), start(gallery=shutil.copytree(gallery, tmp_path / "south"))
    office = start(sites=[SiteAddress("north", north.address), SiteAddress("south", south.address)])
    south.stop()
    page.goto(office.address)
    ask(page, drawn.describe(("red", "green")))
    first = settled(page, "nothing from the site south").first
    expect(first).to_contain_text("north/gate")
    expect(page.locator("#coverage summary")).to_contain_text("Not searched: the site south")
    button(page, "Filters").click()
    button(page.locator("#filters"), "local/gate").click()
    expect(page.locator(".card")).to_have_count(3)
    button(page.locator("#filters"), "All cameras").click()
    expect(page.locator(".card")).to_have_count(6)
    first.locator(".open").click()
    expect(page.locator("video")).to_be_visible()
    expect(page.locator("#alike li").first).to_contain_text("local/")
    button(page, "Keep the whole route").click()
    begin_case(page, "Theft")
    saved(page)
    page.locator("#to-case").click()
    expect(page.locator(".entry")).to_contain_text("north/gate")
    north.stop()
    allow_console_error(page, "status of 424")
    page.reload()
    poll(page)
    expect(page.locator("main")).to_contain_text("The site north cannot be reached, so its sightings are not shown.")
