import subprocess
import sys

import pytest

from dico_edge import DicoError
from dico_edge.indexing import cluster
from tests.support import drawn, needs
from tests.support.galleries import contents

# Kills the workers once, at the first commit, which is part of the way through a file.
SCRIPT = """
import sys, psutil, dico_edge
from dico_edge.cli import main
from dico_edge.indexing.intake import Intake
store, killed = Intake.store, []
def store_then_kill(intake, task, batch):
    if sys.argv[1] == "kill" and not killed and not batch.complete:
        workers = [p for p in psutil.Process().children(True) if "ray::Worker" in " ".join(p.cmdline())]
        killed.extend(workers)
        assert workers
        for worker in workers:
            worker.kill()
    return store(intake, task, batch)
Intake.store = store_then_kill
main(sys.argv[2:])
"""


@pytest.mark.parametrize("mode", ["plain", "kill"])
def test_two_ray_workers_give_the_sightings_of_a_plain_run(index, bundle, site, tmp_path, mode):
    needs.module("ray")
    walks = [drawn.Walk(drawn.RED_BLUE, (start, start + 5)) for start in (3, 28, 61)]
    footage = [drawn.write_video(tmp_path / "long.mp4", 70, walks, fps=3), site]
    index(footage, tmp_path / "plain")
    command = [
        "index",
        *footage,
        "--model",
        bundle,
        "--precision",
        "fp32",
        "--backend",
        "cpu",
        "--ray",
        "local",
        "--jobs",
        "2",
    ]
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT, mode, *command], capture_output=True, text=True, timeout=300, check=False
    )
    assert ran.returncode == 0, ran.stderr
    assert ("A worker died" in ran.stderr) == (mode == "kill")
    assert len(found := contents(tmp_path / "gallery")) == 8
    assert found == contents(tmp_path / "plain")


def test_a_local_cluster_is_refused_if_its_api_server_cannot_be_left_out(index, site, monkeypatch):
    ray = needs.module("ray")
    monkeypatch.delattr(cluster.API_SERVER_STARTER)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started."))
    with pytest.raises(DicoError, match="metadata addresses, so it was not started"):
        index(site, ray="local")
