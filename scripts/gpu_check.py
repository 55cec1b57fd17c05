"""Run each of gpu_steps.py's steps in a process of its own, so that a crash stops no other, and write one report."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures" / "format1"
STEP_SECONDS = 1800  # A Jetson takes minutes for each engine of a real bundle. Past this a step has hung.
NOT_APPLICABLE = 77  # The exit status of a step that cannot apply to this kind of device.
PASSED, FAILED, RULED_OUT = "passed", "FAILED", "n/a"


@dataclass(frozen=True)
class Outcome:
    step: str
    verdict: str
    seconds: float
    result: str  # What it found, or why it failed or does not apply.
    log: str

    @property
    def line(self) -> str:
        return f"{self.verdict:6}  {self.step} ({self.seconds:.0f} s)"


def run_step(step: str, bundle: Path, clip: Path, work: Path) -> Outcome:
    command = [sys.executable, "-X", "faulthandler", str(ROOT / "scripts" / "gpu_steps.py"), bundle, clip, work]
    # Its own cache, so that nothing passes on an earlier run's word.
    environment = os.environ | {"DICO_EDGE_CACHE": str(work / "cache")}
    began = time.monotonic()
    try:
        run = subprocess.run(
            [*command, *step.split()], env=environment, capture_output=True, errors="replace", timeout=STEP_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        log = (error.stderr or b"").decode(errors="replace")
        return Outcome(step, FAILED, STEP_SECONDS, "It did not end.", log)
    result = run.stdout.strip()
    if run.returncode < 0:
        result += f"\nIt was killed by signal {-run.returncode}."
    result = result.strip() or run.stderr.strip().rpartition("\n")[2]
    verdict = {0: PASSED, NOT_APPLICABLE: RULED_OUT}.get(run.returncode, FAILED)
    return Outcome(step, verdict, time.monotonic() - began, result, run.stderr.strip())


def report(outcomes: list[Outcome], bundle: Path, clip: Path) -> str:
    parts = [f"dico-edge gpu-check of {bundle} with {clip}", "\n".join(outcome.line for outcome in outcomes)]
    parts += [f"==== {outcome.line}\n{outcome.result}\n{outcome.log}".strip() for outcome in outcomes]
    return "\n\n".join(parts) + "\n"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-check", description="Check every GPU back end that is installed."
    )
    parser.add_argument("bundle", nargs="?", type=Path, help="a bundle (default: the tests' tiny one)")
    parser.add_argument(
        "--clip", type=Path, help="a short video with people in it (default: one that suits the bundle)"
    )
    parser.add_argument("--out", type=Path, default=Path("gpu-check.txt"), help="the report (default: %(default)s)")
    arguments = parser.parse_args()
    arguments.bundle = (arguments.bundle or FIXTURES / "bundle").resolve()
    drawn = arguments.bundle == FIXTURES / "bundle"
    arguments.clip = arguments.clip or (next(FIXTURES.glob("*.mp4")) if drawn else ROOT / "examples" / "campus.mp4")
    for needed in (arguments.bundle / "manifest.json", arguments.clip, arguments.out.parent):
        if not needed.exists():
            parser.error(f"there is no {needed}")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory(prefix="dico-edge-") as work:

        def run(step: str) -> Outcome:
            outcome = run_step(step, arguments.bundle, arguments.clip, Path(work))
            outcomes.append(outcome)
            print(outcome.line, flush=True)
            if outcome.verdict != PASSED:
                print("        " + outcome.result.rpartition("\n")[2], flush=True)
            arguments.out.write_text(report(outcomes, arguments.bundle, arguments.clip))  # Ctrl-C leaves a report too.
            return outcome

        run("machine")
        contracts = run("backends")
        for pair in contracts.result.splitlines() if contracts.verdict == PASSED else ():
            run(f"contract {pair}")
        for step in ("cuda_graph", "int8", "index", "hardware_decoding", "second_start", "bench"):
            run(step)
    failed = sum(outcome.verdict == FAILED for outcome in outcomes)
    print(f"{failed} of {len(outcomes)} steps failed. The report is {arguments.out}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
