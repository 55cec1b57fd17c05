import pytest

from dico_edge.footage.metadata.discovery import discover, found_under

PREVIEWS = [
    "Garage/@SSRECMETA/Preview/20261110AM/1794297787/1794297789",
    "Garage/@SSRECMETA/Thumbnail/1.jpg",
    "clips/previews/gate/1794297600.0-1794301200.0.mp4",
    "clips/review/thumb-gate-1794297787.1-ab12cd.webp",
    "gate/Thumbs/2026-11-10/09-03-07.jpg",
    "gate/09-03-07.mp4.thumb",
    "gate/09-03-07_thumb.jpg",
    "DCIM/GL010001.LRV",
    "events/2/2026-11-10/41/snapshot.jpg",
    "events/2/2026-11-10/41/00007-analyse.jpg",
]
FOOTAGE = [
    "Garage/20261110AM/Garage-20261110-090307.mp4",
    "clips/gate-1794297787.1-ab12cd.jpg",
    "preview/09-03-07.mp4",
    "preview room/09-03-07.jpg",
    "gate/snapshot.jpg",
    "events/2/2026-11-10/41/00007-capture.jpg",
]


@pytest.fixture
def root(tmp_path):
    for name in PREVIEWS + FOOTAGE:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"x")
    return tmp_path


def test_a_recorders_previews_are_passed_over_and_its_footage_is_not(root):
    assert {str(item.path.relative_to(root)) for item in discover([root])} == set(FOOTAGE)
    assert [name for name in PREVIEWS + FOOTAGE if found_under(root / name, root)] == FOOTAGE


def test_a_preview_or_its_folder_is_indexed_when_it_is_named(root):
    assert len(discover([root / "gate/Thumbs", root / "gate/09-03-07_thumb.jpg"])) == 2
