"""Shipping a second model and building it at its first use, with a tiny SigLIP in place of the large one."""

from dataclasses import replace

import numpy as np
import pytest

import dico_edge
from dico_edge.calib.material import Material, Samples
from dico_edge.dico_train.model import Dico
from dico_edge.export.starter import shipped
from dico_edge.export.starter.cache import second_model
from dico_edge.export.starter.downloads import PublishedFile
from dico_edge.imaging.resizing import resize
from dico_edge.scoring.descriptions import descriptions
from scripts import ship_second_model
from tests.support import drawn


def test_a_thorough_search_builds_it_in_int8_with_pytorchs_answers(tiny_siglip, gallery, bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(ship_second_model, "published_file", lambda _, name: PublishedFile("tiny", "", name, "", 0))
    monkeypatch.setattr(PublishedFile, "fetch", lambda file: tiny_siglip / file.name)
    monkeypatch.setattr(shipped, "SECOND_DATA", data := tmp_path / "data")
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path / "cache"))
    data.mkdir()
    ship_second_model.write_model(data, str(tiny_siglip))
    random, size = np.random.default_rng(0), shipped.Shipped(data).manifest.crop_size
    crops = [resize(drawn.crop_of((top, "blue"), random), *size) for top in drawn.COLOURS]
    samples = Samples(crops, [], descriptions(8))
    calibration = ship_second_model.write_calibration(data, Material(samples, replace(samples), [], []))
    ship_second_model.write_graphs(data, calibration)

    result = dico_edge.search("a red top", model=bundle, backend="cpu", thorough=True)
    assert result.runtime["second image"] == result.runtime["second text"] == {"backend": "cpu", "precision": "int8"}
    assert len(result.hits) == 5 and all("second" in hit.levels for hit in result.hits) and not result.warnings
    assert sorted(path.name for path in second_model().glob("*.onnx")) == ["image.int8.cpu.onnx", "text.int8.cpu.onnx"]
    with dico_edge.Model(second_model(), "cpu") as built:
        exact = Dico.untrained(str(tiny_siglip))
        for encode, inputs in (("encode_crops", crops), ("encode_texts", ["A RED top"])):
            ours, theirs = (getattr(each, encode)(inputs).vectors for each in (built, exact))
            assert (ours * theirs).sum(axis=1) == pytest.approx(1, abs=0.01)
        assert built.manifest.int8_report["graphs"]["image"]["passed"]
