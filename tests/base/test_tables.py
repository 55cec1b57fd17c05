import pytest

from dico_edge import DicoError
from dico_edge.base import tables

COLUMNS = {"file": (), "camera": ()}


def rows(tmp_path, text):
    (tmp_path / "table.csv").write_text("file,camera\n" + text)
    return tables.read_table(tmp_path / "table.csv", COLUMNS, ["file"])


@pytest.mark.parametrize(
    "rest", ["", "\n", "\nc,yard\nd,yard\n", '\nc,"yard"\nd,yard\n', "\n" + "c,yard\n" * 30_000], ids=len
)
def test_an_unclosed_quote_names_its_row(tmp_path, rest):
    with pytest.raises(DicoError, match="line 3: a quote is not closed"):
        list(rows(tmp_path, 'a,gate\nb,"gate' + rest))


def test_quotes_as_people_use_them_are_kept(tmp_path):
    read = rows(tmp_path, 'a,"two\n""lines"""\nb, "gate" \nc,7" screen')
    assert [(line, row["camera"]) for line, row in read] == [(2, 'two\n"lines"'), (4, "gate"), (5, '7" screen')]


def test_too_many_rows_are_refused_before_the_first_is_used(tmp_path):
    with pytest.raises(DicoError, match="limit of 2,000,000 rows"):
        next(rows(tmp_path, "a,b\n" * 2_000_001))


def test_empty_rows_do_not_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 3)
    assert len(list(rows(tmp_path, "a,b\n,\n\n" * 3))) == 3
