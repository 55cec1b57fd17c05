"""Everything that a program may rely on, a line each, found through the public interfaces alone.

python -m tests.support.surface > tests/fixtures/surface-COMMIT.txt writes a release's list, once. A line's first
word says what it is. `json` keys were seen in a real answer. `returns` and `answers` keys are declared by a function's
annotations or by the server's OpenAPI document, which also have those that only rare answers hold.
"""

import contextlib
import csv
import dataclasses
import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import typing
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import certifi
import httpx
import typer.main
from typing_extensions import get_type_hints, is_typeddict

import dico_edge
from dico_edge import api
from dico_edge.cli import app, main
from tests.support import drawn
from tests.support.mqtt import mosquitto
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.waiting import until

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BUNDLE, CHECKPOINT = FORMAT_1 / "bundle", FORMAT_1 / "checkpoint"
CPU = ("--backend", "cpu", "--precision", "fp32")
TEXT = drawn.describe(drawn.RED_BLUE)
_KEYED_BY_DATA = ("hashes", "alpha", "header_env")


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        line = f"python {name}({parameter.name}"
        yield f"{line})"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{line}) is at {place}"
        if parameter.default is not parameter.empty:
            yield f"{line}) defaults to {parameter.default!r}"


def _declared(name, annotation):
    """The keys or attributes of a typed dictionary or a dataclass, at every depth."""
    if is_typeddict(annotation) or dataclasses.is_dataclass(annotation):
        for key, inner in get_type_hints(annotation).items():
            yield f"{name}.{key}"
            yield from _declared(f"{name}.{key}", inner)
    for inner in typing.get_args(annotation):
        yield from _declared(name + "[]" * (typing.get_origin(annotation) in (list, dict)), inner)


def python():
    yield from (f"python api.{name}" for name in api.__all__ if hasattr(api, name))
    for name in dico_edge.__all__:
        value = getattr(dico_edge, name)
        yield f"python {name}"
        if not inspect.isclass(value):
            yield from _parameters(name, value)
            yield from _declared(f"returns {name}()", inspect.signature(value).return_annotation)
            continue
        yield from (f"python {name} is a {base.__name__}" for base in value.__mro__[1:-1])
        yield from _parameters(name, value)
        for member, part in vars(value).items():
            if not member.startswith("_") or member in ("__enter__", "__exit__"):
                yield f"python {name}.{member}"
                if inspect.isfunction(part) and not member.startswith("_"):
                    yield from _parameters(f"{name}.{member}", part)
    yield from (f"python DicoError().{name}" for name in vars(dico_edge.DicoError()))
    with dico_edge.Model(BUNDLE, "cpu", "fp32") as model:
        yield from (f"python Model().{name}" for name in vars(model) if not name.startswith("_"))
        yield from (f"python Model().encode_texts().{name}" for name in vars(model.encode_texts([TEXT])))


def flags():
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        yield f"command {name}".strip()
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for parameter in command.params:
            names = [f"argument {arguments.index(parameter)}"] if parameter in arguments else parameter.opts
            for flag in (f"flag {name} {each}" for each in [*names, *parameter.secondary_opts]):
                yield flag
                if not parameter.required and parameter.default is not None:
                    yield f"{flag} defaults to {parameter.default}"
                if parameter.envvar:
                    yield f"{flag} reads {parameter.envvar}"
                if parameter.multiple or parameter.nargs == -1:
                    yield f"{flag} repeats"


def keys(name, value):
    if isinstance(value, dict) and not name.endswith(_KEYED_BY_DATA):
        for key, inner in value.items():
            yield f"json {name}.{key}"
            yield from keys(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for inner in value:
            yield from keys(f"{name}[]", inner)


def _printed(*arguments):
    out = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.suppress(SystemExit):
        main([*map(str, arguments), "--json"])
    return json.loads(out.getvalue())


def _site():
    """The fixture gallery, with a gap, an unread file and a warning, so that no list is empty."""
    shutil.copytree(FORMAT_1 / "gallery", "gallery")
    drawn.write_video(Path("site", "gate_20260310T230000+0100.mp4"), 5, drawn.THREE_WALKS)
    drawn.write_video(Path("site", "raw.h264"), 5, drawn.THREE_WALKS)
    Path("site", "empty.mp4").touch()
    return _printed("index", "site", "--model", BUNDLE, *CPU)


def answers():
    yield from keys("index", _site())
    yield from keys("search", _printed("search", TEXT, "--explain", *CPU))
    yield from keys("info gallery", _printed("info"))
    yield from keys("info bundle", _printed("info", BUNDLE))
    yield from keys("audit", _printed("audit"))
    yield from keys("doctor", _printed("doctor", BUNDLE))
    yield from keys("bench", _printed("bench", BUNDLE, *CPU))
    yield from keys("eval", _printed("eval", BUNDLE, drawn.write_dataset(Path("data"), 2), "--baseline", BUNDLE, *CPU))
    yield from keys("dataset", dico_edge.dataset("gallery", "captioned"))
    yield from _over_http()
    yield from _watching()
    yield from _with_part_slots()
    yield from _site_file()


def _with_part_slots():
    """A gallery from a `Feed`, with the kind of bundle that the starter is, and the commands that look after it."""
    bundle, here = FORMAT_2 / "bundle", ("--gallery", "fed")
    with dico_edge.Feed("fed", "gate", model=bundle, backend="cpu", precision="fp32") as feed:
        for time in (number / 3 for number in range(30)):
            walks = [walk for walk in drawn.THREE_WALKS if walk.times[0] <= time <= walk.times[-1]]
            boxes = [walk.box(time) * (320, 240, 320, 240) for walk in walks]
            feed.add(drawn.scene(walks, time), 1.7e9 + time, boxes=boxes, ids=[walk.outfit[0] for walk in walks])
            if time == 2:
                feed.flush()  # It leaves a person with two sightings, to split.
    found = _printed("search", f"{TEXT}, no hat", "--explain", "--people", "--csv", "hits.csv", *here, *CPU)
    yield from keys("search", found)
    yield from _columns("search", Path("hits.csv").read_bytes())
    kept, erased = found["hits"][0]["id"], found["hits"][-1]["id"]
    yield from keys("zone", dico_edge.zone("door", "0.1,0.2,0.6,0.9", camera="gate", gallery="fed"))
    yield from keys("alert", dico_edge.alert(like=kept, name="thief", zone="door", mqtt=True, gallery="fed"))
    dico_edge.case("Theft", "fed", add=[kept, erased], note="By the door", found_by=TEXT, reference="CR 1")
    results = {
        "split": dico_edge.split(kept, "fed"),
        "link": dico_edge.link("fed"),
        "size_cap": dico_edge.size_cap("fed", "20GB"),
        "retention": dico_edge.retention("fed", "36500d"),
        "forget": dico_edge.forget("fed", ids=erased),
        "repair": dico_edge.repair("fed"),
        "backup": dico_edge.backup("fed", "copy"),
    }
    yield from (f"returns {name}() as {type(value).__name__}" for name, value in results.items())
    yield from keys("case", _printed("case", "Theft", "--out", "theft.zip", "--redact", *here))
    yield from _case_file("theft.zip")
    yield from keys("cases", _printed("cases", *here))
    yield from keys("audit", _printed("audit", *here))
    yield from keys("info gallery", _printed("info", "fed"))
    yield from keys("info bundle", _printed("info", bundle))
    yield from keys("index --dry-run", _printed("index", "site", "--dry-run"))
    yield from keys("eval of several", _printed("eval", BUNDLE, bundle, "data", "--limit", 2, *CPU))


def _case_file(file):
    with zipfile.ZipFile(file) as case:
        yield from (f"case {name.partition('/')[0]}" for name in case.namelist())
        yield from keys("case.json", json.loads(case.read("case.json")))
        yield from _columns("sightings.csv", case.read("sightings.csv"))


def _columns(name, table):
    return [f"csv {name} {column}" for column in next(csv.reader(io.StringIO(table.decode("utf-8-sig"))))]


def _site_file():
    """An unknown key is an error, so a file that passes `watch --check` holds only keys that are known."""
    for name in ("recorder", "yard"):
        Path("checked", name).mkdir(parents=True)
    Path("checked", "secret").write_text("sixteen or more characters")
    shutil.copy(certifi.where(), "checked/authority.pem")
    file = Path(shutil.copy(Path(__file__).with_name("every_key.toml"), "checked"))
    dico_edge.check_site(file)
    yield from keys("watch --check", _printed("watch", "--check", "--config", file))
    yield from (line.removeprefix("json ") for line in keys("site.toml", tomllib.loads(file.read_text())))


def _over_http():
    command = [sys.executable, "-m", "dico_edge", "serve", "--port", "0", *CPU]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            with httpx.Client(base_url=address, timeout=60) as client:
                yield from _routes(client)
        finally:
            server.kill()


def _in_schema(name, schema, described):
    if "$ref" in schema:
        schema = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for key, inner in schema.get("properties", {}).items():
        yield f"{name}.{key}"
        yield from _in_schema(f"{name}.{key}", inner, described)
    for inner in (*schema.get("anyOf", ()), *schema.get("allOf", ())):
        yield from _in_schema(name, inner, described)
    if "items" in schema:
        yield from _in_schema(f"{name}[]", schema["items"], described)


def _routes(client):
    described = client.get("/openapi.json").json()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            name = f"route {method.upper()} {path}"
            yield name
            for parameter in route.get("parameters", ()):
                yield f"{name} ?{parameter['name']}"
                if not parameter["required"]:
                    yield f"{name} ?{parameter['name']} defaults to {parameter['schema'].get('default')}"
            if body := route.get("requestBody", {}).get("content", {}).get("application/json"):
                schema = described["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
                yield from (f"{name} body.{field}" for field in schema["properties"])
                optional = schema["properties"].keys() - set(schema.get("required", ()))
                yield from (f"{name} body.{field} is optional" for field in optional)
            for status, answer in route["responses"].items():
                if status.startswith("2"):
                    yield f"{name} gives {status}"
                    for kind, content in answer.get("content", {}).items():
                        yield f"{name} gives {kind}"
                        label = f"answers {method.upper()} {path} "
                        yield from _in_schema(label, content.get("schema", {}), described)
    yield from (f"route GET {path}" for path in ("/", "/docs") if client.get(path).is_success)
    found = client.get("/api/search", params={"q": TEXT, "explain": True}).json()
    # The two videos of `_site` tie for first. Only the gate's person has a second sighting, to be split from.
    sighting = next(hit["id"] for hit in found["hits"] if hit["camera"] == "gate")
    yield from keys("/api/search", found)
    yield from keys("/api/sightings", client.get(f"/api/sightings/{sighting}", params={"q": TEXT}).json())
    for path in ("/api/status", "/api/health", "/api/sightings/unknown"):
        yield from keys(path, client.get(path).json())
    yield from _metrics(client)
    yield from _case_file(io.BytesIO(client.post("/api/case", json={"ids": [sighting]}).content))
    yield from _casework(client, sighting, "gate")


def _metrics(client):
    text = client.get("/metrics").text
    yield from (f"metric {name}" for name in re.findall(r"(?m)^# TYPE (dico_edge\w+)", text))
    for name, labels in re.findall(r"(?m)^(dico_edge\w+)\{(.*)\} ", text):
        yield from (f"metric {name} by {label}" for label in re.findall(r'(?:^|,)(\w+)="', labels))


def _casework(client, sighting, camera):
    """The routes for people, photos, zones and cases."""
    case = client.post("/api/cases", json={"name": "Theft"}).json()["id"]
    photo, ids = drawn.write_still(Path("photo.jpg")).read_bytes(), {"json": {"ids": [sighting]}}
    calls = [
        ("GET", "/api/search", {"params": {"q": TEXT, "people": True}}),
        ("POST", "/api/search", {"content": photo}),
        ("POST", "/api/photo", {"content": photo}),
        ("GET", "/api/route", {"params": {"id": sighting}}),
        ("POST", "/api/zones", {"json": {"name": "door", "camera": camera, "box": "0.1,0.2,0.6,0.9"}}),
        ("GET", "/api/cameras", {}),
        ("POST", "/api/cases/{case}/sightings", ids),
        ("PATCH", "/api/cases/{case}", {"json": {"notes": "A bag"}}),
        ("GET", "/api/cases/{case}", {}),
        ("GET", "/api/cases", {}),
        ("POST", "/api/split", ids),
    ]
    for method, path, options in calls:
        answer = client.request(method, path.format(case=case), **options)
        yield from keys(f"{method} {path}", answer.raise_for_status().json())
    exported = client.post(f"/api/cases/{case}/export", json={"redact": False})
    yield from (f"header {name}" for name in exported.headers if name.startswith("dico-"))


@contextlib.contextmanager
def _watch_of_a_folder(gallery, settings):
    """It sees one person walk by, who fits TEXT."""
    drawn.write_video(Path("recorder", "yard.mp4"), 6, drawn.THREE_WALKS)
    Path("site.toml").write_text(f'{settings}\n[cameras.yard]\nfolder = "recorder"\n')
    stop = threading.Event()
    options = {"gallery": gallery, "model": BUNDLE, "backend": "cpu", "precision": "fp32", "config": "site.toml"}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(dico_edge.watch, stop=stop, **options)
        try:
            yield lambda condition: until(lambda: (running.done() and running.result()) or condition())
        finally:
            stop.set()


def _watching():
    """The webhook's message, and the health of a `watch` that is running."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield from keys("alert", dico_edge.alert(TEXT, f"http://127.0.0.1:{server.server_port}"))
        with _watch_of_a_folder("gallery", "[serve]\nport = 0") as wait_for:
            headers, message = wait_for(lambda: calls)[0]
            wait_for(lambda: any(camera["last_frame_age"] for camera in dico_edge.health()["cameras"]))
            yield from keys("health", _printed("health"))
            with httpx.Client(base_url=re.match(r"http://[^/#?]+", message["link"])[0], timeout=60) as client:
                yield from keys("/api/health", client.get("/api/health").json())
                yield from _metrics(client)
        server.shutdown()
    yield from keys("webhook", message)
    yield from (f"header {name}" for name in ("Idempotency-Key", "Content-Type") if name in headers)


def mqtt():
    """Each topic with its quality of service, and the keys of those that hold JSON."""
    with mosquitto(Path("broker").resolve()) as broker:
        settings = f'[mqtt]\nurl = "{broker.url}"\n[[alerts]]\nname = "red"\ntext = "{TEXT}"'
        with _watch_of_a_folder("published", settings) as wait_for:
            wait_for(broker.alerts)
        until(lambda: broker.on("dico-edge/status")[-1].payload == b"offline")
    for message in broker.messages:
        yield f"mqtt {message.topic} at QoS {message.qos}"
        if message.payload.startswith(b"{"):
            yield from (f"mqtt {line}" for line in keys(message.topic, message.json()))
        elif message.topic.endswith("status"):
            yield f"mqtt {message.topic} says {message.payload.decode()}"


def training():
    data = drawn.write_dataset(Path("figures"), 2)
    settings = ("--start-from", CHECKPOINT, "--epochs", 1, "--set", "train_limit=3")
    lines = [
        *keys("train", _printed("train", data, "--out", "run", *settings)),
        *keys("inspect", _printed("inspect", CHECKPOINT, data)),
        *keys("export", _printed("export", CHECKPOINT, "--detector", "none")),
        *(f"setting {name}" for name in json.loads(Path("run", "config.json").read_text())["settings"]),
    ]
    return [f"torch {line}" for line in lines]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print("\n".join(sorted({*python(), *flags(), *answers(), *mqtt(), *training()})))
