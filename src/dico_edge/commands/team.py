"""The commands for a team: its users, the site's rules for searches, and the audit log."""

import getpass
import logging
import sys
from collections.abc import Callable
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from dico_edge import api, console
from dico_edge.api.team import PolicyFacts
from dico_edge.base.errors import UsageError
from dico_edge.commands.options import GALLERY, File, Gallery, Json, Text, show
from dico_edge.gallery.operator.audit import AuditCheck
from dico_edge.team.users import LONGEST_PASSWORD, UserFacts

log = logging.getLogger(__name__)
user = Typer(help="Add, list, change and remove the users of a gallery's server.", no_args_is_help=True)
Name = Annotated[str, Argument(help="The user's name.")]
Cameras = Annotated[list[str] | None, Option(help="Only this camera, SITE/CAMERA or 'SITE/*'; may be repeated.")]
FromStdin = Annotated[bool, Option("--password-stdin", help="Read the password from standard input.")]
Words = list[str] | None


def _password_reader(from_stdin: bool) -> Callable[[], str]:
    def read() -> str:
        if from_stdin:
            return sys.stdin.readline(LONGEST_PASSWORD + 4).removeprefix("\ufeff").rstrip("\r\n")
        if not sys.stdin.isatty():
            raise UsageError("There is no terminal to ask for a password on", "Give --password-stdin.")
        if (password := getpass.getpass("Password: ")) != getpass.getpass("The same again: "):
            raise UsageError("The two passwords differ, so nothing was changed.")
        return password

    return read


def _print_users(found: list[UserFacts]) -> None:
    rows = (
        (
            *(each["name"], each["role"], ", ".join(each["cameras"] or ["all"])),
            " and ".join(["password"] * each["has_password"] + ["token"] * each["has_token"]) or "a proxy",
        )
        for each in found
    )
    console.table(("user", "role", "cameras", "signs in with"), rows)


@user.command("add")
def add(
    name: Name,
    role: Annotated[str, Option(help="viewer, operator or admin.")],
    camera: Cameras = None,
    password_stdin: FromStdin = False,
    no_password: Annotated[bool, Option("--no-password", help="For a program, or single sign-on.")] = False,
    gallery: Gallery = GALLERY,
) -> None:
    """Add a user. From the first one on, the server asks everybody to sign in."""
    if no_password and password_stdin:
        raise UsageError("Give --password-stdin or --no-password, and not both.")
    if not (no_password or password_stdin or sys.stdin.isatty()):
        log.warning("There is no terminal to ask for a password on, so the user has none. See --password-stdin.")
        no_password = True
    password = None if no_password else _password_reader(password_stdin)
    _print_users([api.add_user(name, role, gallery, camera=camera or (), password=password)])


@user.command("list")
def list_users(gallery: Gallery = GALLERY, as_json: Json = False) -> None:
    """List the users."""
    found = api.users(gallery)
    show({"users": found}, as_json, lambda _: _print_users(found))


@user.command("change")
def change(
    name: Name,
    role: Annotated[Text, Option(help="viewer, operator or admin.")] = None,
    camera: Cameras = None,
    all_cameras: Annotated[bool, Option("--all-cameras", help="Lift the limit.")] = False,
    gallery: Gallery = GALLERY,
) -> None:
    """Change a user's role or cameras."""
    if (camera and all_cameras) or not (role or camera or all_cameras):
        raise UsageError("Give --role, or one of --camera and --all-cameras.")
    _print_users([api.change_user(name, gallery, role=role, camera=[] if all_cameras else camera or None)])


@user.command("remove")
def remove(name: Name, gallery: Gallery = GALLERY) -> None:
    """Remove a user, and end their sessions and token."""
    api.remove_user(name, gallery)
    console.say(f"Removed {name}.")


@user.command("password")
def password(name: Name, password_stdin: FromStdin = False, gallery: Gallery = GALLERY) -> None:
    """Give a user a new password, and end their sessions."""
    api.set_password(name, _password_reader(password_stdin), gallery)
    console.say(f"{name} has a new password, and is signed out everywhere.")


@user.command("token")
def token(name: Name, gallery: Gallery = GALLERY) -> None:
    """Print a new token for a program that acts as a user. Their last one stops working."""
    console.say(api.new_token(name, gallery))


def _print_policy(rules: PolicyFacts) -> None:
    reason = "Each search needs a reason or a case." if rules["require_reason"] else "A search needs no reason."
    console.say(reason, f"Refused words: {', '.join(rules['refused_words']) or 'none'}.")


def policy(
    gallery: Gallery = GALLERY,
    require_reason: Annotated[bool | None, Option(help="Whether each search needs a reason or a case.")] = None,
    refuse: Annotated[Words, Option(help="A word that may not be searched for; may be repeated.")] = None,
    allow: Annotated[Words, Option(help="The same, to take off that list.")] = None,
    as_json: Json = False,
) -> None:
    """Show or set the site's rules for searches."""
    show(
        api.policy(gallery, require_reason=require_reason, refuse=refuse or (), allow=allow or ()),
        as_json,
        _print_policy,
    )


def _print_check(found: AuditCheck) -> None:
    verdict = "is whole" if found["intact"] else "has been altered"
    console.say(*found["faults"], f"The log {verdict}. Entries: {found['entries']:,}. Last hash: {found['last_hash']}")


def audit(
    gallery: Gallery = GALLERY,
    last: Annotated[int | None, Option(min=1, help="Only this many, the latest.")] = None,
    user: Annotated[Text, Option(help="Only this user's.")] = None,
    since: Annotated[Text, Option(help="Such as '2026-12-25 14:00' or '3d ago'.")] = None,
    until: Annotated[Text, Option(help="Like --since, with all of its day or minute.")] = None,
    action: Annotated[Text, Option(help="Only of this kind, such as search.")] = None,
    csv: Annotated[File, Option(help="Write them for a spreadsheet.")] = None,
    verify: Annotated[bool, Option("--verify", help="Check that no entry was changed or removed.")] = False,
    known_hash: Annotated[Text, Option(help="With --verify, the last hash that an earlier check printed.")] = None,
    as_json: Json = False,
) -> None:
    """Print or check the log of searches, exports and erasures."""
    if verify or known_hash:
        if last or user or since or until or action or csv:
            raise UsageError("--verify checks the whole log, so it takes no filter and no --csv.")
        show(found := api.verify_audit(gallery, known_hash=known_hash), as_json, _print_check)
        raise Exit(not found["intact"])
    entries = api.audit(gallery, last=last, user=user, since=since, until=until, action=action, csv=csv)
    show({"entries": entries}, as_json, lambda _: console.say(f"Wrote {csv}.") if csv else console.audit_log(entries))
