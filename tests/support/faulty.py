"""Run dico-edge with faults that a file orders: python -m tests.support.faulty ORDERS.json ARGUMENTS...

`clock` is added to this process's time. Each file named in `unreadable` gives one read error, part of the way through.
"""

import errno
import io
import json
import os
import sys
import threading
import time
from pathlib import Path

from dico_edge.cli import main
from dico_edge.footage.decode import video


class FailsOnce(io.FileIO):
    def __init__(self, path, share, on_failure):
        super().__init__(path)
        self._bad, self._on_failure = int(os.path.getsize(path) * share), on_failure  # noqa: PTH202
        self.is_armed = False

    def read(self, size=-1):
        if self.is_armed and self.tell() <= self._bad < self.tell() + min(size, 512):
            self._on_failure()
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return super().read(min(size, 512))  # A little at a time, or opening would read a small file whole.


def fail_reads(patch, is_due, share=0.6):
    """Make the decoding of each file fail for which `is_due(name)`. Returns the names of those that have failed."""
    opened, begin, failed = Path.open, video.Video.decode, []

    def open_path(path, mode="r", *rest, **options):
        if sys._getframe(1).f_code.co_filename == video.__file__ and is_due(path.name) and path.name not in failed:
            return FailsOnce(path, share, lambda: failed.append(path.name))
        return opened(path, mode, *rest, **options)

    def decode(self, *arguments, **options):
        if isinstance(self._file, FailsOnce):
            self._file.is_armed = True
        return begin(self, *arguments, **options)

    patch(Path, "open", open_path)
    patch(video.Video, "decode", decode)
    return failed


if __name__ == "__main__":
    orders, true_time = {"clock": 0.0, "unreadable": []}, time.time

    def follow():
        while True:
            orders.update(json.loads(Path(sys.argv[1]).read_bytes()))
            time.sleep(0.1)

    threading.Thread(target=follow, daemon=True).start()
    time.time = lambda: true_time() + orders["clock"]
    fail_reads(setattr, lambda name: name in orders["unreadable"])
    main(sys.argv[2:])
