"""What indexing would make of each file's camera and time, found with no model and no gallery."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike
from dico_edge.base.times import iso
from dico_edge.footage.decode.media_type import open_media
from dico_edge.footage.decode.video import Video
from dico_edge.footage.metadata.discovery import FoundFile, discover, settle
from dico_edge.footage.metadata.labels import Labeller
from dico_edge.indexing.file_scan import FAULTS, cause_of
from dico_edge.indexing.profiles import Profile, Profiles
from dico_edge.indexing.results import FilePreview


def previews(footage: Sequence[PathLike], usual: Profile, profiles: Profiles) -> list[FilePreview]:
    if not (files := settle(discover(footage))):
        raise DicoError(f"Found no videos or pictures in {', '.join(map(str, footage))}.")
    for doubt in usual.labeller.check(files):
        logging.getLogger(__name__).warning("%s", doubt)
    return [_preview(item, profiles.of(item, usual).labeller) for item in files]


def _preview(item: FoundFile, labeller: Labeller) -> FilePreview:
    if item.problem:
        return FilePreview(str(item.path), "skipped", warnings=[item.problem])
    try:
        media = open_media(item.path)
    except FAULTS as error:
        return FilePreview(str(item.path), "skipped", warnings=[cause_of(error)])
    if isinstance(media, Video):
        with closing(media):
            kind, seconds = "video", media.declared_seconds
            labels = labeller.labels(item, replace(media.embedded, seconds=seconds).as_text(), is_video=True)
    else:
        kind, seconds, labels = "still", None, labeller.labels(item, media.taken, is_video=False)
    return FilePreview(
        source=str(item.path),
        kind=kind,
        camera=labels.camera,
        camera_from=labels.camera_from,
        time=iso(labels.recorded, labels.zone),
        time_from=labels.time_from,
        seconds=seconds,
        warnings=media.warnings + labels.warnings,
    )
