import json
import logging
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

import dico_edge
from dico_edge.cli import main
from tests.support import drawn
from tests.support.needs import FORMAT_1

# On tiny models a second PyTorch thread gains nothing, and on a busy machine it costs a great deal.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The torch-free install runs every other test.
collect_ignore = [] if find_spec("torch") else ["calib", "dico_train", "export", "fixtures", "test_real_models.py"]


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ |= {"DICO_EDGE_CACHE": str(tmp_path_factory.mktemp("cache")), "TZ": "UTC"}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    logger = logging.getLogger("dico_edge")
    logger.handlers.clear()
    logger.propagate = True


@pytest.fixture(scope="session")
def bundle():
    """A tiny DiCo that knows drawn people, with a detector that finds them."""
    return FORMAT_1 / "bundle"


@pytest.fixture(scope="session")
def model(bundle, _own_cache):
    with dico_edge.Model(bundle, "cpu", "fp32") as loaded:
        yield loaded


@pytest.fixture
def index(bundle, tmp_path):
    def run(footage=(), gallery=tmp_path / "gallery", **options):
        return dico_edge.index(footage, gallery, **{"model": bundle, "backend": "cpu", "precision": "fp32"} | options)

    return run


@pytest.fixture
def search(model, tmp_path):
    def run(text=None, gallery=tmp_path / "gallery", **options):
        return dico_edge.search(text, gallery=gallery, model=model, **options)

    return run


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run


@pytest.fixture
def spawn():
    """Start `dico-edge` or another command, and make sure that it ends with the test."""
    started = []

    def start(*arguments, command=(sys.executable, "-m", "dico_edge"), **options):
        started.append(subprocess.Popen([*command, *map(str, arguments)], text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Two dated cameras, on which the same three people walk by, and an undated still."""
    folder = tmp_path_factory.mktemp("site")
    drawn.write_video(folder / "gate_20260310T220000+0100.mp4", 16, drawn.THREE_WALKS)
    drawn.write_video(folder / "yard_20260311T090000+0100.mp4", 6, [drawn.Walk(drawn.RED_BLUE, (2, 5), (0.8, 0.3))])
    drawn.write_still(folder / "door" / "visitor.jpg", ("orange", "black"))
    return folder


@pytest.fixture(scope="session")
def _site_gallery(site, bundle, tmp_path_factory, _own_cache):
    path = tmp_path_factory.mktemp("indexed") / "gallery"
    dico_edge.index(site, path, model=bundle, backend="cpu", precision="fp32")
    return path


@pytest.fixture
def gallery(_site_gallery, tmp_path):
    return shutil.copytree(_site_gallery, tmp_path / "gallery")


@pytest.fixture(scope="session")
def figures(tmp_path_factory):
    return drawn.write_dataset(tmp_path_factory.mktemp("figures") / "data")


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    from tests.support.tiny import write_siglip

    return write_siglip(tmp_path_factory.mktemp("siglip"))
