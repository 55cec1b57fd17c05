"""Encoding crops with the starter and with the `edge` DiCo."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

import dico_edge
from benchmarks.measuring import Setup, medians, row
from benchmarks.plain import encoder
from dico_edge.calib import qdq, quantization_sites, smoothing
from dico_edge.dico_train.model import Dico
from dico_edge.dico_train.settings import PRESETS
from dico_edge.export.half import to_half
from dico_edge.export.references import reference_crops
from dico_edge.export.tracing import ImageGraph, answers, trace
from dico_edge.runtime.backends.base import Backend, Plan, Runner, Shape
from dico_edge.runtime.reference import repeated
from dico_edge.runtime.selection import open_backends

CROPS = {"pixels": reference_crops([224, 96])}


def _edge(work: Path, backend: Backend, precision: str) -> Runner:
    """`edge` with no grey margin, untrained and with every layer quantized: weights do not change its speed."""
    graph = ImageGraph(Dico.pretrained(replace(PRESETS["edge"], letterbox=False)).for_inference())
    net = trace(graph, CROPS, list(answers(graph, CROPS)))
    if precision == "int8":
        found = quantization_sites.find_sites(net)
        quantization_sites.observe(net, found, [CROPS])
        smoothing.smooth(net, found, [0.7])
        net = qdq.quantize_linears(net, found, backend.target)
    path = work / f"edge.{precision}.{backend.name}.onnx"
    (net if backend.name == "cpu" else to_half(net, CROPS)).save(path)
    plan = Plan(path, str(path), {"pixels": Shape(*[(224, 96, 3)] * 3)}, backend.batches["image"])
    return backend.load(plan, lambda _: None)


def on_cpu(setup: Setup) -> None:
    backend, tower = open_backends("cpu")[0], encoder()
    runners = {
        f"starter, {precision}": (dico_edge.Model(setup.bundle, "cpu", precision).load("image").runner, 2)
        for precision in ("fp32", "int8")
    }
    runners["edge DiCo, int8"] = (_edge(setup.work, backend, "int8"), 4)
    for count in (2, 20):
        works = [partial(runner.run, repeated(CROPS, count)) for runner, _ in runners.values()]
        baseline, *times = medians(partial(tower, torch.randn(count, 3, 224, 224)), *works, rounds=3)
        for (name, (_, target)), ours in zip(runners.items(), times, strict=True):
            row(f"Encode {count} crops on the CPU, {name}", baseline, ours, target if count == 20 else None)


def on_gpu(setup: Setup) -> None:
    backend = open_backends("auto")[0]
    if backend.name == "cpu" or not torch.cuda.is_available():
        print("Encode crops on a GPU: not measured, since this machine has none.")
        return

    def waited(work: object, *arguments: torch.Tensor) -> None:
        work(*arguments)
        torch.cuda.synchronize()

    square = torch.randn(8192, 8192, device="cuda").half()
    peak = 2 * 8192**3 / medians(partial(waited, torch.matmul, square, square))[0]
    tower, runner = encoder().cuda().half(), _edge(setup.work, backend, "fp16")
    operations = 2 * 84 * 12 * (12 * 768**2 + 2 * 84 * 768)  # The transformer's, for one crop.
    for batch, target in ((128, 2), (1, 4)):
        pixels = torch.from_numpy(np.zeros((batch, 3, 224, 224), np.float16)).cuda()
        works = [partial(waited, each, pixels) for each in (tower, torch.compile(tower))]
        baseline, compiled, ours = medians(*works, partial(runner.run, repeated(CROPS, batch)), rounds=30)
        note = f"torch.compile {compiled:.4f} s; {operations * batch / ours / peak:.0%} of the card's matrix rate"
        row(f"Encode {batch} crops on {backend.name}, edge DiCo, fp16", baseline, ours, target, note)
