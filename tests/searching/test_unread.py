from pathlib import Path

import pytest

from dico_edge.gallery.store import Gallery


@pytest.mark.parametrize(
    ("cameras", "expected"),
    [
        ((), "1 gate_2 gateway other yard_1"),
        (["gate"], "gate_2 gateway other"),
        (["yard"], "1 gateway other yard_1"),
    ],
)
def test_unread_files_of_cameras_that_the_filter_left_out_are_not_counted(search, gallery, cameras, expected):
    with Gallery(gallery) as opened:
        opened.files.announce(f"/site/{name}.mp4" for name in ("yard_1", "yard/1", "gate_2", "gateway", "other"))
    found = search("red", camera=cameras).coverage
    assert sorted(Path(each["source"]).stem for each in found["skipped"]) == expected.split()
    assert found["skipped_count"] == len(found["skipped"])
