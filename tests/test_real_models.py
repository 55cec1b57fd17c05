"""The starter, with its real weights, on real footage."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np

import dico_edge
from dico_edge.api.loading import starter
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import STARTER
from dico_edge.export.bundling import fingerprint
from dico_edge.footage.stills import people_in
from dico_edge.footage.video import Video
from dico_edge.footage.views import cut_out
from dico_edge.imaging.boxes import box_at
from dico_edge.runtime.bundle import Bundle
from tests.support import compiling, needs


def test_one_command_builds_the_starter_and_finds_the_woman_in_the_red_jacket(cli, tmp_path):
    ran = cli("search", "a woman in a red jacket", needs.ROOT / "examples", "--html", "hits.html", "--json")
    first = ran.json["hits"][0]
    left, top, right, bottom = box_at(np.array(first["path"]), 6.0)
    assert left < 0.61 < right and top < 0.45 < bottom and first["strong"]
    assert not cli("search", "a man in a yellow raincoat with an umbrella", "--json").json["strong_match"]

    def asked(text):
        """Each hit, and whether it is the woman in red."""
        hits = cli("search", text, "--json").json["hits"]
        assert [hit["strength"] for hit in hits] == sorted((hit["strength"] for hit in hits), reverse=True)
        return [(hit, hit["id"] == first["id"]) for hit in hits]

    for text in ("a child in a red jacket with a blue backpack", "a man in an orange jacket and blue jeans"):
        (hers,) = (hit for hit, is_her in asked(text) if is_her)
        assert not hers["strong"] and min(part["fit"] for part in hers["parts"]) < 0.2
    assert asked("a person not wearing red")[-1][1]
    hit, is_her = asked("wmoan in a rde jaket")[0]
    assert is_her and hit["strong"]
    hit, _ = asked("man with no backpack")[0]
    assert hit["strong"] and hit["parts"][1]["fit"] > 0.8


def test_the_shared_queries_pass_and_the_kiosk_is_mostly_skipped(tmp_path):
    footage = needs.shared("footage")
    _, kiosk = dico_edge.index(footage).files
    assert kiosk.sightings == 6 and kiosk.detected_frames < kiosk.sampled_frames / 2
    command = [
        sys.executable,
        needs.shared("tools/score_queries.py"),
        "gallery",
        footage / "queries.jsonl",
        "--first",
        "6",
        "--top3",
        "7",
    ]
    ran = subprocess.run(
        command,
        env=needs.environment(DICO_EDGE=f"'{sys.executable}' -m dico_edge"),
        capture_output=True,
        text=True,
        check=False,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_starters_encoder_vetoes_cones_and_tarmac_and_no_person():
    with closing(Video(needs.ROOT / "examples" / "campus.mp4")) as video:
        pixels = next(video.samples(3, after=5.9)).convert()
    with dico_edge.Model(starter()) as model:
        people = [cut_out(pixels, box) for box in people_in(model, pixels)]
        things = [pixels[176:204, 160:184], pixels[172:200, 276:304], pixels[380:470, 640:676], pixels[420:520, 60:100]]
        refused = model.veto.refuses(model.encode_crops(people + things))
    assert len(people) >= 3 and refused.tolist() == [False] * len(people) + [True] * len(things)


def test_the_starter_has_every_graph_in_int8_from_its_first_build():
    manifest = Bundle(starter()).manifest
    assert [graph.role for graph in manifest.graphs if graph.target == "cpu"] == ["image", "text", "detector"]
    assert manifest.fingerprint == "bf80f434ce3c71bc"  # That of the float starter, whose galleries it serves.


def test_the_earlier_starter_is_built_again_with_the_fingerprint_that_its_galleries_hold():
    assert fingerprint(Dico.pretrained(replace(STARTER, parts=False))) == "3550e4981b74e583"


def test_tensorrt_rtx_compiles_the_starters_fp16_graphs():
    bundle = Bundle(starter())
    sizes = [compiling.engine_size(bundle, graph) for graph in bundle.manifest.graphs if graph.precision == "fp16"]
    assert len(sizes) == 3 and min(sizes) > 50e6
