"""The built-in texts that part slots are measured against. A bundle stores them with their vectors."""

import random
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from dico_edge.scoring.vocabulary import vocabulary

T = TypeVar("T")
PARTS = ("head", "top", "bottom", "feet", "bag")  # The slots, in the order of an image graph's `parts`.
WHOLE, BACKGROUND, NOBODY = "whole", "background", "nobody"
WHOLE_TEXTS = 256  # Twice as many gain 0.1 mAP.
COLOURS = (
    *("black", "white", "gray", "dark gray", "light gray", "blue", "dark blue", "light blue", "turquoise", "red"),
    *("maroon", "green", "olive", "yellow", "orange", "pink", "purple", "brown", "beige"),
)
_HAIR_COLOURS = ("black", "brown", "blonde", "gray", "ginger", "white")
_HAIR = {"short hair": "hair", "long hair": "hair", "ponytail": "ponytail"}
_COLOURED = {
    "head": ("hat", "cap"),
    "top": ("t-shirt", "shirt", "tank top", "sweater", "hoodie", "jacket", "coat", "suit", "vest", "dress"),
    "bottom": ("trousers", "jeans", "shorts", "leggings", "skirt"),
    "feet": ("shoes", "sneakers", "boots", "sandals"),
    "bag": ("backpack", "shoulder bag", "handbag", "shopping bag"),
}
_BACKGROUNDS = (
    *("the pavement", "a wall", "a road", "grass", "a floor", "a building", "trees", "a blurry background"),
    *("a door", "stairs", "a car", "a window"),
)
_TAKEN_FOR_PEOPLE = ("a traffic cone", "a bollard", "a road sign", "a lamp post", "a bin", "a fire hydrant", "a bush")


@dataclass(frozen=True)
class BankEntry:
    text: str
    part: str
    kind: str = ""
    colour: str = ""


def prompt(phrase: str) -> str:
    return f"a person with {phrase}"


def _often(choices: str) -> list[str]:
    """ "black 3, red" as three blacks and a red."""
    found = []
    for choice in choices.split(", "):
        name, _, count = choice.rpartition(" ")
        found += [name] * int(count) if count.isdigit() else [choice]
    return found


# Roughly as often as people wear them. A crowd that is described as witnesses do gains 1.5 mAP over an even one.
_TOP_COLOURS = _often(
    "black 8, white 6, gray 3, blue 2, light blue 2, dark blue, red 3, pink 2, green 2, yellow, brown, beige, purple, "
    "orange, black and white 2, dark, striped, plaid"
)
_BOTTOM_COLOURS = _often("black 9, blue 4, dark 2, dark blue, gray 3, white 2, khaki 2, brown, light blue, red")
_SHOE_COLOURS = _often("black 7, white 4, brown 2, gray 2, dark, blue, red, black and white")
_BAG_COLOURS = _often("black 8, brown 2, white 2, red 2, blue 2, gray, pink, green")
_TOPS = "shirt 5, t-shirt 4, short sleeved shirt 2, long sleeved shirt, jacket 4, coat, sweater, hoodie"
_BAGS = "backpack 3, bag 2, shoulder bag"
_WARDROBES = (
    {
        "pronoun": "He",
        "person": "man 6, young man 2, boy, older man",
        "top": f"{_TOPS}, suit, polo shirt",
        "bottom": "pants 5, jeans 3, shorts 3, trousers",
        "feet": "shoes 5, sneakers 2, sandals",
        "bag": _BAGS,
        "head": "short black hair 4, dark hair 2, short brown hair, glasses 2, gray hair, a cap",
    },
    {
        "pronoun": "She",
        "person": "woman 6, young woman 2, girl, lady",
        "top": f"{_TOPS}, dress 3, top 2, tank top",
        "bottom": "pants 5, jeans 3, shorts 3, skirt 2, leggings",
        "feet": "shoes 5, sneakers 2, sandals, boots",
        "bag": f"{_BAGS}, purse 2",
        "head": "long black hair 3, long brown hair 2, dark hair 2, short hair, a ponytail, blonde hair, glasses",
    },
)


def _passer_by(source: random.Random, wardrobe: dict[str, str]) -> str:
    def pick(choices: list[T]) -> T:
        return choices[int(source.random() * len(choices))]  # Only random() is stable across Python versions.

    def worn(colours: list[str], part: str) -> str:
        return f"{pick(colours)} {pick(_often(wardrobe[part]))}"

    person = pick(_often(wardrobe["person"]))
    top, bottom = worn(_TOP_COLOURS, "top"), worn(_BOTTOM_COLOURS, "bottom")
    shoes, bag = worn(_SHOE_COLOURS, "feet"), worn(_BAG_COLOURS, "bag")
    head = pick(_often(wardrobe["head"]))
    garments = [top] if top.endswith("dress") else [top, bottom]
    if source.random() < 0.65:
        garments.append(shoes)
    clothes = "a " + " and ".join(filter(None, [", ".join(garments[:-1]), garments[-1]]))
    forms = [
        f"A {person} wearing {clothes}.",
        f"The {person} is wearing {clothes}.",
        f"The {person} has {head} and is wearing {clothes}.",
        f"A {person} with {head} is wearing {clothes}.",
    ]
    sentence = pick(forms)
    return f"{sentence} {wardrobe['pronoun']} is carrying a {bag}." if source.random() < 0.45 else sentence


@cache
def entries() -> list[BankEntry]:
    """A fingerprint hashes the texts, so changing any makes a new embedding space."""
    source = random.Random(1)
    found = [BankEntry(_passer_by(source, _WARDROBES[number % 2]), WHOLE) for number in range(WHOLE_TEXTS)]
    for part, kinds in _COLOURED.items():
        found += [BankEntry(prompt(f"{colour} {kind}"), part, kind, colour) for colour in COLOURS for kind in kinds]
    for colour in _HAIR_COLOURS:
        found += [BankEntry(prompt(f"{colour} {style}"), "head", kind, colour) for style, kind in _HAIR.items()]
    for thing in dict.fromkeys(vocabulary().things.values()):
        text = f"a photo of a {thing.kind}" if thing.part == "person" else prompt(thing.kind)
        found.append(BankEntry(text, thing.part, thing.kind))
    found += [BankEntry(f"a photo of {thing}", NOBODY) for thing in _TAKEN_FOR_PEOPLE]
    return found + [BankEntry(f"a photo of {place}", BACKGROUND) for place in _BACKGROUNDS]
