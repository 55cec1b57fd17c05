"""Looking after a gallery: what verification finds, and what grows with its size: python -m benchmarks.upkeep --help"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import typer

import dico_edge
from dico_edge.gallery.db.database import Database
from dico_edge.gallery.store import Gallery
from dico_edge.indexing import rebuild
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.searcher import Searcher
from tests.support import bit_flips, drawn
from tests.support.large_gallery import write_format_2
from tests.support.needs import FORMAT_2

app = typer.Typer(add_completion=False)
SEARCHES = {
    "no zone": {},
    "a busy zone": {"zone": "0.4,0.5,0.6,1"},
    "an empty zone": {"zone": "0,0,1,0.3"},
    "the wrong way through a busy zone": {"zone": "0.4,0.5,0.6,1", "direction": "left"},
}


@app.command()
def flips(count: int = 1000, seed: int = 0) -> None:
    """Flip single bits of a small gallery's database. None may change a search and still pass verification."""
    with tempfile.TemporaryDirectory() as folder, dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32") as model:
        work = Path(folder)
        drawn.write_video(work / "in" / "gate_20260310T220000+0100.mp4", 16, drawn.THREE_WALKS)
        drawn.write_video(work / "in" / "yard_20260310T230000+0100.mp4", 6, [drawn.Walk(drawn.RED_BLUE, (2, 5))])
        dico_edge.index(work / "in", work / "gallery", model=model.bundle.path, backend="cpu", precision="fp32")
        counts = bit_flips.outcomes(work / "gallery", model, work / "flipped", count, seed)
    for (effect, verdict), number in sorted(counts.items()):
        print(f"{number:6}  {effect:<18} verification: {verdict}")


def seconds(work: Callable[[], object]) -> float:
    """Of processor time, which other programs on the machine hardly change. It leaves out waiting for the disk."""
    began = time.process_time()
    work()
    return time.process_time() - began


@contextmanager
def _timing_writes(held: list[float]) -> Iterator[None]:
    """Note the processor time of each writing transaction."""
    transaction = Database.transaction

    @contextmanager
    def timed(db: Database, *, write: bool = True) -> Iterator[None]:
        began = time.process_time()
        with transaction(db, write=write):
            yield
        if write:
            held.append(time.process_time() - began)

    with mock.patch.object(Database, "transaction", timed):
        yield


def _measure(folder: Path, model: dico_edge.Model) -> dict[str, float]:
    found = {"Opening format 2, which migrates it": seconds(lambda: Gallery(folder).close())}
    with Gallery(folder) as gallery:
        found["Verifying"] = seconds(gallery.verify)
        search = Searcher(model, [gallery]).search
        for name, options in SEARCHES.items():
            work = partial(search, SearchRequest(text="a red top", **options))
            found[f"A warm search, {name}"] = statistics.median(seconds(work) for _ in range(3))
        embedding, held = gallery.sightings.vectors([100]).embeddings, []
        # The encoding is left out, since no lock is held during it.
        with mock.patch.object(rebuild, "pooled", lambda _, crops: [embedding] * len(crops)), _timing_writes(held):
            found["A rebuild, less its encoding"] = seconds(lambda: rebuild.rebuild(gallery, model))
    return found | {"A rebuild's longest hold of the write lock": max(held)}


@app.command()
def sizes(rows: int = 200_000) -> None:
    """Migrate, verify, search and rebuild `rows` sightings and a tenth of that, with the tests' tiny bundle."""
    with tempfile.TemporaryDirectory() as work, dico_edge.Model(FORMAT_2 / "bundle", "cpu", "fp32") as model:
        small, large = (_measure(write_format_2(Path(work, str(size)), size), model) for size in (rows // 10, rows))
    print(f"{'Processor time, by number of sightings':<50} {rows // 10:>10,} {rows:>10,}  ratio")
    for name in small:
        print(f"{name:<50} {small[name]:8.3f} s {large[name]:8.3f} s  {large[name] / small[name]:5.1f}")


if __name__ == "__main__":
    app()
