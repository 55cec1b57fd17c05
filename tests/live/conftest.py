import pytest

from dico_edge.live import alerting, cameras, crew, folders, heartbeat, recordings, succession, watching, writer
from tests.support.scripted_camera import ScriptedCamera


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    for module, name, seconds in (
        (alerting, "POLL_SECONDS", 0.05),
        (crew, "BACK_OFF_SECONDS", (0.05, 0.2)),
        (folders, "QUIET_SECONDS", 0.1),
        (folders, "RETRY_SECONDS", (0.1, 1)),
        (folders, "SWEEP_SECONDS", 0.1),
        (heartbeat, "BEAT_SECONDS", 0.05),
        (recordings, "IDLE_SECONDS", 0.05),
        (succession, "POLL_SECONDS", 0.05),
        (watching, "STOP_POLL_SECONDS", 0.05),
        (writer, "POLL_SECONDS", 0.05),
    ):
        monkeypatch.setattr(module, name, seconds)


@pytest.fixture
def camera(monkeypatch):
    """The stream that `watch` opens, whatever its address."""
    scripted = ScriptedCamera()
    monkeypatch.setattr(cameras, "Stream", scripted.open)
    return scripted
