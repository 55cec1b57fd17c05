"""Recognising a file that has grown: finding the earlier, shorter versions of it that the gallery has indexed."""

from dataclasses import dataclass

from dico_edge.base.prefix_hashes import Marks, begins_with, heads_of, probe_of
from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.gallery.ingest.sources import Sources
from dico_edge.gallery.records import EarlierVersion


@dataclass(frozen=True)
class Lineage:
    marks: Marks
    earlier_versions: list[EarlierVersion]


def _grew_into(old: EarlierVersion, item: FoundFile) -> bool:
    # A probe alone is trusted only under the same name, where the header may have changed or the end been cut.
    if old.path == str(item.path) and old.probe and old.probe == probe_of(item.path, old.size):
        return True
    return 0 < old.size < item.size and begins_with(item.path, old.size, old.digest)


def trace(sources: Sources, item: FoundFile, digest: str) -> Lineage:
    heads = heads_of(item.path, item.size)
    earlier_versions = [
        old for old in sources.earlier_versions(item.path, heads) if old.digest != digest and _grew_into(old, item)
    ]
    return Lineage(Marks(heads[-1] if heads else None, probe_of(item.path, item.size)), earlier_versions)
