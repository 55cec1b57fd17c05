"""The page in Chromium. Its clock is the test's, so that no test waits for a poll or a time limit."""

import json
import re
import zipfile

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.live.health.heartbeat import Heartbeat
from tests.support import drawn, needs
from tests.support.galleries import made_up, sql
from tests.support.serving import Server, photo_of
from tests.support.waiting import until

RED_BLUE, GREEN_PURPLE = drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.GREEN_PURPLE)
SEARCHES = re.compile("/api/search")


@pytest.fixture(scope="module")
def browser():
    api = needs.module("playwright.sync_api")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs.program("chromium"), args=["--disable-quic"])


@pytest.fixture
def page(browser, start):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.clock.install()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def start(model, tmp_path):
    servers = []

    def started(token=None, model=model):
        servers.append(Server(tmp_path / "gallery", model, token))
        return servers[-1].start()

    yield started
    for server in servers:
        server.stop()


@pytest.fixture
def server(gallery, start, page):
    page.goto((server := start()).address)
    expect(page.locator(".card")).to_have_count(5)
    return server


def expect(locator):
    return needs.module("playwright.sync_api").expect(locator)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def ask(page, text, field="Description"):
    page.get_by_label(field, exact=True).fill(text)
    page.keyboard.press("Enter")


def settled(page, verdict=""):
    expect(page.locator(".cards[aria-busy=false]")).to_be_attached()
    expect(page.locator("#verdict")).to_contain_text(verdict)
    return page.locator(".card")


def poll(page):
    page.clock.fast_forward(3000)


def begin_case(page, name):
    page.get_by_label("Name of a new case").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#case")).to_contain_text(name)


def test_ask_by_words_cameras_times_and_an_area(page, server):
    cards, chips = settled(page, "The latest 5 people"), page.locator(".chips")
    expect(cards.first).to_contain_text("2026-03-11 09:00:02")
    page.keyboard.type(RED_BLUE)  # Choosing a camera must send this too.
    page.get_by_text("All cameras").click()
    for camera in ("gate", "yard"):
        page.get_by_role("checkbox", name=camera).check()
    expect(cards).to_have_count(4)
    expect(chips).to_contain_text("red top")
    page.get_by_label("Since", exact=True).fill("2026-03-10 22:00")
    ask(page, "06:00", "Until")
    expect(chips).to_contain_text("from 2026-03-10 22:00:00, until 2026-03-11 06:00:59 (UTC+0100)")
    expect(cards).to_have_count(3)
    page.locator("[type=datetime-local]").first.fill("2026-03-10T22:01")
    settled(page, "Nobody was seen")
    ask(page, "whenever", "Since")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read 'whenever'")
    button(page, "Remove whenever, 06:00").click()

    button(page, "Area…").click()
    page.get_by_label("Going").select_option("left")
    expect(page.locator(".drawing img")).to_have_js_property("naturalWidth", 320)
    frame = page.locator(".drawing").bounding_box()
    page.mouse.move(frame["x"] + 0.4 * frame["width"], frame["y"] + 0.5 * frame["height"])
    page.mouse.down()
    page.mouse.move(frame["x"] + 0.6 * frame["width"], frame["y"] + 0.9 * frame["height"])
    page.mouse.up()
    button(page, "Search this area").click()
    expect(chips).to_contain_text("in the area, going left")
    expect(cards).to_have_text([re.compile("22:00:06")])
    assert "zone=0.4%2C0.5%2C0.6%2C0.9" in page.url


def test_chips_can_be_removed_or_turned_into_not(page, start, index, site):
    with dico_edge.Model(needs.FORMAT_2 / "bundle", "cpu", "fp32") as model:
        index(site / "door", model=model.bundle.path)
        page.goto(start(model=model).address)
        ask(page, "a man in a rde jacket and blue jeans, no hat")
        chips = page.locator(".chip > span")
        expect(chips).to_have_text(["man", "red jacket", "blue jeans", "no hat"])
        for press, then in {
            "Not red jacket": ["man", "blue jeans", "no red jacket", "no hat"],
            "With hat": ["man", "blue jeans", "hat", "no red jacket"],
            "Remove blue jeans": ["man", "hat", "no red jacket"],
        }.items():
            button(page, press).click()
            expect(chips).to_have_text(then)
        expect(page.get_by_label("Description")).to_have_value("man, hat, no red jacket")
        expect(page.locator(".card .parts li")).to_contain_text(["man", "hat", "no red jacket"])
        ask(page, "a man in a red top at the door on 2026-03-10, no hat, with a woman in a blue coat")
        period = re.compile("^from 2026-03-10 00:00:00, until 2026-03-10 23:59:59")
        expect(chips).to_have_text(["man", "red top", "no hat", "on door", period])
        expect(page.locator(".chips")).to_contain_text("left out “with a woman in a blue coat” (somebody else)")
        for press, then in {
            "Remove no hat": ["man", "red top", "on door", period],
            "Remove on door": ["man", "red top", period],
        }.items():
            button(page, press).click()
            expect(chips).to_have_text(then)
        page.get_by_role("button", name="Remove from 2026").click()
        expect(chips).to_have_text(["man", "red top"])
        page.goto("about:blank")


def test_ask_by_an_uploaded_or_pasted_photo(page, server):
    photo = photo_of(drawn.BLUE_RED, drawn.GREEN_PURPLE, kind="HEIF")
    page.get_by_label("Photo", exact=True).set_input_files(
        {"name": "a.heic", "mimeType": "image/heic", "buffer": photo}
    )
    expect(page.locator(".pick")).to_have_count(2)
    max(page.locator(".pick").all(), key=lambda pick: pick.bounding_box()["x"]).click()
    expect(settled(page, "match").first).to_contain_text("22:00:12")
    page.reload()
    expect(settled(page, "match").first).to_contain_text("22:00:12")
    page.evaluate("sessionStorage.clear()")  # As for whoever is sent the link.
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("photos are not kept")
    paste = """(bytes) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], "pasted.png"));
        document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }"""
    page.evaluate(paste, 25_100_000)
    expect(page.locator("dialog")).to_contain_text("25.1 MB, and the limit is 25 MB")
    page.evaluate(paste, list(photo_of(drawn.BLUE_RED)))
    button(page, "Person 1").click()
    expect(settled(page, "match").first).to_contain_text("22:00:06")


def test_judge_by_keyboard_with_the_gaps_beside_the_verdict(page, start, gallery, index, tmp_path):
    drawn.write_video(tmp_path / "more" / "gate_20260310T230000+0100.mp4", 1, [])
    (tmp_path / "more" / "<img src=x>.mp4").touch()
    index(tmp_path / "more")
    page.goto(start().address)
    ask(page, RED_BLUE)
    cards = settled(page, "among the best 5")
    expect(page.locator("#missed summary")).to_be_in_viewport()
    page.get_by_text("Not searched: 1 gap, 1 unread file").click()
    expect(page.locator("#missed")).to_contain_text("<img src=x>.mp4")
    expect(page.locator(".strip .gap")).to_have_attribute("title", re.compile("22:00:16 to 2026-03-10 23:00:00"))
    strip, gap = page.locator(".strip").first.bounding_box(), page.locator(".strip .gap").bounding_box()
    assert gap["width"] / strip["width"] == pytest.approx(1 / 11, abs=0.01)

    first, last = (card.get_attribute("data-id") for card in (cards.first, cards.last))
    for key in ("/", "ArrowDown", "n"):
        page.keyboard.press(key)
    expect(settled(page)).to_have_count(4)
    expect(cards.first.locator(".open")).to_be_focused()
    page.locator(f"[data-id='{last}'] .open").press("y")
    expect(page.locator(".chip.like")).to_be_visible()
    assert settled(page).last.get_attribute("data-id") != last
    assert dico_edge.audit()[-1]["detail"]["query"] == f"{RED_BLUE}, like {last}, unlike {first}"


def test_follow_a_route_across_files_and_cameras(page, start, index, tmp_path):
    walk = drawn.Walk(drawn.RED_BLUE, (0.5, 3.5), (0.2, 0.7))
    for name, begins in (("gate_20260310T220000Z.avi", 0), ("gate_20260310T220002Z.avi", 2)):  # No browser plays AVI.
        drawn.write_frames(tmp_path / "site" / name, (drawn.scene([walk], begins + n / 10) for n in range(20)))
    drawn.write_video(
        tmp_path / "site" / "yard_20260311T090000Z.mp4", 2, [drawn.Walk(drawn.RED_BLUE, (0, 1.5), (0.5, 0.6))]
    )
    index(tmp_path / "site")
    page.goto(
        start().address
        + "#q=red+top&camera=gate&sort=time&follow="
        + (first := dico_edge.search(sort="time").hits[0].id)
    )
    playing, marks = page.locator("#route [aria-current=true]"), page.locator("#route .stops .thumb")
    expect(marks).to_have_text(["22:00:00", "22:00:02"])
    expect(playing).to_have_text("22:00:02")  # It has played on into the next file.
    expect(button(page, "Play")).to_be_visible()

    held = []
    page.route(re.compile(f"{first}/(clip|frame)"), lambda route: held.append(route))
    marks.first.click()
    expect(page.get_by_text("Cutting the clip")).to_be_visible()
    expect(page.locator("#box, video, .stage img:visible")).to_have_count(0)
    button(page, "Pause").click()
    page.unroute_all()
    video = page.locator("video")
    expect(video).to_be_visible()
    button(page, "Full screen").click()
    expect(page.locator(":fullscreen #box, :fullscreen video")).not_to_have_count(0)
    for time in (0.9, 1.5):
        video.evaluate(
            "(video, time) => new Promise(done => { video.onseeked = done; video.currentTime = time; })", time
        )
        page.clock.run_for(100)
        screen, box = video.bounding_box(), page.locator(":fullscreen #box").bounding_box()
        assert (box["x"] - screen["x"]) / screen["width"] == pytest.approx(walk.box(time)[0], abs=0.02)
    button(page, "Full screen").click()
    page.get_by_text("Why it matched").click()
    expect(page.locator("#why canvas")).to_have_count(4)

    button(page.locator("#alike"), "Add to route").click()  # From a camera that the search left out.
    expect(page.locator(".stop h3")).to_contain_text(["gate 2026-03-10", "yard 2026-03-11"])
    button(page, "Dismiss gate at 22:00:00").click()
    expect(marks).to_have_text(["22:00:02", "09:00:00"])
    page.reload()
    expect(marks).to_have_count(2)
    page.get_by_text("1 sighting dismissed").click()
    page.on("dialog", lambda question: question.accept())
    button(page, "Split off").click()
    expect(button(page, "Split off")).to_have_count(0)
    assert dico_edge.info("gallery")["people"] == 3


def test_a_long_sighting_plays_in_pieces_and_stops_when_it_is_erased(page, start, index, tmp_path):
    index(drawn.write_video(tmp_path / "gate.mp4", 23, [drawn.Walk(drawn.RED_BLUE, (0, 22))], fps=3))
    (hit,) = dico_edge.search(sort="time").hits
    page.goto(f"{start().address}#follow={hit.id}")
    expect(page.locator("video")).to_be_visible()
    assert page.locator("video").evaluate("video => video.duration") == pytest.approx(20, abs=0.4)
    page.locator("video").evaluate("video => { video.currentTime = 19.5; }")
    expect(page.get_by_label("Position")).to_have_value(re.compile(r"^(1\.|2)"))
    dico_edge.forget("gallery", ids=hit.id)
    poll(page)
    expect(page.locator("#notice")).to_contain_text("has been erased")
    expect(page.locator("video, img")).to_have_count(0)


def test_keep_through_reload_back_and_a_restart_and_hand_over(page, server, gallery):
    cards = page.locator(".card")
    ask(page, RED_BLUE)
    button(settled(page, "among").first, "Keep").click()
    begin_case(page, "Theft <b>1</b>")
    ask(page, GREEN_PURPLE)
    expect(cards.first).to_contain_text("22:00:12")
    cards.first.locator(".open").press("k")
    expect(page.locator("#case")).to_contain_text("(2)")
    page.go_back()
    page.reload()
    expect(page.get_by_label("Description")).to_have_value(RED_BLUE)
    expect(button(cards.first, "Kept")).to_be_visible()

    server.stop()
    ask(page, "a blue top")
    poll(page)
    expect(page.locator("#offline")).to_contain_text("does not answer")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    server.start()
    poll(page)
    expect(cards).to_have_count(5)
    expect(page.locator(".bad")).to_have_count(0)

    page.locator("#case").click()
    assert sorted(page.locator(".entry p").all_inner_texts()) == [
        f"Found by “{each}”" for each in (GREEN_PURPLE, RED_BLUE)
    ]
    page.get_by_label("Reference").fill("CR 7")
    page.get_by_label("Note", exact=True).first.fill("takes the bag")
    expect(page.locator("#hand-over button").first).to_have_text("Export, redacted")
    with page.expect_download() as download:
        page.locator("#hand-over button").first.click()
    with zipfile.ZipFile(download.value.path()) as case:
        facts = json.loads(case.read("case.json"))
    assert (facts["title"], facts["case"]["reference"], facts["redacted"]) == ("Theft <b>1</b>", "CR 7", True)
    assert facts["sightings"][0]["note"] == "takes the bag" and download.value.suggested_filename.startswith("theft")
    sql(gallery, "DELETE FROM files")  # The recordings can no longer be found.
    button(page, "Export with bystanders visible").click()
    expect(page.locator("#hand-over .warn")).to_contain_text(["No clip of"] * 2)


def test_a_slow_or_failing_server_never_mixes_up_searches(page, server):
    ask(page, GREEN_PURPLE)
    cards = settled(page, "among")
    page.route(SEARCHES, lambda _: None)
    ask(page, RED_BLUE)
    expect(page.locator("#verdict")).to_contain_text(f"still from “{GREEN_PURPLE}”")
    button(cards.first, "Keep").click()
    begin_case(page, "slow")
    cards.first.locator(".open").click()
    page.get_by_text("Captions, to train on").click()
    button(page, f"Confirm as “{GREEN_PURPLE}”").click()
    expect(page.locator("#captions li")).to_contain_text(GREEN_PURPLE)
    assert dico_edge.case("slow")["sightings"][0]["found_by"] == f"“{GREEN_PURPLE}”"
    page.keyboard.press("Escape")
    page.clock.fast_forward(30_000)
    expect(page.get_by_role("alert")).to_contain_text("no answer in 30 seconds")
    expect(cards).to_have_count(0)
    page.route(SEARCHES, lambda route: route.fulfill(status=502, body="<html>"), times=1)
    button(page, "Try again").click()
    expect(page.get_by_role("alert")).to_contain_text("status 502")
    page.unroute_all()
    button(page, "Try again").click()
    expect(settled(page, "among").first).not_to_contain_text("22:00:12")


def test_an_erasure_and_a_stopped_index_show_while_the_page_is_open(page, server, gallery, model):
    cards = page.locator(".card")
    sighting = cards.first.get_attribute("data-id")
    button(cards.first, "Keep").click()
    begin_case(page, "theft")
    button(cards.first, "This is them").click()
    settled(page, "match")
    dico_edge.forget(gallery, ids=sighting)
    poll(page)
    expect(page.locator("#notice")).to_contain_text("1 sighting on this page has been erased")
    expect(settled(page, "The latest 4")).to_have_count(4)
    assert sighting not in page.url + page.content()
    page.locator("#case").click()
    expect(page.locator(".lost")).to_contain_text(f"{sighting} was erased")

    with Gallery.for_indexing(gallery, model.bundle) as opened:
        opened.files.announce(["/a.mp4", "/b.mp4"])
        made_up(opened, "new", 0)
        poll(page)
        expect(page.locator("#indexing")).to_contain_text("Indexing: 1 of 3 files")
    poll(page)
    expect(page.locator("#indexing")).to_contain_text("Indexing stopped after 1 of 3 files")
    expect(page.locator("#indexing")).to_be_in_viewport()


def test_a_phone_signs_in_to_two_servers_and_out_of_one_with_no_sideways_scroll(page, start, gallery):
    def fits():
        return page.evaluate("document.documentElement.scrollWidth") == 360

    page.set_viewport_size({"width": 360, "height": 720})
    servers = {token: start(token) for token in ("0123456789abcdef", "fedcba9876543210")}
    for token, server in servers.items():
        page.goto(server.address)
        ask(page, token, "This server's token")
        settled(page, "The latest 5")
    first, second = servers.values()
    button(page, "Sign out").click()
    expect(page.locator(".sign-in")).to_be_visible()
    assert [page.request.get(f"{server.address}api/status").status for server in (first, second)] == [200, 401]
    page.goto(first.address)
    button(page, "Filters").click()
    ask(page, drawn.describe(("purple", "green")))
    cards = settled(page, "No strong match")
    assert fits()
    cards.first.locator(".open").click()
    button(page, "Keep the whole route").click()
    begin_case(page, "A long name " * 10 + "for a case")
    assert fits()
    page.locator("#case").click()
    expect(page.locator(".entry")).to_have_count(1)
    assert fits()
    page.goto(first.address + "docs")
    expect(page.locator("main")).to_contain_text("POST /api/search")


def test_the_page_shows_each_camera_and_says_when_watch_has_died(server, page, gallery):
    camera = {"kind": "stream", "fault": None, "last_frame_age": 0.2, "dropped_frames": 0, "backlog": 0, "unstored": 0}
    cameras = [
        camera | {"camera": "<b>gate</b>", "state": "live", "dropped_frames": 1234, "backlog": 2},
        camera | {"camera": "yard", "state": "offline", "fault": "Connection refused", "last_frame_age": 600},
    ]
    with pytest.raises(RuntimeError), Heartbeat(gallery) as heartbeat:
        heartbeat.cameras = lambda: cameras
        heartbeat.turning()
        until(lambda: dico_edge.health(gallery)["watch"] == "running")
        page.reload()
        expect(page.locator("#problems")).to_have_text("yard is offline: Connection refused.")
        page.get_by_text("Watching 1 of 2 cameras.").click()
        expect(page.locator("#health tbody tr").first).to_contain_text(re.compile("<b>gate</b>live.*1,2342 frames"))
        expect(page.locator("#health tbody tr").last).to_contain_text("10 min ago")
        raise RuntimeError
    page.clock.run_for(3000)
    expect(page.locator("#problems.bad")).to_contain_text("watch has died")
    expect(page.locator("#health")).to_contain_text("Watching 0 of 2 cameras.")
