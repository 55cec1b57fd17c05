"""The command that saves, pauses and removes alerts."""

from typing import Annotated

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.api.alerts import SavedAlert
from dico_edge.base.errors import UsageError
from dico_edge.base.text import span
from dico_edge.commands.options import GALLERY, Gallery, Json, Reason, Text, show
from dico_edge.scoring.strength import STRONG

Several = list[str] | None


def alert(
    text: Annotated[Text, Argument(help="A description to save.")] = None,
    webhook: Annotated[Text, Option(help="Where `watch` posts its matches.")] = None,
    mqtt: Annotated[bool, Option("--mqtt", help="Publish its matches to the broker that `watch` is given.")] = False,
    inbox: Annotated[bool, Option("--inbox", help="Show its matches in the page's inbox.")] = False,
    like: Annotated[Several, Option(help="A sighting's id, to alert on that person; may be repeated.")] = None,
    unlike: Annotated[Several, Option(help="The id of somebody who is ruled out; may be repeated.")] = None,
    name: Annotated[Text, Option(help="Its name in messages and topics. The same name replaces it.")] = None,
    camera: Annotated[Several, Option(help="Only on this camera; may be repeated.")] = None,
    zone: Annotated[Text, Option(help="Only within an area: a zone's name, or LEFT,TOP,RIGHT,BOTTOM.")] = None,
    direction: Annotated[Text, Option(help="Only those who go left, right, up or down the frame.")] = None,
    between: Annotated[Text, Option(help="Only in these hours of the day, such as 22:00-06:00.")] = None,
    least_strength: Annotated[float, Option(help="From 0 to 1.")] = STRONG,
    cooldown: Annotated[str, Option(help="For how long one person does not set it off again, such as 10min.")] = "0",
    thorough: Annotated[bool, Option("--thorough", help="Check each match with a larger model first.")] = False,
    header_env: Annotated[
        Several, Option(help="HEADER=VARIABLE: send a header whose value is in the environment of `watch`.")
    ] = None,
    lasts: Annotated[Text, Option(help="How long until it expires, such as 4h. With --resume it renews one.")] = None,
    pause: Annotated[int | None, Option(help="An alert's number. It matches nobody until it is resumed.")] = None,
    resume: Annotated[int | None, Option(help="An alert's number.")] = None,
    remove: Annotated[int | None, Option(help="An alert's number.")] = None,
    reason: Reason = None,
    gallery: Gallery = GALLERY,
    json: Json = False,
) -> None:
    """Save, list, pause or remove the alerts that `watch` serves."""
    pairs = [each.partition("=") for each in header_env or ()]
    if not all(equals for _, equals, _ in pairs):
        raise UsageError("Write --header-env like X-Secret=HOOK_SECRET: a header, and the variable that holds it.")
    saved = api.alert(
        text,
        webhook,
        gallery=gallery,
        remove=remove,
        name=name,
        like=like or (),
        camera=camera or (),
        zone=zone,
        between=between,
        least_strength=least_strength,
        cooldown=cooldown,
        header_env={header: variable for header, _, variable in pairs},
        mqtt=mqtt,
        inbox=inbox,
        unlike=unlike or (),
        direction=direction,
        lasts=lasts,
        pause=pause,
        resume=resume,
        reason=reason,
        thorough=thorough,
    )
    show(saved, json, _table)


def _row(saved: SavedAlert) -> list[object]:
    examples = {"like": saved["like"] + ["a photo"] * saved["photo"], "unlike": saved["unlike"]}
    whom = [saved["text"], *(names and f"{word} {' and '.join(names)}" for word, names in examples.items())]
    where = [saved["host"], saved["mqtt"] and "MQTT", saved["inbox"] and "inbox"]
    options = [
        saved["state"] != "on" and saved["state"],
        saved["expires"] and f"until {saved['expires']}",
        saved["name"] != f"alert-{saved['id']}" and f"named {saved['name']}",
        saved["cameras"] and f"on {' or '.join(saved['cameras'])}",
        saved["zone"] and f"in {saved['zone']}",
        saved["direction"] and f"going {saved['direction']}",
        saved["between"],
        saved["least_strength"] != STRONG and f"strength {saved['least_strength']:g} or more",
        saved["thorough"] and "thorough",
        saved["cooldown"] and f"cooldown {span(saved['cooldown'])}",
        *(f"{header} from ${variable}" for header, variable in saved["header_env"].items()),
    ]
    return [saved["id"], *(", ".join(str(part) for part in parts if part) for parts in (whom, where, options))]


def _table(saved: list[SavedAlert]) -> None:
    console.table(("alert", "description", "to", "options"), map(_row, saved))
