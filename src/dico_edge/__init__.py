"""Find a described person in camera footage, on your own hardware.

The names in `__all__` are the public API. docs/python.md has examples.
"""

import os

# ONNX Runtime reports its use to Microsoft unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from dico_edge.api import (
    Feed,
    IndexReport,
    NothingRead,
    alert,
    audit,
    backup,
    bench,
    caption,
    case,
    cases,
    check_site,
    compare,
    dataset,
    doctor,
    evaluate,
    forget,
    health,
    index,
    info,
    inspect,
    learn,
    link,
    preview,
    probe_site,
    repair,
    retention,
    search,
    serve,
    setup,
    size_cap,
    split,
    train,
    watch,
    zone,
)
from dico_edge.api import export as export_bundle
from dico_edge.base.errors import DicoError, UsageError
from dico_edge.runtime.model import Model
from dico_edge.searching.results import Hit, Person, SearchResult

__version__ = "0.1.0"
__all__ = [
    "DicoError",
    "Feed",
    "Hit",
    "IndexReport",
    "Model",
    "NothingRead",
    "Person",
    "SearchResult",
    "UsageError",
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
    "export_bundle",  # `dico_edge.export` is the package that does it.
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
