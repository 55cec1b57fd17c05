import csv
import io
import shutil

import pytest

import dico_edge
from dico_edge.gallery.db.audit_chain import FIRST_HASH, entry_hash
from dico_edge.gallery.operator.audit import Actor
from dico_edge.gallery.store import Gallery
from tests.support.galleries import sql
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.serving import client_of


@pytest.fixture
def logged(gallery):
    with Gallery(gallery) as opened:
        opened.audit.record("search", Actor("Zo\u00eb", reason="=1+1"), query="red")
        opened.audit.record("search", Actor("head office", on_behalf_of="zo\u00eb"), query="blue")
        opened.audit.record("erase", "kim", sightings=1)
    return gallery


@pytest.mark.parametrize(
    ("tampering", "fault"),
    [
        ("UPDATE audit SET user = 'kim' WHERE rowid = 1", "Entry 1 "),
        ("UPDATE audit SET detail = '{}' WHERE rowid = 2", "Entry 2 "),
        ("UPDATE audit SET time = 'soon' WHERE rowid = 3", "Entry 3 (no time)"),
        ("DELETE FROM audit WHERE rowid = 1", "Entry 1 "),
        ("DELETE FROM audit WHERE rowid = 2", "Entry 2 "),
        ("DELETE FROM audit WHERE rowid = 3", "from the end"),
        ("DELETE FROM audit", "from the end"),
        ("INSERT INTO audit (time, user, action, detail) VALUES (1, 'kim', 'search', '{}')", "Entry 4 "),
    ],
)
def test_verify_finds_an_entry_that_was_changed_removed_or_added_even_after_more_are_logged(
    cli, logged, tampering, fault
):
    assert "The log is whole. Entries: 3." in cli("audit", "--verify").out
    sql(logged, tampering)
    assert fault in cli("audit", "--verify", status=1).out
    dico_edge.add_user("later", "viewer")
    assert not cli("audit", "--verify", "--json", status=1).json["intact"]


def test_a_log_that_was_rewritten_whole_is_told_only_by_a_hash_that_was_noted_elsewhere(logged):
    noted, head = dico_edge.verify_audit()["last_hash"], FIRST_HASH
    dico_edge.add_user("later", "viewer")
    assert dico_edge.verify_audit(known_hash=f" {noted.upper()}\n")["intact"]
    sql(logged, "DELETE FROM audit WHERE rowid = 1")
    for rowid, *entry in sql(logged, "SELECT rowid, time, user, action, detail FROM audit"):
        sql(logged, "UPDATE audit_hashes SET hash = ? WHERE entry = ?", head := entry_hash(head, *entry), rowid)
    assert dico_edge.verify_audit()["intact"] and not dico_edge.verify_audit(known_hash=noted)["intact"]


@pytest.mark.parametrize("release", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])
def test_an_older_log_is_chained_whole_by_the_migration(release, tmp_path):
    path = shutil.copytree(release / "gallery", tmp_path / "gallery")
    before = sql(path, "SELECT time, user, action, detail FROM audit")
    dico_edge.backup(path, "copy")
    assert len(before) > 2 and sql(path, "SELECT time, user, action, detail FROM audit")[: len(before)] == before
    assert dico_edge.verify_audit(path)["intact"] and dico_edge.verify_audit("copy")["entries"] == len(before)


def test_the_log_is_filtered_as_admins_type_and_exported_as_text(cli, logged, model, tmp_path):
    def queries(*flags):
        return [entry["detail"].get("query") for entry in cli("audit", *flags, "--json").json["entries"]]

    assert queries("--user", " ZOE\u0308 ") == ["red", "blue"] and queries("--user", "zo\u00eb", "--last", 1) == [
        "blue"
    ]
    assert (
        queries("--since", " Today", "--action", "Search ") == ["red", "blue"] and queries("--until", "yesterday") == []
    )
    assert "later than its end" in cli("audit", "--since", "today", "--until", "yesterday", status=2).err
    cli("audit", "--user", "zo\u00eb", "--csv", "log.csv")
    with client_of(logged, model) as client:
        page = client.get("/api/audit", params={"action": "search", "top": 1}).json()
        assert [entry["user"] for entry in page["entries"]] == ["head office"] and page["more"]
        assert len(client.get("/api/audit", params={"words": " BLUE"}).json()["entries"]) == 1
        assert client.get("/api/audit.csv", params={"user": "zo\u00eb"}).content == (tmp_path / "log.csv").read_bytes()
    rows = list(csv.DictReader(io.StringIO((tmp_path / "log.csv").read_text("utf-8-sig"))))
    assert [(row["user"], row["on_behalf_of"], row["reason"]) for row in rows] == [
        ("Zo\u00eb", "", "'=1+1"),
        ("head office", "zo\u00eb", ""),
    ]
    assert [entry["detail"]["kind"] for entry in dico_edge.audit(action="export")] == ["audit"] * 2
