import json

import pytest
from PIL import Image

from dico_edge import DicoError
from dico_edge.base import tables
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import check_images, read_dataset
from dico_edge.imaging.pictures import read_picture
from tests.support import drawn


@pytest.fixture
def folder(tmp_path):
    for number in range(20):
        drawn.write_still(tmp_path / "imgs" / "cam" / f"{number}.png")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "key"),
    [("reid_raw.json", "file_path"), ("ICFG-PEDES.json", "file_path"), ("data_captions.json", "img_path")],
)
def test_the_public_layouts_read_and_validation_is_carved_from_training(folder, name, key):
    rows = [
        {"split": "test" if n < 4 else "train", "id": 5 * (n // 2), "captions": ["a", "b"], key: f"cam/{n}.png"}
        for n in range(20)
    ]
    (folder / name).write_text(json.dumps(rows))
    examples = read_dataset(folder)
    people = {split: {example.identity for example in select(examples, split)} for split in ("train", "val", "test")}
    assert people["test"] == {"0", "5"} and not people["train"] & people["val"]
    assert {example.identity for example in select(examples, "test", limit=1)} == {"0"}
    assert examples[0].captions == ("a", "b")


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("image,caption,identity\n", 'imgs/cam/{n}.png,"café, red",{id}\n', "utf-8"),
        (
            "My export;;\r\n\r\nImage;Caption;Person ID\r\n",
            "imgs\\cam\\{n}.png;café, red;{id}.0\r\n;;\r\n",
            "utf-8-sig",
        ),
        ("ID\tFILE\tTEXT\n", "{id}\tcam/{n}.png\t café,\u00a0red \n", "utf-16"),
    ],
)
def test_a_spreadsheets_csv_reads_like_json_lines(folder, header, row, encoding):
    lines = [json.dumps({"image": f"imgs/cam/{n}.png", "caption": "café, red", "identity": n // 2}) for n in range(20)]
    (folder / "own.jsonl").write_text("\n".join(lines))
    (folder / "own.csv").write_bytes((header + "".join(row.format(n=n, id=n // 2) for n in range(20))).encode(encoding))
    examples = read_dataset(folder / "own.csv")
    assert examples == read_dataset(folder / "own.jsonl")
    assert len({(example.identity, example.split) for example in examples}) == 10
    assert {example.split for example in examples} == {"train", "val", "test"}


def test_every_bad_row_is_named(folder):
    rows = ["cam/0.png,red,1,train", "gone.png,red,2,train", "cam/1.png,,3,train", "cam/2.png,red,1,test"]
    rows += ["cam/3.png,red,4,other", "cam/4.png,red, blue,5,train"]
    (folder / "own.csv").write_text("\n".join(["image,caption,identity,split", *rows]))
    with pytest.raises(DicoError) as raised:
        read_dataset(folder / "own.csv")
    causes = ["5 bad rows", "line 3: there is no image", "line 4: no caption", "line 5: identity 1 is also in train"]
    assert all(cause in str(raised.value) for cause in [*causes, "line 6: the split", "line 7: more cells"])


def test_unreadable_images_other_encodings_and_too_many_rows_are_named(folder, monkeypatch):
    (folder / "imgs" / "cam" / "1.png").write_text("<html>")
    (folder / "own.csv").write_text("image,caption\ncam/0.png,red\ncam/1.png,café\n", "utf-8")
    with pytest.raises(DicoError, match=r"1\.png: not a video or image"):
        check_images(read_dataset(folder / "own.csv"))
    monkeypatch.setattr(tables, "MAX_ROWS", 1)
    with pytest.raises(DicoError, match="limit of 1 rows"):
        read_dataset(folder / "own.csv")
    (folder / "own.csv").write_text("image,caption\ncam/1.png,café\n", "cp1252")
    with pytest.raises(DicoError, match="line 2: the text is not UTF-8"):
        read_dataset(folder / "own.csv")


def test_the_tiny_crops_of_the_public_data_sets_are_read(folder):
    Image.new("RGB", (14, 39)).save(folder / "tiny.jpg")
    assert read_picture(folder / "tiny.jpg").shape == (39, 14, 3)
