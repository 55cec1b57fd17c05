import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

import dico_edge
from dico_edge import DicoError, UsageError
from dico_edge.dico_train.backbones.siglip import Siglip
from dico_edge.dico_train.checkpoint import load_checkpoint, save_weights
from dico_edge.dico_train.learner import Learner
from dico_edge.dico_train.model import Dico
from tests.support import needs, tiny
from tests.support.needs import FORMAT_1


@pytest.fixture
def train(figures, tiny_siglip, tmp_path):
    def run(name="run", data=figures, resume=False, preset=None, **settings):
        settings = tiny.SETTINGS | {"backbone": tiny_siglip, "train_limit": 8} | settings
        return dico_edge.train(data, tmp_path / name, preset=preset, settings=settings, resume=resume)

    return run


def test_a_resumed_run_matches_an_unbroken_one(train, figures, tmp_path, monkeypatch):
    whole, step = train("whole", epochs=3, augment=True), Learner.step

    def interrupted(learner, pairs, number, **options):
        if number == 4:  # Part of the way through the second epoch.
            raise KeyboardInterrupt
        return step(learner, pairs, number, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Learner, "step", interrupted)
        train(epochs=3, augment=True)
    with pytest.raises(DicoError, match="--resume"):
        train()
    with pytest.raises(UsageError, match="cannot change rate"):
        train(resume=True, rate=1)
    assert dico_edge.train(figures, tmp_path / "run", resume=True)["history"] == whole["history"]
    for name in ("model.safetensors", "resume.safetensors"):
        torch.testing.assert_close(
            load_file(tmp_path / "run" / name), load_file(tmp_path / "whole" / name), atol=0, rtol=0
        )
    assert list((tmp_path / "run" / "logs").glob("events.out.tfevents.*"))


def test_two_torchrun_processes_give_the_gradients_of_one(figures, tiny_siglip, tmp_path):
    settings = tiny.SETTINGS | {
        "backbone": tiny_siglip,
        "train_limit": 4,
        "augment": True,
        "slot_id_loss": 1,
        "global_id_loss": 1,
    }
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    for name, launcher in (("one", []), ("two", torchrun)):
        command = [
            sys.executable,
            *launcher,
            "-m",
            "dico_edge",
            "train",
            figures,
            "--out",
            name,
            *tiny.as_flags(settings),
        ]
        subprocess.run(command, check=True, env=needs.environment(GLOO_SOCKET_IFNAME="lo"))
    # There is one step, after which Adam's first moment is a tenth of the gradient.
    one, two = (
        {
            name: value
            for name, value in load_file(tmp_path / run / "resume.safetensors").items()
            if name.endswith(("exp_avg", "step", ".mean"))
        }
        for run in ("one", "two")
    )
    assert one["optimizer/0/step"] == 1 and sum(value.abs().sum() > 1e-4 for value in one.values()) > 100
    torch.testing.assert_close(two, one, atol=2e-6, rtol=1e-3)


def test_gradient_checkpointing_changes_no_gradient(train, tmp_path):
    for name in ("plain", "checkpointed"):
        train(name, gradient_checkpointing=name != "plain", train_limit=4)
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "resume.safetensors") for name in ("plain", "checkpointed"))
    )


def test_a_loss_that_is_not_finite_stops_with_the_checkpoint_intact(train, tmp_path):
    with pytest.raises(DicoError, match=r"not finite.*intact"):
        train(rate=1e30, head_rate=1e30, epochs=3)
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(tmp_path / "run")[0].state_dict().values())


def test_the_best_epoch_is_chosen_on_validation_and_test_is_never_read(train, figures, tmp_path):
    data = shutil.copytree(figures, tmp_path / "data")
    for row in json.loads((data / "reid_raw.json").read_text()):
        if row["split"] == "test":
            (data / "imgs" / row["file_path"]).write_text("not to be read")
    result = train(data=data, epochs=4)
    report = dico_edge.evaluate(tmp_path / "run", data, split="val")
    assert report["map"] == pytest.approx(max(epoch["map"] for epoch in result["history"]), abs=0.01)
    assert report["map"] >= report["levels"]["global"]["map"] and report["r1"] >= report["levels"]["global"]["r1"]


def test_the_cpu_preset_reads_each_image_once_and_leaves_the_backbone_alone(train, tmp_path, monkeypatch):
    image, seen = Siglip.image, []
    monkeypatch.setattr(Siglip, "image", lambda *given: seen.append(len(given[1])) or image(*given))
    result = train(preset="cpu", epochs=6, train_limit=0)
    trained = load_checkpoint(tmp_path / "run")[0]
    assert sum(seen) == 30 * 6 and result["best"]["validation"]["map"] > result["history"][0]["map"]
    torch.testing.assert_close(
        trained.backbone.state_dict(), Dico.pretrained(trained.settings).backbone.state_dict(), atol=0, rtol=0
    )


def test_toml_and_flags_set_a_baseline_that_eval_compares_with(cli, figures, tiny_siglip, tmp_path):
    (tmp_path / "run.toml").write_text(
        f"preset = 'edge'\nbackbone = '{tiny_siglip}'\nheight = 64\nwidth = 32\nepochs = 9\n"
    )
    assert (
        len(
            cli("train", figures, "--out", "base", "--config", "run.toml", "--epochs", 1, "--no-slots", "--json").json[
                "history"
            ]
        )
        == 2
    )
    assert "no slots" in cli("eval", "base", figures).out
    assert "The slots helped" in cli("eval", FORMAT_1 / "checkpoint", figures, "--baseline", "base").out


def test_inspect_warns_when_the_slots_have_collapsed(cli, figures, tmp_path):
    assert "distinct" in cli("inspect", FORMAT_1 / "checkpoint", figures).out
    folder = shutil.copytree(FORMAT_1 / "checkpoint", tmp_path / "collapsed")
    model, fitted = load_checkpoint(folder)
    model.concepts.self_attention.out.bias.data += 100
    save_weights(folder, model, fitted)
    assert "collapsed into one" in cli("inspect", folder, figures).err


def test_a_run_that_began_from_another_architecture_than_its_presets_resumes(figures):
    options = {"preset": "edge", "start_from": FORMAT_1 / "checkpoint"}
    dico_edge.train(figures, "run", settings={"epochs": 1, "train_limit": 3}, **options)
    resumed = dico_edge.train(figures, "run", settings={"epochs": 2, "train_limit": 3}, resume=True, **options)
    assert [epoch["epoch"] for epoch in resumed["history"]] == [0, 1, 2]


def test_a_run_that_keeps_its_start_ranks_exactly_as_it_began(figures, tmp_path, caplog):
    start, spoiling = FORMAT_1 / "checkpoint", {"epochs": 1, "rate": 0.3, "head_rate": 0.3, "train_limit": 8}
    assert dico_edge.train(figures, tmp_path / "run", start_from=start, settings=spoiling)["best"]["epoch"] == 0
    before, after = (load_checkpoint(each)[1] for each in (start, tmp_path / "run"))
    assert (after.score_weights, after.strength) == (before.score_weights, before.strength)
    assert dico_edge.evaluate(tmp_path / "run", figures)["map"] == dico_edge.evaluate(start, figures)["map"]
    assert "chance may have chosen the epoch" in caplog.text


def test_eval_gives_no_verdict_on_a_handful_of_identities(figures):
    assert "Too few identities" in dico_edge.evaluate(FORMAT_1 / "checkpoint", figures, limit=4)["verdict"]
