"""The report of `watch --probe`: what each camera sends, or why it sends nothing."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dico_edge.config.site_file import in_keys
from dico_edge.config.targets import EMPTY_FOLDER, FolderTarget, StreamTarget, Targets
from dico_edge.footage.decode.addresses import Address, redacted
from dico_edge.footage.decode.camera_faults import CameraFault, LoginRefused
from dico_edge.footage.decode.main_stream import OTHER_VIEW, look_alike
from dico_edge.footage.decode.probing import ProbeResult, probe

CAMERAS_AT_ONCE = 8
_FACTS = ("width", "height", "codec", "fps", "transport")


def probe_all(targets: Targets) -> dict[str, Any]:
    with ThreadPoolExecutor(CAMERAS_AT_ONCE, thread_name_prefix="probe") as threads:
        rows = [row for rows in threads.map(_of_camera, targets.streams) for row in rows]
    rows += map(_of_folder, targets.folders)
    return {"ok": not any(row["fault"] for row in rows), "cameras": rows}


def _row(camera: str | None, kind: str, source: str, found: ProbeResult | None, fault: str | None) -> dict[str, Any]:
    facts = {name: found and getattr(found, name) for name in _FACTS}
    return {"camera": camera, "kind": kind, "source": source, **facts, "fault": fault}


def _tried(address: Address, target: StreamTarget) -> ProbeResult | CameraFault:
    try:
        return probe(address, target.trust, target.rtsp_transport)
    except CameraFault as fault:
        return fault


def _of_camera(target: StreamTarget) -> list[dict[str, Any]]:
    def row(kind: str, address: Address, outcome: ProbeResult | CameraFault) -> dict[str, Any]:
        if isinstance(outcome, ProbeResult):
            return _row(target.name, kind, redacted(address), outcome, None)
        return _row(target.name, kind, redacted(address), None, in_keys(str(outcome)).removesuffix("."))

    main = _tried(target.address, target)
    rows = [row("stream", target.address, main)]
    if target.sub_address:
        untried = CameraFault("not tried, since another refused login might lock the account")
        sub = untried if isinstance(main, LoginRefused) else _tried(target.sub_address, target)
        rows.append(row("sub-stream", target.sub_address, sub))
        if isinstance(main, ProbeResult) and isinstance(sub, ProbeResult):
            if sub.height > main.height:
                rows[1]["fault"] = "it is larger than the main stream. Exchange url and sub_url"
            elif not look_alike(main.picture, sub.picture):
                rows[0]["fault"] = OTHER_VIEW
    return rows


def _of_folder(target: FolderTarget) -> dict[str, Any]:
    try:
        fault = None if target.path.is_file() or any(target.path.iterdir()) else EMPTY_FOLDER
    except OSError as error:
        fault = f"its folder cannot be read: {error.strerror}"
    return _row(target.camera, "folder", str(target.path), None, fault)
