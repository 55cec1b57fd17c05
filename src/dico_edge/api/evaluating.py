"""The command that measures models. PyTorch is imported only for those that are not bundles."""

import logging
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from dico_edge.api import defaults
from dico_edge.api.loading import bundle_named
from dico_edge.base.errors import DicoError, UsageError, require_training
from dico_edge.base.files import PathLike, Paths, as_paths, read_json
from dico_edge.datasets.evaluation import Evaluation, Retrieval, ThoroughEvaluation
from dico_edge.datasets.examples import Example, select
from dico_edge.datasets.reading import check_images, read_dataset
from dico_edge.imaging.pictures import read_picture
from dico_edge.runtime.bundle import PRECISIONS, Bundle
from dico_edge.runtime.manifest import MANIFEST
from dico_edge.runtime.model import Encoder, Model
from dico_edge.scoring.scorers import Scorer
from dico_edge.searching.second_look import open_second_model

log = logging.getLogger(__name__)
_TIMED_CROPS, _TIMINGS = 32, 3
_TIMED_SECONDS = 2.0  # A run this long is steady enough by itself.


@dataclass(frozen=True)
class _Subject:
    encoder: Encoder
    scorer: Scorer
    bytes: int

    def retrieval(self, examples: Sequence[Example]) -> Retrieval:
        return Retrieval.encode(self.encoder, self.scorer, examples)


@contextmanager
def _from_bundle(bundle: Bundle, backend: str, precision: str) -> Iterator[_Subject]:
    with Model(bundle, backend, precision) as model:
        files = {name for role in ("image", "text") for name in model.load(role).graph.files}
        yield _Subject(model, model.scorer, sum((bundle.path / name).stat().st_size for name in files))


@contextmanager
def _from_pytorch(checkpoint: Path | None, backbone: str | None, backend: str) -> Iterator[_Subject]:
    from dico_edge.dico_train.distributed import best_device
    from dico_edge.export.encoders import load_encoder

    device = "cpu" if backend == "cpu" else best_device()
    if backend == "cuda" and str(device) == "cpu":
        raise DicoError("PyTorch finds no CUDA device.")
    found = load_encoder(checkpoint, backbone)
    log.info("Running the %s in fp32 in PyTorch on %s.", "checkpoint" if checkpoint else "backbone", device)
    size = sum(weight.nbytes for weight in found.model.parameters())
    model = found.model.to(device).for_inference()
    yield _Subject(model, model.scorer(found.fitted.score_weights, found.fitted.strength), size)


def _is_checkpoint(path: Path) -> bool:
    config = path / "config.json"
    return path.is_file() or (config.is_file() and isinstance(found := read_json(config), dict) and "format" in found)


def _subject(name: PathLike, backend: str, precision: str) -> AbstractContextManager[_Subject]:
    """Loaded once it is entered. A wrong name fails here, before any other model has been measured."""
    path = bundle_named(name)
    if (path / MANIFEST).exists():
        return _from_bundle(Bundle(path), backend, precision)
    is_published = any((path / file).exists() for file in ("config.json", "open_clip_config.json"))
    may_be_a_name = ":" in str(name) or not (path.parent.is_dir() or path.suffix in (".pth", ".pt"))
    if not (path.is_file() or is_published or (may_be_a_name and not path.exists())):
        remedy = "A published model is named as OWNER/NAME, hf-hub:OWNER/NAME or ARCHITECTURE:WEIGHTS."
        raise DicoError(f"{name} is neither a bundle nor a checkpoint", remedy)
    if backend.startswith(("tensorrt", "openvino")) or precision in ("fp16", "int8"):
        cause = f"{name} is not a bundle, so it runs in PyTorch at FP32"
        raise UsageError(cause, "Export it to measure another back end or precision.")
    if backend not in ("auto", "cpu", "cuda") or precision not in ("auto", *PRECISIONS):
        raise UsageError(f"{name} runs on auto, cpu or cuda, in fp32, and not on {backend} in {precision}.")
    require_training()
    if _is_checkpoint(path):
        return _from_pytorch(path, None, backend)
    from dico_edge.dico_train.backbones import check_backbone

    check_backbone(str(name))
    return _from_pytorch(None, str(name), backend)


def _seconds(work: Callable[[], object]) -> float:
    """The best of a few runs."""
    times: list[float] = []
    while len(times) < _TIMINGS and sum(times) < _TIMED_SECONDS:
        times.append(timeit.timeit(work, number=1))
    return min(times)


def _report(name: PathLike, subject: _Subject, found: Retrieval, examples: Sequence[Example], split: str) -> Evaluation:
    """The encoder is warm by now. Reading the pictures is not timed, and resizing them is."""
    encoder, report = subject.encoder, found.report()
    crops = [read_picture(examples[row % len(examples)].image) for row in range(_TIMED_CROPS)]
    report["split"], report["model"], report["bytes"] = split, str(name), subject.bytes
    report["runtime"] = encoder.used() if isinstance(encoder, Model) else {}
    report["crops_per_second"] = round(len(crops) / _seconds(lambda: encoder.encode_crops(crops)), 1)
    report["query_ms"] = round(1000 * _seconds(lambda: encoder.encode_texts([found.texts.readings[0].sentence])), 2)
    return report


def _second_look(
    examples: Sequence[Example], backend: str, precision: str
) -> Callable[[Retrieval], ThoroughEvaluation]:
    """Encode the examples with the second model, once for any number of first ones."""
    with open_second_model(backend, precision) as model:
        second, runtime = Retrieval.encode(model, model.scorer, examples), model.used()
    return lambda found: {**found.thorough_report(second), "runtime": runtime}


def _examples(dataset: PathLike, split: str, limit: int | None) -> list[Example]:
    examples = select(read_dataset(dataset), split, limit)
    check_images(examples)
    return examples


def evaluate(
    model: PathLike,
    dataset: PathLike,
    *,
    split: str = defaults.EVALUATED_SPLIT,
    limit: int | None = None,
    baseline: PathLike | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    thorough: bool = False,
) -> Evaluation:
    """Measure retrieval accuracy, in percent, and the model's speed and size.

    Args:
        model: A bundle, a checkpoint, an IRRA-style file, a backbone's name or folder, or "starter".
        dataset: A data set's folder, or a CSV or JSON Lines file.
        split: "train", "val" or "test".
        limit: Only this many of the split's identities, the first in order of id.
        baseline: A model to compare with, such as one trained with no slots.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8". All but a bundle run in FP32.
        thorough: Also give the figures of a thorough search, under "thorough".
    """
    examples = _examples(dataset, split, limit)
    ours, rival = _subject(model, backend, precision), _subject(baseline, backend, precision) if baseline else None
    with ours as subject:
        found = subject.retrieval(examples)
        report = _report(model, subject, found, examples, split)
    if thorough:
        report["thorough"] = _second_look(examples, backend, precision)(found)
    if rival:
        with rival as subject:
            theirs = subject.retrieval(examples)
        report["baseline"] = theirs.metrics()
        report["verdict"] = found.verdict(found.per_query(), theirs.per_query(), str(baseline))
    return report


def compare(
    models: Paths,
    dataset: PathLike,
    *,
    split: str = defaults.EVALUATED_SPLIT,
    limit: int | None = None,
    backend: str = defaults.BACKEND,
    precision: str = defaults.PRECISION,
    thorough: bool = False,
) -> list[Evaluation]:
    """What `evaluate` gives for each of several models, which are loaded one at a time.

    Args:
        models: Any that `evaluate` takes.
        dataset: A data set's folder, or a CSV or JSON Lines file.
        split: "train", "val" or "test".
        limit: Only this many of the split's identities, the first in order of id.
        backend: "auto", or one of those that `Model` lists, such as "tensorrt", "cpu" or "openvino".
        precision: "auto", "fp32", "fp16" or "int8". All but a bundle run in FP32.
        thorough: Also give the figures of a thorough search, under "thorough".
    """
    examples = _examples(dataset, split, limit)
    subjects = [(name, _subject(name, backend, precision)) for name in as_paths(models)]
    second_look = _second_look(examples, backend, precision) if thorough else None

    def measured(name: PathLike, loading: AbstractContextManager[_Subject]) -> Evaluation:
        with loading as subject:
            found = subject.retrieval(examples)
            report = _report(name, subject, found, examples, split)
        if second_look:
            report["thorough"] = second_look(found)
        log.info("%s: R@1 %.2f, mAP %.2f.", name, report["r1"], report["map"])
        return report

    return [measured(name, loading) for name, loading in subjects]
