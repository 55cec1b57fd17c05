"""Keep watching, and the inbox."""

import re
import time

import pytest

from tests.support import drawn
from tests.support.browsing import RED_BLUE, ask, button, double_click, expect, poll, saved, settled, undo
from tests.support.cameras import QuietCamera
from tests.support.waiting import until, watching

# Counts what the browser is asked to play and to show.
ANNOUNCEMENTS = """
    const count = (name) => (sessionStorage[name] = Number(sessionStorage[name] ?? 0) + 1);
    const start = OscillatorNode.prototype.start;
    OscillatorNode.prototype.start = function (time) { count("notes"); start.call(this, time); };
    window.Notification = class { static permission = "granted"; constructor() { count("notifications"); } };
"""


def test_somebody_who_walks_in_later_is_in_the_inbox_once(page, start, bundle, tmp_path):
    page.add_init_script(ANNOUNCEMENTS)
    with QuietCamera().serving() as camera, watching([f"gate={camera.address}"], bundle, tmp_path / "gallery"):
        page.goto(start().address)
        expect(page.locator("#cameras")).to_have_text("Watching 1 camera")
        page.get_by_label("Description").fill(RED_BLUE)
        double_click(button(page, "Keep watching"))
        expect(button(page, "Watching")).to_be_visible()
        camera.send(drawn.RED_BLUE, 4)
        expect(page.locator("#pop-up .match")).to_contain_text("gate")
        until(lambda: time.time() - camera.began > camera.visitor.times[-1] + 1)
    # By now `watch` has stored and compared all that it saw.
    button(page.locator("#pop-up"), "Confirm").click()
    expect(page.locator("#pop-up").get_by_role("link", name="Follow")).to_be_visible()
    undo(page)
    saved(page)
    page.locator("#to-inbox").click()
    page.reload()
    match = page.locator("#matches .match")
    expect(match).to_have_count(1)
    expect(page.locator(".alert")).to_have_count(1)
    expect(page).to_have_title(re.compile(r"^\(1\) "))
    expect(match.locator("img").last).not_to_have_js_property("naturalWidth", 0)
    assert page.evaluate("[sessionStorage.notes, sessionStorage.notifications]") == ["3", "1"]  # One chime.

    double_click(button(match, "Dismiss"))
    expect(match).to_contain_text("Dismissed")
    undo(page)
    button(match, "Confirm").click()
    saved(page)
    page.reload()
    expect(match).to_contain_text("Confirmed")
    expect(page.locator("#to-inbox")).to_have_text("Inbox")
    match.get_by_role("link", name="Follow").click()
    expect(page.locator("#route")).to_contain_text("on 1 camera")


@pytest.mark.usefixtures("server")
def test_alerts_are_listed_paused_and_removed_and_say_when_nothing_is_watching(page, new_page):
    button(page, "Keep watching").click()
    expect(page.locator(".toast")).to_contain_text("First say who to watch for")
    button(page.locator(".card").first, "This is them").click()
    settled(page, "match")
    button(page, "Keep watching").click()
    expect(page.locator(".toast")).to_contain_text("Nothing is watching the cameras")
    button(page, "New search").click()
    ask(page, RED_BLUE)
    button(page, "Keep watching").click()
    button(page, "Cannot watch").click()
    expect(page.locator("#not-watching")).to_be_visible()

    (colleague := new_page()).goto(page.url)
    expect(colleague.locator(".alert")).to_have_count(2)
    ours, theirs = (each.get_by_role("listitem", name=RED_BLUE) for each in (page, colleague))
    button(ours, "Pause").click()
    saved(page)
    poll(colleague)
    expect(theirs).to_contain_text("Paused")
    ours.get_by_label("Watch for").select_option("7d")
    button(ours, "Resume").click()
    double_click(button(ours, "Remove"))
    saved(page)
    poll(colleague)
    expect(colleague.locator(".alert")).to_have_count(1)
    undo(page)
    saved(page)
    poll(colleague)
    expect(theirs).to_contain_text("Cannot match")
