"""Asking the page for a second look."""

import threading

import dico_edge
from dico_edge.gallery.ingest.second_vectors import SecondVectors
from tests.support.browsing import RED_BLUE, ask, button, expect, settled
from tests.support.needs import FORMAT_2


def test_the_plain_answer_stays_under_the_progress_until_the_better_one_comes(
    page, gallery, start, bundle, monkeypatch
):
    """To this second model nobody is a strong match."""
    monkeypatch.setenv("DICO_EDGE_SECOND_MODEL", str(FORMAT_2 / "bundle"))
    turns, add = threading.Semaphore(2), SecondVectors.add
    monkeypatch.setattr(SecondVectors, "add", lambda *given: turns.acquire() and add(*given))
    with dico_edge.Model(bundle, "cpu", "fp32") as model:
        page.goto(start(model=model).address)
        settled(page, "5 people found")
        expect(button(page, "Take a second look")).to_have_count(0)
        ask(page, RED_BLUE)
        strong = page.locator(".card").get_by_text("Strong match")
        expect(strong).to_have_count(2)
        button(page, "Take a second look").click()
        try:
            expect(page.get_by_text("Taking a second look: 2 of 5")).to_be_visible()
            expect(settled(page)).to_have_count(5)
            expect(strong).to_have_count(2)
        finally:
            turns.release(3)
        expect(page.get_by_text("Ranked again after a second look.")).to_be_visible()
        expect(strong).to_have_count(0)
        button(page, "Back to the first answer").click()
        expect(strong).to_have_count(2)
