"""What is at work on a gallery, in this process or another: who watches its cameras, and who indexes its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from dico_edge.base.text import counted
from dico_edge.gallery.store import Gallery
from dico_edge.live.health.heartbeat import read_heartbeat
from dico_edge.reports.summary import indexing_progress
from dico_edge.server.alert_schemas import Watching
from dico_edge.server.schemas import IndexingStatus

WatcherState = Literal["watching", "starting", "nothing"]
_BEST_FIRST: tuple[WatcherState, ...] = ("watching", "starting", "nothing")
_NOT_WATCHING = {
    "starting": "Watching is starting up. Nobody can be noticed until it has.",
    "nothing": "Nothing is watching the cameras, so nobody new can be noticed.",
}


@dataclass(frozen=True)
class Watcher:
    """A gallery's `watch` or feeds, if it has any."""

    state: WatcherState
    live: frozenset[str] = frozenset()  # The cameras that are known to be giving footage.
    has_folders: bool = False  # Their files may be of any camera.
    backlog: int = 0  # Files that it has yet to read.

    @staticmethod
    def joined(watchers: Sequence["Watcher"]) -> "Watcher":
        return Watcher(
            min((each.state for each in watchers), key=_BEST_FIRST.index),
            frozenset(camera for each in watchers for camera in each.live),
            any(each.has_folders for each in watchers),
        )

    def problem_on(self, cameras: Sequence[str] = ()) -> str | None:
        """Why somebody might pass some cameras unnoticed. With none given, it is about the site as a whole."""
        if self.state != "watching":
            return _NOT_WATCHING[self.state]
        if self.has_folders:
            return None
        live = {camera.casefold() for camera in self.live}
        if blind := [camera for camera in cameras if camera.casefold() not in live]:
            return f"No pictures are arriving from {', '.join(blind)}, so nobody can be noticed there."
        return None if live else "No pictures are arriving from any camera, so nobody new can be noticed."

    def summary(self) -> Watching:
        watched = [counted(len(self.live), "camera")] * bool(self.live) + ["new recordings"] * self.has_folders
        sentence = self.problem_on() or f"Watching {' and '.join(watched)}."
        return Watching(state=self.state, cameras=sorted(self.live), sentence=sentence)


def watcher_of(gallery: Gallery) -> Watcher:
    report = read_heartbeat(gallery.path)
    if report.state == "running":
        giving = [each for each in report.cameras if each["state"] in ("live", "slowed", "behind")]
        return Watcher(
            "watching",
            frozenset(
                each["camera"] for each in giving if each["kind"] == "stream" and gallery.limit.allows(each["camera"])
            ),
            has_folders=any(each["kind"] == "folder" for each in giving),
            backlog=sum(each["backlog"] for each in report.cameras if each["kind"] == "folder"),
        )
    if report.state == "starting":
        return Watcher("starting")
    if report.state != "stalled" and gallery.overview.is_alerting():  # Feeds have no heartbeat.
        return Watcher("watching", frozenset(gallery.overview.open_streams()))
    return Watcher("nothing")


def _in_hand(gallery: Gallery) -> int:
    """The waiting files that are going to be read. `index` takes them all to be its own, and `watch` its folders'."""
    if not gallery.overview.is_being_indexed():
        return 0
    waiting = gallery.overview.file_counts().waiting
    is_live = gallery.overview.is_alerting() or read_heartbeat(gallery.path).state in ("starting", "running")
    return min(waiting, watcher_of(gallery).backlog) if is_live else waiting


def indexing_status(galleries: Sequence[Gallery]) -> IndexingStatus:
    progress, in_hand = indexing_progress(galleries), sum(map(_in_hand, galleries))
    done, left = progress["done_in_run"], max(0, progress["waiting"] - in_hand)
    partly = min(in_hand, sum(gallery.overview.partly_read() for gallery in galleries))
    fraction = (done + partly) / (done + in_hand) if in_hand else 1.0
    sentences = []
    if in_hand:
        sentences.append(f"Indexing: {done:,} of {counted(done + in_hand, 'file')} done ({int(100 * fraction)}%).")
    if left:
        sentences.append(f"Indexing stopped with {counted(left, 'file')} left. That footage is not fully searched.")
    return IndexingStatus(
        **progress, in_hand=in_hand, left=left, fraction=round(fraction, 4), sentence=" ".join(sentences) or None
    )
