"""Alerts at Debian's mosquitto."""

import base64
import json
import re
import signal
from contextlib import contextmanager

import pytest
from jinja2.sandbox import SandboxedEnvironment

import dico_edge
from dico_edge.alerts.alerter import Alerter
from dico_edge.alerts.rules import AlertRule, AlertSetup, Broker
from dico_edge.gallery.store import Gallery
from tests.footage.decode.test_tls import self_signed
from tests.support import drawn
from tests.support.galleries import all_bytes, sql
from tests.support.mqtt import mosquitto
from tests.support.rtsp import rtsp_camera
from tests.support.waiting import in_background, until

BLUE_RED = drawn.describe(drawn.BLUE_RED)
RULE = AlertRule("blue", BLUE_RED)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("dico_edge.alerts.alerter.POLL_SECONDS", 0.05)
    monkeypatch.setattr("dico_edge.alerts.mqtt.BACKOFF_SECONDS", (0.1, 0.4))


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path / "broker") as running:
        yield running


@contextmanager
def alerting(model, path, *setup):
    """As if every sighting had just been stored."""
    with Gallery(path) as gallery:
        alerter = Alerter(model, gallery, AlertSetup(*setup))
        alerter.prepare()
        alerter.consider([seen.key for seen in gallery.sightings])
        try:
            with in_background(alerter.deliver_until):
                yield
        finally:
            alerter.deliver()


def statuses(broker, topic="dico-edge"):
    return [message.payload.decode() for message in broker.on(f"{topic}/status")]


def retained(broker):
    found = []
    with broker.subscribed(found) as client:
        client.publish("last", "", qos=1)
        until(lambda: "last" in (message.topic for message in found))
    return {message.topic: message.payload for message in found if message.retained}


def test_home_assistant_can_find_and_read_an_alert_and_no_picture_is_retained(model, gallery, broker):
    name = "Blue/#+ {{ é }}"
    with alerting(model, gallery, [AlertRule(name, BLUE_RED)], Broker(broker.url, topic="site/a"), "http://localhost"):
        (message,) = until(lambda: broker.alerts("site/a"))
    until(lambda: statuses(broker, "site/a") == ["online", "offline"])
    left, body = retained(broker), message.json()
    assert left.pop("site/a/status") == b"offline" and (message.qos, body["name"]) == (1, name)
    kinds = [re.fullmatch(r"homeassistant/(\w+)/[\w-]+/[\w-]+/config", topic, re.ASCII)[1] for topic in sorted(left)]
    event, image = (json.loads(left[topic]) for topic in sorted(left))
    assert kinds == ["event", "image"] and event["unique_id"] != image["unique_id"]
    assert (event["state_topic"], event["availability_topic"]) == (message.topic, "site/a/status")
    read = json.loads(SandboxedEnvironment().from_string(event["value_template"]).render(value_json=body))
    assert read["event_type"] in event["event_types"] and (read["camera"], read["link"]) == ("gate", body["link"])
    assert [each.payload for each in broker.on(image["image_topic"])] == [base64.b64decode(body["crop"])]


def test_only_alerts_that_ask_for_it_are_published_and_removed_ones_are_withdrawn(model, gallery, broker):
    dico_edge.alert(BLUE_RED, gallery=gallery, mqtt=True)
    quiet = AlertRule("quiet", "green", webhook=f"{broker.url.replace('mqtt', 'http')}/", mqtt=False, cameras=("no",))
    with alerting(model, gallery, [RULE, quiet], Broker(broker.url)):
        until(lambda: len(broker.alerts()) == 2)
        assert {topic.split("/")[3] for topic in retained(broker) if "config" in topic} == {"alert-1", "blue"}
        dico_edge.alert(gallery=gallery, remove=1)
        until(lambda: len(retained(broker)) == 3)
    with alerting(model, gallery, [], Broker(broker.url)):
        until(lambda: list(retained(broker)) == ["dico-edge/status"])
    assert sorted(each.topic for each in broker.alerts()) == ["dico-edge/alerts/alert-1", "dico-edge/alerts/blue"]


def test_alerts_wait_for_a_broker_that_is_down_unless_erased_or_stale(model, gallery, broker, search, caplog):
    broker.stop()
    first, second, third, *_ = (hit.id for hit in search(BLUE_RED).hits)
    with alerting(model, gallery, [AlertRule("all", BLUE_RED, least_strength=0)], Broker(broker.url, discovery=None)):
        until(lambda: "Connection refused. Alerts wait" in caplog.text)
        dico_edge.forget(gallery, ids=second)
        sql(gallery, "UPDATE deliveries SET queued = 0 WHERE key = (SELECT key FROM sightings WHERE id = ?)", third)
        broker.start()
        until(lambda: len(broker.alerts()) == 3 and not sql(gallery, "SELECT * FROM deliveries WHERE due IS NOT NULL"))
        broker.client.publish("acknowledged", "")  # A broker that stops sooner sends the subscriber all three again.
        until(lambda: broker.on("acknowledged"))
        broker.stop()
        broker.start()
        until(lambda: statuses(broker).count("online") >= 2)
    sent = {message.json()["hit"]["id"] for message in broker.alerts()}
    assert first in sent and not sent & {second, third} and len(broker.alerts()) == 3
    assert broker.on("homeassistant/#") == []


def test_tls_and_a_password_are_checked_and_the_password_is_kept_nowhere(model, gallery, tmp_path, caplog):
    certificate = self_signed(tmp_path / "broker.pem")
    with mosquitto(tmp_path / "broker", ("me", "hunter2"), (certificate, certificate.with_suffix(".key"))) as broker:
        for password, trusted, cause in (("hunter2", None, "signed certificate"), ("hunter3", certificate, "author")):
            with alerting(model, gallery, [RULE], Broker(broker.url, "me", password, tls_ca=trusted)):
                until(lambda cause=cause: cause in caplog.text)
        assert broker.messages == []
        with alerting(model, gallery, [RULE], settings := Broker(broker.url, "me", "hunter2", tls_ca=certificate)):
            until(broker.alerts)
    assert "hunter" not in caplog.text + repr(settings) and b"hunter" not in all_bytes(gallery)


@pytest.mark.slow
@pytest.mark.heavy
def test_a_walk_on_rtsp_is_published_once_before_it_ends_and_a_kill_says_offline(spawn, bundle, broker, tmp_path):
    clip = drawn.write_video(tmp_path / "gate.mp4", 60, [drawn.Walk(drawn.BLUE_RED, (2, 10))], fps=5)
    stream = f"gate=rtsp://admin:hunter2@127.0.0.1:{rtsp_camera(spawn, clip)[1]}/live"
    (tmp_path / "site.toml").write_text(f'[mqtt]\nurl = "{broker.url}"\n[[alerts]]\ntext = "{BLUE_RED}"\n')
    watcher = spawn("watch", stream, "--config", "site.toml", "--model", bundle, "--precision", "fp32")
    (message,) = until(broker.alerts)
    until(lambda: sql(tmp_path / "gallery", "SELECT * FROM unfinished") == [])
    ((sighting, start, end),) = sql(tmp_path / "gallery", "SELECT id, start, end FROM sightings")
    watcher.send_signal(signal.SIGKILL)
    until(lambda: statuses(broker) == ["online", "offline"])
    assert [each.json()["hit"]["id"] for each in broker.alerts()] == [sighting]
    assert message.json()["hit"]["end"] - start < 3 and end - start > 7
