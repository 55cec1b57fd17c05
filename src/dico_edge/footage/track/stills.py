"""Pictures that are not footage of a scene: ready-made crops, and photos to search by."""

from contextlib import closing

import numpy as np

from dico_edge.footage.detect.detections import FrameState, boxes_of, detect_in_rois
from dico_edge.footage.detect.full_frame import MAX_ZOOM
from dico_edge.footage.detect.inference_worker import LIVE_BATCHES, InferenceWorker
from dico_edge.footage.detect.mosaic import MosaicDetector
from dico_edge.footage.detect.roi import RoiPlanner
from dico_edge.footage.frames import Frame
from dico_edge.footage.settings import ScanSettings
from dico_edge.footage.track.crops import View, context_jpeg, crop_jpeg
from dico_edge.footage.track.tracks import Track
from dico_edge.imaging import boxes as geometry
from dico_edge.runtime.model import Model

_WHOLE = [0.0, 0.0, 1.0, 1.0]
# A photo in which nobody is found is tried again in this many tiles. More finds smaller people, and takes longer.
PHOTO_TILES = 4


def whole_picture(pixels: np.ndarray, crop_size: list[int]) -> Track:
    """A track for a picture that is already a crop of one person."""
    view = View(0.0, _WHOLE, 1.0, len(pixels), crop_jpeg(pixels, crop_size), context_jpeg(pixels))
    return Track(0, [[0.0, *_WHOLE]], views=[view])


def people_in(model: Model, pixels: np.ndarray) -> np.ndarray:
    """The boxes of a photo's people, in fractions of the photo, largest first."""
    moment = FrameState(Frame.of(pixels))
    with closing(InferenceWorker(model, LIVE_BATCHES)) as inference:
        detector = MosaicDetector(inference, ScanSettings.detect_size)
        planner = RoiPlanner(detector, moment.frame.size)
        for most in (1, PHOTO_TILES):
            detect_in_rois(detector, [(moment, planner.covering(planner.whole, MAX_ZOOM, planner.whole, most))])
            if people := [person for person in moment.people() if person.score >= detector.spec.confident]:
                break
    boxes = boxes_of(people) / geometry.twice(moment.frame.size)
    return boxes[np.argsort(-geometry.area(boxes), kind="stable")]
