"""Prometheus metrics. No label holds a query or a name."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from dico_edge.searching.searcher import Searcher


class Metrics:
    def __init__(self, searcher: Searcher) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("dico_edge_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram("dico_edge_request_seconds", "Time to answer.", ["route"], registry=registry)
        gauges = {
            "sightings": ("Sightings that can be searched.", searcher.count),
            "footage_seconds": ("Video that can be searched.", lambda: searcher.coverage()["seconds"]),
            "gaps": ("Stretches with no usable footage.", lambda: searcher.coverage()["gaps_count"]),
            "unread_files": ("Files skipped or waiting.", lambda: searcher.coverage()["skipped_count"]),
        }
        for name, (meaning, read) in gauges.items():
            Gauge(f"dico_edge_{name}", meaning, registry=registry).set_function(read)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
