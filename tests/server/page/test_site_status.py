"""What the page says of the site: new people, erasures, indexing, cameras and signing in."""

import re

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.live.health.heartbeat import Heartbeat
from tests.support import drawn
from tests.support.browsing import (
    RED_BLUE,
    SERVER_AWAY,
    allow_console_error,
    ask,
    begin_case,
    button,
    expect,
    poll,
    settled,
)
from tests.support.galleries import made_up, sql
from tests.support.rig import rig
from tests.support.scenes import NOON, Scene, Seen
from tests.support.waiting import until

CAMERA = {"kind": "stream", "fault": None, "last_frame_age": 0.2, "dropped_frames": 0, "backlog": 0, "unstored": 0}


def test_an_empty_gallery_says_what_to_do_and_new_people_are_noticed_but_no_other_change(page, start, model, tmp_path):
    scene, news = Scene(model, tmp_path / "gallery"), button(page, "New people: search again")
    with scene.opened():
        pass
    page.goto(start().address)
    settled(page, "holds no footage")
    expect(page.locator(".empty")).to_contain_text("add recordings, or to connect a camera")
    scene.commit("1", NOON, Seen("a", (0, 3), (0.2, 0.5)))
    poll(page)
    expect(cards := settled(page, "1 person")).to_have_count(1)

    page.reload()
    settled(page, "1 person")
    scene.commit("2", NOON + 10, camera="yard")  # More footage, with nobody in it.
    poll(page)
    expect(page.locator("#coverage")).to_contain_text("1 of 2 cameras")
    expect(news).to_have_count(0)
    scene.commit("3", NOON + 20, Seen("b", (0, 3), (0.2, 0.5), drawn.GREEN_PURPLE))
    poll(page)
    expect(news).to_be_visible()
    expect(cards).to_have_count(1)  # They do not move until the operator asks.
    news.click()
    expect(cards).to_have_count(2)
    expect(news).to_have_count(0)


def test_an_erasure_shows_while_the_page_is_open_and_a_cut_off_link_is_no_erasure(page, server, gallery):
    allow_console_error(page, "status of 404")  # What was asked for just as it was erased.
    cards = page.locator(".card")
    sighting = cards.first.get_attribute("data-id")
    button(cards.first, "Keep").click()
    begin_case(page, "theft")
    button(cards.first, "This is them").click()
    settled(page, "match")
    dico_edge.forget(gallery, ids=sighting)
    poll(page)
    expect(page.locator("#notice")).to_contain_text("1 sighting on this page has been erased")
    expect(settled(page, "4 people found")).to_have_count(4)
    assert sighting not in page.url + page.content()
    page.locator("#to-case").click()
    expect(page.locator("main")).to_contain_text(f"{sighting} was erased")

    page.goto(f"{server.address}#follow={sighting[:9]}")
    expect(page.locator("#notice")).to_contain_text("The link may have been cut off")
    expect(page.locator("#notice")).not_to_contain_text("erased")


def test_progress_counts_parts_of_files_and_a_killed_index_is_not_said_to_go_on(page, server, gallery, model):
    indexing = page.locator("#indexing")
    with Gallery.for_indexing(gallery, model.bundle) as opened:
        opened.files.announce(["/a.mp4", "/b.mp4"])
        made_up(opened, "new", 0)
        poll(page)
        expect(indexing).to_contain_text("Indexing: 1 of 3 files")
        shown = indexing.locator("progress").evaluate("bar => bar.value")
        assert shown == page.request.get(f"{server.address}api/status").json()["indexing"]["fraction"] > 0
    with Gallery.for_indexing(gallery, model.bundle), Heartbeat(gallery) as heartbeat:  # As `watch` does.
        heartbeat.turning()
        until(lambda: dico_edge.health(gallery)["watch"] == "running")
        poll(page)
        expect(indexing).to_contain_text("Indexing stopped with 2 files left")
        expect(indexing).to_be_in_viewport()
        expect(indexing.locator("progress")).to_have_count(0)


def test_each_camera_is_shown_and_the_time_since_watch_died_is_a_gap(page, start, model, tmp_path):
    gallery = tmp_path / "gallery"
    cameras = [
        CAMERA | {"camera": "<b>gate</b>", "state": "live", "dropped_frames": 1234, "backlog": 2},
        CAMERA | {"camera": "yard", "state": "offline", "fault": "Connection refused", "last_frame_age": 600},
    ]
    with pytest.raises(RuntimeError), rig(model, gallery, began=NOON) as live, Heartbeat(gallery) as heartbeat:
        live.play([drawn.Walk(drawn.RED_BLUE, (1, 3))], 8)
        heartbeat.cameras = lambda: cameras
        heartbeat.turning()
        until(lambda: dico_edge.health(gallery)["watch"] == "running")
        page.goto(start().address)
        expect(page.locator("#problems")).to_have_text("yard is offline: Connection refused.")
        button(page, "Watching 1 of 2 cameras").click()
        rows = page.get_by_role("group", name="Live").locator("tbody tr")
        expect(rows).to_have_text([re.compile("<b>gate</b> Live.*1,2342 frames"), re.compile("10 min ago")])
        page.keyboard.press("Escape")
        raise RuntimeError
    poll(page)
    expect(page.locator("#problems.bad")).to_contain_text("The program that watches the cameras has stopped")
    expect(page.locator("#cameras")).to_have_text("Watching 0 of 2 cameras")
    ask(page, RED_BLUE)
    settled(page, "match")
    expect(page.locator("#coverage")).to_contain_text(re.compile("gate, .* to Today .*: not watched"))


def test_no_message_shows_a_folder_a_flag_or_the_words_of_ffmpeg(page, server, gallery):
    allow_console_error(page, SERVER_AWAY)
    told = {
        "the camera seems to be on its side, so people are missed: index it with --rotate 90 or with --rotate 270": (
            "the camera seems to be on its side, so people are missed"
        ),
        "the name says 09:01:30 and the metadata 22:42:31: the name's was taken. A sidecar or --start settles it": (
            "the name says 09:01:30 and the metadata 22:42:31: the name's was taken"
        ),
        "a.mp4 could not be cut: [Errno 1094995529] Invalid data found when processing input: '/mnt/nvr/a.mp4'": (
            "a.mp4 could not be cut: it cannot be read"
        ),
        "MP4 has no index (moov): the recording was cut off": "the recording was cut off",
        "/mnt/nvr/gate is offline: Immediate exit requested.": "gate is offline: it stopped answering.",
        "Cannot read '3/4/26' as a time. Write it like 22:00.": "Cannot read '3/4/26' as a time. Write it like 22:00.",
    }
    plain = "async (messages) => messages.map((await import('./static/ui/messages.js')).plain)"
    assert page.evaluate(plain, list(told)) == list(told.values())

    sql(gallery, "UPDATE sources SET warnings = json_array(?)", next(iter(told)))
    sql(gallery, "UPDATE stretches SET warnings = sources")
    server.stop()  # It remembers the coverage.
    server.start()
    page.reload()
    expect(page.locator("#coverage")).to_contain_text("visitor.jpg: the camera seems to be on its side")
    shown = page.locator("main").text_content()
    allow_console_error(page, "status of 500")
    sql(gallery, "UPDATE meta SET value = json_set(value, '$.fingerprint', 'other') WHERE name = 'model'")
    ask(page, "a red top")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("another model")
    assert not re.search(r"/\w+/|--\w", shown + page.locator("body").text_content())


def test_a_phone_signs_in_to_two_servers_and_out_of_one_with_people_first_and_no_sideways_scroll(
    new_page, start, gallery
):
    def fits():
        return page.evaluate("document.documentElement.scrollWidth") == 360

    page = new_page(viewport={"width": 360, "height": 720}, has_touch=True)
    allow_console_error(page, "status of 401")
    servers = {token: start(token) for token in ("0123456789abcdef", "fedcba9876543210")}
    for token, server in servers.items():
        page.goto(server.address)
        ask(page, f"{token} ", "This server's token")
        settled(page, "5 people")
    first, second = servers.values()
    button(page, "Sign out").click()
    expect(page.locator(".sign-in")).to_be_visible()
    assert [page.request.get(f"{server.address}api/status").status for server in (first, second)] == [200, 401]

    page.goto(first.address)
    ask(page, drawn.describe(("purple", "green")))
    cards = settled(page, "No strong match")
    expect(cards.first.locator(".picture")).to_be_in_viewport(ratio=1)
    for opener in ("Answer", "Timeline", "Filters"):
        button(page, opener).click()
    assert fits()
    cards.first.locator(".open").click()
    button(page, "Keep the whole route").click()
    begin_case(page, "A long name " * 10 + "for a case")
    assert fits()
    for tab, shown in {"#to-case": ".entry", "#to-inbox": "#alerts"}.items():
        page.locator(tab).click()
        expect(page.locator(shown)).to_have_count(1)
        assert fits()
    page.goto(first.address + "docs")
    expect(page.locator("main")).to_contain_text("POST /api/search")
