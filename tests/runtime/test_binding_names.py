"""Every TensorRT and CUDA name that the code uses exists in the real bindings. scripts/test downloads them."""

import ast
import re
import tarfile
import zipfile

import pytest

from tests.support import needs

BACKENDS = needs.ROOT / "src" / "dico_edge" / "runtime" / "backends"
DOWNLOADS = needs.ROOT / ".venv" / "bindings"
TENSORRT_OBJECTS = {"trt", "builder", "network", "parser", "profile", "config", "runtime", "engine", "context"}


def names_used(file, objects, *, within=None, rtx=True):
    """The attributes that are reached from variables or fields with these names."""
    found = set()

    def root(node):
        while isinstance(node, ast.Attribute | ast.Call):
            node = node.func if isinstance(node, ast.Call) else node.value
            if getattr(node, "id", getattr(node, "attr", "")).lstrip("_") in objects:
                return True
        return False

    def visit(node):
        if isinstance(node, ast.ClassDef) and within and node.name != within:
            return
        if isinstance(node, ast.Attribute) and root(node) and not node.attr.startswith("__"):
            found.add(node.attr)
        rtx_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith(".is_rtx")
        for child in node.orelse if rtx_only and not rtx else ast.iter_child_nodes(node):
            visit(child)

    visit(ast.parse((BACKENDS / file).read_text()))
    return found - {"split", "decode"}


def symbols(pattern):
    archives = list(DOWNLOADS.glob(pattern))
    needs.check(archives, pattern)
    if archives[0].suffix == ".whl":
        with zipfile.ZipFile(archives[0]) as wheel:
            content = b" ".join(wheel.read(name) for name in wheel.namelist() if re.search(r"\.(so|py|pyi|pxd)$", name))
    else:
        with tarfile.open(archives[0]) as source:
            content = b" ".join(
                source.extractfile(entry).read()
                for entry in source
                if re.search(r"wrap_cudadrv.cpp|driver.py$", entry.name)
            )
    return content


def missing(names, content):
    # A linker may store a string as the tail of a longer one, so only the end of a name is anchored.
    return {name for name in names if not re.search(name.encode() + rb"(?![A-Za-z0-9_])", content)}


@pytest.mark.parametrize(
    "wheel",
    [
        "tensorrt_cu12_bindings-10.3*",
        "tensorrt_cu13_bindings-11*",
        "tensorrt_rtx*bindings-1.4*",
        "tensorrt_rtx*bindings-1.7*",
    ],
)
def test_tensorrt_names_exist(wheel):
    used = set().union(
        *(names_used(file, TENSORRT_OBJECTS, rtx="rtx" in wheel) for file in ("trt_build.py", "trt_runner.py"))
    )
    assert {"execute_async_v3", "STRONGLY_TYPED", "parse_from_file", "set_shape"} < used
    assert missing(used | {"execute_async_v9"}, symbols(wheel)) == {"execute_async_v9"}


def test_cuda_names_exist():
    needs.check(DOWNLOADS.exists(), "The bindings folder")
    driver = needs.module("cuda.bindings.driver")
    used = names_used("device.py", {"cuda", "driver"}, within="BindingsDevice")
    assert {"cuGraphLaunch", "CU_STREAM_NON_BLOCKING"} < used
    members = {
        name
        for kind in used
        if isinstance(getattr(driver, kind, None), type)
        for name in getattr(driver, kind).__members__
    }
    assert used - set(dir(driver)) - members == set()
    assert missing(used, symbols("cuda_bindings-12*")) == set()


def test_pycuda_names_exist():
    used = names_used("device.py", {"pycuda", "driver", "device", "context", "stream"}, within="PyCudaDevice")
    assert {"memcpy_htod_async", "retain_primary_context", "handle"} < used
    assert missing(used, symbols("pycuda-*")) == set()
