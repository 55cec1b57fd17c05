"""One function for each command, in a file for each kind of work."""

from dico_edge.api.alerts import alert
from dico_edge.api.casework import case, cases, zone
from dico_edge.api.evaluating import compare, evaluate
from dico_edge.api.exporting import export
from dico_edge.api.feeding import Feed
from dico_edge.api.galleries import (
    audit,
    backup,
    caption,
    dataset,
    forget,
    info,
    learn,
    link,
    repair,
    retention,
    size_cap,
    split,
)
from dico_edge.api.indexing import index, preview
from dico_edge.api.machine import bench, doctor
from dico_edge.api.onboarding import setup
from dico_edge.api.searching import search
from dico_edge.api.serving import health, serve
from dico_edge.api.training import inspect, train
from dico_edge.api.watching import check_site, probe_site, watch
from dico_edge.indexing.results import IndexReport, NothingRead

__all__ = [
    "Feed",
    "IndexReport",
    "NothingRead",
    "alert",
    "audit",
    "backup",
    "bench",
    "caption",
    "case",
    "cases",
    "check_site",
    "compare",
    "dataset",
    "doctor",
    "evaluate",
    "export",
    "forget",
    "health",
    "index",
    "info",
    "inspect",
    "learn",
    "link",
    "preview",
    "probe_site",
    "repair",
    "retention",
    "search",
    "serve",
    "setup",
    "size_cap",
    "split",
    "train",
    "watch",
    "zone",
]
