"""The report of `watch --check`: every setting as it was resolved, with no secret."""

from dataclasses import asdict
from typing import Any

from dico_edge.alerts.rules import AlertRule
from dico_edge.config.frigate import FrigateTarget
from dico_edge.config.settings import SiteSettings
from dico_edge.config.targets import StreamTarget, Targets
from dico_edge.footage.decode.addresses import redacted
from dico_edge.gallery.operator.alerts import host_of
from dico_edge.indexing.options import IndexOptions

_OF_A_CAMERA = ("fps", "detect_size", "rotate", "least_height", "timezone", "name_pattern", "masks")


def _camera(name: str | None, source: str | None, options: IndexOptions, **more: Any) -> dict[str, Any]:
    return {"camera": name, "source": source} | {key: getattr(options, key) for key in _OF_A_CAMERA} | more


def _stream(target: StreamTarget) -> dict[str, Any]:
    return _camera(
        target.name,
        redacted(target.address),
        target.options,
        clip=target.clip_seconds,
        tls_verify=target.trust.verify,
        sub_source=target.sub_address and redacted(target.sub_address),
        rtsp_transport=target.rtsp_transport or "auto",
    )


def _alert(rule: AlertRule, has_broker: bool) -> dict[str, Any]:
    sent = {"webhook": rule.webhook and host_of(rule.webhook), "headers": list(rule.headers)}
    return asdict(rule) | sent | {"mqtt": rule.mqtt and has_broker}


def summarise(settings: SiteSettings, targets: Targets, frigate: FrigateTarget | None) -> dict[str, Any]:
    cameras = [_stream(each) for each in targets.streams]
    for folder in targets.folders:
        options = targets.profiles.by_folder.get(folder.path, targets.usual).options
        cameras.append(_camera(folder.camera, str(folder.path), options))
    cameras += [
        _camera(each.name, f"frigate://{each.name_in_frigate}", each.options, clip=each.clip_seconds)
        for each in (frigate.cameras if frigate else ())
    ]
    listed, broker = {camera["camera"] for camera in cameras}, targets.alerts.broker
    cameras += [
        _camera(name, None, each.options) for name, each in targets.profiles.by_camera.items() if name not in listed
    ]
    server, keys = settings.server, settings.file.keys
    general = {name: getattr(settings, name) for name in ("gallery", "model", "backend", "precision")}
    general |= {"retention": keys.retention, "max_size": keys.max_size, "hardware_decode": keys.hardware_decode}
    return {name: value and str(value) for name, value in general.items()} | {
        "cameras": cameras,
        "zones": settings.zones,
        "alerts": [_alert(rule, bool(broker)) for rule in targets.alerts.rules],
        "mqtt": broker and {"url": broker.url, "topic": broker.topic, "discovery": broker.discovery},
        "frigate": frigate and {"url": frigate.server.url, "topic": frigate.topic},
        "serve": {"host": server.host, "port": server.port, "page": server.has_page} if server.is_wanted else None,
    }
