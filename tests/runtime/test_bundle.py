import json
import re
import shutil
from contextlib import suppress
from functools import reduce
from operator import getitem

import pytest

from dico_edge import DicoError, Model, console, info
from dico_edge.base.files import key_of
from dico_edge.runtime.manifest import Manifest
from tests.support.needs import FORMAT_1, FORMAT_2


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "bundle")


@pytest.mark.parametrize("name", ["text.fp32.onnx", "tokenizer.json", "references.npz", "manifest.json"])
def test_one_changed_byte_is_detected_and_named(copy, name):
    Model(copy, "cpu", "fp32").encode_texts(["a red top"])
    data = (copy / name).read_bytes()
    (copy / name).write_bytes(data.replace(b"0", b"1", 1))
    for use in (lambda: Model(copy, "cpu", "fp32").encode_texts(["a red top"]), lambda: info(copy)):
        with pytest.raises(DicoError, match=f"damaged: {name}"):
            use()


def test_a_newer_format_is_refused_by_name(copy):
    manifest = json.loads((copy / "manifest.json").read_text())
    (copy / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(DicoError, match=r"has format 99.*Upgrade"):
        Model(copy)


GONE = object()


def stored(folder):
    content = json.loads((folder / "manifest.json").read_text())
    del content["checksum"]
    return content


def changed(content, path, value):
    """A copy with one value set or taken out."""
    content = json.loads(json.dumps(content))
    parent = reduce(getitem, path[:-1], content)
    if value is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return content


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["crop_size"], GONE, "lacks the field crop_size"),
        (["graphs"], GONE, "lacks the field graphs"),
        (["detector", "scoring"], GONE, "lacks the field detector.scoring"),
        (["graphs", 1, "tolerance"], GONE, "lacks the field graphs[1].tolerance"),
        (["strength", "picture"], GONE, "lacks the field strength.picture"),
        (["hashes", "tokenizer.json"], GONE, "lacks the field hashes.tokenizer.json"),
        (["int8_report", "graphs", "text", "layers"], GONE, "lacks the field int8_report.graphs.text.layers"),
        (["colour"], 1, "has the field colour, which this release does not know"),
        (["detector", "colour"], 1, "has the field detector.colour,"),
        (["graphs", 0, "colour"], 1, "has the field graphs[0].colour,"),
        (["width"], "32", "gives width as '32', where it must be a whole number"),
        (["pad_id"], True, "gives pad_id as True, where it must be a whole number"),
        (["detector"], [], "gives detector as [], where it must be an object"),
        (["graphs", 0, "files"], "image.fp32.onnx", "where it must be a list"),
        (["graphs", 0, "tolerance"], float("inf"), "gives graphs[0].tolerance as inf"),
        (["graphs", 0, "role"], "sound", "gives graphs[0].role as 'sound'"),
        (["strength", "fit/kind/hat"], [1.0], "has 1 values in strength.fit/kind/hat, where there must be 2"),
        (["crop_size"], [64], "has 1 values in crop_size, where there must be 2"),
    ],
)
def test_a_wrong_field_under_a_right_checksum_is_named(cli, copy, path, value, cause):
    content = changed(stored(copy), path, value)
    (copy / "manifest.json").write_text(json.dumps(content | {"checksum": key_of(content)}))
    assert re.search(f"manifest.json .*{re.escape(cause)}", cli("info", copy, status=1).err)


def paths(value, path=()):
    """Of every value in some JSON, except for the later items of a list."""
    for key in value if isinstance(value, dict) else range(min(1, len(value))) if isinstance(value, list) else ():
        yield (*path, key)
        yield from paths(value[key], (*path, key))


@pytest.mark.parametrize("fixture", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_a_value_of_another_type_is_refused_unless_its_field_is_optional_or_only_a_record(fixture, monkeypatch):
    monkeypatch.setattr(console, "table", lambda _, rows: list(rows))  # Drawing hundreds of them would take seconds.
    content, facts, accepted = stored(fixture / "bundle"), info(fixture / "bundle"), set()
    for path in paths(content):
        for value in (GONE, None, {"?": "?"} if isinstance(reduce(getitem, path, content), str) else "?"):
            with suppress(DicoError):
                report = Manifest.from_stored(changed(content, path, value)).int8_report
                console.facts(facts | {"int8_report": report})
                accepted.add(".".join(map(str, path)))
    optional = {"format", "detector", "detector.fixed_size", "slot_shape", "int8_report", "graphs.0"}
    assert {name for name in accepted if not name.startswith(("int8_report.", "hashes."))} == optional
