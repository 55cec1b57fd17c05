"""The commands that fill, search and erase galleries."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dico_edge.api.models import Paths, as_paths, bundle_facts, starter
from dico_edge.base.errors import DicoError, UsageError, require
from dico_edge.base.files import PathLike, write_file
from dico_edge.base.text import counted
from dico_edge.base.times import parse_duration
from dico_edge.gallery import erasure
from dico_edge.gallery.filters import Filter
from dico_edge.gallery.search import Searcher, SearchResult
from dico_edge.gallery.store import Gallery, is_gallery, sole_indexer
from dico_edge.runtime.model import Model
from dico_edge.scoring.reading import check_query

if TYPE_CHECKING:
    from dico_edge.gallery.intake import FileResult, IndexOptions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IndexReport:
    files: list["FileResult"]
    sightings: int  # In the whole gallery.
    runtime: dict[str, dict[str, str]]


class NothingRead(DicoError):
    """Every file was skipped; `report` gives each one's cause."""

    def __init__(self, report: IndexReport) -> None:
        super().__init__(f"Nothing could be read: {counted(len(report.files), 'file')} skipped, for the causes above.")
        self.report = report


def _model_for(gallery: PathLike, model: PathLike | None, backend: str, precision: str) -> Model:
    """The bundle that was named, else the gallery's own, else the starter."""
    if model is None and is_gallery(gallery):
        with Gallery(gallery) as opened:
            facts = opened.model
        if Path(facts["path"]).exists():
            model = facts["path"]
        elif facts["name"] != "starter":
            raise DicoError(f"The gallery's bundle is no longer at {facts['path']}. Give its new place with --model.")
    return Model(model or starter(), backend, precision)


def _expire(gallery: Gallery) -> None:
    from dico_edge.gallery.database import NotWritable

    try:
        if count := erasure.apply_retention(gallery):
            log.info("Erased %s past the retention period.", counted(count, "sighting"))
    except NotWritable as error:
        log.warning("Expired sightings are hidden but not yet erased. %s", error)


def _options(fps: float, detect_size: int, crops: bool, labels: Sequence[Any], **rest: Any) -> "IndexOptions":
    from dico_edge.footage.labels import Labeller
    from dico_edge.footage.scanning import ScanSettings
    from dico_edge.gallery.intake import IndexOptions

    if rest.get("jobs") is not None and rest["jobs"] < 1:
        raise UsageError("--jobs must be at least 1.")
    return IndexOptions(ScanSettings(fps, detect_size, crops), Labeller(*labels), **rest)


def _index(
    footage: list[PathLike],
    gallery: PathLike,
    load: Callable[[], Model],
    options: "IndexOptions",
    ray: str | None = None,
) -> IndexReport:
    from dico_edge.footage.discovery import discover, settle
    from dico_edge.gallery.indexing import index_here
    from dico_edge.gallery.intake import Intake

    files = settle(discover(footage, [Path(gallery)]))
    if not files:
        raise DicoError(f"There are no videos or pictures in {', '.join(map(str, footage))}.")
    for doubt in options.labeller.check(files):
        log.warning("%s", doubt)
    model = load()
    if not options.settings.crops:
        model.detector  # noqa: B018  Fails now if there is none.
    with Gallery.for_indexing(gallery, model.bundle) as opened:
        intake = Intake(opened, model.manifest, options)
        intake.announce(files)
        if ray:
            from dico_edge.gallery.cluster import index_on_cluster

            used = index_on_cluster(model, intake, files, ray)
        else:
            index_here(model, intake, files)
            used = model.used()
        _expire(opened)
        report = IndexReport([intake.results[item.path] for item in files], opened.count(), used)
    if all(result.status == "skipped" for result in report.files):
        raise NothingRead(report)
    return report


def index(
    footage: Paths = (),
    gallery: PathLike = "gallery",
    *,
    model: PathLike | None = None,
    fps: float = 3.0,
    detect_size: int = 640,
    crops: bool = False,
    camera: str | None = None,
    start: str | None = None,
    timezone: str | None = None,
    sidecar: PathLike | None = None,
    name_pattern: str | None = None,
    rebuild: bool = False,
    jobs: int | None = None,
    ray: str | None = None,
    hardware_decode: str | None = None,
    backend: str = "auto",
    precision: str = "auto",
) -> IndexReport:
    """Add videos and stills to a gallery. With `rebuild`, first move the gallery to `model`."""
    paths = as_paths(footage)
    if not (paths or rebuild):
        raise UsageError("Give some footage to index: files or folders.")
    labels = (camera, start, timezone, sidecar, name_pattern)
    options = _options(fps, detect_size, crops, labels, hardware=hardware_decode, jobs=jobs)
    with ExitStack() as stack:
        if rebuild:
            from dico_edge.gallery.rebuild import rebuild as move

            with (
                Gallery(gallery) as opened,
                sole_indexer(opened.path),
                _model_for(gallery, model, backend, precision) as new,
            ):
                move(opened, new)
                if not paths:
                    return IndexReport([], opened.count(), new.used())
        return _index(
            paths, gallery, lambda: stack.enter_context(_model_for(gallery, model, backend, precision)), options, ray
        )


@contextmanager
def open_search(
    gallery: Paths = "gallery", *, model: PathLike | Model | None = None, backend: str = "auto", precision: str = "auto"
) -> Iterator[Searcher]:
    with ExitStack() as stack:
        paths = dict.fromkeys(Path(path).resolve() for path in as_paths(gallery))
        galleries = [stack.enter_context(Gallery(path)) for path in paths]
        if not isinstance(model, Model):
            # Galleries copied from other machines name bundles that are not on this one.
            home = next((each for each in galleries if Path(each.model["path"]).exists()), galleries[0])
            model = stack.enter_context(_model_for(home.path, model, backend, precision))
        for opened in galleries:
            opened.check_model(model.bundle)
            _expire(opened)
        yield Searcher(model, galleries)


def search(
    text: str | None = None,
    footage: Paths = (),
    *,
    gallery: Paths = "gallery",
    like: PathLike | None = None,
    top: int = 10,
    camera: str | Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
    between: str | None = None,
    timezone: str | None = None,
    explain: bool = False,
    html: PathLike | None = None,
    clips: PathLike | None = None,
    model: PathLike | Model | None = None,
    backend: str = "auto",
    precision: str = "auto",
) -> SearchResult:
    """Rank sightings by a description, or `like` a sighting id or a picture. Pass a `Model` to keep it warm."""
    if (text is None) == (like is None):
        raise UsageError('Give either a description, such as "a woman in a red jacket", or --like.')
    if text is not None:
        check_query(text)
    if top < 1:
        raise UsageError("--top must be at least 1.")
    if html and Path(html).exists() and Path(html).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html would overwrite {html}. Give a name that ends in .html.")
    with ExitStack() as stack:
        if paths := as_paths(footage):
            home = as_paths(gallery)[0]

            def load() -> Model:
                nonlocal model
                if not isinstance(model, Model):
                    model = stack.enter_context(_model_for(home, model, backend, precision))
                return model

            _index(paths, home, load, _options(3.0, 640, False, (None, None, timezone), only_new=True))
        searcher = stack.enter_context(open_search(gallery, model=model, backend=backend, precision=precision))
        cameras = [camera] if isinstance(camera, str) else camera
        chosen = Filter.parse(searcher.catalogues(), cameras, since, until, between, timezone)
        if text is not None:
            query = searcher.text_query(text)
        elif (picture := Path(str(like))).exists() or picture.suffix:
            query = searcher.picture_query(picture)
        else:
            query = searcher.sighting_query(str(like))
        result = searcher.rank(query, chosen, top)
        if explain:
            from dico_edge.gallery.explain import explain as explain_hits

            explain_hits(searcher, query, result.hits)
        _export_hits(searcher, result, html, clips)
        return result


def _export_hits(searcher: Searcher, result: SearchResult, html: PathLike | None, clips: PathLike | None) -> None:
    if html:
        from dico_edge.gallery.sheet import contact_sheet

        searcher.audit_export("contact sheet", result.hits, to=str(Path(html).resolve()))
        write_file(
            Path(html), contact_sheet(searcher, result.query, result.hits, result.coverage, result.warnings).encode()
        )
        log.info("Wrote %s.", html)
    if clips:
        from dico_edge.gallery.evidence import write_clips

        searcher.audit_export("clips", result.hits, to=str(Path(clips).resolve()))
        log.info("Wrote %s to %s.", counted(len(write_clips(searcher, result.hits, Path(clips))), "clip"), clips)


def info(path: PathLike = "gallery", *, verify: bool = False) -> dict[str, Any]:
    """Describe a gallery or a bundle, and check it for damage. A gallery over 1 GiB is checked only with `verify`."""
    if is_gallery(path):
        from dico_edge.gallery.summary import summarise

        with Gallery(path) as opened:
            return summarise(opened, verify)
    if not Path(path, "manifest.json").exists():
        raise DicoError(f"{path} is neither a gallery nor a bundle: it has no gallery.sqlite and no manifest.json.")
    return bundle_facts(path)


def forget(
    gallery: PathLike = "gallery",
    *,
    ids: str | Sequence[str] = (),
    source: PathLike | None = None,
    camera: str | None = None,
    older_than: str | None = None,
    confirm: Callable[[int], bool] | None = None,
) -> int:
    """Erase sightings for good, and return how many. `confirm` is given that number first, and may refuse."""
    reason: dict[str, Any] = {"ids": [ids] if isinstance(ids, str) else list(ids), "source": source and str(source)}
    reason = {name: value for name, value in (reason | {"camera": camera, "older_than": older_than}).items() if value}
    with Gallery(gallery) as opened:
        chosen = erasure.select(opened, **reason)
        if confirm and not confirm(len(chosen.keys(opened))):
            raise DicoError("Nothing was erased.")
        return erasure.erase(opened, chosen, reason)


def retention(
    gallery: PathLike = "gallery", period: str | None = None, *, confirm: Callable[[int], bool] | None = None
) -> float | None:
    """Set how long sightings are kept ("30d", or "off"), erase older ones, and return the period in seconds."""
    with Gallery(gallery) as opened:
        if period is not None:
            seconds = None if period == "off" else parse_duration(period)
            if seconds == 0:
                raise UsageError('A retention period of 0 would erase everything. To keep everything, write "off".')
            expired = len(erasure.older(opened, seconds).keys(opened)) if seconds else 0
            if expired and confirm and not confirm(expired):
                raise DicoError("Nothing was changed.")
            with opened.changing():
                opened.db.set("retention", seconds)
                opened.audit("retention", period=period)
        _expire(opened)
        return opened.db.get("retention")


def audit(gallery: PathLike = "gallery", *, last: int | None = None) -> list[dict[str, Any]]:
    """The log of searches, exports and erasures, oldest first."""
    from dico_edge.gallery.summary import audit_log

    with Gallery(gallery) as opened:
        return audit_log(opened, last)


def repair(gallery: PathLike = "gallery") -> int:
    """Remake a gallery's scan files from its database, check the rest, and return the number of sightings."""
    with Gallery(gallery) as opened:
        opened.remake_index()
        opened.sweep()
        opened.verify()
        return opened.count()


def caption(sighting: str, text: str, gallery: PathLike = "gallery") -> None:
    """Store a description of a sighting, for `dataset`."""
    from dico_edge.gallery.captions import add_caption

    with Gallery(gallery) as opened:
        add_caption(opened, sighting, text)


def dataset(gallery: PathLike, out: PathLike) -> dict[str, int]:
    """Write the gallery's captioned sightings as a data set that `train` accepts."""
    from dico_edge.gallery.captions import write_dataset

    with Gallery(gallery) as opened:
        _expire(opened)
        return write_dataset(opened, Path(out))


def alert(
    text: str | None = None, webhook: str | None = None, *, gallery: PathLike = "gallery", remove: int | None = None
) -> list[dict[str, Any]]:
    """Save or remove a description that `watch` alerts on, and return those that are saved."""
    from dico_edge.gallery import alerts

    if (text is None) != (webhook is None):
        raise UsageError("An alert needs both a description and --webhook.")
    with Gallery(gallery) as opened:
        if text is not None and webhook is not None:
            alerts.add_alert(opened, text, webhook)
        if remove is not None:
            alerts.remove_alert(opened, remove)
        return alerts.list_alerts(opened)


def watch(
    targets: Paths,
    gallery: PathLike = "gallery",
    *,
    model: PathLike | None = None,
    fps: float = 3.0,
    detect_size: int = 640,
    camera: str | None = None,
    timezone: str | None = None,
    name_pattern: str | None = None,
    alerts: Sequence[str] = (),
    webhook: str | None = None,
    tls_ca: PathLike | None = None,
    tls_verify: bool = True,
    stop: threading.Event | None = None,
    backend: str = "auto",
    precision: str = "auto",
) -> None:
    """Index streams ("gate=rtsp://...") and folders until `stop` is set. `alerts` are saved in the gallery."""
    from dico_edge.footage.tls import Trust
    from dico_edge.gallery import watching
    from dico_edge.gallery.alerts import add_alert
    from dico_edge.gallery.intake import Intake

    if not (names := [str(target) for target in as_paths(targets)]):
        raise UsageError("Give some streams or folders to watch.")
    if bool(alerts) != bool(webhook):
        raise UsageError("--alert and --webhook go together.")
    trust = Trust(Path(tls_ca) if tls_ca else None, tls_verify)
    options = _options(fps, detect_size, False, (camera, None, timezone, None, name_pattern), only_new=True)
    with (
        _model_for(gallery, model, backend, precision) as loaded,
        Gallery.for_indexing(gallery, loaded.bundle) as opened,
    ):
        for text in alerts:
            add_alert(opened, text, str(webhook))
        watching.watch(loaded, Intake(opened, loaded.manifest, options), names, stop or threading.Event(), trust)


def serve(
    gallery: Paths = "gallery",
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    model: PathLike | None = None,
    backend: str = "auto",
    precision: str = "auto",
) -> None:
    """Serve the search page and its API until interrupted. Any address but loopback needs a token."""
    require("server", "fastapi", "uvicorn", "prometheus_client")
    from dico_edge.server.running import listen, run

    with (
        listen(host, port, token) as socket,
        open_search(gallery, model=model, backend=backend, precision=precision) as searcher,
    ):
        run(searcher, socket, token)
