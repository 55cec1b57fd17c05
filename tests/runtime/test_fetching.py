"""A bundle from an archive or a repository."""

import bz2
import gzip
import json
import shutil
import struct
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import pytest

import dico_edge
from dico_edge import DicoError, Model
from dico_edge.base.files import key_of
from dico_edge.runtime import archives
from dico_edge.runtime.bundle import Bundle
from dico_edge.runtime.fetching import bundle_folder
from tests.support import drawn
from tests.support.hub import REPOSITORY, serving
from tests.support.needs import FORMAT_2

NAME = f"hf:{REPOSITORY}"
CPU = ("--backend", "cpu", "--precision", "fp32")
TEXT = drawn.describe(drawn.RED_BLUE)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DICO_EDGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def hub(monkeypatch):
    with serving(monkeypatch) as server:
        yield server


@pytest.fixture
def copy(bundle, tmp_path):
    return shutil.copytree(bundle, tmp_path / "copy")


def zipped(folder):
    return shutil.make_archive("site", "zip", folder)


def spoil(file):
    file.write_bytes(file.read_bytes().replace(b"0", b"1", 1))


def unpacked(cache):
    return [path for path in cache.rglob("*") if path.suffix in (".json", ".onnx")]


@pytest.mark.parametrize("name", ["b.zip", "b.tar", "b.tar.gz", "B.TGZ"])
def test_a_packed_bundle_comes_back_the_same(bundle, name):
    archives.pack(Bundle(bundle), Path(name))
    assert dico_edge.info(name) | {"path": ""} == dico_edge.info(bundle) | {"path": ""}


@pytest.mark.parametrize(("kind", "inside"), [("zip", "copy"), ("gztar", "copy"), ("tar", ".")])
def test_an_archive_made_by_hand_may_have_a_folder_and_other_files(copy, kind, inside):
    (copy / "README.md").write_text("Ours.")
    archive = shutil.make_archive("site", kind, copy if inside == "." else copy.parent, inside)
    assert len(Model(archive, "cpu", "fp32").encode_texts([TEXT])) == 1


@pytest.mark.parametrize("origin", ["archive", "repository"])
def test_a_gallery_finds_its_bundle_again_with_no_origin_or_with_no_cache(cli, bundle, hub, cache, monkeypatch, origin):
    hub.push(bundle)
    archive = Path(zipped(bundle))
    cli("index", drawn.write_still(Path("door.jpg")), "--model", NAME if origin == "repository" else archive, *CPU)
    hub.push(FORMAT_2 / "bundle")  # The gallery keeps to the commit that made it.
    shutil.rmtree(cache)
    monkeypatch.setenv("DICO_EDGE_CACHE", "elsewhere")
    assert len(cli("search", TEXT, *CPU, "--json").json["hits"]) == 1
    cli("link")  # Records the new place.
    spoil(Path(dico_edge.info()["model"]["path"], "text.fp32.onnx"))
    assert "Fetching" in cli("search", TEXT, *CPU).err
    hub.stop(), archive.unlink()
    assert len(cli("search", TEXT, *CPU, "--json").json["hits"]) == 1
    shutil.rmtree("elsewhere")
    said = cli("search", TEXT, *CPU, status=1).err
    assert "--model" in said and (REPOSITORY if origin == "repository" else "site.zip") in said


@pytest.mark.parametrize("name", ["text.fp16.onnx", "manifest.json"])
@pytest.mark.parametrize("harm", [spoil, Path.unlink])
def test_a_changed_or_missing_file_is_refused_by_name_and_nothing_is_kept(copy, hub, cache, name, harm):
    harm(copy / name)
    hub.push(copy)
    for model, shown in ((zipped(copy), "site.zip"), (NAME, REPOSITORY)):
        with pytest.raises(DicoError, match=f"{shown}.* {name}"):
            Model(model)
    assert unpacked(cache) == []


@pytest.mark.parametrize("name", ["b.zip", "b.tar", "b.tar.gz"])
@pytest.mark.parametrize("harm", ["cut", "overwritten", "emptied"])
def test_a_damaged_archive_is_refused(bundle, cache, name, harm):
    archives.pack(Bundle(bundle), Path(name))
    data = Path(name).read_bytes()
    half = len(data) // 2
    kept = {"cut": data[:half], "overwritten": data[:half] + b"?" * 2000 + data[half + 2000 :], "emptied": b""}
    Path(name).write_bytes(kept[harm])
    with pytest.raises(DicoError, match=f"{name} is damaged"):
        Model(name)
    assert unpacked(cache) == []


def test_nothing_is_written_or_read_outside_the_bundles_folder(copy, cache, tmp_path):
    for outside in ("../outside.json", str(tmp_path / "outside.json")):
        with zipfile.ZipFile(zipped(copy), "a") as archive:
            archive.writestr(outside, "{}")
        with pytest.raises(DicoError, match=r"outside\.json lies outside"):
            Model("site.zip")
    (copy / "tokenizer.json").rename("moved")
    (copy / "tokenizer.json").symlink_to(tmp_path / "moved")
    with tarfile.open("linked.tar", "w") as archive:
        archive.add(copy, ".")
    with pytest.raises(DicoError, match=r"tokenizer\.json is a link"):
        Model("linked.tar")
    manifest = json.loads((copy / "manifest.json").read_text())
    del manifest["checksum"]
    manifest["hashes"]["../outside.json"] = ""
    (copy / "manifest.json").write_text(json.dumps(manifest | {"checksum": key_of(manifest)}))
    with pytest.raises(DicoError, match=r"lists \.\./outside\.json"):
        Model(zipped(copy))
    assert unpacked(cache) == [] and not list(tmp_path.rglob("outside.json"))


def test_a_bundle_over_the_limit_is_refused_before_its_graphs_are_fetched(bundle, hub, monkeypatch):
    monkeypatch.setattr(archives, "MOST_BYTES", 200_000)
    hub.push(bundle)
    for model in (zipped(bundle), NAME):
        with pytest.raises(DicoError, match=r"too large.*0\.2 MB"):
            Model(model)
    assert [Path(path).name for method, path in hub.requests if method == "GET"] == ["manifest.json"]


MEGABYTE = 2**20


def zip_of_bzip2():
    """It declares a few dozen bytes, and holds 32 MB."""
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("manifest.json", bz2.compress(bytes(32 * MEGABYTE)))
    data = bytearray(Path("a.zip").read_bytes())
    for method in (8, data.rfind(b"PK\1\2") + 10):
        data[method : method + 2] = struct.pack("<H", zipfile.ZIP_BZIP2)
    return "a.zip", data


def zip_of(method, content):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr("manifest.json", content)
    return "a.zip", Path("a.zip").read_bytes()


def header(kind, size, name="x"):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT)


def tar_of(*parts):
    """Each part is packed once, however often it comes."""
    packed = {part: gzip.compress(part) for part in set(parts)}
    return "a.tgz", b"".join(map(packed.get, parts))


def tar_of_one_huge(kind, size=64 * MEGABYTE):
    return tar_of(header(kind, size), *[bytes(MEGABYTE)] * 65)


def tar_of_shared_attributes():
    attributes = tarfile.TarInfo.create_pax_global_header({f"k{number}": "" for number in range(10_000)})
    return tar_of(attributes, header(tarfile.REGTYPE, 0) * 900, bytes(1024))


def tar_of_holes():
    holes = b"%d\n" % (8 * MEGABYTE)
    member = tarfile.TarInfo("x")
    member.pax_headers = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0"}
    return tar_of(member.tobuf(tarfile.PAX_FORMAT) + holes, *[b"1\n" * (MEGABYTE // 2)] * 33)


OVERSIZED = "names and attributes take over 2"
SMALL_ARCHIVES = {
    "bzip2": (zip_of_bzip2, "not with Deflate"),
    "lzma": (lambda: zip_of(zipfile.ZIP_LZMA, b"{}"), "not with Deflate"),
    "costly JSON": (lambda: zip_of(zipfile.ZIP_DEFLATED, b"[" + b"{}," * 10**6 + b"0]"), "too large at manifest.json"),
    "long name": (lambda: tar_of_one_huge(tarfile.GNUTYPE_LONGNAME), OVERSIZED),
    "long link": (lambda: tar_of_one_huge(tarfile.GNUTYPE_LONGLINK), OVERSIZED),
    "long attributes": (lambda: tar_of_one_huge(tarfile.XHDTYPE), OVERSIZED),
    "name of negative length": (lambda: tar_of_one_huge(tarfile.GNUTYPE_LONGNAME, -512), f"{OVERSIZED}|damaged"),
    "negative size": (lambda: tar_of_one_huge(tarfile.REGTYPE, -512), "damaged"),
    "chain of names": (lambda: tar_of(*[header(tarfile.GNUTYPE_LONGNAME, MEGABYTE) + bytes(MEGABYTE)] * 64), OVERSIZED),
    "shared attributes": (tar_of_shared_attributes, "holds no manifest.json"),
    "map of holes": (tar_of_holes, OVERSIZED),
}


@pytest.mark.parametrize("kind", SMALL_ARCHIVES)
def test_a_small_archive_is_refused_without_taking_much_memory(kind):
    make, cause = SMALL_ARCHIVES[kind]
    name, data = make()
    Path(name).write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(DicoError, match=cause):
            bundle_folder(name)
        assert tracemalloc.get_traced_memory()[1] < 20 * MEGABYTE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("packed", "named"), [("b.tar", "c.tar.gz"), ("b.tar.gz", "c.tar")])
def test_a_tar_opens_whether_or_not_its_name_says_that_it_is_compressed(bundle, packed, named):
    archives.pack(Bundle(bundle), Path(packed))
    Bundle(bundle_folder(Path(packed).rename(named))).verify()


def test_a_replaced_archive_is_unpacked_again_and_so_is_a_damaged_copy(bundle):
    first = bundle_folder(zipped(bundle))
    spoil(first / "image.fp32.onnx")
    Bundle(bundle_folder("site.zip")).verify()
    assert Model(zipped(FORMAT_2 / "bundle")).bundle.format == 2 and Bundle(first).format == 1


def test_a_branch_is_followed_a_commit_is_not_and_both_work_offline(bundle, hub, caplog):
    old = hub.push(bundle)
    hub.branches["site/stable"] = old
    assert Model(NAME).bundle.format == 1
    hub.requests.clear()
    assert Model(Path(f"hf://{REPOSITORY}")).bundle.format == 1 and len(hub.requests) == 1
    hub.push(FORMAT_2 / "bundle")
    assert [Model(NAME + revision).bundle.format for revision in ("", "@site/stable", f"@{old}")] == [2, 1, 1]
    hub.stop()
    assert Model(f"{NAME}@{old}").bundle.format == 1 and "fetched earlier" not in caplog.text
    assert Model(NAME).bundle.format == 2 and "fetched earlier" in caplog.text
    with pytest.raises(DicoError, match=r"Cannot fetch manifest\.json of hf:acme/people@new"):
        Model(NAME + "@new")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("hf:acme/other", "no such repository.*HF_TOKEN"),
        (NAME + "@v9", "no such revision"),
        ("hf:people", "Write hf:OWNER/NAME"),
        (REPOSITORY, f"write {NAME}"),
        ("absent.zip", "no archive at absent.zip"),
    ],
)
def test_a_wrong_name_says_what_is_wrong_and_only_hf_reaches_the_hub(bundle, hub, model, cause):
    hub.push(bundle)
    with pytest.raises(DicoError, match=cause):
        Model(model)
    assert bool(hub.requests) == model.startswith("hf:acme")
