import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dico_edge.scoring.reading import read
from dico_edge.scoring.vocabulary import packaged, vocabulary


def phrases(text):
    return [f"{'' if each.wanted else '-'}{each.text}/{each.part}" for each in read(text).phrases]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A child in a red jacket with a blue backpack", "child/person, red jacket/top, blue backpack/bag"),
        ("grey jumper, navy joggers and trainers", "grey jumper/top, navy joggers/bottom, trainers/feet"),
        ("gray sweater navy pants sneakers", "gray sweater/top, navy pants/bottom, sneakers/feet"),
        ("an orange hi-vis vest and a white hard hat", "orange hi-vis vest/top, white hard hat/head"),
        ("someone pushing a pram, or in a wheelchair", "pram/other, wheelchair/other"),
        ("a black and white striped T-shirt", "black and white striped t-shirt/top"),
        ("blue jean shorts and a suit jacket", "blue jean shorts/bottom, suit jacket/top"),
        ("a blonde woman in a long black coat", "blonde hair/head, woman/person, long black coat/top"),
        ("a grey-haired man dressed all in black", "grey hair/head, man/person, black/clothes"),
        ("Her shoes are bright red.", "bright red shoes/feet"),
        ("a top with white stripes and blue jeans", "top/top, blue jeans/bottom"),
        ("a woman in red, black trousers", "woman/person, red/clothes, black trousers/bottom"),
        ("a man in dark clothing", "man/person, dark/clothes"),
        ("wearing nothing but shorts", "shorts/bottom"),
        ("a white man by a red door", "man/person"),
    ],
)
def test_phrases_and_their_parts(text, expected):
    assert phrases(text) == expected.split(", ") and read(text).sentence == text


@pytest.mark.parametrize(
    ("text", "sentence", "unwanted"),
    [
        ("a person not wearing red", "a person", ["red"]),
        ("man with no backpack", "man", ["backpack"]),
        ("without a backpack", "a person", ["backpack"]),
        ("no hat, red jacket", "red jacket", ["hat"]),
        ("no hat and a red jacket", "a red jacket", ["hat"]),
        ("a red jacket but no blue hat", "a red jacket", ["blue hat"]),
        ("a man without a hat, scarf or bag, in jeans", "a man, in jeans", ["hat", "scarf", "bag"]),
        ("a man without a hat and glasses in jeans", "a man in jeans", ["hat", "glasses"]),
        ("no hat, no bag, black coat", "black coat", ["hat", "bag"]),
        ("a woman who isn\u2019t carrying any bags. Blue jeans.", "a woman. Blue jeans.", ["bags"]),
        ("He does not appear to have a cap", "a person", ["cap"]),
        ("a hatless man w/o a rucksack", "a man", ["hat", "rucksack"]),
        ("a dress with no sleeves and pink shoes", "a dress and pink shoes", []),
        ("jeans, a no-sleeve blue shirt", "jeans, a blue shirt", []),
        ("a not very tall man, no long coat", "a man", ["long coat"]),
        ("a man wearing nothing red", "a man", ["red"]),
        ("a man without any red clothing", "a man", ["red"]),
        ("nothing on his head, blue jeans", "blue jeans", []),
        ("a woman NOT in red or pink", "a woman", ["red or pink"]),
    ],
)
def test_an_exclusion_is_found_and_taken_out_of_the_sentence(text, sentence, unwanted):
    reading = read(text)
    assert (reading.sentence, [each.text for each in reading.phrases if not each.wanted]) == (sentence, unwanted)


def test_an_exclusion_of_something_unknown_is_named_as_ignored_and_other_words_stay():
    reading = read("a man in a shirt with no collar, holding a kite")
    assert reading.sentence == "a man in a shirt, holding a kite"
    assert (reading.ignored, reading.other_words) == (["no collar"], ["kite"])


def test_plain_typos_are_mended_and_named():
    reading = read("wmoan in a Rde jaket, witout a backapck")
    assert reading.sentence == "woman in a red jacket" and phrases(reading.sentence)[1] == "red jacket/top"
    assert set(reading.mended.values()) == {"woman", "red", "jacket", "without", "backpack"}


@pytest.mark.parametrize(
    "text",
    [
        "a man with a bag slung over his hips and a cat on a leash",
        "eine Frau in einer roten Jacke",
        "femme en veste rouge non identifiée",
        "mujer que no lleva mochila",
        "rote Jacke",
        "穿红色夹克的女人",
    ],
)
def test_real_words_and_other_languages_are_left_as_typed(text):
    assert (read(text).sentence, read(text).mended) == (text, {})


@pytest.mark.parametrize(
    "text",
    [
        "Mann in roter Jacke",
        "Mann in Jeans",
        "blaue Jeans",
        "Jacke",
        "Er hat ein T-Shirt und Jeans an",
        "Kind in pinkem Pullover, ohne Mütze",
        "Person in beiger Bluse",
        "homme en jean bleu",
        "no lleva gorra",
        "man met een rode jas",
        "женщина, no hat, красная куртка",
    ],
)
def test_words_of_another_language_are_not_taken_for_typos_garments_or_exclusions(text):
    reading = read(text)
    assert (reading.sentence, reading.mended, reading.phrases, reading.foreign) == (text, {}, [], True)


@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("red jacke", "red jacket"),
        ("a man in a blau coat", "a man in a blau coat"),
        ("a man at the café, no hat", "a man at the café"),
        ("orange jeans, no hat", "orange jeans"),
    ],
)
def test_english_with_one_foreign_looking_word_is_still_read(text, sentence):
    assert read(text).sentence == sentence and read(text).phrases


def test_no_word_is_listed_as_both_english_and_foreign():
    listed = packaged("other_languages.toml")
    assert not vocabulary().known.intersection(" ".join(listed["words"].values()).split())
    assert vocabulary().known.issuperset(listed["shared"].split())


def test_every_kind_and_colour_that_the_vocabulary_refers_to_exists():
    words = vocabulary()
    kinds = {thing.kind for thing in words.things.values()}
    assert {*words.covers, *(kind for covered in words.covers.values() for kind in covered)} <= kinds
    assert [name for name, thing in words.things.items() if read(" ".join(name)).phrases[-1].kind != thing.kind] == []


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(
        st.sampled_from(
            [
                "no",
                "not",
                "without",
                "a",
                "red",
                "dark",
                "and",
                "or",
                ",",
                ".",
                "hat",
                "jean",
                "shorts",
                "is",
                "in",
                "man",
                "blonde",
                "xq",
                "é",
                "(",
                "7",
            ]
        )
    )
)
def test_any_order_of_words_gives_a_sentence_to_encode(words):
    reading = read(" ".join([*words, "x"]))
    assert any(character.isalnum() for character in reading.sentence) and all(each.text for each in reading.phrases)
