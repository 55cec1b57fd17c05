"""The labels of a path that need not exist."""

from pathlib import Path

from dico_edge.base.times import iso
from dico_edge.footage.metadata.discovery import FoundFile
from dico_edge.footage.metadata.labels import Labeller


def label(name, metadata=None, modified=0, **options):
    item = FoundFile(Path("/site", name), Path("/site"), 1, int(modified * 1e9))
    labels = Labeller(**{"timezone": "Europe/Paris"} | options).labels(item, metadata, True)
    return labels.camera, iso(labels.recorded, labels.zone), labels.time_from, labels.warnings
