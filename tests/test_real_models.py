"""The starter, with its real weights, on real footage."""

import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import dico_edge
from dico_edge.export.starter.cache import starter
from dico_edge.export.starter.shipped import Shipped
from dico_edge.footage.decode.video import Video
from dico_edge.footage.track.crops import cut_out
from dico_edge.footage.track.stills import people_in
from dico_edge.imaging.boxes import box_at
from dico_edge.runtime import reference
from dico_edge.runtime.bundle import Bundle
from tests.support import compiling, needs

pytestmark = [pytest.mark.heavy, pytest.mark.any_install]
# The command line, in a Python that cannot import PyTorch whether or not it is installed.
WITHOUT_PYTORCH = (
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'transformers', 'timm'])); "
    "import dico_edge.cli; dico_edge.cli.main()"
)


@pytest.fixture(autouse=True)
def _one_starter(shared_cache, monkeypatch):
    monkeypatch.setenv("DICO_EDGE_CACHE", str(shared_cache))


def without_pytorch(*arguments):
    command = [sys.executable, "-c", WITHOUT_PYTORCH, *map(str, arguments), "--json"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_one_command_builds_the_starter_and_finds_the_woman_in_the_red_jacket(cli, tmp_path):
    found = without_pytorch("search", "a woman in a red jacket", needs.ROOT / "examples", "--html", "hits.html")
    first = found["hits"][0]
    left, top, right, bottom = box_at(np.array(first["path"]), 6.0)
    assert left < 0.61 < right and top < 0.45 < bottom and first["strong"]
    assert not cli("search", "a man in a yellow raincoat with an umbrella", "--json").json["strong_match"]

    def asked(text):
        """Each hit, and whether it is the woman in red."""
        hits = cli("search", text, "--json").json["hits"]
        assert [hit["strength"] for hit in hits] == sorted((hit["strength"] for hit in hits), reverse=True)
        return [(hit, hit["id"] == first["id"]) for hit in hits]

    for text in (
        "a child in a red jacket with a blue backpack",
        "a child in a red jacket",
        "a man in an orange jacket and blue jeans",
    ):
        (hers,) = (hit for hit, is_her in asked(text) if is_her)
        assert not hers["strong"] and any(part["misfit"] for part in hers["parts"])
    assert first["parts"][0]["text"] == "woman" and first["parts"][0]["fit"] >= 0.5
    assert not any(hit["strong"] for hit, _ in asked("lost boy 7 yrs red jacket blue jeans") + asked("no backpack"))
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


def test_the_starter_has_every_graph_in_int8_from_its_first_build_and_keeps_its_fingerprint():
    with dico_edge.Model(starter(), "cpu") as model:
        assert [model.load(role).graph.precision for role in ("image", "text", "detector")] == ["int8"] * 3
        assert model.manifest.fingerprint == "bf80f434ce3c71bc"


def test_the_earlier_starter_keeps_its_fingerprint_and_gives_the_global_vector_alone():
    bundle = Bundle(starter(parts=False))
    assert bundle.manifest.fingerprint == "3550e4981b74e583" and bundle.manifest.part_shape is None
    with Shipped(parts=False).fp32("image").running(batch=1) as runner:
        found = runner.run(reference.repeated(bundle.arrays("image/in"), 1))
    assert list(found) == ["global"]
    assert reference.difference(found, reference.repeated(bundle.arrays("image/out"), 1)) < 1e-4


def test_export_needs_no_pytorch_and_writes_the_graphs_that_the_cache_holds():
    facts = without_pytorch("export", "--only", "int8", "--for", "cpu")
    with dico_edge.Model(starter(), "cpu") as model:
        files = [name for role in model.bundle.roles for name in model.load(role).graph.files]
        cached = model.manifest
    assert sorted(files) == sorted(name for graph in facts["graphs"] for name in graph["files"])
    assert all(facts["hashes"][name] == cached.hashes[name] for name in files)
    assert facts["fingerprint"] == cached.fingerprint


def test_tensorrt_rtx_compiles_the_starters_fp16_graphs():
    bundle = Bundle(starter())
    for role in bundle.roles:
        bundle.ask_for(role, "fp16", "tensorrt")
    sizes = [compiling.engine_size(bundle, graph) for graph in bundle.manifest.graphs if graph.precision == "fp16"]
    assert len(sizes) == 3 and min(sizes) > 50e6
