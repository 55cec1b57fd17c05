"""Quoting another library's error."""


def said(error: Exception) -> str:
    """Its first line, or its kind where it has no words."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".:")
