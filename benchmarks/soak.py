"""`watch` and `serve` under random faults, on the tiny bundle: python -m benchmarks.soak [MINUTES] [SEED]

Two drawn cameras and a recorder that rotates its files run beside them, with retention on. It exits with 1 unless every
walk is a sighting or lies in a recorded gap, nothing erased is served, and memory is flat.
"""

import random
import resource
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import dico_edge
from benchmarks.soak_site import FILE_SECONDS, RETENTION_SECONDS, Site
from benchmarks.soak_witness import Witness
from dico_edge.gallery.store import Gallery

MOST_GROWTH = 1.05  # Of memory, from the second quarter of the run to the last.
SETTLE_SECONDS = 90.0  # The longest that the last walks are waited for.


@dataclass
class Outcome:
    walks: int
    sighted: int
    in_gaps: int
    erased: int
    expired: int
    requests: int
    slowest: float
    alerts: int
    faults: Counter[str]
    memory: dict[str, tuple[float, float]]  # Megabytes in the second quarter and in the last.
    failures: list[str] = field(default_factory=list)


class Faults:
    """Each kind is a method that lasts as long as its fault."""

    def __init__(self, site: Site, witness: Witness, seed: int, longest: float) -> None:
        self._site, self._witness, self._random, self._longest = site, witness, random.Random(seed), longest
        self.made: Counter[str] = Counter()

    def _last(self, at_least: float = 2.0) -> None:
        time.sleep(self._random.uniform(at_least, max(at_least, self._longest)))

    def lock(self) -> None:
        with Gallery(self._site.gallery) as opened, opened.changing():
            self._last()

    def full_disk(self) -> None:
        for limit in (0, resource.RLIM_INFINITY):
            for process in self._site.processes.values():
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            if not limit:
                self._last()

    def _camera(self, state: str, at_least: float) -> None:
        camera = self._random.choice(list(self._site.cameras.values()))
        camera.state = state
        self._last(at_least)
        camera.state = "on"

    def outage(self) -> None:
        self._camera("off", 2.0)

    def stall(self) -> None:
        self._camera("stalled", 6.0)

    def clock_step(self) -> None:
        self._site.set_clock(self._random.choice([each for each in (-20, -7, 0, 9, 25) if each != self._site.clock]))

    def read_error(self) -> None:
        self._site.next_files.append("unreadable")

    def vanished_file(self) -> None:
        self._site.next_files.append("vanishes")

    def erased_file_grows(self) -> None:
        self._site.next_files.append("grows")

    def erasure(self) -> None:
        self._witness.erase_one(self._random)

    def backup(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            dico_edge.backup(self._site.gallery, Path(folder, "copy"))

    def make_until(self, stop: threading.Event) -> None:
        """Every kind in turn, in a new order each round."""
        kinds: list[Callable[[], None]] = [self.lock, self.full_disk, self.outage, self.stall, self.clock_step]
        kinds += [self.read_error, self.vanished_file, self.erased_file_grows, self.erasure, self.backup]
        while True:
            for kind in self._random.sample(kinds, len(kinds)):
                if stop.wait(self._random.uniform(0, self._longest / 2)):
                    return
                kind()
                self.made[kind.__name__] += 1


@contextmanager
def _running(work: Callable[[threading.Event], None], failures: list[str]) -> Iterator[None]:
    stop = threading.Event()

    def run() -> None:
        try:
            work(stop)
        except Exception as error:
            failures.append(f"{work.__name__}: {error!r}")

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _quarters(samples: list[float]) -> tuple[float, float]:
    _, second, _, last = np.array_split(samples, 4)
    return float(np.median(second)), float(np.median(last))


def soak(folder: Path, seconds: float, seed: int, longest_fault: float = 20.0) -> Outcome:
    with Site(folder).running() as site, Witness(site).looking() as witness:
        faults, memory = Faults(site, witness, seed, longest_fault), {name: [] for name in site.processes}
        witness.wait_for_cameras()
        with ExitStack() as stack:
            stack.enter_context(_running(site.record_until, witness.failures))
            stack.enter_context(_running(faults.make_until, witness.failures))
            began = time.time()
            while True:
                witness.look()
                for name, samples in memory.items():
                    samples.append(site.megabytes(name))
                if time.time() - began > seconds or witness.failures:
                    break
                time.sleep(1)
        ended = time.time()
        while witness.unexplained(began, ended) and time.time() - ended < SETTLE_SECONDS and not witness.failures:
            time.sleep(1)
            witness.look()
        failures = witness.failures + [f"Lost: {walk}" for walk in witness.unexplained(began, ended)] + site.stop()
        walks = witness.walks(began, ended)
        sighted = sum(walk in witness.sighted for walk in walks)
        return Outcome(
            walks=len(walks),
            sighted=sighted,
            in_gaps=sum(walk in witness.in_gaps and walk not in witness.sighted for walk in walks),
            erased=len(witness.erased),
            expired=witness.count_expired(),
            requests=witness.requests,
            slowest=witness.slowest,
            alerts=len(site.calls),
            faults=faults.made,
            memory={name: _quarters(samples * 4 if len(samples) < 4 else samples) for name, samples in memory.items()},
            failures=failures,
        )


def main(minutes: str = "20", seed: str = "0") -> None:
    with tempfile.TemporaryDirectory() as folder:
        found = soak(Path(folder), 60 * float(minutes), int(seed))
    print(f"{minutes} minutes, seed {seed}, {FILE_SECONDS} s files, kept for {RETENTION_SECONDS} s.")
    print(f"Faults: {', '.join(f'{number} {kind}' for kind, number in sorted(found.faults.items()))}.")
    print(f"{found.walks} walks: {found.sighted} sighted, and {found.in_gaps} in recorded gaps.")
    print(f"{found.erased} sightings erased and {found.expired} expired. {found.alerts} alerts arrived.")
    print(f"{found.requests} requests, the slowest in {found.slowest:.1f} s.")
    for name, (before, after) in found.memory.items():
        print(f"{name}: {before:.0f} MB in the second quarter and {after:.0f} MB in the last.")
        if after > MOST_GROWTH * before:
            found.failures.append(f"The memory of {name} grew.")
    print(*found.failures or ["Passed."], sep="\n")
    sys.exit(bool(found.failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
