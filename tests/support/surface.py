"""Everything that a program may rely on, a line each, found through the public interfaces alone.

python -m tests.support.surface > tests/fixtures/surface-COMMIT.txt writes a release's list, once.
"""

import contextlib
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
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import typer.main

import dico_edge
from dico_edge import api
from dico_edge.cli import app, main
from tests.support import drawn
from tests.support.needs import FORMAT_1
from tests.support.waiting import until

BUNDLE, CHECKPOINT = FORMAT_1 / "bundle", FORMAT_1 / "checkpoint"
CPU = ("--backend", "cpu", "--precision", "fp32")
TEXT = drawn.describe(drawn.RED_BLUE)
_KEYED_BY_DATA = ("hashes", "alpha")


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        line = f"python {name}({parameter.name}"
        yield f"{line})"
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{line}) is at {place}"
        if parameter.default is not parameter.empty:
            yield f"{line}) defaults to {parameter.default!r}"


def python():
    yield from (f"python api.{name}" for name in api.__all__ if hasattr(api, name))
    for name in dico_edge.__all__:
        value = getattr(dico_edge, name)
        yield f"python {name}"
        if not inspect.isclass(value):
            yield from _parameters(name, value)
            continue
        yield from (f"python {name} is a {base.__name__}" for base in value.__mro__[1:-1])
        if dataclasses.is_dataclass(value) or value in (dico_edge.Model, dico_edge.NothingRead):
            yield from _parameters(name, value)
        for member, part in vars(value).items():
            if not member.startswith("_") or member in ("__enter__", "__exit__"):
                yield f"python {name}.{member}"
                if inspect.isfunction(part) and not member.startswith("_"):
                    yield from _parameters(f"{name}.{member}", part)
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
            for flag in (f"flag {name} {each}" for each in names):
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
    yield from _webhook()


def _over_http():
    command = [sys.executable, "-m", "dico_edge", "serve", "--port", "0", *CPU]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            with httpx.Client(base_url=address, timeout=60) as client:
                yield from _routes(client)
        finally:
            server.kill()


def _routes(client):
    described = client.get("/openapi.json").json()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            name = f"route {method.upper()} {path}"
            yield name
            yield from (f"{name} ?{parameter['name']}" for parameter in route.get("parameters", ()))
            if body := route.get("requestBody", {}).get("content", {}).get("application/json"):
                schema = described["components"]["schemas"][body["schema"]["$ref"].rpartition("/")[2]]
                yield from (f"{name} body.{field}" for field in schema["properties"])
    yield from (f"route GET {path}" for path in ("/", "/docs") if client.get(path).is_success)
    found = client.get("/api/search", params={"q": TEXT, "explain": True}).json()
    sighting = found["hits"][0]["id"]
    yield from keys("/api/search", found)
    yield from keys("/api/sightings", client.get(f"/api/sightings/{sighting}", params={"q": TEXT}).json())
    for path in ("/api/status", "/api/health", "/api/sightings/unknown"):
        yield from keys(path, client.get(path).json())
    yield from (f"metric {name}" for name in re.findall(r"(?m)^# TYPE (dico_edge\w+)", client.get("/metrics").text))
    with zipfile.ZipFile(io.BytesIO(client.post("/api/case", json={"ids": [sighting]}).content)) as case:
        yield from (f"case {name.partition('/')[0]}" for name in case.namelist())
        yield from keys("case.json", json.loads(case.read("case.json")))


def _webhook():
    calls, stop = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    drawn.write_video(Path("recorder", "yard.mp4"), 6, drawn.THREE_WALKS)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield from keys("alert", dico_edge.alert(TEXT, f"http://127.0.0.1:{server.server_port}"))
        options = {"stop": stop, "backend": "cpu", "precision": "fp32"}
        watcher = threading.Thread(target=dico_edge.watch, args=["recorder"], kwargs=options)
        watcher.start()
        try:
            until(lambda: calls)
        finally:
            stop.set()
            watcher.join()
            server.shutdown()
    yield from keys("webhook", calls[0])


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
        print("\n".join(sorted({*python(), *flags(), *answers(), *training()})))
