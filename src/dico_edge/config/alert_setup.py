"""The `[[alerts]]` and `[mqtt]` tables of a site's file, checked against its cameras and zones."""

from collections.abc import Collection, Mapping

from dico_edge.alerts.rules import LONGEST_NAME, AlertRule, AlertSetup, Broker
from dico_edge.config.schema import AlertKeys
from dico_edge.config.settings import SiteSettings
from dico_edge.config.site_file import SiteFile
from dico_edge.gallery.store import Gallery, is_gallery


def alert_setup(settings: SiteSettings, cameras: Collection[str] | None) -> AlertSetup:
    """`cameras` names all that are watched. It is None where files' names may bring any other."""
    file, zones = settings.file, _cameras_by_zone(settings)
    broker = _broker(file)
    rules: list[AlertRule] = []
    for number, keys in enumerate(file.keys.alerts):
        _check_places(file, number, keys, zones, cameras)
        with file.blaming("alerts", number):
            rule = _rule(file, number, keys)
            AlertSetup((*(other for other in rules if other.name == rule.name), rule), broker)  # It checks itself.
        rules.append(rule)
    with file.blaming("serve", "link"):
        return AlertSetup(tuple(rules), broker, settings.server.link)


def _cameras_by_zone(settings: SiteSettings) -> dict[str, str]:
    """An alert may name a zone of the file, or one that an operator has drawn on the page."""
    zones = settings.zones
    if settings.path and is_gallery(settings.sole_gallery):
        with Gallery(settings.sole_gallery) as gallery:
            zones = gallery.places.zones() + zones
    return {zone["name"]: zone["camera"] for zone in zones}


def _check_places(
    file: SiteFile, number: int, keys: AlertKeys, zones: Mapping[str, str], cameras: Collection[str] | None
) -> None:
    """A misspelt camera or zone would make an alert that never fires."""
    for camera in keys.cameras:
        if cameras is not None and camera not in cameras:
            cause = f"There is no camera {camera!r}. There are: {', '.join(cameras)}."
            raise file.fault(("alerts", number, "cameras"), cause)
    if keys.zone and "," not in keys.zone:
        if keys.zone not in zones:
            cause = f"There is no zone {keys.zone!r}. There are: {', '.join(zones) or 'none'}."
            raise file.fault(("alerts", number, "zone"), cause)
        if keys.cameras and zones[keys.zone] not in keys.cameras:
            cause = f"That zone is on {zones[keys.zone]}, which is not one of the alert's cameras."
            raise file.fault(("alerts", number, "zone"), cause)


def _rule(file: SiteFile, number: int, keys: AlertKeys) -> AlertRule:
    here = ("alerts", number)
    return AlertRule(
        **keys.model_dump(exclude={"name", "webhook", "headers"}),
        name=keys.name or (keys.text or f"like {' '.join(keys.like)}")[:LONGEST_NAME],
        webhook=keys.webhook and file.filled(keys.webhook, *here, "webhook", is_address=True),
        headers={name: file.filled(value, *here, "headers", name) for name, value in keys.headers.items()},
    )


def _broker(file: SiteFile) -> Broker | None:
    if (keys := file.keys.mqtt) is None:
        return None
    with file.blaming("mqtt"):
        return Broker(
            url=file.filled(keys.url, "mqtt", "url"),
            username=keys.username and file.filled(keys.username, "mqtt", "username"),
            password=keys.password and file.filled(keys.password, "mqtt", "password"),
            topic=keys.topic,
            discovery=keys.discovery_prefix if keys.discovery else None,
            tls_ca=keys.tls_ca and file.place(keys.tls_ca),
        )
