"""As much of the Hugging Face Hub as its client needs to download files, on loopback."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

REPOSITORY = "acme/people"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.branches, self.requests = {}, {}, []

    def push(self, folder, branch="main"):
        commit = f"{len(self.commits) + 1:040x}"
        self.commits[commit] = {file.name: file.read_bytes() for file in folder.iterdir()}
        self.branches[branch] = commit
        return commit

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path))
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        commit = self.server.branches.get(revision, revision)
        files = self.server.commits.get(commit)
        if repository != REPOSITORY or files is None or name not in files:
            missing = "Repo" if repository != REPOSITORY else "Revision" if files is None else "Entry"
            self._answer(404, b"", {"X-Error-Code": f"{missing}NotFound"})
        else:
            self._answer(200, files[name], {"X-Repo-Commit": commit, "ETag": hashlib.sha256(files[name]).hexdigest()})

    do_HEAD = do_GET

    def _answer(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(monkeypatch):
    """The client reads HF_ENDPOINT once, when it is imported, so what it made of that is replaced."""
    from huggingface_hub import constants, file_download, hf_hub_url

    hub = Hub()
    threading.Thread(target=hub.serve_forever, args=(0.02,), daemon=True).start()
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "ENDPOINT", hub.address)
    template = hub.address + "/{repo_id}/resolve/{revision}/{filename}"
    for module in (constants, file_download):  # Older releases keep a copy in the second.
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    assert hf_hub_url(REPOSITORY, "x").startswith(hub.address)
    try:
        yield hub
    finally:
        hub.stop()
