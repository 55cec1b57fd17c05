import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

import dico_edge
from dico_edge.federation.sites import SiteAddress
from tests.support import drawn
from tests.support.serving import Server, client_of

# Each has a gate, and all but the last a yard. The drawn outfits score apart, and so do the same outfit's walks.
WALKS = {
    "north": {"gate": [drawn.RED_BLUE, drawn.GREEN_PURPLE], "yard": [drawn.BLUE_RED]},
    "south": {"gate": [("orange", "black"), drawn.RED_BLUE], "yard": [drawn.RED_BLUE]},
    "west": {"gate": [("red", "green"), drawn.BLUE_RED]},
}


@pytest.fixture(scope="session")
def _galleries(bundle, tmp_path_factory, _own_cache):
    folder = tmp_path_factory.mktemp("sites")
    for hour, (name, cameras) in enumerate(WALKS.items(), start=10):
        (folder / "footage" / name).mkdir(parents=True)
        for minute, (camera, outfits) in enumerate(cameras.items()):
            places = (0.1 + hour / 100 + minute / 20, 0.8)
            walks = [drawn.Walk(outfit, (1 + 5 * place, 4 + 5 * place), places) for place, outfit in enumerate(outfits)]
            drawn.write_video(
                folder / "footage" / name / f"{camera}_20260310T{hour}{minute}000+0100.mp4", 10, walks, fps=5
            )
        dico_edge.index(folder / "footage" / name, folder / name, model=bundle, backend="cpu", precision="fp32")
    return folder


@pytest.fixture
def sites(_galleries, model, tmp_path, monkeypatch):
    """Three servers, each with an operator's token for head office. `start` serves one again, as behind a wrapper."""
    servers, tokens = {}, {}

    def start(name, **options):
        if name in servers:
            servers[name].stop()
        servers[name] = Server(tmp_path / name, model, **options).start()

    def addresses():
        return [SiteAddress(name, server.address, tokens[name]) for name, server in servers.items()]

    with ExitStack() as stack:
        stack.callback(lambda: [server.stop() for server in servers.values()])
        for name in WALKS:
            shutil.copytree(_galleries / name, tmp_path / name)
            dico_edge.add_user("head office", "operator", name)
            tokens[name] = dico_edge.new_token("head office", name)
            monkeypatch.setenv(f"DICO_EDGE_TOKEN_{name.upper()}", tokens[name])
            start(name)

        def head_office(gallery, **options):
            return stack.enter_context(client_of(gallery, model, sites=addresses(), **options))

        yield SimpleNamespace(
            servers=servers,
            start=start,
            addresses=addresses,
            named=lambda: {name: server.address for name, server in servers.items()},
            head_office=head_office,
        )
