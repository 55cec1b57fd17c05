"""The steps of scripts/gpu-check: gpu_steps.py BUNDLE CLIP WORK STEP [ARGUMENT]...

Each prints what it found, and raises DicoError when it fails or cannot run. A step is left out only where
the kind of device rules it out, and it then says why and exits with NOT_APPLICABLE.
"""

import itertools
import json
import logging
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from gpu_check import NOT_APPLICABLE

import dico_edge
from dico_edge import DicoError, Model
from dico_edge.footage.decode.hardware import IN_SOFTWARE
from dico_edge.runtime import contract, machine, reference, selection
from dico_edge.runtime.backends.device import Buffer, open_device
from dico_edge.runtime.backends.onnx_runtime import providers
from dico_edge.runtime.backends.trt_build import installed_toolkit
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.contract import expect
from dico_edge.runtime.doctor import examine
from dico_edge.runtime.manifest import Graph

NVIDIA_BACKENDS = ("tensorrt", "cuda")  # Whatever another back end runs, this GPU did not.
REPLAYED_ROWS = 6
JETPACK_6 = 36  # Its release of Jetson Linux.


def _has_cuda_provider() -> bool:
    try:
        return bool(find_spec("onnxruntime")) and "CUDAExecutionProvider" in providers()
    except DicoError:  # It crashes on import, which the first step reports. TensorRT can still be checked.
        return False


class Steps:
    def __init__(self, bundle: Path, clip: Path, work: Path) -> None:
        self.bundle, self.clip, self.work = Bundle(bundle), clip, work

    def machine(self) -> None:
        findings = examine(None)
        for finding in findings:
            if finding.subject != "Bundle":
                print(f"{finding.subject}: {finding.status}: {finding.detail}. {finding.remedy}".strip())
        expect(machine.has_nvidia_gpu(), "There is no GPU: this machine has no NVIDIA device.")
        faults = [finding.detail for finding in findings if finding.status == "fault"]
        expect(not faults, "; ".join(faults))

    def _tensorrt_precisions(self) -> list[str]:
        has_int8 = any(graph.target == "tensorrt" for graph in self.bundle.manifest.graphs)
        return ["fp32", "fp16"] + ["int8"] * has_int8

    def backends(self) -> None:
        """Print each installed GPU back end with each precision that the contract is to run in."""
        pairs = []
        if installed_toolkit():
            pairs += [f"tensorrt {precision}" for precision in self._tensorrt_precisions()]
        if _has_cuda_provider():
            pairs += ["cuda fp32", "cuda fp16"]
        expect(pairs, "No GPU back end is installed. scripts/extras names the extras for this machine.")
        print("\n".join(pairs))

    def contract(self, backend: str, precision: str) -> None:
        broken = []
        with Model(self.bundle, backend, precision) as model:
            for clause in contract.CLAUSES:
                try:
                    clause(model)
                    print(f"{clause.__name__}: yes")
                except DicoError as error:
                    print(f"{clause.__name__}: {error}")
                    broken.append(error)
        if broken:
            raise broken[0]

    def cuda_graph(self) -> None:
        """Directly, since TensorRT-RTX never reaches this code, and then through every engine."""
        with closing(open_device()) as device, device.active():
            sent, received = device.allocate(256), device.allocate(256)

            def there_and_back() -> None:
                device.upload(sent, 256)
                device.download(Buffer(received.host, sent.address), 256)

            replay = device.record(there_and_back)
            if replay is None:
                raise DicoError("No CUDA graph could be recorded", "It needs cuda-bindings; pycuda has none.")
            for step in (1, 3):
                sent.host[:] = np.arange(256) * step % 256
                replay()
                device.wait()
                expect((received.host == sent.host).all(), "A replayed copy lost its bytes.")
        print("A recorded copy was replayed twice.")
        faults = []
        for graph in self.bundle.manifest.graphs if installed_toolkit() else ():
            if graph.target in ("any", "tensorrt"):
                try:
                    print(f"{graph.role} {graph.precision}: {self._replay(graph)}")
                except DicoError as error:
                    faults.append(f"{graph.role} {graph.precision}: {error.cause}")
        expect(not faults, "; ".join(faults))

    def _replay(self, graph: Graph) -> str:
        """Run an engine on one row after another, since a graph is replayed only while the shape stays the same."""
        with closing(selection.load_graph(self.bundle, graph, selection.open_backend("tensorrt")).runner) as runner:
            cases = [case for case in reference.cases(self.bundle, graph.role) if case.expected is not None]
            for case, row in itertools.product(cases, np.arange(REPLAYED_ROWS)[:, None]):
                found = runner.run(reference.rows(case.inputs, row))
                reference.compare(found, reference.rows(case.expected, row), graph.tolerance, "when replayed")
        if installed_toolkit() == "tensorrt_rtx":
            return "right answers on repeated runs, whose graph TensorRT-RTX records itself"
        expect(runner.replays, "it never replayed a CUDA graph")
        return f"replayed its graph {runner.replays} times, with the right answers"

    def int8(self) -> None:
        backend = selection.open_backend("tensorrt")
        graphs = [graph for graph in self.bundle.manifest.graphs if graph.target == "tensorrt"]
        expect(graphs, "The bundle has no INT8 graph to check. Export it with --int8.")
        refused = []
        for graph in graphs:
            try:
                with closing(selection.load_graph(self.bundle, graph, backend).runner) as runner:
                    off = reference.check(runner, self.bundle, graph)
                print(f"{graph.role}: off by {off:.1e}; the limit is {graph.tolerance:g}")
            except DicoError as error:
                refused.append(f"{graph.role}: {error.cause}")
        expect(not refused, "; ".join(refused))

    def _index(self, gallery: str, hardware: str | None = None) -> dico_edge.IndexReport:
        try:
            report = dico_edge.index(self.clip, self.work / gallery, model=self.bundle.path, hardware_decode=hardware)
        except dico_edge.NothingRead as error:
            raise DicoError("; ".join(error.report.files[0].warnings)) from error
        print(f"{report.sightings} sightings in {report.files[0].sampled_frames} frames, by {report.runtime}")
        expect(report.sightings, "Nobody was found in the clip.")
        on_cpu = [role for role, used in report.runtime.items() if used["backend"] not in NVIDIA_BACKENDS]
        expect(not on_cpu, f"These graphs ran on the CPU: {', '.join(on_cpu)}.")
        return report

    def index(self) -> None:
        self._index("software")

    def hardware_decoding(self) -> None:
        if (release := machine.jetson_linux()) and release[0] == JETPACK_6:
            print("On JetPack 6 the decoder is reached through GStreamer's nvv4l2decoder, which no PyAV wheel uses.")
            sys.exit(NOT_APPLICABLE)
        report = self._index("hardware", "cuda")
        fallbacks = [warning for warning in report.files[0].warnings if warning.startswith(IN_SOFTWARE)]
        expect(not fallbacks, "; ".join(fallbacks))
        in_software = dico_edge.info(self.work / "software")["sightings"]
        # The two convert colours a little differently, which may split or join one track.
        expect(abs(report.sightings - in_software) <= 1, f"Software decoding gave {in_software} sightings.")

    def second_start(self) -> None:
        said: list[str] = []
        listener = logging.Handler()
        listener.emit = lambda record: said.append(record.getMessage())
        logging.getLogger("dico_edge").addHandler(listener)
        self._index("again")
        repeated = [line for line in said if line.startswith("Building")]
        expect(not repeated, " ".join(repeated))

    def bench(self) -> None:
        rows = dico_edge.bench(self.bundle.path)
        print("\n".join(map(json.dumps, rows)))
        expect(any(row["backend"] in NVIDIA_BACKENDS for row in rows), "Only the CPU was measured.")
        errors = [f"{row['backend']} {row['precision']}: {row['error']}" for row in rows if "error" in row]
        expect(not errors, "; ".join(errors))


def main(bundle: str, clip: str, work: str, step: str, *arguments: str) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        getattr(Steps(Path(bundle), Path(clip), Path(work)), step)(*arguments)
    except DicoError as error:
        print(error)
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
