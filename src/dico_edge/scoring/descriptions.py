"""A fixed, varied list of descriptions of people, for when there are no captions."""

import random

_PEOPLE = ("a man", "a woman", "a man", "a woman", "a young man", "a young woman", "an older man", "a child")
_COMMON = ("black", "black", "white", "white", "grey", "blue", "dark blue", "light blue", "red", "green", "yellow")
_COLOURS = (*_COMMON, "brown", "beige", "pink", "purple", "orange", "striped")
_PLAIN = ("black", "black", "blue", "dark", "grey", "white", "beige", "brown")
_TOPS = ("jacket", "coat", "t-shirt", "shirt", "sweater", "hoodie", "short-sleeved top", "vest")
_BOTTOMS = ("trousers", "pants", "jeans", "shorts", "skirt")
_HAIR = ("short dark hair", "long dark hair", "blonde hair", "grey hair", "a ponytail", "glasses")
_CARRIED = ("backpack", "shoulder bag", "handbag", "cap", "hat", "umbrella", "suitcase", "scarf")


def descriptions(count: int = 128) -> list[str]:
    """Always the same list, and a longer one starts with the shorter."""
    source = random.Random(0)

    def pick(choices: tuple[str, ...]) -> str:
        return choices[int(source.random() * len(choices))]  # Only random() is stable across Python versions.

    found = []
    for index in range(count):
        person, top, bottom = pick(_PEOPLE), f"{pick(_COLOURS)} {pick(_TOPS)}", f"{pick(_PLAIN)} {pick(_BOTTOMS)}"
        hair, carried, shoes = pick(_HAIR), f"{pick(_COLOURS)} {pick(_CARRIED)}", f"{pick(_PLAIN)} shoes"
        forms = (
            f"{person} in a {top}",
            f"{person} in a {top} and {bottom}",
            f"{person} with {hair}, a {top} and a {carried}",
            f"{person} with {hair} is wearing a {top}, {bottom} and {shoes}, and is walking with a {carried}.",
        )
        found.append(forms[index % len(forms)])
    return found
