"""One run of indexing, from the paths that were named to its report."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from dico_edge.base.errors import DicoError
from dico_edge.base.files import PathLike
from dico_edge.footage.metadata.discovery import discover, settle
from dico_edge.footage.metadata.labels import Labeller
from dico_edge.gallery.store import Gallery
from dico_edge.indexing.cluster import index_on_cluster
from dico_edge.indexing.intake import Intake
from dico_edge.indexing.options import IndexOptions
from dico_edge.indexing.pipelines import index_here
from dico_edge.indexing.profiles import Profiles
from dico_edge.indexing.results import IndexReport, NothingRead
from dico_edge.runtime.model import Model

log = logging.getLogger(__name__)


def index_footage(
    footage: Sequence[PathLike],
    gallery: PathLike,
    load: Callable[[], Model],
    options: IndexOptions,
    labeller: Labeller,
    profiles: Profiles | None = None,
    prepare: Callable[[Gallery], None] = lambda _: None,
) -> IndexReport:
    """`load` is called once the footage has been checked, since a first model takes minutes to build."""
    files = settle(discover(footage, [Path(gallery)]))
    if not files:
        raise DicoError(f"There are no videos or pictures in {', '.join(map(str, footage))}.")
    for doubt in labeller.check(files):
        log.warning("%s", doubt)
    model = load()
    if not options.crops:
        model.detector  # noqa: B018  Fails now if there is none.
    with Gallery.for_indexing(gallery, model.bundle) as opened:
        prepare(opened)
        if not options.only_new:
            opened.overview.set_labelled({})
        intake = Intake(opened, model.manifest, options, labeller, relabels=not options.only_new, profiles=profiles)
        intake.announce(files)
        if options.ray:
            used = index_on_cluster(model, intake, files, options.ray)
        else:
            index_here(model, intake, files)
            used = model.used()
        intake.drop_missing(files)
        opened.upkeep.run()
        opened.learner.keep_up()
        report = IndexReport([intake.results[item.path] for item in files], opened.sightings.count(), used)
    if all(result.status == "skipped" for result in report.files):
        raise NothingRead(report)
    return report
