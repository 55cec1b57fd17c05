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
NAME = re.compile(rb"(\w+)\0")
DECLARED = r"^\s*(?:def |class |cdef \w+ )?(\w+)(?:\(|:| =)"
# Each but the first is the tail of a real name.
NEAR_MISSES = {"execute_async_v9", "async_v3", "tensor_address", "input_shape", "pool_limit", "TYPED"}
pytestmark = pytest.mark.any_install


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


def archive(pattern):
    found = list(DOWNLOADS.glob(pattern))
    needs.check(found, pattern)
    return found[0]


def bound_names(library):
    """The strings whose addresses an x86-64 library's code takes, as it must to register a name with Python.

    Searching its bytes would not do: a docstring's words are there too, and a name may be stored as another's tail.
    """
    names = set()
    for load in re.finditer(rb"(?=[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))", library, re.DOTALL):
        address = load.end(1) + int.from_bytes(load[1], "little", signed=True)  # lea register, [rip + offset]
        if address > 0 and (name := NAME.match(library, address)):
            names.add(name[1].decode())
    return names


def names_in_wheel(pattern):
    names = set()
    with zipfile.ZipFile(archive(pattern)) as wheel:
        for member in wheel.namelist():
            if re.search(r"/tensorrt\w*\.so$", member):
                names |= bound_names(wheel.read(member))
            elif re.search(r"(/__init__\.py|/c?y?driver\.p(yi|xd|yx))$", member):
                names.update(re.findall(DECLARED, wheel.read(member).decode(), re.MULTILINE))
    return names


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
    assert {"execute_async_v3", "STRONGLY_TYPED", "parse_from_file", "set_shape", "clear_flag", "TF32"} < used
    assert (used | NEAR_MISSES) - names_in_wheel(wheel) == NEAR_MISSES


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
    assert (used | {"GraphLaunch"}) - names_in_wheel("cuda_bindings-12*") == {"GraphLaunch"}


def test_pycuda_names_exist():
    used = names_used("device.py", {"pycuda", "driver", "device", "context", "stream"}, within="PyCudaDevice")
    assert {"memcpy_htod_async", "retain_primary_context", "handle"} < used
    with tarfile.open(archive("pycuda-*")) as source:
        (member,) = [entry for entry in source if entry.name.endswith("wrap_cudadrv.cpp")]
        wrapper = source.extractfile(member).read().decode()
    # It registers a name as a string, or through a macro.
    bound = {"".join(name) for name in re.findall(r'"(\w+)"|DEF_\w+\((\w+)|DECLARE_EXC\((\w+)', wrapper)}
    assert (used | {"htod_async"}) - bound == {"htod_async"}
