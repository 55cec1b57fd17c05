"""The command line: parse, call one function of the API, print."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from dico_edge import __version__, api, console
from dico_edge.api import defaults
from dico_edge.base.errors import DicoError, Faults, UsageError
from dico_edge.base.text import counted, one_line, parse_size, size_in_words, span
from dico_edge.dry_run import show as show_preview
from dico_edge.indexing.options import IndexOptions
from dico_edge.searching.request import SearchRequest

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
GALLERY = Path(defaults.GALLERY)
Text = str | None
File = Path | None
Gallery = Annotated[Path, Option(help="The gallery's folder.")]
Galleries = Annotated[
    list[Path] | None, Option("--gallery", help=f"A gallery; repeat to rank several.  [default: {GALLERY}]")
]
Model = Annotated[File, Option(help="A bundle, or starter.  [default: the gallery's own, or the starter]")]
Backend = Annotated[str, Option(help="auto, tensorrt, cuda or cpu.")]
Precision = Annotated[str, Option(help="auto, fp32, fp16 or int8.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Fps = Annotated[float, Option(help="Frames sampled each second.")]
DetectSize = Annotated[int, Option(help="The frame's longer side for the detector. Raise it for distant people.")]
Rotate = Annotated[int, Option(help="Turn the footage 90, 180 or 270 degrees clockwise.")]
Camera = Annotated[Text, Option(help="The camera's name.  [default: from the file's name or folder]")]
Zone = Annotated[Text, Option(help="The zone of times that give none, such as Europe/Paris.")]
Pattern = Annotated[Text, Option(help="How names hold the camera and time, such as '{camera}_%d%m%Y-%H%M%S'.")]
Yes = Annotated[bool, Option("--yes", help="Do not ask first.")]
Dataset = Annotated[Path, Argument(help="A data set's folder, or a CSV or JSON Lines file.")]


def _print(value: Any, as_json: bool, in_words: Callable[[Any], None]) -> None:
    (console.as_json if as_json else in_words)(value)


def _show_version(wanted: bool) -> None:
    if wanted:
        console.say(f"dico-edge {__version__}")
        raise typer.Exit


@app.callback()
def _root(_: Annotated[bool, Option("--version", callback=_show_version, help="Print the version.")] = False) -> None:
    """Find a described person in camera footage, on your own hardware."""


@app.command()
def search(
    text: Annotated[Text, Argument(help='A description: "a woman in a red jacket".')] = None,
    footage: Annotated[list[Path] | None, Argument(help="Footage to index first, where it is new.")] = None,
    gallery: Galleries = None,
    like: Annotated[list[str] | None, Option(help="A sighting's id or a picture; may be repeated.")] = None,
    unlike: Annotated[list[str] | None, Option(help="The same, for somebody who has been ruled out.")] = None,
    top: Annotated[int, Option(help="How many people, or with --no-people how many hits.")] = SearchRequest.top,
    camera: Annotated[list[str] | None, Option(help="Only this camera; may be repeated.")] = None,
    since: Annotated[Text, Option(help="Such as '2026-12-25 14:00', 'yesterday 22:00' or '3h ago'.")] = None,
    until: Annotated[Text, Option(help="Like --since, with all of its day or minute.")] = None,
    between: Annotated[Text, Option(help="Hours of any day, such as 22:00-06:00.")] = None,
    timezone: Zone = None,
    explain: Annotated[bool, Option("--explain", help="Show which parts fit, and where each slot looked.")] = False,
    people: Annotated[
        bool | None, Option(help="One row for each person, with their route.  [default: unless --json or --clips]")
    ] = None,
    sort: Annotated[str, Option(help="score, time or latest. The last two need no description.")] = SearchRequest.sort,
    zone: Annotated[Text, Option(help="Only through this area: a name, or L,T,R,B in fractions of the frame.")] = None,
    direction: Annotated[Text, Option(help="Only those going left, right, up or down the frame.")] = None,
    box: Annotated[Text, Option(help="Where the person is in the --like picture, as L,T,R,B.")] = None,
    html: Annotated[File, Option(help="Write a contact sheet.")] = None,
    csv: Annotated[File, Option(help="Write the hits for a spreadsheet.")] = None,
    clips: Annotated[File, Option(help="Cut each hit into this folder.")] = None,
    model: Model = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Find a described person."""
    paths = footage or []
    needs_no_words = like or sort != SearchRequest.sort
    if needs_no_words and text and os.path.exists(text):  # noqa: PTH110  Then the first word is footage too.
        paths, text = [Path(text), *paths], None
    if people is None and not (as_json or clips):  # Scripts count on one hit, and one clip, for each of --top.
        people = True
    result = api.search(
        text,
        paths,
        gallery=gallery or GALLERY,
        like=like,
        unlike=unlike or (),
        top=top,
        camera=camera or (),
        since=since,
        until=until,
        between=between,
        timezone=timezone,
        explain=explain,
        people=people,
        sort=sort,
        zone=zone,
        direction=direction,
        box=box,
        html=html,
        csv=csv,
        clips=clips,
        model=model,
        backend=backend,
        precision=precision,
    )
    _print(result.as_json(), as_json, lambda _: console.hits(result, explain))


@app.command()
def case(
    name: Annotated[str, Argument(help="The case's name.")],
    gallery: Galleries = None,
    add: Annotated[list[str] | None, Option(help="A sighting's id; may be repeated.")] = None,
    remove: Annotated[list[str] | None, Option(help="The same, to take out.")] = None,
    note: Annotated[Text, Option(help="A note on each sighting of --add.")] = None,
    found_by: Annotated[str, Option(help="The search that found them, in words.")] = "",
    reference: Annotated[Text, Option(help="Such as a crime number.")] = None,
    notes: Annotated[Text, Option(help="Free text about the whole case.")] = None,
    rename: Annotated[Text, Option(help="Its new name.")] = None,
    out: Annotated[File, Option(help="Write a ZIP file of the report, clips, CSV and hashes.")] = None,
    redact: Annotated[bool, Option("--redact", help="In --out, blur everything but the subject.")] = False,
    delete: Annotated[bool, Option("--delete", help="Delete the case. Its sightings stay in the gallery.")] = False,
    as_json: Json = False,
) -> None:
    """Make, change, show or export a case."""
    found = api.case(
        name,
        gallery or GALLERY,
        add=add or (),
        remove=remove or (),
        note=note,
        found_by=found_by,
        reference=reference,
        notes=notes,
        rename=rename,
        out=out,
        redact=redact,
        delete=delete,
    )
    _print(found, as_json, (lambda _: console.say(f"Deleted the case {name}.")) if delete else console.case)


@app.command()
def cases(gallery: Galleries = None, as_json: Json = False) -> None:
    """List the cases."""
    found = api.cases(gallery or GALLERY)
    _print({"cases": found}, as_json, lambda _: console.cases(found))


@app.command()
def zone(
    name: Annotated[Text, Argument(help="A name for search --zone.")] = None,
    box: Annotated[Text, Argument(help="L,T,R,B in fractions of the frame.")] = None,
    camera: Annotated[Text, Option(help="The camera whose frame it is.")] = None,
    remove: Annotated[bool, Option("--remove", help="Take the name away.")] = False,
    gallery: Gallery = GALLERY,
) -> None:
    """Name, list or remove areas of cameras' frames."""
    console.zones(api.zone(name, box, camera=camera, remove=remove, gallery=gallery))


@app.command()
def index(
    footage: Annotated[list[Path] | None, Argument(help="Videos, stills and folders.")] = None,
    gallery: Gallery = GALLERY,
    model: Model = None,
    fps: Fps = IndexOptions.fps,
    detect_size: DetectSize = IndexOptions.detect_size,
    crops: Annotated[bool, Option("--crops", help="Each picture is one person already.")] = False,
    rotate: Rotate = IndexOptions.rotate,
    camera: Camera = None,
    start: Annotated[Text, Option(help="When the one file given began.")] = None,
    timezone: Zone = None,
    sidecar: Annotated[File, Option(help="A CSV file with the columns file, time and camera.")] = None,
    name_pattern: Pattern = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Move the gallery to --model, from its stored crops.")] = False,
    jobs: Annotated[int | None, Option(help="Files read at once; with --ray, workers.")] = None,
    ray: Annotated[Text, Option(help="A Ray cluster's address, or local.")] = None,
    hardware_decode: Annotated[Text, Option(help="An FFmpeg device to decode on, such as cuda.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print each file's camera and time.")] = False,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Find and encode the people in footage."""
    if dry_run:
        files = api.preview(
            footage or (), camera=camera, start=start, timezone=timezone, sidecar=sidecar, name_pattern=name_pattern
        )
        _print({"files": [asdict(file) for file in files]}, as_json, lambda _: show_preview(files))
        return
    try:
        report = api.index(
            footage or (),
            gallery,
            model=model,
            fps=fps,
            detect_size=detect_size,
            crops=crops,
            rotate=rotate,
            camera=camera,
            start=start,
            timezone=timezone,
            sidecar=sidecar,
            name_pattern=name_pattern,
            rebuild=rebuild,
            jobs=jobs,
            ray=ray,
            hardware_decode=hardware_decode,
            backend=backend,
            precision=precision,
        )
    except api.NothingRead as error:
        _print(asdict(error.report), as_json, lambda _: None)
        raise
    _print(asdict(report), as_json, lambda _: console.indexed(report))


@app.command()
def watch(
    targets: Annotated[
        list[str] | None, Argument(envvar="DICO_EDGE_WATCH", help="Folders, and streams as NAME=URL.")
    ] = None,
    gallery: Gallery = GALLERY,
    model: Model = None,
    fps: Fps = IndexOptions.fps,
    detect_size: DetectSize = IndexOptions.detect_size,
    rotate: Rotate = IndexOptions.rotate,
    camera: Camera = None,
    timezone: Zone = None,
    name_pattern: Pattern = None,
    alert: Annotated[list[str] | None, Option(help="Save a description to alert on; may be repeated.")] = None,
    webhook: Annotated[Text, Option(help="Where --alert posts to.")] = None,
    tls_ca: Annotated[File, Option(help="A PEM file of the certificates or authorities of TLS cameras.")] = None,
    tls_no_verify: Annotated[bool, Option("--tls-no-verify", help="Accept any camera's certificate.")] = False,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
) -> None:
    """Index live streams and growing folders until stopped."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread: the one that is interrupted may be holding the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    api.watch(
        targets or (),
        gallery,
        model=model,
        fps=fps,
        detect_size=detect_size,
        rotate=rotate,
        camera=camera,
        timezone=timezone,
        name_pattern=name_pattern,
        alerts=alert or (),
        webhook=webhook,
        tls_ca=tls_ca,
        tls_verify=not tls_no_verify,
        stop=stop,
        backend=backend,
        precision=precision,
    )


@app.command()
def serve(
    gallery: Galleries = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = defaults.PORT,
    host: Annotated[str, Option(help="Any address but loopback needs --token.")] = defaults.HOST,
    token: Annotated[Text, Option(envvar="DICO_EDGE_TOKEN", help="The secret that clients must give.")] = None,
    model: Model = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
) -> None:
    """Serve the search page and its API."""
    api.serve(gallery or GALLERY, host=host, port=port, token=token, model=model, backend=backend, precision=precision)


@app.command()
def info(
    path: Annotated[Path, Argument(help="A gallery or a bundle.")] = GALLERY,
    verify: Annotated[bool, Option("--verify", help="Check even a large gallery for damage.")] = False,
    as_json: Json = False,
) -> None:
    """Describe a gallery or a bundle."""
    _print(api.info(path, verify=verify), as_json, console.facts)


def _ask(count: int) -> bool:
    console.reporter.clear()
    print(f"Erase {counted(count, 'sighting')} for good? [y/N] ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline()):
        raise UsageError("There was no answer, so nothing was erased. Add --yes to erase without being asked.")
    return answer.strip().lower() in ("y", "yes")


@app.command()
def forget(
    gallery: Gallery = GALLERY,
    ids: Annotated[list[str] | None, Option("--id", help="A sighting; may be repeated.")] = None,
    source: Annotated[Text, Option(help="Everybody in a file.")] = None,
    camera: Annotated[Text, Option(help="Everybody on a camera.")] = None,
    older_than: Annotated[Text, Option(help="Everybody seen longer ago than this, such as 30d.")] = None,
    yes: Yes = False,
) -> None:
    """Erase sightings from a gallery, for good."""
    count = api.forget(
        gallery, ids=ids or (), source=source, camera=camera, older_than=older_than, confirm=None if yes else _ask
    )
    console.say(f"Erased {counted(count, 'sighting')}. The footage remains, and so does anything exported from it.")


@app.command()
def retention(
    period: Annotated[Text, Argument(help="Such as 30d, or off.")] = None,
    gallery: Gallery = GALLERY,
    max_size: Annotated[Text, Option(help="Erase the oldest to stay under this, such as 20GB, or off.")] = None,
    yes: Yes = False,
) -> None:
    """Show or set how long a gallery keeps sightings, and how large it may grow."""
    if max_size not in (None, "off"):
        parse_size(str(max_size))  # Before the period erases anything.
    seconds = api.retention(gallery, period, confirm=None if yes else _ask)
    cap = api.size_cap(gallery, max_size, confirm=None if yes else _ask)
    console.say(f"Sightings are kept for {span(seconds)}." if seconds else "Sightings are kept until they are erased.")
    if cap:
        console.say(f"The oldest are erased to keep the gallery under {size_in_words(cap)}.")


@app.command()
def backup(out: Annotated[Path, Option(help="A new folder.")], gallery: Gallery = GALLERY) -> None:
    """Copy a gallery, even while it is being written to."""
    console.say(f"Wrote {out}: a gallery of {counted(api.backup(gallery, out), 'sighting')}, checked for damage.")


@app.command()
def audit(
    gallery: Gallery = GALLERY,
    last: Annotated[int | None, Option(min=1, help="Only this many, the latest.")] = None,
    as_json: Json = False,
) -> None:
    """Print the log of searches, exports and erasures."""
    entries = api.audit(gallery, last=last)
    _print({"entries": entries}, as_json, lambda _: console.audit_log(entries))


@app.command()
def repair(gallery: Gallery = GALLERY) -> None:
    """Remake a gallery's scan files from its database."""
    console.say(f"The gallery is whole, with {counted(api.repair(gallery), 'sighting')}.")


@app.command()
def split(
    ids: Annotated[list[str], Argument(help="Sightings of one person, which stay together.")],
    gallery: Gallery = GALLERY,
) -> None:
    """Take sightings out of a person that they were wrongly joined to."""
    console.say(f"Split off as person {api.split(ids, gallery)}. Later linking will not undo that.")


@app.command()
def link(gallery: Gallery = GALLERY, model: Model = None) -> None:
    """Group a gallery's sightings into people afresh. Splits hold."""
    console.say(f"The gallery holds {console.people_counted(api.link(gallery, model=model))}.")


@app.command()
def alert(
    text: Annotated[Text, Argument(help="A description to save.")] = None,
    webhook: Annotated[Text, Option(help="Where `watch` posts strong matches.")] = None,
    remove: Annotated[int | None, Option(help="An alert's number.")] = None,
    gallery: Gallery = GALLERY,
) -> None:
    """Save, list or remove the descriptions that `watch` alerts on."""
    console.alerts(api.alert(text, webhook, gallery=gallery, remove=remove))


@app.command()
def caption(sighting: str, text: str, gallery: Gallery = GALLERY) -> None:
    """Store a description of a sighting, to train on."""
    api.caption(sighting, text, gallery)


@app.command()
def dataset(out: Annotated[Path, Option(help="A new folder.")], gallery: Gallery = GALLERY) -> None:
    """Write a gallery's captioned sightings as a data set."""
    counts = api.dataset(gallery, out)
    amounts = f"{counts['identities']} identities, {counts['images']} images, {counts['captions']} captions"
    console.say(f"Wrote {out}: {amounts}.")


@app.command()
def train(
    dataset: Dataset,
    out: Annotated[Path, Option(help="The checkpoint's folder.")],
    preset: Annotated[Text, Option(help=f"edge, paper or cpu.  [default: {defaults.PRESET}]")] = None,
    backbone: Annotated[Text, Option(help="A SigLIP from transformers, or open_clip's ARCHITECTURE:WEIGHTS.")] = None,
    epochs: int | None = None,
    batch: Annotated[int | None, Option(help="Pairs in a step, over all processes.")] = None,
    seed: int | None = None,
    no_slots: Annotated[bool, Option("--no-slots", help="Train the global-only baseline.")] = False,
    config: Annotated[File, Option(help="A TOML file of settings.")] = None,
    changes: Annotated[list[str] | None, Option("--set", help="Any setting, as NAME=VALUE; may be repeated.")] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on the run in --out.")] = False,
    start_from: Annotated[File, Option(help="A checkpoint whose weights to start from.")] = None,
    as_json: Json = False,
) -> None:
    """Train DiCo on captioned crops."""
    flags = {"backbone": backbone, "epochs": epochs, "batch": batch, "seed": seed, "slots": 0 if no_slots else None}
    settings: dict[str, Any] = dict(change.partition("=")[::2] for change in changes or ())
    settings |= {name: value for name, value in flags.items() if value is not None}
    result = api.train(
        dataset, out, preset=preset, config=config, settings=settings, resume=resume, start_from=start_from
    )
    if result["rank"] == 0:
        _print(result, as_json, console.training)


@app.command(name="eval")
def evaluate(
    model: Annotated[Path, Argument(help="A checkpoint, a bundle, or starter.")],
    dataset: Dataset,
    split: str = defaults.EVALUATED_SPLIT,
    limit: Annotated[int | None, Option(help="Only the split's first identities, in order of id.")] = None,
    baseline: Annotated[File, Option(help="A model trained with --no-slots, to compare with.")] = None,
    backend: Backend = defaults.BACKEND,
    precision: Precision = defaults.PRECISION,
    as_json: Json = False,
) -> None:
    """Measure retrieval accuracy."""
    report = api.evaluate(
        model, dataset, split=split, limit=limit, baseline=baseline, backend=backend, precision=precision
    )
    _print(report, as_json, console.evaluation)


@app.command()
def inspect(
    checkpoint: Path,
    dataset: Dataset,
    out: Path = Path(defaults.INSPECTION),
    split: str = defaults.INSPECTED_SPLIT,
    as_json: Json = False,
) -> None:
    """Draw what a checkpoint's slots, blocks and prototypes have learned."""
    _print(api.inspect(checkpoint, dataset, out, split=split), as_json, console.inspection)


@app.command()
def export(
    checkpoint: Annotated[File, Argument(help="With none, the starter is written.")] = None,
    out: Annotated[Path, Option(help="The bundle's folder.")] = Path(defaults.BUNDLE),
    int8: Annotated[bool, Option("--int8", help="Add INT8 graphs, if they pass the accuracy gate.")] = False,
    calib: Annotated[list[Path] | None, Option(help="A data set, crops or footage; may be repeated.")] = None,
    detector: Annotated[Text, Option(help="A DETR-family model from transformers, or none.")] = None,
    max_drop: Annotated[float, Option(help="The points of mAP that INT8 may cost.")] = defaults.MAX_DROP,
    as_json: Json = False,
) -> None:
    """Write a bundle, which runs without PyTorch."""
    facts = api.export(checkpoint, out, int8=int8, calib=calib or (), detector=detector, max_drop=max_drop)
    _print(facts, as_json, console.facts)


@app.command()
def doctor(
    bundle: Annotated[File, Argument(help="A bundle to check on every back end.")] = None, as_json: Json = False
) -> None:
    """Check this machine, and say how to mend what is wrong."""
    found = api.doctor(bundle)
    _print({"findings": found}, as_json, lambda _: console.findings(found))
    if faults := sum(finding["status"] == "fault" for finding in found):
        raise DicoError(f"{counted(faults, 'fault')} found.")


@app.command()
def bench(
    bundle: Path, backend: Backend = defaults.BACKEND, precision: Precision = defaults.PRECISION, as_json: Json = False
) -> None:
    """Measure a bundle's speed and memory on each back end and precision."""
    rows = api.bench(bundle, backend=backend, precision=precision)
    _print({"rows": rows}, as_json, lambda _: console.speeds(rows))


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name need not fit the terminal's encoding.
    logger = logging.getLogger("dico_edge")
    logger.addHandler(console.reporter)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(arguments, prog_name="dico-edge")
    except Exception as error:
        if os.environ.get("DICO_EDGE_DEBUG"):
            raise
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}: {os.fsdecode(error.filename)}" if error.filename else error.strerror
        else:
            unexpected = f"Unexpected {type(error).__name__}: {error}. DICO_EDGE_DEBUG=1 shows where."
            cause = str(error) if isinstance(error, DicoError) else unexpected
        console.reporter.clear()
        lines = error.lines if isinstance(error, Faults) else [cause]
        print("Error: " + "\n  ".join(map(one_line, lines)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
