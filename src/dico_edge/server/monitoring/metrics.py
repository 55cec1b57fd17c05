"""Prometheus metrics. No label holds a query or anything about a person."""

import math
from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from dico_edge.base.text import printable
from dico_edge.gallery.store import Gallery
from dico_edge.live.health.heartbeat import CameraHealth, CameraState, WatchState
from dico_edge.live.health.status import health_of
from dico_edge.searching.coverage import coverage
from dico_edge.searching.filters import Filter


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"dico_edge_{name}", meaning, value)


class _Galleries(Collector):
    def __init__(self, galleries: Sequence[Gallery]) -> None:
        self._galleries = galleries

    def collect(self) -> Iterator[Metric]:
        covered = coverage([gallery.coverage_reader() for gallery in self._galleries], Filter())
        count = sum(gallery.sightings.count() for gallery in self._galleries)
        yield _gauge("sightings", "Sightings that can be searched.", count)
        yield _gauge("footage_seconds", "Video that can be searched.", covered["seconds"])
        yield _gauge("gaps", "Stretches with no usable footage.", covered["gaps_count"])
        yield _gauge("unread_files", "Files skipped or waiting.", covered["skipped_count"])
        health = health_of([gallery.path for gallery in self._galleries])
        yield _gauge("healthy", "0 when watch has died or the disk is nearly full.", health["status"] != "bad")
        yield _gauge("disk_free_bytes", "Free space for the gallery.", health["disk_free_bytes"])
        yield _gauge("disk_nearly_full", "1 when little is free.", health["disk_nearly_full"])
        watch = GaugeMetricFamily("dico_edge_watch_state", "1 for the state that watch is in.", labels=["state"])
        for state in get_args(WatchState):
            watch.add_metric([state], state == health["watch"])
        yield watch
        yield from _of_cameras(health["cameras"])


def _of_cameras(cameras: Sequence[CameraHealth]) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"dico_edge_camera_{name}", meaning, labels=["camera", "kind", *labels])

    states = gauge("state", "1 for the state that the camera is in.", "state")
    ages = gauge("last_frame_age_seconds", "Since its last frame, or a folder's newest file.")
    backlogs = gauge("backlog", "Frames that wait to be scanned, or a folder's files.")
    unstored = gauge("unstored_sightings", "Sightings that wait in memory for the gallery.")
    lags = gauge("lag_seconds", "By which scanning of a stream is behind what has arrived.")
    rates = gauge("fps", "Frames a second of a stream that are searched for people.")
    dropped = CounterMetricFamily("dico_edge_camera_dropped_frames", "Frames not scanned.", labels=["camera", "kind"])
    for labels, camera in {(printable(each["camera"]), each["kind"]): each for each in cameras}.items():
        for state in get_args(CameraState):
            states.add_metric([*labels, state], state == camera["state"])
        ages.add_metric(labels, math.inf if camera["last_frame_age"] is None else camera["last_frame_age"])
        backlogs.add_metric(labels, camera["backlog"])
        unstored.add_metric(labels, camera["unstored"])
        dropped.add_metric(labels, camera["dropped_frames"])
        if "fps" in camera:
            lags.add_metric(labels, camera["lag"])
            rates.add_metric(labels, camera["fps"])
    return [states, ages, backlogs, unstored, dropped, lags, rates]


class PrometheusMetrics:
    def __init__(self, galleries: Sequence[Gallery]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("dico_edge_requests", "Requests answered.", ["route", "status"], registry=registry)
        self._seconds = Histogram("dico_edge_request_seconds", "Time to answer.", ["route"], registry=registry)
        registry.register(_Galleries(galleries))

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
