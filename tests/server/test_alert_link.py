"""An alert's link, opened in Chromium."""

import pytest

from dico_edge.alerts.rules import AlertRule
from tests.server.test_page import browser, expect, page, poll, start  # noqa: F401
from tests.support import drawn
from tests.support.cameras import webhooks
from tests.support.rig import rig
from tests.support.waiting import until

WALK = drawn.Walk(drawn.RED_BLUE, (2, 9))


@pytest.mark.heavy
def test_it_shows_the_person_while_they_are_in_view_and_then_plays_their_clip(page, start, model, tmp_path):  # noqa: F811
    with webhooks() as (address, calls):
        rule = AlertRule("red", drawn.describe(drawn.RED_BLUE), webhook=address)
        with rig(model, tmp_path / "gallery", rule, link="http://page", clip_seconds=5) as live:
            live.play([WALK], 4).alerter.deliver()
            page.goto(until(lambda: calls)[0]["link"].replace("http://page/", start().address))
            expect(page.get_by_text("Route: 1 sighting on 1 camera")).to_be_visible()
            expect(page.locator(".stage img, #box")).to_have_count(2)
            live.play([WALK], 13).stop()
            zero = live.gallery.clips.span(calls[0]["hit"]["id"])[0]
    poll(page)
    expect(video := page.locator("video")).to_be_visible()
    video.evaluate("video => new Promise(done => { video.pause(); video.onseeked = done; video.currentTime = 2; })")
    page.clock.run_for(100)
    screen, box = video.bounding_box(), page.locator("#box").bounding_box()
    assert (box["x"] - screen["x"]) / screen["width"] == pytest.approx(WALK.box(zero + 2)[0], abs=0.02)
