"""Keeping a case with colleagues and an unreliable server, and handing it over."""

import json
import re
import zipfile

import pytest

import dico_edge
from tests.support.browsing import (
    GREEN_PURPLE,
    RED_BLUE,
    SERVER_AWAY,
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
from tests.support.galleries import sql
from tests.support.waiting import until

NAME = "Кража <b>1</b>"


@pytest.fixture
def ids(gallery, search):
    """The three people at the gate, in time order."""
    return [hit.id for hit in search(sort="time", camera="gate").hits]


@pytest.fixture
def server(ids, start, page):
    """The page, open on a case that holds the first two of them."""
    case = dico_edge.case(NAME, add=ids[:2], note="first thoughts")
    page.goto(f"{(server := start()).address}#case={case['id']}&view=case")
    expect(page.locator(".entry")).to_have_count(2)
    return server


def notes(page):
    return page.get_by_label("Note", exact=True)


def stored_notes():
    return [seen["note"] for seen in dico_edge.case(NAME)["sightings"]]


def downloaded(page):
    """The export's file name, and its case.json."""
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    with zipfile.ZipFile(download.value.path()) as case:
        return download.value.suggested_filename, json.loads(case.read("case.json"))


def test_the_case_stays_open_through_back_and_reload_and_says_which_search_found_whom(page, gallery, start):
    page.goto(start().address)
    ask(page, RED_BLUE)
    button(settled(page, "among").first, "Keep").click()
    begin_case(page, NAME)
    ask(page, GREEN_PURPLE)
    cards = page.locator(".card")
    expect(cards.first).to_contain_text("22:00:12")
    cards.first.locator(".open").press("k")
    saved(page)
    for earlier in (RED_BLUE, ""):
        page.go_back()
        expect(page.get_by_label("Description")).to_have_value(earlier)
    page.reload()
    expect(page.locator("#to-case")).to_have_text(f"{NAME}2 kept")
    expect(button(cards, "Kept")).to_have_count(2)
    page.locator("#to-case").click()
    expect(page.locator(".entry .found")).to_have_count(2)
    assert sorted(page.locator(".found").all_inner_texts()) == [f"Found by “{q}”" for q in (GREEN_PURPLE, RED_BLUE)]


def test_what_is_changed_while_the_server_is_stopped_says_so_and_is_saved_when_it_is_back(page, server, ids):
    allow_console_error(page, SERVER_AWAY)
    server.stop()
    notes(page).first.fill("takes the bag")
    expect(page.locator(".entry").first).to_contain_text("Not saved")
    notes(page).first.press_sequentially(" and runs")
    button(page, "Take out").last.click()
    expect(page.locator("#offline")).to_contain_text("does not answer")
    button(page, "Export with bystanders visible").click()
    expect(page.locator("#hand-over")).to_contain_text("Some changes are not saved")
    button(page, "Not saved").click()
    expect(page.locator("dialog")).to_contain_text("takes the bag and runs")
    page.keyboard.press("Escape")

    server.start()
    poll(page)
    saved(page)
    expect(page.locator(".entry")).to_contain_text("Saved")
    expect(page.locator(".bad")).to_have_count(0)
    assert stored_notes() == ["takes the bag and runs"]


def test_typing_survives_a_reload_and_an_answer_that_is_lost(page, server):
    patches = re.compile(r"/api/cases/\w+/sightings/")
    page.route(patches, lambda _: None)
    notes(page).first.fill("half a tho")
    page.reload()
    expect(notes(page).first).to_have_value("half a tho")

    allow_console_error(page, "ERR_FAILED")
    page.route(patches, lambda route: (route.fetch(), route.abort()))  # It is stored, but the page never hears so.
    page.reload()
    expect(page.locator(".entry").first).to_contain_text("Not saved")
    notes(page).first.fill("half a thought, and ")
    page.unroute_all()
    poll(page)
    saved(page)
    expect(notes(page).first).to_have_value("half a thought, and ")  # The server trims it, but typing may go on.
    assert stored_notes()[0] == "half a thought, and"


def test_an_open_case_follows_a_colleague_and_neither_loses_a_note(page, new_page, server, ids):
    (colleague := new_page()).goto(page.url)
    colleague.get_by_label("Reference").fill("CR 7")
    dico_edge.case(NAME, add=ids[2])
    saved(colleague)
    poll(page)
    expect(page.get_by_label("Reference")).to_have_value("CR 7")
    expect(page.locator(".entry")).to_have_count(3)

    allow_console_error(page, "status of 409")
    page.route(re.compile(r"/api/cases/\w+$"), lambda _: None)  # This page has not heard of what follows.
    notes(colleague).first.fill("theirs")
    button(colleague, "Take out").nth(1).click()
    saved(colleague)
    notes(page).nth(1).fill("on one that was taken out")
    notes(page).first.fill("mine")
    expect(page.locator(".conflict")).to_be_visible()
    page.unroute_all()
    expect(page.locator(".conflict")).to_contain_text("theirs")
    expect(page.locator(".entry")).to_have_count(2)
    button(page, "Keep both").click()
    saved(page)
    assert stored_notes() == ["theirs\nmine", ""]
    assert [seen["note"] for seen in dico_edge.case(NAME)["taken_out"]] == ["on one that was taken out"]


def test_every_removal_can_be_undone_with_its_note_and_a_double_click_removes_one(page, server, ids):
    double_click(button(page, "Take out").first)
    saved(page)
    expect(page.locator(".entry")).to_have_count(1)
    undo(page)
    expect(notes(page).first).to_have_value("first thoughts")
    expect(page.locator(".entry")).to_have_count(2)

    page.locator("#to-search").click()
    button(page.locator(f"[data-id='{ids[0]}']"), "Kept").click()
    saved(page)
    page.locator("#to-case").click()
    page.reload()
    page.get_by_text("1 sighting taken out").click()
    button(page, "Put back").click()
    saved(page)
    assert stored_notes() == ["first thoughts"] * 2

    button(page, "Delete").click()
    page.get_by_text("1 deleted case").click()
    assert dico_edge.cases() == []
    button(page, "Restore").click()
    page.get_by_role("button", name=NAME).click()
    expect(notes(page).first).to_have_value("first thoughts")


def test_an_export_holds_only_whom_the_page_shows_and_says_which_clips_it_lacks(page, server, ids, gallery):
    allow_console_error(page, "status of 409")
    page.route(re.compile(r"/api/cases/\w+$"), lambda _: None)
    dico_edge.case(NAME, add=ids[2])
    button(page, "Export with bystanders visible").click()
    expect(page.locator("#hand-over")).to_contain_text("The case has changed")
    page.unroute_all()
    expect(page.locator(".entry")).to_have_count(3)

    sql(gallery, "DELETE FROM files")  # The recordings can no longer be found.
    notes(page).last.fill("typed just before")
    double_click(button(page, "Export with bystanders visible"))
    expect(page.locator("#hand-over .warn")).to_contain_text(["Bystanders can be seen", *["No clip of gate at"] * 3])
    name, facts = downloaded(page)
    assert name.startswith("кража") and (facts["title"], facts["redacted"]) == (NAME, False)
    assert [seen["note"] for seen in facts["sightings"]] == ["first thoughts"] * 2 + ["typed just before"]
    assert len(facts["routes"]) == 3  # They are three people.
    button(page, "Export with others blurred…").click()
    expect(page.locator(".controls")).to_contain_text("Only a still will be exported")
    expect(page.get_by_role("link", name="Download")).to_have_count(0)


def test_a_redacted_export_is_previewed_blurred_further_and_survives_a_reload(page, server, ids):
    def with_a_doubt(route):
        previews = route.fetch().json()
        previews[0]["doubts"] = [{"start": 2.0, "end": 3.0, "cause": "overlap", "summary": "Somebody is behind them."}]
        route.fulfill(json=previews)

    previews = re.compile("/previews$")
    page.route(previews, with_a_doubt)
    button(page, "Export with others blurred…").click()
    expect(page.locator(".clips li")).to_have_count(2)
    expect(page.locator("video")).to_be_visible()
    expect(page.locator(".clips li").first).to_contain_text("1 to check")
    button(page, "22:00:02 to 22:00:03").click()
    expect(page.locator(".stage")).to_contain_text("Check this moment")
    page.unroute_all(behavior="wait")

    def areas():
        return page.request.get(f"{server.address}api/cases/{dico_edge.case(NAME)['id']}/previews").json()[0]["areas"]

    button(page, "Blur an area…").click()
    drag(page.locator(".drawing"), (0.3, 0.2), (0.7, 0.5))
    page.get_by_label("From second", exact=True).fill("1")
    page.get_by_label("To second", exact=True).fill("3")
    button(page, "Blur it").click()
    expect(page.locator(".stage .blurred")).to_be_visible()
    (area,) = areas()
    assert (area["box"], area["end"] - area["start"]) == ([0.3, 0.2, 0.7, 0.5], pytest.approx(2))
    page.get_by_role("button", name="Remove the blurred area").click()
    expect(page.locator("#preview .area")).to_have_count(0)
    undo(page)
    until(lambda: page.wait_for_timeout(50) or areas() == [area])
    button(page, "Play").click()
    expect(page.locator(".clips li").first).to_contain_text("Watched")

    with page.expect_response(lambda response: response.url.endswith("/exports") and response.status == 202):
        button(page, "Make the export").click()
    page.reload()
    expect(page.locator("#hand-over")).to_contain_text("Others are blurred, and notes are left out")
    name, facts = downloaded(page)
    assert name.endswith("-redacted.zip") and [seen["note"] for seen in facts["sightings"]] == ["", ""]
