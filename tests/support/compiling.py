"""The real TensorRT-RTX builder, which needs no GPU."""

from dico_edge.runtime.backends.trt_build import load_toolkit
from dico_edge.runtime.selection import plan_for
from tests.support import needs


def toolkit():
    needs.module("tensorrt_rtx")
    return load_toolkit("tensorrt_rtx")


def engine_size(bundle, graph):
    return len(toolkit().build(plan_for(bundle, graph, 4 if graph.role == "detector" else 128), "SM86"))
