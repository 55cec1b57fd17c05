"""Debian's mosquitto on a free loopback port, and a subscriber that notes what arrives and when."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

from paho.mqtt import client as paho

from tests.support import needs
from tests.support.waiting import until


class Message(NamedTuple):
    topic: str
    payload: bytes
    time: float  # Unix time of its arrival.
    qos: int
    retained: bool  # Whether the broker had kept it from before the subscription.

    def json(self):
        return json.loads(self.payload)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Mosquitto:
    """`messages` holds all that has been published. `stop` and `start` make an outage, in which nothing is lost."""

    def __init__(self, folder, login=None, tls=None):
        self._program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        needs.check(self._program, "mosquitto")
        self.port, self._own_port, self.messages = _free_port(), _free_port(), []
        self.url = f"mqtt{'s' if tls else ''}://127.0.0.1:{self.port}"
        self._process, self._settings = None, folder / "mosquitto.conf"
        folder.mkdir(parents=True, exist_ok=True)
        lines = [f"user {getpass.getuser()}", "per_listener_settings true"]
        lines += ["persistence true", f"persistence_location {folder}/"]
        lines += [f"listener {self._own_port} 127.0.0.1", "allow_anonymous true"]
        lines += [f"listener {self.port} 127.0.0.1", f"allow_anonymous {'false' if login else 'true'}"]
        if login:
            subprocess.run([needs.program("mosquitto_passwd"), "-b", "-c", folder / "logins", *login], check=True)
            lines.append(f"password_file {folder / 'logins'}")
        if tls:
            lines += [f"certfile {tls[0]}", f"keyfile {tls[1]}"]
        self._settings.write_text("\n".join(lines) + "\n")

    def _is_listening(self):
        assert self._process.poll() is None, "mosquitto has exited."
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self._settings], stderr=subprocess.DEVNULL)
        until(self._is_listening)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    @contextmanager
    def subscribed(self, messages, name=""):
        """One with a name is sent what it missed."""
        client, ready = paho.Client(paho.CallbackAPIVersion.VERSION2, name, clean_session=not name), threading.Event()
        client.on_connect = lambda *_: ready.is_set() or client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _, __, new: messages.append(
            Message(new.topic, new.payload, time.time(), new.qos, bool(new.retain))
        )
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", self._own_port)
        client.loop_start()
        try:
            assert ready.wait(30)
            yield client
        finally:
            client.disconnect()
            client.loop_stop()

    def on(self, topic):
        """The messages whose topics match a filter, such as dico-edge/alerts/+."""
        return [each for each in self.messages if paho.topic_matches_sub(topic, each.topic)]

    def alerts(self, topic="dico-edge"):
        return self.on(f"{topic}/alerts/+")


@contextmanager
def mosquitto(folder, login=None, tls=None):
    """`login` is a user and password, and `tls` the paths of a certificate and its key."""
    broker = Mosquitto(folder, login, tls)
    broker.start()
    try:
        with broker.subscribed(broker.messages, "witness") as broker.client:
            yield broker
    finally:
        broker.stop()
