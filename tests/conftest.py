"""The fixtures that all tests share, and which tests run where. docs/testing.md explains both."""

import os

# The tests already keep every core busy, so a library's own threads would only spin. This must precede the imports.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("DICO_EDGE_THREADS", "1")

import json
import logging
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

import dico_edge
from dico_edge.cli import main
from dico_edge.runtime.backends import onnx_runtime, openvino_backend
from tests.support import drawn, needs
from tests.support.needs import FORMAT_1, lengthy_tests

TESTS = Path(__file__).parent
# Files and folders whose tests are all heavy. The first kind cannot even be imported without PyTorch.
IMPORT_TORCH = ("calib", "dico_train", "export", "starter/test_drift.py")
USE_REAL_MODELS = ("starter/test_drift.py", "test_real_models.py")
HEAVY_FIXTURES = {"browser", "tiny_siglip", "shared_cache"}
HAS_OPENVINO = openvino_backend.is_installed()
NOT_QUICK = ("heavy", "slow", "lengthy")
MEMORY_FOLDER, MEMORY_NEEDED_BYTES = Path("/dev/shm"), 8 << 30


def _is_in(path, names):
    return any(path.is_relative_to(TESTS / name) for name in names)


def _is_marked(item, markers):
    return any(map(item.get_closest_marker, markers))


def _memory_has_room():
    """Whether tests can keep their files in memory, including the scripts that some of them write and run."""
    if not os.access(MEMORY_FOLDER, os.W_OK):
        return False
    facts = os.statvfs(MEMORY_FOLDER)
    return facts.f_bavail * facts.f_frsize >= MEMORY_NEEDED_BYTES and not facts.f_flag & os.ST_NOEXEC


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out the tests that are heavy, slow or lengthy.")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Keep temporary files in memory, where a gallery's many calls of fsync do not wait for a disk."""
    if not config.option.basetemp and _memory_has_room():
        folder = config.option.basetemp = tempfile.mkdtemp(prefix="dico-edge-", dir=MEMORY_FOLDER)
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def pytest_ignore_collect(collection_path, config):
    if _is_in(collection_path, IMPORT_TORCH) and (config.option.quick or not find_spec("torch")):
        return True
    return True if config.option.quick and _is_in(collection_path, USE_REAL_MODELS) else None


def _is_heavy(item):
    skips_without_torch = any("PyTorch" in mark.kwargs.get("reason", "") for mark in item.iter_markers("skipif"))
    uses_heavy_fixture = not HEAVY_FIXTURES.isdisjoint(item.fixturenames)
    return skips_without_torch or uses_heavy_fixture or _is_in(item.path, IMPORT_TORCH + USE_REAL_MODELS)


@pytest.hookimpl(tryfirst=True)  # So that `-m` sees the marks.
def pytest_collection_modifyitems(config, items):
    lengthy = lengthy_tests()
    for item in items:
        if item.originalname in lengthy or item.path.relative_to(TESTS).as_posix() in lengthy:
            item.add_marker("lengthy")
        if _is_heavy(item):
            item.add_marker("heavy")
        if _is_in(item.path, USE_REAL_MODELS):
            item.add_marker("any_install")

    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if _is_marked(item, NOT_QUICK)])
        items[:] = [item for item in items if not _is_marked(item, NOT_QUICK)]
    else:
        # Workers take whole files in this order. With the long ones first, no core is left idle at the end.
        long_files = {item.path for item in items if _is_marked(item, NOT_QUICK)}
        items.sort(key=lambda item: (not _is_in(item.path, USE_REAL_MODELS), item.path not in long_files))


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ |= {"DICO_EDGE_CACHE": str(tmp_path_factory.mktemp("cache")), "TZ": "UTC"}


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """A folder to use as DICO_EDGE_CACHE that is the same for every worker of a run, so the starter is built once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-cache"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    logger = logging.getLogger("dico_edge")
    logger.handlers.clear()
    logger.propagate = True


@pytest.fixture
def openvino():
    """For a test of OpenVINO. It is not imported here, since that is what would send its telemetry."""
    if platform.machine() != "x86_64":
        pytest.skip("OpenVINO is installed only on x86")
    needs.check(HAS_OPENVINO, "OpenVINO")


@pytest.fixture(autouse=True)
def _openvino_only_where_it_is_asked_for(request, monkeypatch):
    """Otherwise `doctor` and `bench` would compile every tiny graph for it, in each test that calls them."""
    monkeypatch.setattr(openvino_backend, "is_installed", lambda: HAS_OPENVINO and "openvino" in request.fixturenames)


@pytest.fixture(scope="session")
def _open_session_once():
    return cache(onnx_runtime.open_session)


@pytest.fixture(autouse=True)
def _tiny_graphs_stay_open(request, monkeypatch, _open_session_once):
    """ONNX Runtime takes longer to open a tiny graph than most tests take to use it, and the fixtures never change.

    tests/runtime checks the opening itself, so there every graph is opened afresh.
    """
    open_afresh = onnx_runtime.open_session

    def open_session(graph, *arguments, **options):
        is_fixture = isinstance(graph, Path) and _is_in(graph, ["fixtures"])
        return (_open_session_once if is_fixture else open_afresh)(graph, *arguments, **options)

    if not _is_in(request.path, ["runtime"]):
        monkeypatch.setattr(onnx_runtime, "open_session", open_session)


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
