import pytest

from dico_edge.alerts import alerter
from dico_edge.live import model_swap, watch, workers, writer
from dico_edge.live.health import heartbeat
from dico_edge.live.inputs import folder, folder_indexer, stream
from tests.support.scripted_camera import ScriptedCamera


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    for module, name, seconds in (
        (alerter, "POLL_SECONDS", 0.05),
        (workers, "BACKOFF_SECONDS", (0.05, 0.2)),
        (folder, "QUIET_SECONDS", 0.1),
        (folder, "RETRY_SECONDS", (0.1, 1)),
        (folder, "SWEEP_SECONDS", 0.1),
        (heartbeat, "BEAT_SECONDS", 0.05),
        (folder_indexer, "IDLE_SECONDS", 0.05),
        (model_swap, "POLL_SECONDS", 0.05),
        (watch, "STOP_POLL_SECONDS", 0.05),
        (writer, "POLL_SECONDS", 0.05),
    ):
        monkeypatch.setattr(module, name, seconds)


@pytest.fixture
def camera(monkeypatch):
    """The stream that `watch` opens, whatever its address."""
    scripted = ScriptedCamera()
    monkeypatch.setattr(stream, "Stream", scripted.open)
    return scripted
