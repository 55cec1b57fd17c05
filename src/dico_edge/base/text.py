"""Showing users' text safely and briefly."""

import re
import unicodedata

from dico_edge.base.errors import UsageError

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    """Spell out control characters and the bytes of names that are not UTF-8."""
    text = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", str(value))
    text = text.encode("utf-8", "backslashreplace").decode()
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def tidied(text: str) -> str:
    """Text as it was meant: in one Unicode form, with single spaces, and without the marks that cannot be seen."""
    seen = "".join(each for each in unicodedata.normalize("NFKC", text) if unicodedata.category(each) != "Cf")
    return printable(" ".join(seen.split()))


def folded(text: str) -> str:
    """The same for any way of typing one name, whatever its case and spacing."""
    return unicodedata.normalize("NFKC", tidied(text).casefold())


def one_line(value: object) -> str:
    """For a terminal or a log, where a line break in a name could pass for a message of ours."""
    return re.sub("[\n\u2028\u2029]", lambda line_break: ascii(line_break[0])[1:-1], printable(value))


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds >= 86400 and seconds % 86400 == 0:
        return counted(int(seconds // 86400), "day")
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"


def size_in_words(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def parse_size(text: str) -> int:
    """Bytes in '20GB' or '1.5 TiB'."""
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)\s*([kmgt])(i?)b?", text.strip().lower())):
        raise UsageError(f"Cannot read {text!r} as a size. Write it like 500MB or 20GB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "kmgt".index(match[2])))


def hundredths(share: float) -> str:
    """Rounded down, so that what falls short of a threshold is never shown as reaching it."""
    return f"{int(100 * share + 1e-6) / 100:.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
