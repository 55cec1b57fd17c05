"""The real TensorRT-RTX builder, which needs no GPU."""

from dico_edge.runtime.backends.trt_backend import SMALL_BATCHES, WORKSPACE_SHARE
from dico_edge.runtime.backends.trt_build import load_toolkit
from dico_edge.runtime.selection import plan_for
from tests.support import needs


def toolkit():
    needs.module("tensorrt_rtx")
    return load_toolkit("tensorrt_rtx")


def engine_size(bundle, graph):
    """Built as for an 8 GB Orin."""
    plan = plan_for(bundle, graph, SMALL_BATCHES[graph.role])
    return len(toolkit().build(plan, "SM86", workspace=(8 << 30) // WORKSPACE_SHARE))
