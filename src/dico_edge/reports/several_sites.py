"""One ZIP file for a case that reaches several sites: each site's own export, untouched, and a list of them all."""

import hashlib
import re
import zipfile
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import IO

from dico_edge.gallery.camera_limit import LOCAL_SITE
from dico_edge.reports.casebook import CaseFacts
from dico_edge.reports.pages import render


def write_case_of_sites(
    case: CaseFacts,
    ids: Sequence[str],
    parts: Mapping[str, IO[bytes]],
    target: IO[bytes],
    *,
    redact: bool,
    has_notes: bool,
) -> None:
    """`parts` holds each site's ZIP file, and `ids` the sightings that are in any of them."""
    names = {site: f"{number}-{re.sub('[^A-Za-z0-9]+', '_', site)}.zip" for number, site in enumerate(parts, start=1)}
    sightings = [{"site": LOCAL_SITE, **each} for each in case["sightings"] if each["id"] in ids]
    made, hashes = datetime.now().astimezone().isoformat(timespec="seconds"), {}
    page = render(
        "sites.html", case=case, sightings=sightings, files=names, made=made, redacted=redact, has_notes=has_notes
    )
    with zipfile.ZipFile(target, "w") as archive:
        for site, part in parts.items():
            part.seek(0)
            digest = hashlib.sha256()
            with archive.open(
                zipfile.ZipInfo(names[site], datetime.now().timetuple()[:6]), "w", force_zip64=True
            ) as entry:
                while chunk := part.read(1 << 20):
                    entry.write(chunk)
                    digest.update(chunk)
            hashes[names[site]] = digest.hexdigest()
        archive.writestr("report.html", page)
        hashes["report.html"] = hashlib.sha256(page.encode()).hexdigest()
        archive.writestr("SHA256SUMS", "".join(f"{digest}  {name}\n" for name, digest in hashes.items()))
