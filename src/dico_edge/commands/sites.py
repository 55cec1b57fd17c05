"""The flag that names a site's file, and the commands that report on a site."""

from typing import Annotated, Any

from typer import Context, Exit, Option

from dico_edge import api, console
from dico_edge.base.text import size_in_words, span
from dico_edge.commands.options import File, Galleries, Json, show
from dico_edge.live.health.status import Health

SiteFile = Annotated[File, Option(help="A site's file of settings, such as site.toml. Flags win over it.")]
_WATCH = {
    "none": "watch has never run on this gallery.",
    "stopped": "watch was stopped.",
    "running": "watch is running.",
}


def flags_given(context: Context, *own: str) -> dict[str, Any]:
    """The flags that were typed or set in the environment, less `own`, which the command itself acts on.

    Those that were left out are not passed on, so that the site's file can give them.
    """
    sources = {name: context.get_parameter_source(name) for name in context.params if name not in own}
    return {name: context.params[name] for name, source in sources.items() if source and source.name != "DEFAULT"}


def health(context: Context, gallery: Galleries = None, config: SiteFile = None, as_json: Json = False) -> None:
    """Show the state of watch, its cameras and the disk. Exits with 1 if watch has died or the disk is nearly full."""
    found = api.health(**flags_given(context, "as_json"))
    show(found, as_json, _print_health)
    raise Exit(found["status"] == "bad")


def _print_health(found: Health) -> None:
    free = f"The disk has {size_in_words(found['disk_free_bytes'])} free."
    console.say(" ".join(filter(None, [f"Health is {found['status']}.", _WATCH.get(found["watch"]), free])))
    console.say(*found["problems"])
    rows = [
        (
            *(camera["camera"], camera["kind"], camera["state"]),
            None if camera["last_frame_age"] is None else f"{span(camera['last_frame_age'])} ago",
            *(camera["dropped_frames"], camera["backlog"]),
        )
        for camera in found["cameras"]
    ]
    if rows:
        console.say("")
        console.table(("camera", "kind", "state", "last frame", "dropped", "backlog"), rows)


def _listed(values: dict[str, Any]) -> str:
    def in_words(value: Any) -> str:
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return "; ".join(f"{key} {in_words(value)}" for key, value in values.items() if value)


def print_site(site: dict[str, Any]) -> None:
    console.say(_listed({key: value for key, value in site.items() if isinstance(value, str)}), "")
    rows = [
        (
            *(camera["camera"], f"{camera['fps']:g}", camera["rotate"], camera["timezone"], len(camera["masks"])),
            ", ".join(zone["name"] for zone in site["zones"] if zone["camera"] == camera["camera"]) or None,
            *(camera["least_height"], camera.get("clip") or None, camera["source"]),
        )
        for camera in site["cameras"]
    ]
    console.table(("camera", "fps", "rotate", "timezone", "masks", "zones", "least_height", "clip", "source"), rows)
    console.say("", *(f"Alert: {_listed(alert)}" for alert in site["alerts"]))
    console.say(*(f"[{table}] {_listed(site[table])}" for table in ("frigate", "mqtt", "serve") if site[table]))
    console.say("The file is sound. Nothing was started.")
