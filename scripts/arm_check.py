"""What scripts/test-arm runs under emulation: the back-end contract, then indexing and searching with the tiny bundle.

A test runs the same checks on the machine's own CPU, so x86 and Arm are held to the same answers.
"""

import platform
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import dico_edge
from dico_edge import DicoError, Model
from dico_edge.runtime import contract
from dico_edge.runtime.bundle import PRECISIONS
from dico_edge.runtime.contract import expect
from dico_edge.searching.ranking import scan_distances

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures" / "format2"
# The three people who are drawn in the fixtures' clip, with the seconds at which each comes and goes.
WALKS = {"red and blue": (1, 4), "blue and red": (6.5, 9.5), "green and purple": (12, 15)}
SLACK_SECONDS = 0.5  # Three frames a second are sampled.
# The first of each is the person who is described. The order of the other two is what x86 gives.
RANKINGS = {
    "a red top and blue trousers": ["red and blue", "blue and red", "green and purple"],
    "a blue top and red trousers": ["blue and red", "red and blue", "green and purple"],
    "a green top and purple trousers": ["green and purple", "red and blue", "blue and red"],
}


def check_contract(precision: str) -> None:
    with Model(FIXTURES / "bundle", "cpu", precision) as model:
        for clause in contract.CLAUSES:
            clause(model)


def who_is(hit: dico_edge.Hit) -> str:
    for name, (start, end) in WALKS.items():
        if abs(hit.start - start) < SLACK_SECONDS and abs(hit.end - end) < SLACK_SECONDS:
            return name
    return f"nobody, from {hit.start:.1f} to {hit.end:.1f} s"


def check_search(precision: str) -> None:
    bundle = FIXTURES / "bundle"
    with tempfile.TemporaryDirectory(prefix="dico-edge-") as gallery, Model(bundle, "cpu", precision) as model:
        dico_edge.index(next(FIXTURES.glob("*.mp4")), gallery, model=bundle, backend="cpu", precision=precision)
        for text, expected in RANKINGS.items():
            found = [who_is(hit) for hit in dico_edge.search(text, gallery=gallery, model=model).hits]
            expect(found == expected, f"For {text!r} the ranking is {found}, and not {expected}.")


def check_scan(metric: str) -> None:
    """A large gallery's shortlist comes from SimSIMD, which has other kernels for Arm. Three sightings need none."""
    for width in (32, 517, 768):  # One of them leaves a part of a register over.
        vectors = np.random.default_rng(width).integers(-127, 128, (200, width), dtype=np.int8)
        wide = vectors.astype(np.float64)
        products, lengths = wide @ wide[0], np.linalg.norm(wide, axis=1)
        expected = -products if metric == "dot" else 1 - products / (lengths * lengths[0])
        off = np.abs(scan_distances(vectors[:1], vectors, metric) - expected).max()
        expect(off < 1e-3, f"At a width of {width} the distances are off by {off:.3g}.")


CHECKS = [
    *((check_contract, precision) for precision in PRECISIONS),
    (check_search, "int8"),
    (check_scan, "dot"),
    (check_scan, "cosine"),
]


def main() -> int:
    print(f"{Path(dico_edge.__file__).parent} on {platform.machine()}, with Python {platform.python_version()}")
    failed = False
    for check, argument in CHECKS:
        began, verdict, cause = time.process_time(), "passed", ""
        try:
            check(argument)
        except DicoError as error:
            failed, verdict, cause = True, "FAILED", f": {error}"
        print(
            f"{verdict}  {check.__name__} {argument} ({time.process_time() - began:.0f} processor seconds){cause}",
            flush=True,
        )
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
