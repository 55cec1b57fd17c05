"""The page in Chromium, from loading an address to showing its answer: 100,000 sightings against 1,000."""

import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np

import dico_edge
from benchmarks.measuring import Setup, medians, row
from dico_edge.footage.metadata.labels import SourceLabels
from dico_edge.gallery.people.linker import Linker
from dico_edge.gallery.records import Batch, Origin, Record
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import to_jpeg
from dico_edge.scoring.bank import PARTS
from dico_edge.scoring.score import Embeddings, unit

SMALL, LARGE, CAMERAS, A_FILE = 1000, 100_000, 8, 125
WORDS = "q=a+woman+in+a+red+jacket"
SHOWN = {
    "Open on the latest people": "",
    "Search by words": WORDS,
    "Words, two cameras and hours": f"{WORDS}&camera=cam0&camera=cam1&between=1-3am",
    "Words, with them and not them": f"{WORDS}&like=0-0&unlike=0-1",
    "An area that nobody enters": f"{WORDS}&camera=cam0&zone=0,0,0.1,0.1",
    "A route and its look-alikes": f"{WORDS}&follow=0-0",
}


def _fill(folder: Path, model: dico_edge.Model, sightings: int) -> None:
    """Hour-long files of strangers. They are left unlinked, since linking them would take ten minutes."""
    random, jpeg = np.random.default_rng(0), to_jpeg(np.zeros((8, 4, 3), np.uint8))
    parts = unit(random.standard_normal((5000, len(PARTS) + 1, model.manifest.width), np.float32))
    people = model.scorer.for_gallery(Embeddings(parts[:, -1], parts=parts))
    with Gallery.for_indexing(folder, model.bundle) as gallery, patch.object(Linker, "_link", return_value=[]):
        for file in range(sightings // A_FILE):
            records = []
            for number in range(A_FILE):
                path = [[25.0 * number + step / 3, step / 20, 0.4, step / 20 + 0.1, 0.8] for step in range(15)]
                row = (file * A_FILE + number) % len(people)
                records.append(Record(f"{file}-{number}", path, path[0], jpeg, [jpeg], people[row : row + 1]))
            labels = SourceLabels(
                f"cam{file % CAMERAS}", "flag", 1.78e9 // 86400 * 86400 + 3600 * (1 + file // CAMERAS), "flag", "UTC"
            )
            gallery.sources.commit(
                Origin(str(file), f"/{file}.mp4", 1, {}), labels, Batch("video", records, 3600, True)
            )


def steps(setup: Setup) -> None:
    from playwright.sync_api import sync_playwright

    with ExitStack() as stack:
        addresses = []
        for sightings in (SMALL, LARGE):
            with dico_edge.Model(setup.bundle, "cpu") as model:
                _fill(folder := setup.work / f"page-{sightings}", model, sightings)
            command = [sys.executable, "-m", "dico_edge", "serve", "--port", "0", "--gallery", str(folder)]
            server = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(server.kill)
            addresses.append(next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line))))
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        page, loads = browser.new_page(), count()

        def show(address: str, search: str) -> None:
            page.goto(f"{address}/?{next(loads)}#{search}")
            page.wait_for_selector("#alike[aria-busy=false]" if "follow" in search else "#verdict")

        for name, search in SHOWN.items():
            row(name, *medians(*(partial(show, address, search) for address in addresses)), None)
