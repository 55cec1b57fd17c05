"""Run dico-edge and die part of the way: python -m tests.support.crashing kill|fill N ARGUMENTS...

`kill` sends SIGKILL at the N-th line run in the modules that write, and with N = 0 prints how many there are.
`fill` lets no file grow past N bytes, as on a full disk.
"""

import atexit
import os
import resource
import signal
import sys

from dico_edge.cli import main
from dico_edge.gallery import file_scan

COMMIT_SECONDS = 2.0
WRITERS = tuple(f"gallery/{name}.py" for name in ("store", "sources", "scan_index", "erasure", "intake"))
lines = 0


def count(frame, event, _):
    global lines
    if not frame.f_code.co_filename.endswith(WRITERS):
        return None
    lines += event == "line"
    if lines == limit > 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return count


if __name__ == "__main__":
    file_scan.COMMIT_SECONDS, limit = COMMIT_SECONDS, int(sys.argv[2])
    if sys.argv[1] == "fill":
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    else:
        atexit.register(lambda: print(lines))
        sys.settrace(count)
    main(sys.argv[3:])
