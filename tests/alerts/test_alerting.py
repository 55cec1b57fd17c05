import logging
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import AlertRule, AlertSetup, Broker
from dico_edge.gallery.store import Gallery
from tests.support import drawn
from tests.support.galleries import all_bytes, sql
from tests.support.needs import FORMAT_1
from tests.support.setbacks import mount_read_only

BLUE_RED = drawn.describe(drawn.BLUE_RED)


@pytest.fixture
def hook():
    """Takes calls, and redirects those to /moved/STATUS."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.paths.append(self.path)
            server.headers.append(self.headers)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(int(self.path.rpartition("/")[2]) if self.path.startswith("/moved") else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.headers, server.address = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def alert_on_everybody(model, path, between=lambda: None, setup=None):
    with Gallery(path) as opened:
        alerter = Alerter(model, opened, setup)
        alerter.consider([seen.key for seen in opened.sightings])
        between()
        alerter.deliver()


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed_and_counts_as_a_failure(cli, gallery, model, hook, status):
    cli("alert", BLUE_RED, "--webhook", f"{hook.address}/moved/{status}")
    alert_on_everybody(model, gallery)
    assert hook.paths == [f"/moved/{status}"]
    assert sql(gallery, "SELECT tries, due IS NOT NULL FROM deliveries") == [(1, True)]


def test_a_removed_alert_takes_its_waiting_calls_with_it(cli, gallery, model, hook):
    cli("alert", BLUE_RED, "--webhook", f"{hook.address}/first")
    listed = cli("alert", BLUE_RED, "--webhook", f"{hook.address}/second").out
    assert listed.splitlines()[2].split() == ["2", *BLUE_RED.split(), hook.address.removeprefix("http://")]
    alert_on_everybody(model, gallery, between=lambda: cli("alert", "--remove", 1))
    assert hook.paths == ["/second"]
    assert "There is no alert 1" in cli("alert", "--remove", 1, status=1).err


def test_a_saved_alert_sends_a_secret_from_the_environment_and_keeps_none(
    cli, gallery, model, hook, monkeypatch, caplog
):
    cli("alert", BLUE_RED, "--webhook", hook.address, "--header-env", "Authorization=HOOK_SECRET")
    logging.getLogger("dico_edge").propagate = True
    alert_on_everybody(model, gallery)
    assert hook.paths == [] and "the variable HOOK_SECRET is not set" in caplog.text
    monkeypatch.setenv("HOOK_SECRET", "Bearer hunter2")
    sql(gallery, "UPDATE deliveries SET due = 0")
    alert_on_everybody(model, gallery)
    assert [headers["Authorization"] for headers in hook.headers] == ["Bearer hunter2"]
    assert b"hunter2" not in all_bytes(gallery)


def test_a_sites_alert_keeps_its_number_and_its_secrets_out_of_the_gallery(gallery, model, hook, caplog):
    rule = AlertRule("blue", BLUE_RED, webhook=f"{hook.address}/moved/hunter1/307", headers={"X-Secret": "hunter2"})
    for _ in range(2):
        alert_on_everybody(model, gallery, setup=AlertSetup([rule]))
        sql(gallery, "UPDATE deliveries SET due = 0")
    assert [headers["X-Secret"] for headers in hook.headers] == ["hunter2"] * 2 and len(set(hook.paths)) == 1
    assert len({headers["Idempotency-Key"] for headers in hook.headers}) == 1
    assert "(status 307)" in caplog.text and "hunter" not in caplog.text + repr(rule)
    assert b"hunter" not in all_bytes(gallery) and dico_edge.alert(gallery=gallery) == []
    alert_on_everybody(model, gallery)
    assert sql(gallery, "SELECT * FROM alerts") == sql(gallery, "SELECT * FROM deliveries") == []


def test_every_option_is_saved_and_listed_and_a_name_replaces_its_alert(cli, gallery, search):
    like = search(BLUE_RED).hits[0].id
    options = ["--like", like, "--camera", "gate", "--zone", "0,0,0.5,1", "--between", "22:00-06:00", "--mqtt"]
    options += ["--least-strength", "0.8", "--cooldown", "10min", "--name", "night"]
    cli("alert", "red", "--mqtt", "--name", "night")
    for _ in range(2):
        cli("alert", "red", "--webhook", "http://127.0.0.1/secret")
        cli("alert", "red", "--webhook", "http://127.0.0.1/secret", "--camera", "yard")
    listed = cli("alert", *options).out
    assert "cooldown 10.0 min" in " ".join(listed.split()) and "secret" not in listed
    with Gallery(gallery) as opened:
        night, plain, yard = map(AlertRule.saved_as, opened.alerts.saved())
    assert night == AlertRule("night", None, (like,), ("gate",), "0,0,0.5,1", "22:00-06:00", 0.8, 600)
    assert (plain.cameras, yard.cameras, yard.mqtt) == ((), ("yard",), False)
    assert [each["name"] for each in cli("alert", "--json").json] == ["night", "alert-2", "alert-3"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--zone", "nowhere"], "There is no zone 'nowhere'"),
        (["--zone", "1,0,0,1"], "is empty or lies outside"),
        (["--between", "nights"], "as hours of the day"),
        (["--like", "photo.jpg"], "is not a sighting's id"),
        (["--like", "0" * 16], "has no sighting"),
        (["--least-strength", "50"], "is from 0 to 1"),
        (["--cooldown", "-1"], "from 0 up"),
        (["--cooldown", "nan"], "from 0 up"),
        (["--name", " "], "An alert's name"),
        (["--header-env", "hunter2"], "X-Secret=HOOK_SECRET"),
        (["--header-env", "X-Secret=hunter2"], "name of an environment variable"),
        (["--header-env", "X Secret=SECRET"], "A header's name"),
        (["--header-env", "Host=SECRET"], "set by dico-edge"),
    ],
)
def test_a_bad_option_is_refused_and_nothing_is_saved(cli, gallery, options, cause):
    said = cli("alert", "red", "--webhook", "http://127.0.0.1/", *options, status=1 if "has no" in cause else 2).err
    assert cause in said and "hunter2" not in said and sql(gallery, "SELECT * FROM alerts") == []


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: AlertRule("a"), "needs a description"),
        (lambda: AlertRule("a", "red", webhook="http://127.0.0.1:hunter2/"), "not a webhook's address"),
        (lambda: AlertRule("a", "red", webhook="http://127.0.0.1/", headers={"A": "hunter2\r\nB: c"}), "one line"),
        (lambda: AlertRule("a", "red", headers={"A": "hunter2"}), "needs a webhook"),
        (lambda: AlertSetup([AlertRule("a", "red")]), "would go nowhere"),
        (lambda: AlertSetup([AlertRule("a", "red")] * 2, Broker("mqtt://127.0.0.1")), "Two alerts are named"),
        (lambda: AlertSetup(link="localhost:8000"), "The link is"),
        (lambda: Broker("mqtt://me:hunter2@127.0.0.1"), "holds a user or password"),
        (lambda: Broker("127.0.0.1:1883"), "not a broker's address"),
        (lambda: Broker("mqtt://127.0.0.1", password="hunter2"), "needs a username"),
        (lambda: Broker("mqtt://127.0.0.1", topic="site/#"), "is not a topic"),
        (lambda: Broker("mqtts://127.0.0.1", tls_ca="absent.pem"), "There is no file"),
    ],
)
def test_a_bad_setting_names_its_cause_and_no_secret(make, cause):
    with pytest.raises(dico_edge.UsageError, match=cause) as raised:
        make()
    assert "hunter2" not in str(raised.value)


def test_a_format_1_gallerys_alerts_and_waiting_calls_outlive_its_migration(model, hook, tmp_path, monkeypatch):
    gallery = shutil.copytree(FORMAT_1 / "gallery", tmp_path / "old")
    for number in (4, 9):
        sql(gallery, "INSERT INTO alerts VALUES (?1, 'red', ?2 || ?1)", number, f"{hook.address}/")
    sql(gallery, "DELETE FROM alerts WHERE id = 9")
    sql(gallery, "INSERT INTO deliveries SELECT 4, max(key), 1, 1, 2, 0 FROM sightings")
    with monkeypatch.context() as patch:
        mount_read_only(patch)
        assert [each["id"] for each in dico_edge.alert(gallery=gallery)] == [4]
    with Gallery(gallery) as opened:
        Alerter(model, opened).deliver()
    assert hook.paths == ["/4"] and sql(gallery, "SELECT tries, due FROM deliveries") == [(3, None)]
    assert [each["id"] for each in dico_edge.alert("blue", hook.address, gallery=gallery, remove=4)] == [10]
    assert sql(gallery, "SELECT * FROM deliveries") == []
