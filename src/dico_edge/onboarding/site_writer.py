"""Writing a site's first file, with comments, and its secrets in files of their own beside it."""

import os
import re
import shlex
import shutil
import textwrap
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import tomlkit
from tomlkit.items import Array, Table

from dico_edge.base.errors import UsageError
from dico_edge.base.text import one_line
from dico_edge.imaging.boxes import Outline
from dico_edge.onboarding.plan import (
    CameraAddress,
    Login,
    PlannedCamera,
    PlannedFrigate,
    SitePlan,
    filled,
    is_variable,
)
from dico_edge.onboarding.trials import plain_name
from dico_edge.team.refused_words import RACE, RELIGION

# Some cameras take their login in the path or the query, as in ?user=admin&password=...
_SECRET_IN_URL = re.compile(r"(?:pass|pwd|psw|pw|token|key|auth|secret|sig)\w*=(?!\$\{\w+\}(?:&|$))", re.IGNORECASE)
_COMMENT_COLUMNS, _WORDS_IN_A_ROW = 116, 7
_MASKS = "Frigate's object masks. Here they are blanked, so make sure that nobody you want to find stands before one."
_OPTIONAL_MASKS = "Frigate's motion masks, which hide nobody from Frigate. To blank one, remove its #."
_EXAMPLES = """
# To serve the search page from `watch`, at http://127.0.0.1:8000:
# [serve]
# port = 8000

# To be told when somebody is seen:
# [[alerts]]
# text = "a man in a red jacket"
# webhook = "${ALERT_WEBHOOK}"
"""


def secrets_folder(out: Path) -> Path:
    return out.with_name(f"{plain_name(out.stem)}-secrets")


def check_free(out: Path) -> None:
    """Refuse at once, before any camera is tried or any password is asked for."""
    for path in (out, secrets_folder(out)):
        if os.path.lexists(path):
            raise UsageError(f"{path} is there already, and setup overwrites nothing", "Name another file with --out.")
    if not out.parent.is_dir():
        raise UsageError(f"There is no folder at {out.parent}.")


class _SecretFiles:
    """Collects secrets, and gives the placeholder that stands for each in the site's file."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.by_name = folder, dict[str, str]()

    def placeholder(self, owner: str, kind: str, secret: str) -> str:
        if not secret or set(secret) & set("\r\n\0"):
            raise UsageError(f"The {kind} of {owner} is empty, or is more than one line.")
        stem = f"{plain_name(owner)}-{kind}"
        names = (stem, *(f"{stem}-{number}" for number in range(2, len(self.by_name) + 3)))
        name = next(each for each in names if self.by_name.setdefault(each, secret) == secret)
        return f"${{file:{self.folder.name}/{name}}}"

    def password(self, owner: str, template: str) -> str:
        return (
            template if is_variable(template) or not template else self.placeholder(owner, "password", filled(template))
        )

    def address(self, owner: str, address: CameraAddress) -> str:
        """An address as the site's file gives it. One that holds a secret outside its login is a secret as a whole."""
        login, tail = address.login, address.url.removeprefix(address.shown())
        password = login.password if login and not is_variable(login.password) else ""
        repeats_password = password and (password in tail or quote(password, safe="") in tail)
        if repeats_password or "@" in address.url or _SECRET_IN_URL.search(tail):
            return self.placeholder(owner, "address", address.whole())
        if login is None:
            return address.url
        user = login.user if is_variable(login.user) else quote(filled(login.user), safe="")
        return address.url.replace("://", f"://{user}:{self.password(owner, login.password)}@", 1)


def write_site(plan: SitePlan, out: Path, gallery: str) -> Path | None:
    """Write the file, or nothing if that fails. Returns the folder of secrets, if there are any."""
    secrets = _SecretFiles(secrets_folder(out))
    parts = [_top(plan, out, gallery), *(_frigate_tables(plan.frigate, plan, secrets) if plan.frigate else ())]
    parts += [_camera_table(camera, secrets) for camera in plan.cameras]
    text = "\n".join(part.strip("\n") + "\n" for part in parts) + _EXAMPLES
    check_free(out)
    with ExitStack() as undo:
        if secrets.by_name:
            secrets.folder.mkdir(mode=0o700)
            undo.callback(shutil.rmtree, secrets.folder)
        for name, secret in secrets.by_name.items():
            (secrets.folder / name).touch(mode=0o600)
            (secrets.folder / name).write_text(secret + "\n", encoding="utf-8")
        with out.open("x", encoding="utf-8") as file:
            undo.callback(out.unlink)
            file.write(text)
        undo.pop_all()
    return secrets.folder if secrets.by_name else None


def _comments(*sentences: str) -> str:
    """Texts from cameras pass through here, so none may end the comment's line."""
    return "".join(f"# {line}\n" for each in sentences for line in textwrap.wrap(one_line(each), _COMMENT_COLUMNS))


def _trust_keys(plan: SitePlan) -> dict[str, object]:
    if plan.trust.ca_file:
        return {"tls_ca": str(plan.trust.ca_file.absolute())}
    return {} if plan.trust.verify else {"tls_verify": False}


def _in_rows(words: Sequence[str]) -> Array:
    rows = tomlkit.array()
    for start in range(0, len(words), _WORDS_IN_A_ROW):
        rows.add_line(*words[start : start + _WORDS_IN_A_ROW])
    rows.add_line(indent="")
    return rows


def _top(plan: SitePlan, out: Path, gallery: str) -> str:
    start = f"dico-edge watch --config {shlex.quote(out.name)} --serve"
    document = tomlkit.document()
    document.add("gallery", tomlkit.item(gallery).comment("Where sightings are stored, beside this file."))
    document.update(_trust_keys(plan))
    return (
        _comments("A site for dico-edge, written by `dico-edge setup`. docs/site.md explains every key.")
        + _comments(f"To start it: {start}")
        + f"\n{document.as_string()}"
        + _comments('retention = "30d" # Erase sightings after this long. Without it they are kept.')
        + _comments("require_reason = true # Each search must give a reason or a case, for the audit log.")
        + "\n"
        + _comments(
            "Nobody may be searched for by race or religion. A colour counts only where it is said of the person."
        )
        + tomlkit.dumps({"refused_words": _in_rows([*RACE, *RELIGION])})
    )


def _login_keys(owner: str, login: Login | None, secrets: _SecretFiles) -> dict[str, str]:
    keys = {"username": login.user, "password": secrets.password(owner, login.password)} if login else {}
    return {key: value for key, value in keys.items() if value}


def _frigate_tables(frigate: PlannedFrigate, plan: SitePlan, secrets: _SecretFiles) -> list[str]:
    keys = {"url": frigate.url, **_login_keys("frigate", frigate.login, secrets), "topic": frigate.topic}
    tables = [
        _comments("People come from this Frigate's events, so no stream is decoded here.")
        + tomlkit.dumps({"frigate": keys | _trust_keys(plan)})
    ]
    if broker := frigate.broker:
        tables.append(
            _comments("Frigate's broker, as Frigate's file names it. Alerts are published there too.")
            + tomlkit.dumps({"mqtt": {"url": broker.url, **_login_keys("mqtt", broker.login, secrets)}})
        )
    return tables


def _masks(masks: Sequence[Outline], optional: Sequence[Outline]) -> Array:
    lines = tomlkit.array()
    if masks:
        lines.add_line(comment=_MASKS)
    for outline in masks:
        lines.add_line([list(corner) for corner in outline])
    if optional:
        lines.add_line(comment=_OPTIONAL_MASKS)
    for outline in optional:
        lines.add_line(comment=f"{[list(corner) for corner in outline]},")
    lines.add_line(indent="")
    return lines


def _camera_keys(camera: PlannedCamera, secrets: _SecretFiles) -> Table:
    table = tomlkit.table()
    if camera.name_in_frigate:
        table.add("frigate", camera.name_in_frigate)
    for key, stream, use in (("url", camera.main, "Main stream"), ("sub_url", camera.sub, "Sub-stream")):
        if stream:
            if stream.width:
                table.add(tomlkit.comment(one_line(f"{use}: {stream.in_words()}.")))
            table.add(key, secrets.address(camera.name, stream.address))
    if camera.masks or camera.optional_masks:
        table.add("masks", _masks(camera.masks, camera.optional_masks))
    if camera.zones:
        table.add(tomlkit.comment("The box around each of Frigate's zones: left, top, right and bottom."))
    for name, box in camera.zones.items():
        table.add(tomlkit.key(["zones", name]), list(box))
    return table


def _camera_table(camera: PlannedCamera, secrets: _SecretFiles) -> str:
    try:
        keys = _camera_keys(camera, secrets)
    except UsageError:
        if not camera.fault:
            raise
        keys = _camera_keys(replace(camera, main=None, sub=None), secrets)  # Its secret is in an unset variable.
    cameras = tomlkit.table(is_super_table=True).add(camera.name, keys)
    text = tomlkit.document().add("cameras", cameras).as_string()
    if not camera.fault:
        return _comments(*camera.notes) + text
    why = _comments(f"{camera.name} is left out: {camera.fault.removesuffix('.')}.", *camera.notes)
    return why + (textwrap.indent(text, "# ") if len(keys) else "")
