"""The files that were not read and that a search's cameras may have recorded."""

import re
from collections.abc import Collection
from pathlib import PurePath

from dico_edge.gallery.query.coverage import CoverageReader
from dico_edge.searching.results import SkippedSource

_MOST_SIFTED = 5000  # The rest are counted, whichever camera they are of.


def _naming(cameras: Collection[str]) -> re.Pattern[str]:
    return re.compile(rf"(?i)(?<![^\W_])(?:{'|'.join(map(re.escape, cameras))})(?![^\W_])")


def unread_files(
    coverage_reader: CoverageReader, cameras: Collection[str], most: int
) -> tuple[list[SkippedSource], int]:
    """Up to `most` of them, and how many there are.

    Such a file has no camera on record. It is passed over only if its name or its folder's is that of a camera that
    was left out, and none that was searched is anywhere in its path.
    """
    others = set(coverage_reader.cameras()) - set(cameras) if cameras else set()
    files, count = coverage_reader.unread(_MOST_SIFTED if others else most), coverage_reader.count_unread()
    if others:
        ours, theirs = _naming(cameras), _naming(others)
        kept = [
            file
            for file in files
            if ours.search(file.path) or not any(map(theirs.match, PurePath(file.path).parts[-2:]))
        ]
        files, count = kept, count - len(files) + len(kept)
    return [SkippedSource(source=file.path, cause=str(file.problem)) for file in files[:most]], count
