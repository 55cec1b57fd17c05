"""Downloading the published weights, and taking them out of a graph and putting them back."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from safetensors.numpy import save_file

from dico_edge import DicoError
from dico_edge.calib.onnx_graph import Net, node
from dico_edge.export.starter.downloads import PublishedFile
from dico_edge.export.starter.shipped import SECOND_DATA, Shipped
from dico_edge.export.starter.weights import fill_weights, strip_weights
from dico_edge.runtime.manifest import ROLES
from dico_edge.scoring.bank import entries
from tests.support import hub as hubs

CONTENT = b"weights" * 100


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "downloads"))
    with hubs.serving(monkeypatch) as served:
        yield served


def publish(hub, content):
    Path("upload").mkdir(exist_ok=True)
    Path("upload", "model.safetensors").write_bytes(content)
    commit = hub.push(Path("upload"))
    return PublishedFile(
        hubs.REPOSITORY, commit, "model.safetensors", hashlib.sha256(content).hexdigest(), len(content)
    )


@pytest.mark.parametrize("has_the_commit", [True, False])
def test_weights_are_downloaded_once_even_from_a_mirror_that_has_only_main(hub, has_the_commit):
    file = publish(hub, CONTENT)
    file = file if has_the_commit else replace(file, commit="f" * 40)
    assert file.fetch().read_bytes() == CONTENT
    hub.requests.clear()
    assert file.fetch().read_bytes() == CONTENT and hub.requests == []


def test_weights_that_have_changed_come_from_their_old_commit_or_are_refused(hub):
    file = publish(hub, CONTENT)
    publish(hub, b"retrained")
    with pytest.raises(DicoError, match=rf"SHA-256 {file.sha256}.* has another.*upgrade dico-edge"):
        replace(file, commit="f" * 40).fetch()
    assert file.fetch().read_bytes() == CONTENT


def test_a_download_that_was_damaged_later_is_named_and_deleting_it_mends_that(hub):
    file = publish(hub, CONTENT)
    (blob := file.fetch().resolve()).write_bytes(CONTENT[:-1] + b"!")
    with pytest.raises(DicoError, match=f"{blob} has another. If that file is damaged, delete it"):
        file.fetch()
    blob.unlink()
    assert file.fetch().read_bytes() == CONTENT


def test_missing_weights_are_named_with_a_way_to_do_without_a_network(hub):
    file = replace(publish(hub, CONTENT), name="gone.safetensors")
    with pytest.raises(DicoError, match=r"Cannot download gone\.safetensors of acme/people.*dico-edge export"):
        file.fetch()


def test_a_graph_gets_back_the_very_weights_that_were_taken_out():
    random = np.random.default_rng(0)
    linear, joined, own = (random.random(shape, np.float32) for shape in ((48, 32), (96, 32), (32, 32)))
    save_file({"linear.weight": linear, "attention.in_proj_weight": joined}, "published.safetensors")
    weights = {"plain": linear.reshape(4, 12, 32), "turned": linear.T, "keys": joined[32:64].T, "own": own}
    weights["values_by_head"] = joined[64:].reshape(4, 8, 32).transpose(0, 2, 1)
    output = helper.make_tensor_value_info("all", TensorProto.FLOAT, None)
    stripped, origins = strip_weights(
        Net([node("Sum", [*weights], "all")], weights, [], [output]), Path("published.safetensors")
    )
    assert list(stripped.weights) == ["own"]
    filled = fill_weights(stripped, origins, Path("published.safetensors")).weights
    assert filled.keys() == weights.keys() and all(np.array_equal(filled[name], weights[name]) for name in weights)


@pytest.mark.parametrize("role", ROLES)
def test_no_shipped_graph_has_an_operator_that_tensorrt_compiles_as_a_loop(role):
    assert not {"CumSum", "Loop", "Scan", "If"} & {layer.op_type for layer in Shipped().stripped(role).nodes}


def test_the_second_models_shipped_files_fit_todays_bank_and_passed_the_gate():
    """If this fails, run scripts/ship_second_model.py."""
    second = Shipped(SECOND_DATA)
    assert second.bank().shape == (len(entries()), second.manifest.width)
    kinds = {(graph.role, graph.precision, graph.target) for graph in Shipped().graphs() if graph.role != "detector"}
    assert {(graph.role, graph.precision, graph.target) for graph in second.graphs()} == kinds
    for role, report in second.manifest.int8_report["graphs"].items():
        assert report["passed"] and len(second.recipe(role).sites) == report["layers"]
