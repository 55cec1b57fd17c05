"""One function for each command, in a file for each kind of work."""

from dico_edge.api.alerts import alert
from dico_edge.api.casework import case, cases, zone
from dico_edge.api.evaluating import compare, evaluate
from dico_edge.api.exporting import export
from dico_edge.api.feeding import Feed
from dico_edge.api.galleries import (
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
from dico_edge.api.machine import bench, bench_cameras, doctor
from dico_edge.api.onboarding import setup
from dico_edge.api.searching import search
from dico_edge.api.serving import health, serve
from dico_edge.api.team import (
    add_user,
    audit,
    change_user,
    new_token,
    policy,
    remove_user,
    set_password,
    users,
    verify_audit,
)
from dico_edge.api.training import inspect, train
from dico_edge.api.watching import check_site, probe_site, watch
from dico_edge.indexing.results import IndexReport, NothingRead

__all__ = [
    "Feed",
    "IndexReport",
    "NothingRead",
    "add_user",
    "alert",
    "audit",
    "backup",
    "bench",
    "bench_cameras",
    "caption",
    "case",
    "cases",
    "change_user",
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
    "new_token",
    "policy",
    "preview",
    "probe_site",
    "remove_user",
    "repair",
    "retention",
    "search",
    "serve",
    "set_password",
    "setup",
    "size_cap",
    "split",
    "train",
    "users",
    "verify_audit",
    "watch",
    "zone",
]
