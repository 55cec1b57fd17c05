"""Facts about this machine that can be read without loading any library."""

import os
import platform
import re
import shutil
from pathlib import Path

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
DRIVER_FOLDER = Path("/proc/driver/nvidia")
PCI_DEVICES = Path("/sys/bus/pci/devices")
CORES = Path("/sys/devices/system/cpu")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", _text(Path("/proc/cpuinfo")))
    return found[1] if found else platform.machine()


def cpu_with_cores() -> str:
    return f"{cpu_name()} ({os.cpu_count()} cores)"


def cpu_features() -> str:
    """Its instruction sets. Virtual machines with different ones often share a CPU's name."""
    found = re.search(r"(?:flags|Features)\s*: (.*)", _text(Path("/proc/cpuinfo")))
    return found[1] if found else ""


def gpu_name() -> str:
    cards = sorted(DRIVER_FOLDER.glob("gpus/*/information"))
    found = re.search(r"Model:\s*(.*)", _text(cards[0])) if cards else None
    return found[1] if found else "a CUDA GPU"


def has_nvidia_gpu() -> bool:
    """Whether there is a card, even one whose driver is missing or out of this process's reach."""
    if TEGRA_RELEASE.exists() or DRIVER_FOLDER.exists() or shutil.which("nvidia-smi"):
        return True
    return any(
        _text(device / "vendor").startswith(_NVIDIA_VENDOR) and _text(device / "class").startswith(_DISPLAY_CLASS)
        for device in PCI_DEVICES.glob("*")
    )


def jetson_linux() -> tuple[int, int] | None:
    """The release and revision of Jetson Linux: (36, 4) for JetPack 6.1 and 6.2. None on other machines."""
    found = re.search(r"R(\d+).*?REVISION: (\d+)", _text(TEGRA_RELEASE))
    return (int(found[1]), int(found[2])) if found else None


def has_cores_offline() -> bool:
    """As in a Jetson's lower power modes."""
    return _text(CORES / "online") != _text(CORES / "present")
