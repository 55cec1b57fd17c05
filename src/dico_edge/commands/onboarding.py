"""The command that writes a site's first file, and the questions that it asks."""

import getpass
import logging
import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dico_edge import api, console
from dico_edge.api.onboarding import CAMERA_USER, SITE_FILE, SetupReport
from dico_edge.base.text import counted
from dico_edge.commands.options import File, Json, Text, show

if TYPE_CHECKING:
    from dico_edge.onboarding.discovery import DiscoveredCamera

log = logging.getLogger(__name__)
PASSWORD_VARIABLE = "DICO_EDGE_CAMERA_PASSWORD"


def setup(
    addresses: Annotated[
        list[str] | None,
        Argument(metavar="[ADDRESS]...", help="An ONVIF camera's HOST[:PORT], or a stream. gate=ADDRESS names it."),
    ] = None,
    discover: Annotated[bool, Option("--discover", help="Look for ONVIF cameras, and ask about each.")] = False,
    frigate: Annotated[
        File, Option(metavar="CONFIG", help="Take cameras, masks and zones from Frigate's file.")
    ] = None,
    frigate_host: Annotated[Text, Option(help="The machine that runs Frigate, where it is not this one.")] = None,
    frigate_api: Annotated[Text, Option(help="Take Frigate's events, from an address like http://host:5000.")] = None,
    out: Annotated[Path, Option(help="The file to write. It must not exist.")] = Path(SITE_FILE),
    user: Annotated[
        str, Option(help=f"The cameras' user. The password is asked for, or read from {PASSWORD_VARIABLE}.")
    ] = CAMERA_USER,
    tls_ca: Annotated[File, Option(help="A PEM file of the certificates or authorities of TLS cameras.")] = None,
    tls_no_verify: Annotated[bool, Option("--tls-no-verify", help="Accept any camera's certificate.")] = False,
    as_json: Json = False,
) -> None:
    """Try your cameras, and write a site's file for them, with no password in it."""
    if any(re.search(r":(?!//|\$\{)[^@/]+@", each) for each in (*(addresses or ()), frigate_api or "")):
        log.warning("Other users can see a password on a command line. Leave it out, and you are asked for it.")
    report = api.setup(
        addresses or (),
        discover=discover,
        frigate=frigate,
        frigate_host=frigate_host,
        frigate_api=frigate_api,
        out=out,
        user=user,
        password=os.environ.get(PASSWORD_VARIABLE) or _PasswordPrompt(),
        confirm=_confirm,
        tls_ca=tls_ca,
        tls_verify=not tls_no_verify,
    )
    show(report, as_json, _print_report)


def _ask(question: str) -> str:
    """The next line of input, without its line break. It is empty if there is none."""
    console.reporter.clear()
    print(question, end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.rstrip("\r\n")


def _confirm(camera: "DiscoveredCamera") -> bool:
    claims = ", ".join(map(repr, filter(None, (camera.name, camera.model))))
    question = f"{camera.address}{f' calls itself {claims}' if claims else ' answered'}."
    return _ask(f"{question} Is it your camera, which may be sent your password? [y/N] ").strip().lower() in (
        "y",
        "yes",
    )


class _PasswordPrompt:
    """Asks for each camera's password, and offers the last one again."""

    def __init__(self) -> None:
        self._last: str | None = None

    def __call__(self, place: str) -> str | None:
        question = f"Password for {place} (or Enter {'for the last one' if self._last else 'to leave it out'}): "
        console.reporter.clear()
        self._last = (getpass.getpass(question) if sys.stdin.isatty() else _ask(question)) or self._last
        return self._last


def _print_report(report: SetupReport) -> None:
    working = [camera for camera in report["cameras"] if not camera["fault"]]
    rows = [
        (each["camera"], each["main"], each["sub"], each["masks"], ", ".join(each["zones"]) or None) for each in working
    ]
    console.table(("camera", "main stream", "sub-stream", "masks", "zones"), rows)
    for camera in report["cameras"]:
        if camera["fault"]:
            console.say(f"{camera['camera']} is left out: {camera['fault'].removesuffix('.')}.")
        console.say(*(f"{camera['camera']}: {note}" for note in camera["notes"]))
    console.say("", f"Wrote {report['file']}, with {counted(len(working), 'camera')}.")
    if report["secrets"]:
        console.say(f"Its passwords are in {report['secrets']}, which only you can read.")
    console.say(f"To start it: dico-edge watch --config {shlex.quote(report['file'])} --serve")
