"""Reading CSV files the way that spreadsheets save them."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path

from dico_edge.base.errors import DicoError

MAX_BYTES = 1 << 30
MAX_ROWS = 2_000_000
TITLE_ROWS = 30  # How far down the header may stand.


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise DicoError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Split it.")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise DicoError(f"{path} is a workbook. Save it as 'CSV UTF-8'.")
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DicoError(f"{path}, line {line}: the text is not UTF-8 or UTF-16. Save it as UTF-8.") from error
    if "\0" in text:
        raise DicoError(f"{path} is not UTF-8 text, or UTF-16 with a byte-order mark. Save it as UTF-8.")
    return text


def column_of(heading: str, columns: Mapping[str, Collection[str]]) -> str | None:
    """The column that a heading stands for, whatever its case and spacing."""
    word = re.sub(r"[\W_]+", "", heading.casefold())
    return next((name for name, others in columns.items() if word == name or word in others), None)


def read_table(
    path: Path, columns: Mapping[str, Collection[str]], required: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield (line, cells by column) for each row. `columns` maps a name to its other spellings.

    A row that has more cells than the header gets the surplus under the key "surplus".
    """
    text = read_text(path)
    delimiter, header_line, names = _find_header(path, text, columns, required)
    lines = io.StringIO(text, newline=None).readlines()
    if len(lines) - header_line > MAX_ROWS:  # Counted first: using each row would take minutes to get here.
        filled = (cells for _, cells in _rows(path, lines, header_line, delimiter) if any(cells))
        if next(islice(filled, MAX_ROWS, None), None):
            raise DicoError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it.")
    for line, cells in _rows(path, lines, header_line, delimiter):
        cells = [cell.strip() for cell in cells]
        if not any(cells) or [column_of(cell, columns) for cell in cells] == names:
            continue
        row = dict.fromkeys(columns, "") | {name: cell for name, cell in zip(names, cells, strict=False) if name}
        if any(cells[len(names) :]):
            row["surplus"] = delimiter.join(cells[len(names) :])
        yield line, row


def _rows(path: Path, lines: list[str], header_line: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the number of the line on which it begins."""
    reader = csv.reader(islice(lines, header_line, None), delimiter=delimiter, skipinitialspace=True)
    done = header_line
    try:
        for cells in reader:
            end = header_line + reader.line_num
            if end - done > 1 or (end == len(lines) and lines[done].count('"') % 2):
                # Only a strict reading tells a cell of several lines from a quote that has swallowed later rows.
                list(csv.reader(lines[done:end], delimiter=delimiter, skipinitialspace=True, strict=True))
            yield done + 1, cells
            done = end
    except csv.Error as error:
        raise DicoError(f"{path}, line {done + 1}: a quote is not closed, or a cell is too long ({error}).") from error


def _find_header(
    path: Path, text: str, columns: Mapping[str, Collection[str]], required: Collection[str]
) -> tuple[str, int, list[str | None]]:
    for number, line in zip(range(1, TITLE_ROWS), io.StringIO(text, newline=None), strict=False):
        line = line[: csv.field_size_limit()]
        readings = [
            (delimiter, [column_of(cell, columns) for cell in next(csv.reader([line], delimiter=delimiter), [])])
            for delimiter in ",;\t|"
        ]
        delimiter, names = max(readings, key=lambda reading: sum(map(bool, reading[1])))
        known = [name for name in names if name]
        if len(known) >= 2 and set(required) <= set(known):
            if len(set(known)) < len(known):
                twice = next(name for name in known if known.count(name) > 1)
                raise DicoError(f"{path}, line {number}: two columns both mean '{twice}'. Keep one.")
            return delimiter, number, names
    raise DicoError(f"{path} has no header row. It needs one with the columns {', '.join(columns)} (or some of them).")
