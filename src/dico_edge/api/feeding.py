"""Adding a program's own frames to a gallery. OpenCV is loaded only when a feed is made."""

from collections.abc import Hashable, Iterable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from numpy.typing import ArrayLike

from dico_edge.api import defaults
from dico_edge.api.loading import model_for
from dico_edge.base.errors import UsageError
from dico_edge.base.files import PathLike
from dico_edge.imaging.pictures import Picture
from dico_edge.indexing.options import IndexOptions
from dico_edge.runtime.model import Model


class Feed:
    """One camera's frames, from your own program, stored as a live stream's are. Close it, or use it in a `with`.

    A program may have several open on one gallery, each on any thread.

    Args:
        gallery: The gallery's folder, which is made if need be.
        camera: The camera's name.
        model: A bundle, "starter" or a loaded `Model`. By default the gallery's own, or for a new one the starter.
        fps: Frames sampled each second, by their times. If you add fewer than one a second, give your rate.
        detect_size: The frame's longer side for the detector.
        timezone: The zone in which times are shown and searched, such as "Europe/Paris". By default the first
            frame's, or this machine's if that is UTC or a number.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8".
    """

    def __init__(
        self,
        gallery: PathLike,
        camera: str,
        *,
        model: PathLike | Model | None = None,
        fps: float = IndexOptions.fps,
        detect_size: int = IndexOptions.detect_size,
        timezone: str | None = None,
        backend: str = defaults.BACKEND,
        precision: str = defaults.PRECISION,
    ) -> None:
        from dico_edge.live.inputs.feed import FeedRunner

        if not (isinstance(camera, str) and camera.strip()):
            raise UsageError(f"A feed needs its camera's name, as text, and {camera!r} is none.")
        options = IndexOptions(fps=fps, detect_size=detect_size, camera=camera, timezone=timezone)
        options.labeller()  # It checks the zone.
        with ExitStack() as stack:
            if not isinstance(model, Model):
                model = stack.enter_context(model_for(gallery, model, backend, precision))
            self._runner = FeedRunner(model, Path(gallery), options)
            stack.callback(self._runner.close)
            self._stack = stack.pop_all()

    def add(
        self,
        frame: Picture,
        time: datetime | float | None = None,
        *,
        boxes: ArrayLike | None = None,
        ids: Iterable[Hashable | None] | None = None,
    ) -> None:
        """Take the next frame. Nothing that is given is kept or changed, so its buffer can be used again.

        Args:
            frame: An RGB array [height, width, 3] of uint8, or a PIL image. For OpenCV's BGR give `frame[..., ::-1]`.
            time: When it was taken, as a datetime with a zone or as Unix seconds. By default now.
            boxes: The people in it, as rows of left, top, right and bottom in its pixels. Then no detector is loaded.
                Give them with all of a feed's frames or with none, and an empty list where there is nobody.
            ids: Your tracker's id for each box: a number, text or None. Boxes without one are tracked here.

        Raises:
            UsageError: Something given is wrong. The frame is left out, and the feed carries on.
        """
        from dico_edge.live.inputs.feed_frames import FedFrame

        self._runner.add(lambda: FedFrame.of(frame, time, boxes, ids))

    def flush(self) -> None:
        """Make everybody so far searchable now. Whoever is still in view goes on as another sighting."""
        self._runner.flush()

    def close(self) -> None:
        """Store everybody who is still in view, and let go of the gallery."""
        self._stack.close()

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
