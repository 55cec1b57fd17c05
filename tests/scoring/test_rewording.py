"""Changing one thing in a description without touching its other words."""

import pytest

from dico_edge.base.errors import UsageError
from dico_edge.scoring.reading import read
from dico_edge.scoring.reading.rewording import MeaningItem, meaning_of, with_item_reversed, with_words, without_item

LISTED = "a man in a rde jacket and blue jeans, no hat"
FORM = "Jacket: red\nHat: no\nSex: F"


def reader(text):
    return meaning_of(read(text)) if text else frozenset()


@pytest.mark.parametrize(
    ("text", "kind", "words", "left"),
    [
        ("a man in dark clothes, no hat", "unwanted", "hat", "a man in dark clothes"),
        ("a man in dark clothes", "wanted", "dark", "a man"),
        ("a man", "wanted", "man", ""),
        (LISTED, "wanted", "red jacket", "a man in blue jeans, no hat"),
        (LISTED, "wanted", "blue jeans", "a man in a rde jacket, no hat"),
        (LISTED, "wanted", "green hat", LISTED),
        ("W/M 30s blk hoodie, blu jns", "wanted", "black hoodie", "W/M 30s, blu jns"),
        ("W/M 30s blk hoodie", "wanted", "male", "30s blk hoodie"),
        (FORM, "unwanted", "hat", "Jacket: red\nSex: F"),
        (FORM, "wanted", "red jacket", "Hat: no\nSex: F"),
        ("A woman without a hat or bag", "unwanted", "bag", "A woman without a hat"),
        ("hatless man -backpack", "unwanted", "hat", "man -backpack"),
        ("hatless man -backpack", "unwanted", "backpack", "hatless man"),
        ("red jacket, a man with a red jacket", "wanted", "red jacket", "a man"),
        ("a girl (backpack), no collar", "wanted", "backpack", "a girl, no collar"),
        ("a girl (backpack), no collar", "ignored", "no collar", "a girl (backpack)"),
        ("Lost boy, red top", "word", "lost", "boy, red top"),
    ],
)
def test_removing_an_item_takes_only_its_own_words(text, kind, words, left):
    assert without_item(text, MeaningItem(kind, words), reader) == left


@pytest.mark.parametrize(
    ("text", "kind", "words", "changed"),
    [
        ("A man with a Hat, in jeans", "wanted", "hat", "A man with no Hat, in jeans"),
        ("a man in dark clothes", "wanted", "dark", "a man not in dark clothes"),
        ("a woman without a hat", "unwanted", "hat", "a woman with a hat"),
        ("a man, not wearing glasses", "unwanted", "glasses", "a man, wearing glasses"),
        ("a man with no hat or bag", "unwanted", "bag", "a man with no hat, bag"),
    ],
)
def test_reversing_a_phrase_leaves_the_others_as_they_were(text, kind, words, changed):
    assert with_item_reversed(text, MeaningItem(kind, words), reader) == changed


@pytest.mark.parametrize(
    "text",
    ["a man in a red top with a woman in a blue coat", "her hair is long and black", "a girl, maybe a hat", FORM],
)
def test_added_words_follow_the_operators_own_and_describe_the_subject(text):
    added = with_words(text, "white shoes", reader)
    assert added.startswith(text) and reader(added) == reader(text) | {MeaningItem("wanted", "white shoes")}
    assert with_words(added, "white shoes", reader) == added


def test_a_change_that_would_alter_the_rest_is_refused():
    def reads_all_or_nothing(text):
        return reader(text) if text == LISTED else frozenset()

    with pytest.raises(UsageError, match="Edit the description itself"):
        without_item(LISTED, MeaningItem("wanted", "blue jeans"), reads_all_or_nothing)
