"""Shorthand, forms, doubt and companions, as reports have them."""

import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dico_edge.scoring.bank import entries
from dico_edge.scoring.reading import read


def asked(text):
    return ", ".join(f"{'' if each.wanted else '-'}{each.text}" for each in read(text).phrases)


def test_the_vocabulary_leaves_the_texts_that_fingerprints_hash_as_they_were_released():
    texts = "\n".join(entry.text for entry in entries())
    assert (
        hashlib.sha256(texts.encode()).hexdigest() == "5963c44af395824f7e05a621a2df9598bab1bb3829ceb2d9664e5752401abaf7"
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("B/M, blk/red jkt", "male, black/red jacket"),
        ("25M red top", "male, red top"),
        ("red top, size M, 1.8 m, 50 m away", "red top"),
        ("white, 30s, red jacket", "red jacket"),
        ("black person in red", "red"),
        ("male, white, red jacket", "male, red jacket"),
        ("unknown male, red jacket", "male, red jacket"),
        ("jacket red trousers blue", "red jacket, blue trousers"),
        ("hat:no,black bag: yes", "-hat, black bag"),
        ("- red jacket\n- blue jeans", "red jacket, blue jeans"),
        ("blue t -shirt", "blue t -shirt"),
        ("trousers aren't blue", "-blue trousers"),
        ("wasn't seen with a bag, hat-free", "-bag, -hat"),
        ("in black except for white shoes", "white shoes"),
        ("black or maybe blue jacket", "black or blue jacket"),
        ("might have a hat and blue jeans", "blue jeans"),
        ("red coat, not sure about the hat and the bag, no scarf", "red coat, -scarf"),
        ("red coat, hat or no hat", "red coat"),
        ("a man in a red coat?", "man, red coat"),
        ("a woman in a red coat pushing a child in a pram", "woman, red coat, pram"),
        ("a man in blue with a woman. She has a red bag. He has no hat.", "man, blue, -hat"),
        ("a girl in a red top and kids sandals", "girl, red top, kids, sandals"),
        ("A man has a hat. The man is in jeans.", "man, hat, jeans"),
        ("a woman in red (with a man in black) and white shoes", "woman, red, white shoes"),
    ],
)
def test_what_a_report_asks_for(text, expected):
    assert asked(text) == expected


@pytest.mark.parametrize(
    ("text", "alone", "left_out"),
    [
        ("a woman in a red jacket with a man in a black coat", "a woman in a red jacket", "with a man in a black coat"),
        ("with a man in black, a woman in red", "a woman in red", "with a man in black"),
        ("a woman with a man in black is in red", "a woman is in red", "with a man in black"),
        ("a woman with a child, red jacket", "a woman, red jacket", "with a child"),
        ("a man in red with another man in blue", "a man in red", "with another man in blue"),
    ],
)
def test_a_companion_is_in_neither_the_phrases_nor_the_sentence(text, alone, left_out):
    reading = read(text)
    assert (reading.sentence, reading.phrases) == (alone, read(alone).phrases)
    assert [(each.text, each.reason) for each in reading.left_out] == [(left_out, "companion")]


WORDS = (
    "W/M F IC1 white man woman with a the he her other one in hat jacket red blk non- - : ? ( ) , . / \n no maybe or"
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from([*WORDS.split(" "), "not sure", "except", "Race:", "unknown"])), st.sampled_from(" _"))
def test_any_order_of_such_words_gives_a_sentence_to_encode(words, space):
    sentence = read(space.strip("_").join(["x ", *words])).sentence
    assert any(character.isalnum() for character in sentence) and "\0" not in sentence
