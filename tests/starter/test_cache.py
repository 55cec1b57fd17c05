"""Which graphs the cached starter writes, and when. Its tiny stand-in has no INT8 detector."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import dico_edge
from dico_edge import DicoError, Model
from dico_edge.export.starter.cache import starter
from dico_edge.indexing import cluster
from dico_edge.runtime import reference
from dico_edge.runtime.bundle import Bundle
from tests.support.fake_gpu import FakeGpu
from tests.support.starter import TinyShipped

FOR_A_CPU = ["image.int8.cpu", "text.int8.cpu", "detector.fp32"]


@pytest.fixture
def written(monkeypatch, tmp_path):
    return TinyShipped.install(monkeypatch, tmp_path / "cache")


def precision_of(role, backend="cpu", precision="auto", **which):
    with Model(starter(**which), backend, precision) as model:
        return model.load(role).graph.precision


def test_a_cpu_gets_only_what_it_runs_all_at_once_and_a_second_start_writes_nothing(written):
    assert [precision_of("text") for _ in range(2)] == ["int8"] * 2 and written == FOR_A_CPU
    assert sorted(path.stem for path in starter().glob("*.onnx")) == sorted(FOR_A_CPU)
    Bundle(starter()).verify()


def test_tensorrt_gets_int8_with_fp16_to_fall_back_on_and_nothing_for_the_cpu(written, monkeypatch):
    gpu = FakeGpu().install(monkeypatch)
    gpu.spoil = lambda name, value: -value if "int8" in name else value
    assert precision_of("image", "auto") == "fp16"
    assert written == ["image.int8.tensorrt", "image.fp16", "text.int8.tensorrt", "text.fp16", "detector.fp16"]


def test_a_gpu_that_refuses_everything_leaves_the_work_to_a_graph_that_is_written_for_the_cpu(written, monkeypatch):
    FakeGpu().install(monkeypatch).spoil = lambda _, value: -value
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with Model(starter()) as model:
        assert model.load("text").backend.name == "cpu"
    assert written[5:] == ["text.fp32", *FOR_A_CPU]


def test_a_precision_that_is_asked_for_is_written_for_the_roles_that_are_used(written):
    precision_of("text")
    assert precision_of("text", precision="fp32") == "fp32" and written == [*FOR_A_CPU, "text.fp32"]


def test_fp32_is_written_when_int8_is_refused(written, monkeypatch, caplog):
    check = reference.check

    def refusing_int8(runner, bundle, graph, side):
        if graph.precision == "int8":
            raise reference.WrongAnswers("it is off")
        return check(runner, bundle, graph, side)

    monkeypatch.setattr(reference, "check", refusing_int8)
    assert precision_of("image") == "fp32" and written == [*FOR_A_CPU, "image.fp32"]
    assert "Refused the int8 image graph" in caplog.text


def test_the_earlier_starter_is_built_in_fp32(written):
    assert precision_of("text", parts=False) == "fp32" and written == ["image.fp32", "text.fp32", "detector.fp32"]


def test_an_interrupted_build_carries_on_from_its_last_whole_graph(written, monkeypatch):
    convert = TinyShipped.convert

    def interrupted(self, graph):
        if graph.role == "text":
            raise KeyboardInterrupt
        return convert(self, graph)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TinyShipped, "convert", interrupted)
        precision_of("text")
    (abandoned := starter() / ".text.0123abcd.part").mkdir()  # As `kill -9` leaves it.
    (starter() / "text.int8.cpu.onnx").write_bytes(b"moved into place, but never listed")
    assert precision_of("text") == "int8" and written == FOR_A_CPU and not abandoned.exists()


@pytest.mark.parametrize(
    ("file", "again"),
    [("text.int8.cpu.onnx", ["text.int8.cpu"]), ("references.npz", []), ("manifest.json", FOR_A_CPU)],
)
def test_what_is_damaged_in_the_cache_is_made_again_and_the_rest_is_kept(written, file, again):
    precision_of("text")
    (starter() / file).write_bytes(b"damaged")
    assert precision_of("text") == "int8" and written == FOR_A_CPU + again


def test_starts_at_the_same_time_write_each_graph_once(written):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(precision_of, ["image", "text", "text"])) == ["int8"] * 3
    assert written == FOR_A_CPU


def test_doctor_builds_the_starter_that_it_is_given(written, monkeypatch):
    monkeypatch.setattr("dico_edge.runtime.selection.BACKENDS", ["cpu"])
    assert "cpu: image int8" in [each["subject"] for each in dico_edge.doctor("starter") if each["status"] == "ok"]
    assert written == FOR_A_CPU


def test_bench_builds_the_starter_that_it_is_given(written, monkeypatch):
    monkeypatch.setattr("dico_edge.runtime.bench._in_own_process", lambda *_: {})
    assert [row["precision"] for row in dico_edge.bench("starter", backend="cpu")] == ["int8"]
    assert written == FOR_A_CPU


@pytest.mark.parametrize(("for_gpus", "more"), [(False, []), (True, ["image.fp16", "text.fp16", "detector.fp16"])])
def test_a_ray_clusters_graphs_are_written_before_its_workers_start(written, for_gpus, more):
    cluster._write_starters_graphs(Model(starter()), for_gpus=for_gpus)
    assert written == FOR_A_CPU + more


def test_weights_that_cannot_be_had_end_the_run_and_no_file_is_blamed(written, monkeypatch, site):
    def offline(*_):
        raise DicoError("Cannot download the weights")

    with monkeypatch.context() as patch, pytest.raises(DicoError, match=r"^Cannot download the weights$"):
        patch.setattr(TinyShipped, "convert", offline)
        dico_edge.index(site)
    assert {file.status for file in dico_edge.index(site).files} == {"indexed"}


def test_a_copy_of_the_starter_is_an_ordinary_bundle_and_is_never_written_to(written, tmp_path):
    precision_of("text")
    copy = starter().rename(tmp_path / "copy")
    with pytest.raises(DicoError, match="holds only int8 for cpu"):
        Model(copy, "cpu", "fp16").load("text")
    assert written == FOR_A_CPU
