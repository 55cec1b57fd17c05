import numpy as np
import pytest
from PIL import Image

import dico_edge
from dico_edge.datasets.evaluation import Retrieval, describe_all
from dico_edge.scoring.score import SHORTLIST
from tests.support import drawn, tiny
from tests.support.needs import FORMAT_1, FORMAT_2


def test_a_tiny_dico_learns_unseen_outfits_and_runs_from_train_to_search(cli, figures, tiny_siglip, tmp_path):
    cli("train", figures, "--out", "run", "--backbone", tiny_siglip, *tiny.as_flags(tiny.LEARNING))
    trained = cli("eval", "run", figures, "--json").json
    assert all(level["r1"] > 65 for level in trained["levels"].values())  # Chance is 17; colours alone get 50.
    assert trained["slot_cosine"] < 0.7

    cli("export", "run", "--int8", "--detector", tiny.write_detector(tmp_path / "detr", "detr"))
    for precision, allowed in (("fp32", 0.3), ("int8", 0.5)):
        assert cli("eval", "bundle", figures, "--precision", precision, "--json").json["map"] == pytest.approx(
            trained["map"], abs=allowed
        )
    assert not [path for path in (tmp_path / "bundle").rglob("*") if path.suffix in (".png", ".jsonl")]

    model, random = dico_edge.Model("bundle"), np.random.default_rng(5)
    crops = model.encode_crops([drawn.crop_of(outfit, random) for outfit in (drawn.RED_BLUE, drawn.BLUE_RED)])
    swapped = describe_all(model.scorer, model.encode_texts, ["red top, blue trousers", "blue top, red trousers"])
    found = model.scorer.by_text(swapped, crops)
    for scores in (found.score, *(found.levels[name] for name in ("slot", "block", "part"))):
        assert scores.argmax(axis=1).tolist() == scores.argmax(axis=0).tolist() == [0, 1]
    assert np.diagonal(found.odds >= 0).all()
    # One global vector may like either crop more, by the CPU's rounding in training, but must prefer the right pairing.
    assert np.trace(found.levels["global"]) > np.trace(found.levels["global"][::-1])

    cli("index", *(figures / "imgs").glob("*_test_*"), "--crops", "--model", "bundle", "--precision", "int8")
    hits = cli("search", "red top, blue trousers", "--top", 6, "--precision", "int8", "--json").json["hits"]
    assert sum("red_blue" in hit["source"] for hit in hits) >= 5


@pytest.mark.parametrize("fixture", [FORMAT_1, FORMAT_2])
def test_shortlisting_costs_nothing_on_a_gallery_ten_times_as_large(fixture):
    model = dico_edge.Model(fixture / "bundle", "cpu", "fp32")
    random, outfits = np.random.default_rng(0), [(top, legs) for top in drawn.COLOURS for legs in drawn.COLOURS]
    ids = np.arange(10 * SHORTLIST) % len(outfits)
    images = model.encode_crops([drawn.crop_of(outfits[number], random) for number in ids])
    forms = [form.format(*outfit) for outfit in outfits for form in drawn.FORMS]
    texts = describe_all(model.scorer, model.encode_texts, forms)
    report = Retrieval(model.scorer, texts, images, np.arange(len(texts)) // len(drawn.FORMS), ids).report()
    assert report["r1"] > 80 and report["shortlist_r1"] >= report["r1"] - 0.1


def test_the_paper_preset_runs_from_train_to_explanations(cli, figures, tmp_path):
    flags = tiny.as_flags({"block_width": 16, "train_limit": 3, "val_limit": 2, "batch": 24})
    cli(
        "train",
        figures,
        "--out",
        "run",
        "--preset",
        "paper",
        "--backbone",
        tiny.write_clip(tmp_path / "clip"),
        "--epochs",
        1,
        *flags,
    )
    cli("export", "run", "--detector", "none")
    cli("index", *sorted((figures / "imgs").glob("red_*_0.png")), "--crops", "--model", "bundle")
    hit = cli("search", "a red top and blue trousers", "--explain", "--html", "hits.html", "--json").json["hits"][0]
    assert list(hit["levels"]) == ["global", "slot", "block"]
    assert np.array([slot["map"] for slot in hit["slots"]]).shape == (8, 24, 8)
    assert np.mean([slot["score"] for slot in hit["slots"]]) == pytest.approx(hit["levels"]["slot"], abs=2e-3)
    assert {entry["word"] for slot in hit["slots"] for entry in slot["words"]} <= {
        "a",
        "red",
        "top",
        "and",
        "blue",
        "trousers",
    }
    pictures = cli("inspect", "run", figures, "--json").json["pictures"]
    assert len(pictures) == 4 and all(np.asarray(Image.open(picture)).std() > 5 for picture in pictures)
