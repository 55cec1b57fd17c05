"""A case as one file to hand over."""

import hashlib
import json
import zipfile
from collections.abc import Sequence
from datetime import datetime
from typing import IO

from dico_edge.reports.clips import excerpt
from dico_edge.reports.sheet import case_report
from dico_edge.searching.results import Hit, facts_of
from dico_edge.searching.searcher import Searcher


def write_case(searcher: Searcher, title: str, hits: Sequence[Hit], target: IO[bytes]) -> None:
    """A ZIP file of a report, the clips, the facts as JSON, and a hash of each in sha256sum's format."""
    made = datetime.now().astimezone().isoformat(timespec="seconds")
    notes = [f"Made {made}. Clips are re-encoded; case.json gives the hash of each original file."]
    sums, facts = [], []
    with zipfile.ZipFile(target, "w") as archive:

        def add(name: str, data: bytes) -> None:
            archive.writestr(name, data)
            sums.append(f"{hashlib.sha256(data).hexdigest()}  {name}\n")

        for place, hit in enumerate(hits, start=1):
            gallery = searcher.gallery_of(hit.id)
            clip = excerpt(gallery, hit, place)
            name = f"clips/{clip.name}"
            add(name, clip.data)
            if clip.why_no_clip:
                notes.append(clip.why_no_clip)
            digest = None if hit.kind == "stream" else gallery.sightings.get(hit.id).source.digest
            facts.append({**facts_of(hit), "file": name, "source_sha256": digest})
        add("case.json", json.dumps({"title": title, "made": made, "sightings": facts}, indent=1).encode())
        add("report.html", case_report(searcher, title, hits, notes).encode())
        archive.writestr("SHA256SUMS", "".join(sums))
