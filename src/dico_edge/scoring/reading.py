"""Reading a description."""

from dico_edge.base.errors import UsageError

MAX_CHARACTERS = 2000


def check_query(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"The description has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    if not any(character.isalnum() for character in text):
        raise UsageError('The description is empty. Say what the person wears: "a woman in a red jacket".')
