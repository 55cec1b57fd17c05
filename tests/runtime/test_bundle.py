import json
import shutil

import pytest

from dico_edge import DicoError, Model, info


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
