import hashlib
import zipfile

import pytest

import dico_edge
from tests.support import drawn, needs

RED_BLUE = drawn.describe(drawn.RED_BLUE)


@pytest.fixture
def page():
    needs.module("playwright")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=needs.program("chromium"), args=["--disable-quic"])
        page, faults = browser.new_page(), []
        page.expect = expect
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        browser.close()
    assert faults == []


def test_search_filter_play_find_similar_confirm_and_download_a_case(page, serve, gallery, index, tmp_path):
    walk, expect = drawn.Walk(("purple", "orange"), (1, 4)), page.expect
    index(drawn.write_video(tmp_path / "old.avi", 5, [walk]), camera="<img src=x onerror=alert(1)>")
    page.goto(serve().address)
    expect(page.locator("#coverage")).to_contain_text("on 4 cameras")
    page.keyboard.type(RED_BLUE)
    page.keyboard.press("Enter")
    expect(page.locator(".hit")).to_have_count(6)
    assert page.locator("img[src=x]").count() == 0

    page.get_by_label("Camera").first.select_option("gate")
    expect(page.locator(".hit")).to_have_count(3)
    page.get_by_label("Since").fill("2026-03-11")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("No sightings on those cameras")
    page.get_by_label("Since").fill("whenever")
    page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("Cannot read 'whenever'")
    page.get_by_label("Since").fill("")
    page.get_by_label("Camera").first.select_option("")
    expect(page.locator(".hit")).to_have_count(6)

    page.keyboard.press("Tab")
    page.get_by_label("Description").fill(drawn.describe(walk.outfit))
    page.keyboard.press("Enter")
    expect(page.locator(".hit").first).to_contain_text("<img src=x")
    for key in ("ArrowDown", "m", "Enter"):
        page.keyboard.press(key)
    video = page.locator("video")
    expect(video).to_be_visible()  # Browsers cannot play AVI.
    for time in (1.5, 3.5):
        video.evaluate("(video, time) => { video.pause(); video.currentTime = time; }", time)
        video.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        screen, box = video.bounding_box(), page.locator("#box").bounding_box()
        assert (box["x"] - screen["x"]) / screen["width"] == pytest.approx(walk.box(time)[0], abs=0.02)
    expect(page.locator("#why canvas")).to_have_count(4)
    page.get_by_role("button", name="Confirm match").click()
    expect(page.locator("#captions")).to_contain_text(drawn.describe(walk.outfit))
    page.keyboard.press("Escape")

    page.get_by_label("Description").fill(RED_BLUE)
    page.keyboard.press("Enter")
    expect(page.locator(".hit").first).not_to_contain_text("<img")
    page.locator(".hit").first.click()
    page.get_by_role("button", name="Mark for case").click()
    page.get_by_role("button", name="Find this person elsewhere").click()
    expect(page.locator(".lane b")).to_have_text(["gate", "yard"])

    with page.expect_download() as download:
        page.get_by_role("button", name="Download case (2)").click()
    with zipfile.ZipFile(download.value.path()) as case:
        sums = dict(line.split()[::-1] for line in case.read("SHA256SUMS").decode().splitlines())
        assert sums == {name: hashlib.sha256(case.read(name)).hexdigest() for name in case.namelist()[:-1]}
        assert sum(name.endswith(".mp4") for name in sums) == 2 and "report.html" in sums
    assert dico_edge.info(gallery)["captions"] == 1
    assert dico_edge.audit()[-1]["detail"]["kind"] == "case"


def test_a_phone_unlocks_with_the_token_and_needs_no_sideways_scroll(page, serve, gallery):
    page.set_viewport_size({"width": 360, "height": 720})
    server = serve("--token", token := "0123456789abcdef")
    page.goto(server.address)
    page.locator("#login input").fill(token)
    page.keyboard.press("Enter")
    page.expect(page.locator("#message")).to_contain_text("5 sightings")
    page.get_by_label("Description").fill(drawn.describe(("purple", "green")))
    page.keyboard.press("Enter")
    page.expect(page.locator("#message")).to_contain_text("No strong match")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.goto(server.address + "/docs")
    page.expect(page.locator("main")).to_contain_text("GET /api/search")
