import platform
from importlib.util import find_spec

import pytest

from tests.support import needs


def needs_openvino():
    """It is not imported here, since that is what would send its telemetry."""
    if platform.machine() != "x86_64":
        pytest.skip("OpenVINO is installed only on x86")
    needs.check(find_spec("openvino"), "OpenVINO")
