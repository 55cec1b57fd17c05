"""scripts/test-install runs these on tokenizers 0.x and 1.x. The ids are read off the vocabularies by hand."""

import json

import pytest

from dico_edge import DicoError
from dico_edge.runtime.tokenizer import Tokenizer


def test_a_released_bundle_keeps_its_ids_and_its_definition(model, bundle):
    tokenizer = model.bundle.tokenizer
    encoded = tokenizer(["A red top, blue trousers", "", "mauve\udc80top", "red " * 20])
    assert encoded["ids"].tolist() == [[3, 8, 5, 7, 9, 6] + [1] * 6, [1] * 12, [2, 5] + [1] * 10, [8] * 11 + [1]]
    assert encoded["lengths"].tolist() == [7, 1, 3, 12]
    assert tokenizer.definition.encode() == (bundle / "tokenizer.json").read_bytes()


def test_a_long_description_names_what_was_cut_and_markers_stay_text(model):
    tokenizer = model.bundle.tokenizer
    assert tokenizer.cut_off("red " * 11) == ""
    assert tokenizer.cut_off("red " * 11 + "green trousers") == "green trousers"
    assert tokenizer.cut_off("red " * 10 + "t-shirt, blue") == "t-shirt, blue"
    encoded = tokenizer(["red </s> top"])
    assert encoded["ids"][0, : encoded["lengths"][0]].tolist().count(tokenizer.pad_id) == 1


@pytest.fixture
def pieces(bundle):
    """Like the starter's, but with a start marker, and with padding and truncation of its own to be ignored."""
    definition = json.loads((bundle / "tokenizer.json").read_text())
    names = ["<pad>", "</s>", "<unk>", "\u2581", "a", "\u2581red", "\u2581rain", "coat"]
    definition["model"] = {"type": "Unigram", "unk_id": 2, "vocab": [[name, -1.0] for name in names]}
    definition["normalizer"] = {"type": "Replace", "pattern": {"String": ","}, "content": ""}
    definition["pre_tokenizer"] = {"type": "Metaspace", "replacement": "\u2581", "prepend_scheme": "always"}
    template = definition["post_processor"]
    template["single"].insert(0, template["single"][-1])
    definition["truncation"] = {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0}
    definition["padding"] = {"strategy": {"Fixed": 20}, "direction": "Left", "pad_id": 0, "pad_type_id": 0}
    definition["padding"] |= {"pad_token": "<pad>", "pad_to_multiple_of": None}
    return Tokenizer(json.dumps(definition), 8, 0)


def test_words_have_the_positions_of_their_pieces(pieces):
    text = "red, a raincoat"
    assert pieces([text])["ids"].tolist() == [[1, 5, 3, 4, 6, 7, 1, 0]]
    assert pieces.words(text) == [("red", [1]), ("a", [3]), ("raincoat", [4, 5])]


def test_a_word_that_is_read_in_part_is_reported_as_cut(pieces):
    text = "red " * 5 + "raincoat red"
    assert pieces.words(text)[-1] == ("raincoat", [6])
    assert pieces.cut_off(text) == "raincoat red"


def test_a_damaged_definition_is_named():
    with pytest.raises(DicoError, match=r"tokenizer\.json is damaged"):
        Tokenizer("{}", 8, 0)
