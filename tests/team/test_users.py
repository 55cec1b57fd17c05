import io

import pytest

import dico_edge
from dico_edge.gallery.store import Gallery
from dico_edge.team.users import is_password
from tests.support.galleries import made_up


@pytest.mark.parametrize("typed", ["secret word\n", "secret word\r\n", "\ufeffsecret word", "secret word\nmore\n"])
def test_a_password_is_read_as_it_was_saved(cli, gallery, monkeypatch, typed):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    cli("user", "add", "  Kim\tLee ", "--role", " Operator", "--camera", "GATE ", "--password-stdin")
    (user,) = cli("user", "list", "--json").json["users"]
    assert (user["name"], user["role"], user["cameras"], user["has_password"]) == (
        "Kim Lee",
        "operator",
        ["gate"],
        True,
    )
    with Gallery(gallery) as opened:
        assert is_password("secret word", opened.accounts.all()[0].password)


@pytest.mark.parametrize("twin", ["ZO\u00cb STRASSE", "Zoe\u0308  stra\u00dfe", "\uff3ao\u00eb\u00a0Stra\u00dfe\u200e"])
def test_one_name_however_it_is_typed_is_one_user(gallery, twin):
    dico_edge.add_user("Zo\u00eb Stra\u00dfe", "viewer")
    with pytest.raises(dico_edge.UsageError, match="already a user"):
        dico_edge.add_user(twin, "admin")
    dico_edge.remove_user(twin)
    assert dico_edge.users() == []


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        (" \u200b", {}, "from 1 to 100"),
        ("a" * 101, {}, "from 1 to 100"),
        ("kim\x1b[2J", {}, "printable"),
        ("a/b", {}, "no slash"),
        (" Token", {}, "reserved"),
        ("web 127.0.0.1", {}, "reserved"),
        ("kim", {"role": "boss"}, "no role"),
        ("kim", {"password": "short"}, "from 8 to"),
        ("kim", {"password": "two\nlines here"}, "one line"),
        ("kim", {"camera": " "}, "empty name"),
    ],
)
def test_what_cannot_be_a_user_is_refused_with_its_cause(gallery, name, options, cause):
    with pytest.raises(dico_edge.UsageError, match=cause):
        dico_edge.add_user(name, **{"role": "viewer"} | options)
    assert dico_edge.users() == dico_edge.audit() == []


def test_a_limit_holds_exact_names_and_can_be_lifted(cli, gallery, bundle, model):
    with Gallery.for_indexing(gallery, model.bundle) as opened:
        made_up(opened, "other", 0, camera="Gate")
    assert "could be any of" in cli("user", "add", "kim", "--role", "viewer", "--camera", "GATE", status=2).err
    added = cli(
        "user", "add", "CORP\\kim", "--role", "viewer", "--camera", "Gate", "--camera", "shed", "--camera", "north / *"
    )
    assert "no camera 'shed' yet" in added.err and dico_edge.users()[0]["cameras"] == ["Gate", "north/*", "shed"]
    cli("user", "change", "corp\\kim", "--all-cameras")
    assert dico_edge.users()[0]["cameras"] is None
    assert [entry["action"] for entry in dico_edge.audit()] == ["add user", "change user"]
