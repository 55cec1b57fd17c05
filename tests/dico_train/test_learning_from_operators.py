from fastapi.testclient import TestClient

from dico_edge.api.loading import open_search
from dico_edge.server.app import make_app
from tests.support import drawn, tiny
from tests.support.needs import FORMAT_1


def test_confirm_dataset_train_export_rebuild_and_search(cli, index, model, tmp_path):
    outfits = drawn.TEST_OUTFITS
    walks = [drawn.Walk(outfit, (6 * number, 6 * number + 3)) for number, outfit in enumerate(outfits)]
    clip = drawn.write_video(tmp_path / "gate.mp4", 36, walks, fps=3)
    index(clip)
    confirmed = {}
    with open_search("gallery", model=model) as searcher, TestClient(make_app(searcher), "http://localhost") as client:
        for text in map(drawn.describe, outfits):
            confirmed[text] = client.get("/api/search", params={"q": text}).json()["hits"][0]["id"]
            assert client.post(f"/api/sightings/{confirmed[text]}/captions", json={"text": text}).json() == [text]
    cli("forget", "--id", confirmed.popitem()[1], "--yes")
    assert "5 identities, 15 images, 5 captions" in cli("dataset", "--out", "data").out
    flags = tiny.as_flags({"rate": 1e-5, "head_rate": 1e-5, "global_id_loss": 0.1})
    cli("train", "data", "--out", "run", "--start-from", FORMAT_1 / "checkpoint", "--epochs", 2, *flags)
    fingerprint = cli("export", "run", "--detector", "none", "--json").json["fingerprint"]
    clip.unlink()
    cli("index", "--rebuild", "--model", "bundle")
    facts = cli("info", "--json").json
    assert facts["model"]["fingerprint"] == fingerprint != model.manifest.fingerprint and facts["captions"] == 5
    assert {text: cli("search", text, "--json").json["hits"][0]["id"] for text in confirmed} == confirmed
