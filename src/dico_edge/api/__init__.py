"""One function for each command. Each imports what it needs when it is called, so that a search starts quickly."""

from dico_edge.api.galleries import (
    IndexReport,
    NothingRead,
    alert,
    audit,
    caption,
    dataset,
    forget,
    index,
    info,
    repair,
    retention,
    search,
    serve,
    watch,
)
from dico_edge.api.models import bench, doctor, evaluate, export, inspect, train

__all__ = [
    "IndexReport",
    "NothingRead",
    "alert",
    "audit",
    "bench",
    "caption",
    "dataset",
    "doctor",
    "evaluate",
    "export",
    "forget",
    "index",
    "info",
    "inspect",
    "repair",
    "retention",
    "search",
    "serve",
    "train",
    "watch",
]
