"""Reads a description. `parser.py` runs the steps, most of which rewrite the text into plainer English."""

from dico_edge.scoring.reading.parser import MAX_CHARACTERS, Reading, check_query, is_in_another_language, read
from dico_edge.scoring.reading.terms import CLOTHES, Phrase

__all__ = ["CLOTHES", "MAX_CHARACTERS", "Phrase", "Reading", "check_query", "is_in_another_language", "read"]
