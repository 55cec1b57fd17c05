"""Starting `rtsp_server.py`."""

import subprocess

from tests.support import needs

SYSTEM_PYTHON = "/usr/bin/python3"


def rtsp_camera(spawn, clip, port=0):
    """Its process and its port."""
    probe = [needs.program(SYSTEM_PYTHON), "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
    needs.check(subprocess.run(probe, check=False).returncode == 0, "GStreamer's RTSP server")
    script = needs.ROOT / "tests/support/rtsp_server.py"
    server = spawn(script, clip, port, command=[SYSTEM_PYTHON], stdout=subprocess.PIPE)
    return server, int(server.stdout.readline())
