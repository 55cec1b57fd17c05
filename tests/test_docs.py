import re

import pytest

from tests.support.needs import ROOT


def test_each_source_file_that_the_docs_name_exists():
    files = {"/" + path.relative_to(ROOT).as_posix() for path in ROOT.glob("[a-z]*/**/*.py")}
    named = {name for page in ROOT.glob("docs/*.md") for name in re.findall(r"`([\w/]+\.py)`", page.read_text())}
    missing = {name for name in named if not any(file.endswith("/" + name) for file in files)}
    assert len(named) > 20 and missing == {"hook.py"}  # The tutorial has the reader write that one.


def test_no_page_holds_the_marks_of_an_unfinished_merge():
    assert [page.name for page in ROOT.glob("docs/*.md") if re.search("^(<{7}|>{7}) ", page.read_text(), re.M)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_each_link_leads_somewhere_and_the_readme_lists_the_page(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    assert page.name == "README.md" or f"(docs/{page.name})" in (ROOT / "README.md").read_text()
