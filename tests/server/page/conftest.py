"""The page's tests share one Chromium. An error in a tab's console, or a request that leaves loopback, fails a test."""

from contextlib import ExitStack

import pytest

from tests.support import needs
from tests.support.browsing import expect
from tests.support.serving import Server


@pytest.fixture(scope="package")
def browser():
    api = needs.module("playwright.sync_api")
    api.expect.set_options(timeout=30_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=needs.program("chromium"), args=["--disable-quic", "--disable-gpu"]
        )


@pytest.fixture
def start(model, tmp_path):
    servers = []

    def started(token=None, model=model, gallery=tmp_path / "gallery", **options):
        servers.append(Server(gallery, model, token, **options))
        return servers[-1].start()

    yield started
    for server in servers:
        server.stop()


@pytest.fixture
def new_page(browser, start):
    """Opens one more operator's browser. Since it asks for `start`, each is closed before the servers stop."""
    faults = []

    def opened(**options):
        context = contexts.enter_context(browser.new_context(**{"viewport": {"width": 1000, "height": 760}} | options))
        page = context.new_page()
        page.allowed_errors = []

        def note(line):
            text = f"{line.text} {line.location.get('url')}"
            if line.type == "error" and not any(pattern.search(text) for pattern in page.allowed_errors):
                faults.append(text)

        page.on("console", note)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        return page

    with ExitStack() as contexts:
        yield opened
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def server(gallery, start, page):
    """The page, open on the five people of the `site` fixture."""
    page.goto((server := start()).address)
    expect(page.locator(".card")).to_have_count(5)
    return server
