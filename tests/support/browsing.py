"""Using the page in Chromium, as an operator does."""

import re

from tests.support import drawn, needs

RED_BLUE, GREEN_PURPLE = drawn.describe(drawn.RED_BLUE), drawn.describe(drawn.GREEN_PURPLE)
# What Chromium puts in the console while the server is stopped.
SERVER_AWAY = r"net::ERR_(CONNECTION|EMPTY_RESPONSE|SOCKET)"


def expect(locator):
    return needs.module("playwright.sync_api").expect(locator)


def allow_console_error(page, pattern):
    """For a request that the test means to fail. The pattern is sought in the error and the address that it names."""
    page.allowed_errors.append(re.compile(pattern))


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def ask(page, text, field="Description"):
    page.get_by_label(field, exact=True).fill(text)
    page.keyboard.press("Enter")


def settled(page, verdict=""):
    """Wait for the search's answer, and return its cards."""
    expect(page.locator(".cards[aria-busy=false]")).to_be_attached()
    expect(page.locator("#verdict")).to_contain_text(verdict)
    return page.locator(".card")


def poll(page):
    """Have the page ask the server for its news now, and not at its next poll."""
    with page.expect_request(re.compile("/api/status")):
        page.evaluate("dispatchEvent(new Event('online'))")


def double_click(locator):
    """With the pause of a real one, in which the page draws whatever takes the place of what was clicked."""
    locator.scroll_into_view_if_needed()
    locator.hover()
    mouse = locator.page.mouse
    for count in (1, 2):
        mouse.down(click_count=count)
        mouse.up(click_count=count)
        locator.page.wait_for_timeout(150)


def drag(picture, start, end):
    """From one point of a picture to another, in fractions of it."""
    picture.scroll_into_view_if_needed()
    box, mouse = picture.bounding_box(), picture.page.mouse
    for (across, down), press in ((start, mouse.down), (end, mouse.up)):
        mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
        press()


def undo(page):
    button(page, "Undo").click()


def begin_case(page, name):
    page.get_by_label("Name of a new case").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#to-case")).to_contain_text(name)


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")
