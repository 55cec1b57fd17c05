"""Telling errors apart: a fault in a file skips that file, and one in the model or the gallery ends the run."""

from dico_edge.base.errors import DicoError
from dico_edge.footage.detect.inference_worker import InferenceWorker
from dico_edge.gallery.records import Batch
from dico_edge.imaging.pictures import Unreadable
from dico_edge.indexing.intake import Intake, Task, unexpected


def _is_named_and_not_the_files(error: Exception) -> bool:
    return isinstance(error, DicoError) and not isinstance(error, Unreadable)


def is_models_fault(inference: InferenceWorker, error: Exception) -> bool:
    """Of an error from reading and encoding, which never touch the gallery."""
    return inference.has_failed or _is_named_and_not_the_files(error)


def store_or_skip(intake: Intake, task: Task, batch: Batch) -> bool:
    """Returns whether it was stored. The gallery names all of its own faults, so any other came with the batch."""
    try:
        intake.store(task, batch)
    except Exception as error:
        if _is_named_and_not_the_files(error):
            raise
        intake.skip(task.item, unexpected(error))
        return False
    return True
