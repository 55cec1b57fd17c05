"""Showing users' text safely and briefly."""

import re

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    """Spell out control characters and the bytes of names that are not UTF-8."""
    text = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) - 0xDC00:02x}", str(value))
    text = text.encode("utf-8", "backslashreplace").decode()
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds >= 86400 and seconds % 86400 == 0:
        return counted(int(seconds // 86400), "day")
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"


def hundredths(share: float) -> str:
    """Rounded down, so that what falls short of a threshold is never shown as reaching it."""
    return f"{int(100 * share + 1e-6) / 100:.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
