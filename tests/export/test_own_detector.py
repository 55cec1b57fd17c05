import json
import logging
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

import dico_edge
from dico_edge import DicoError
from dico_edge.export.own_detector import trial
from dico_edge.export.own_detector.wrapping import OwnDetector
from dico_edge.imaging.boxes import box_at, iou
from dico_edge.runtime import contract, reference
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.nms import non_max_suppression
from tests.support import compiling, drawn
from tests.support.made_up import HEIGHT, PERSON, WIDTH, MadeUp, Published, write
from tests.support.needs import FORMAT_1

pytestmark = pytest.mark.heavy
CHECKPOINT = FORMAT_1 / "checkpoint"
NAMES = ["cone", "Person", "dog"]
PICTURE = torch.ones(1, 3, HEIGHT, WIDTH)
FILE = Path("own.onnx")


class Lambda(torch.nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def people_found(detector, frame):
    """By the joined graph, which is what a bundle holds."""
    with detector.net().running(batch=1) as runner:
        found = non_max_suppression(runner.run({"pixels": frame[None]}), detector.spec)
    return found["boxes"][found["scores"] >= detector.spec.plausible]


@pytest.mark.parametrize("layout", ["yolov8", "yolov5"])
def test_a_yolo_shaped_graph_indexes_drawn_footage_and_tensorrt_compiles_it(cli, layout):
    if layout == "yolov8":
        flags = ["--detector", write(FILE, MadeUp(layout), classes=NAMES)]
    else:
        flags = [
            "--detector",
            write(FILE, MadeUp(layout), opset=12, open_axes={0: "batch"}),
            "--detector-set",
            "person=1",
        ]
    ran = cli("export", CHECKPOINT, *flags, "--json")
    assert f"layout={layout}" in ran.err and ran.json["detector"]["max_batch"] == (1 if layout == "yolov8" else None)
    FILE.unlink()
    clip = drawn.write_video(Path("gate.mp4"), 16, drawn.THREE_WALKS)
    for walk in drawn.THREE_WALKS:
        hits = cli("search", drawn.describe(walk.outfit), clip, "--model", "bundle", "--json").json["hits"]
        middle = np.mean(walk.times)
        assert len(hits) == 3 and iou(box_at(np.array(hits[0]["path"]), middle)[None], walk.box(middle)[None]) > 0.8
    bundle = Bundle("bundle")
    with dico_edge.Model(bundle, "cpu", "fp16") as model:
        for clause in contract.CLAUSES:
            clause(model)
    (half,) = (graph for graph in bundle.manifest.graphs if (graph.role, graph.precision) == ("detector", "fp16"))
    onnx.checker.check_model(bundle.graph_path(half), full_check=True)
    assert compiling.engine_size(bundle, half) > 10_000


def test_it_goes_through_the_int8_gate_which_counts_each_person_once(figures):
    clip = drawn.write_video(Path("gate.mp4"), 6, [drawn.Walk(drawn.RED_BLUE, (0, 6))])
    detector = write(FILE, MadeUp("yolov8"), classes=NAMES)
    facts = dico_edge.export_bundle(CHECKPOINT, only="int8", calib=[figures, clip], detector=detector)
    report, bundle = facts["int8_report"]["graphs"]["detector"], Bundle("bundle")
    assert report["targets"] == ["cpu", "tensorrt"] and report["people"] == 35  # One in each frame that judges.
    assert {graph.precision for graph in bundle.manifest.graphs} == {"int8"}
    assert bundle.manifest.graphs[-1].role == "detector" and compiling.engine_size(bundle, bundle.manifest.graphs[-1])


def test_a_graph_that_fp16_would_spoil_stays_in_fp32(caplog):
    louder = Lambda(lambda faint: faint.abs() * 1e9)
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 1, bias=False), louder, MadeUp("end-to-end"))
    layers[0].weight.data = 1e-9 * torch.eye(3)[..., None, None]  # Nothing, in FP16.
    facts = dico_edge.export_bundle(
        CHECKPOINT, only="fp16", detector=write(FILE, layers), detector_settings={"person": 1}
    )
    assert [graph["precision"] for graph in facts["graphs"]] == ["fp16", "fp16", "fp32"]
    assert "detector.fp16.onnx differs from own.onnx" in caplog.text


def one_class(rows):
    """Six columns, the last a whole number, as end-to-end graphs have."""
    rows = torch.cat([rows[..., :4], rows[..., 6:7], 0 * rows[..., :1] + 1], 2)
    return torch.cat([rows[:, :8], 0 * rows], 1)


FORMS = {
    "yolov8 in fractions, channels last": lambda: write(
        FILE, MadeUp("yolov8", fractions=True, channels_last=True), PICTURE.permute(0, 2, 3, 1), opset=20
    ),
    "yolov8 with its answers first": lambda: write(
        FILE, torch.nn.Sequential(MadeUp("yolov8"), Lambda(lambda rows: rows.transpose(1, 2))), classes=NAMES
    ),
    "yolov5 that only claims an open batch": lambda: write(
        FILE, torch.nn.Sequential(MadeUp("yolov5"), Lambda(lambda rows: rows.reshape(1, -1, 8))), open_axes={0: "b"}
    ),
    "yolov5 of one class, mostly zeros": lambda: write(
        FILE, torch.nn.Sequential(MadeUp("yolov5"), Lambda(one_class)), classes=["person"]
    ),
    "yolox": lambda: write(FILE, MadeUp("yolox"), opset=11),
    "yolox in uint8": lambda: write(FILE, MadeUp("yolox"), PICTURE.byte()),
    "end to end": lambda: write(FILE, MadeUp("end-to-end")),
    "detr": lambda: write(
        FILE, MadeUp("detr", fractions=True), PICTURE, torch.ones(1, 64, 64).long(),
        names=["pixel_values", "pixel_mask"], outputs=["logits", "pred_boxes"], open_axes={0: "batch"},
    ),
    "labelled": lambda: write(
        FILE, MadeUp("labelled", fractions=True), PICTURE, torch.tensor([[WIDTH, HEIGHT]]),
        names=["images", "orig_target_sizes"], outputs=["labels", "boxes", "scores"], open_axes={0: "batch"},
    ),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_layout_is_recognised_and_gives_one_true_box_for_each_person(form):
    settings = {"person": 0 if "one class" in form else PERSON} | (
        {"scale": "unit", "scoring": "softmax"} if form == "detr" else {}
    )
    detector = OwnDetector(FORMS[form](), settings)
    walks = [drawn.Walk(drawn.RED_BLUE, (0, 2), (place, place)) for place in (0.2, 0.7)]
    found = people_found(detector, drawn.scene(walks, 1, (HEIGHT, WIDTH)))
    assert found == pytest.approx(np.array([walk.box(1) for walk in walks]), abs=0.01)
    assert detector.spec.max_batch == (None if form in ("detr", "labelled") else 1)


IMAGENET = {"mean": [0.485, 0.456, 0.406], "deviation": [0.229, 0.224, 0.225]}
ULTRALYTICS_RT_DETR = {"task": "detect", "head": "RTDETRDecoder", "end2end": "False"}


def ultralytics(name, classes, outputs=("output0",), **metadata):
    person = [each.lower() for each in classes].index("person")
    return write(FILE, Published(name, len(classes), person), outputs=outputs, classes=classes, metadata=metadata)


def rf_detr(classes, person, names=None, scale=IMAGENET):
    """It has one logit more than it has classes."""
    stated = {"class_id_to_name": names, "means": scale["mean"], "stds": scale["deviation"]}
    metadata = {"rfdetr_inference": json.dumps(stated)} if names else {}
    module = Published("rf-detr", classes + 1, person, **scale)
    return write(FILE, module, names=["input"], outputs=["dets", "labels"], metadata=metadata)


def yolo_nas(classes, person, picture=PICTURE, order=1):
    scale = {"deviation": [1 / 255] * 3} if picture.dtype == torch.uint8 else {}
    layers = torch.nn.Sequential(Published("yolo-nas", classes, person, **scale), Lambda(lambda pair: pair[::order]))
    return write(FILE, layers, picture, outputs=["first", "second"])


# For each: what writes it, the settings that it needs, and a part of how it must be read.
PUBLISHED = {
    "RT-DETR": (lambda: ultralytics("rt-detr", NAMES, **ULTRALYTICS_RT_DETR), {}, "box_format=centres"),
    "RT-DETR of one class": (lambda: ultralytics("rt-detr", ["person"], **ULTRALYTICS_RT_DETR), {}, "end-to-end"),
    "RT-DETR of one class, no metadata": (lambda: write(FILE, Published("rt-detr", 1, 0)), {}, "box_format=centres"),
    "RT-DETR, its layout given": (
        lambda: ultralytics("rt-detr", NAMES, description="Ultralytics rtdetr-l model"), {"layout": "end-to-end"}, "",
    ),
    "RT-DETR, its box format given": (
        lambda: write(FILE, Published("rt-detr", 1, 0)), {"layout": "end-to-end", "box_format": "centres"}, "",
    ),
    "earlier RT-DETR, six wide": (lambda: ultralytics("rt-detr with every class", ["dog", "person"]), {}, "yolov8"),
    "YOLO26-pose": (lambda: ultralytics("yolo26-pose", ["person"], task="pose", end2end="True"), {}, "end-to-end"),
    "YOLO26-pose, no metadata": (lambda: write(FILE, Published("yolo26-pose", 1, 0)), {}, "box_format=corners"),
    "YOLO26-seg": (lambda: ultralytics("yolo26-seg", NAMES, ["output0", "output1"], task="segment"), {}, "end-to-end"),
    "YOLOv8-pose, answers first": (lambda: ultralytics("yolov8-pose", ["person"], task="pose"), {}, "layout=yolov8"),
    "YOLO-NAS": (lambda: yolo_nas(80, 0), {}, "layout=yolo-nas"),
    "YOLO-NAS in uint8": (lambda: yolo_nas(1, 0, PICTURE.byte()), {}, "scale=none"),
    "YOLO-NAS of four classes, scores first": (lambda: yolo_nas(4, 2, order=-1), {"person": 2}, "layout=yolo-nas"),
    "YOLO-NAS, said to be detr": (lambda: yolo_nas(80, 0), {"layout": "detr"}, "box_format=corners"),
    "RF-DETR": (lambda: rf_detr(3, 2, {0: "people", 1: "dog", 2: "person"}), {}, "scale=imagenet"),
    "RF-DETR of one class": (lambda: rf_detr(1, 1, {1: "worker"}), {}, "scoring=sigmoid"),
    "RF-DETR with its own scale": (
        lambda: rf_detr(2, 0, {0: "person", 1: "dog"}, {"mean": [0.9] * 3, "deviation": [0.1] * 3}), {}, "metadata",
    ),
    "RF-DETR, no metadata": (lambda: rf_detr(2, 1), {"person": 1}, "scale=imagenet"),
    "YOLOX, decoded": (lambda: write(FILE, Published("yolox-decoded", 80, 0), opset=11), {}, "scale=none channels=bgr"),
}  # fmt: skip


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_models_outputs_give_one_true_box_for_each_person(caplog, name):
    make, settings, reading = PUBLISHED[name]
    with caplog.at_level(logging.INFO, "dico_edge"):
        detector = OwnDetector(make(), settings)
    walks = [drawn.Walk(drawn.RED_BLUE, (0, 2), (place, place)) for place in (0.2, 0.7)]
    found = people_found(detector, drawn.scene(walks, 1, (HEIGHT, WIDTH)))
    assert found == pytest.approx(np.array([walk.box(1) for walk in walks]), abs=0.01)
    assert reading in caplog.text


def knowing_the_photograph(brightness, shift=0.0, people=3):
    """A graph that boxes the trial's people, if the picture's brightest value is about `brightness`."""
    boxes = torch.tensor(trial.letterboxed((HEIGHT, WIDTH))[1] + shift).float()[None, :people]

    def forward(images):
        scores = ((images.amax(dim=(1, 2, 3)) / brightness - 1).abs() < 0.3).float()[:, None, None]
        return torch.cat([boxes, scores + 0 * boxes[..., :1], 0 * boxes[..., :1]], 2)

    return write(FILE, Lambda(forward))


@pytest.mark.parametrize(
    ("graph", "settings", "said", "warning"),
    [
        ((1,), {}, "scale=unit", None),
        ((255,), {}, "scale=none channels=bgr", None),
        ((2.5,), {}, "scale=imagenet", None),
        ((255,), {"scale": "unit"}, "scale=unit", "finds nobody in a frame of examples/campus.mp4"),
        ((1,), {"person": 1}, "scale=unit", "finds nobody"),
        ((1, 0.1), {}, "scale=unit", "none is on a person"),
        ((1, 0.0, 1), {}, "scale=unit", "finds only 1"),
    ],
)
def test_it_is_tried_on_real_people_to_settle_its_scale_or_to_warn(caplog, graph, settings, said, warning):
    with caplog.at_level(logging.INFO, "dico_edge"):
        OwnDetector(knowing_the_photograph(*graph), settings)
    warnings = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert said in caplog.text and len(warnings) == bool(warning)
    assert warning in warnings[0] if warning else "finds 3 of the 3 people" in caplog.text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.2, 0.4, 1.0]),
        ({"scale": "none", "channels": "BGR"}, [255, 102, 51]),
        ({"scale": "signed"}, [-0.6, -0.2, 1.0]),
        ({"scale": "imagenet", "channels": "bgr"}, [0.594 / 0.225, -0.056 / 0.224, -0.285 / 0.229]),
    ],
)
def test_the_graph_is_fed_as_its_settings_say(settings, expected):
    def echo(images):
        """A box whose first three sides are the channels."""
        colour = images.mean(dim=(2, 3))[:, None]
        return torch.cat([colour, 0 * colour + torch.tensor([1.0, 1.0, 0.0])], 2)

    write(FILE, Lambda(echo), open_axes={2: "height", 3: "width"})
    detector = OwnDetector(FILE, settings | {"layout": "end-to-end", "boxes": "fractions", "height": "96"})
    assert detector.spec.fixed_size == [96, 640]
    (box,) = people_found(detector, np.full((96, 640, 3), (51, 102, 255), np.uint8))
    assert box[:3] == pytest.approx(expected, rel=1e-2)


def with_operator(kind):
    model = onnx.load(write(FILE, MadeUp("yolov8")))
    model.graph.node[-1].op_type, model.graph.node[-1].domain = kind, "mmdeploy" if kind == "Custom" else ""
    onnx.save(model, FILE)


def yolo():
    write(FILE, MadeUp("yolov8"))


@pytest.mark.parametrize(
    ("make", "settings", "cause"),
    [
        (lambda: None, {}, "no detector at own.onnx"),
        (lambda: FILE.write_text("version https://git-lfs"), {}, "cannot be read as ONNX"),
        (FILE.touch, {}, "it takes no input"),
        (lambda: write(FILE, Lambda(lambda x: x.mean(dim=(2, 3)))), {}, r"output0 \[2, 3\], are in no layout"),
        (lambda: write(FILE, Lambda(lambda x: x[:, 0] * 9)), {}, "are in no layout"),
        (lambda: write(FILE, Lambda(torch.neg), PICTURE.half()), {}, "input is FLOAT16.*FP32"),
        (lambda: write(FILE, Lambda(torch.neg), PICTURE[:, :1]), {}, "not a batch of colour pictures"),
        (lambda: write(FILE, Lambda(torch.neg), PICTURE.repeat(4, 1, 1, 1)), {}, "batch is fixed at 4"),
        (lambda: write(FILE, Lambda(torch.add), PICTURE, PICTURE, names="ab"), {}, "it takes a and b"),
        (lambda: with_operator("NonMaxSuppression"), {}, "holds NonMaxSuppression.*without NMS"),
        (lambda: with_operator("Custom"), {}, "Custom is from mmdeploy"),
        (lambda: ultralytics("yolo26-pose", ["person"], task="obb"), {}, "its boxes are rotated"),
        (yolo, {}, "3 classes.*person=NUMBER"),
        (yolo, {"person": 3}, "classes 0 to 2"),
        (yolo, {"layout": "detr"}, "not in the detr layout"),
        (yolo, {"height": 640}, "height fixed at 192"),
        (yolo, {"persn": 1}, "Unknown detector setting 'persn'"),
        (yolo, {"scale": "255"}, "scale cannot be '255'.*'unit'"),
        (yolo, {"person": 1, "confident": 0.2, "plausible": 0.4}, "cannot be over"),
    ],
)
def test_what_is_unsupported_is_named_and_nothing_is_written(make, settings, cause):
    make()
    with pytest.raises(DicoError, match=cause):
        dico_edge.export_bundle(CHECKPOINT, detector=FILE, detector_settings=settings)
    assert not Path("bundle").exists()


def test_the_reference_check_sees_a_few_lost_people_in_a_large_grid():
    expected = {"scores": np.zeros((1, 8400), np.float32), "boxes": np.random.default_rng(0).random((1, 8400, 4))}
    blind = expected | {"scores": expected["scores"].copy()}
    expected["scores"][0, 4000:4020] = 0.9
    assert reference.difference(blind, expected) > 0.1 and reference.difference(expected, expected) == 0
