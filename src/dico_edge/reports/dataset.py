"""Exporting a gallery's captioned sightings as a data set for training."""

import json
from pathlib import Path

from typing_extensions import TypedDict

from dico_edge.base.errors import DicoError
from dico_edge.base.files import new_folder
from dico_edge.datasets.examples import LIST_NAME
from dico_edge.gallery.store import Gallery


class DatasetCounts(TypedDict):
    identities: int
    images: int
    captions: int


def write_dataset(gallery: Gallery, out: Path) -> DatasetCounts:
    """Each person is one identity, with the crops of their captioned sightings as the images."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DicoError(f"{out} exists and is not empty", "Choose another --out.")
    described = gallery.captions.by_sighting()
    if not described:
        raise DicoError("The gallery has no captions", "Confirm hits in `dico-edge serve`, or use `dico-edge caption`.")
    person_of = {sighting: gallery.sightings.get(sighting).person for sighting in described}
    images = 0
    with new_folder(out, noted_in=[gallery.path]) as folder, (folder / LIST_NAME).open("w", encoding="utf-8") as lines:
        (folder / "imgs").mkdir()
        for sighting, captions in described.items():
            for place, jpeg in enumerate(gallery.sightings.pictures(sighting).crops):
                name = f"imgs/{sighting}-{place}.jpg"
                (folder / name).write_bytes(jpeg)
                print(json.dumps({"image": name, "captions": captions, "identity": person_of[sighting]}), file=lines)
                images += 1
    gallery.audit.record_reading("export", kind="dataset", to=str(out.resolve()), sightings=list(described))
    people = len(set(person_of.values()))
    return DatasetCounts(identities=people, images=images, captions=sum(map(len, described.values())))
