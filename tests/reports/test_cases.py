import csv
import hashlib
import io
import json
import shutil
import subprocess
import zipfile

import av
import numpy as np
import pytest

import dico_edge
from dico_edge.footage.detect import detections
from dico_edge.gallery.operator.blur_areas import BlurArea
from dico_edge.gallery.store import Gallery
from dico_edge.imaging.pictures import from_jpeg
from dico_edge.reports import cases
from tests.support import drawn, needs
from tests.support.galleries import all_bytes, sql
from tests.support.redacted import SHARP, steps, window
from tests.support.redacted import frames_of as redacted_frames
from tests.support.scenes import NOON, Scene, Seen, at_rest

RED_BLUE = drawn.describe(drawn.RED_BLUE)


def exported(name="theft", **options):
    dico_edge.case(name, out="case.zip", **options)
    with zipfile.ZipFile("case.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def frames_of(files):
    (seen,) = json.loads(files["case.json"])["sightings"]
    return redacted_frames(files[seen["file"]], seen["clip_start"])


def test_a_redacted_clip_holds_no_sharp_pixel_of_a_bystander_whom_the_detector_missed(
    index, search, tmp_path, monkeypatch
):
    subject, bystander = (
        drawn.Walk(drawn.RED_BLUE, (1, 4), (0.15, 0.5)),
        drawn.Walk(drawn.GREEN_PURPLE, (0, 5), (0.9, 0.7)),
    )
    footage = drawn.write_video(tmp_path / "gate.mp4", 5, [subject, bystander])
    assert index(footage, tmp_path / "control").sightings == 2
    found_by_detector = detections._roi_result

    def missing_the_right(*arguments):
        found = found_by_detector(*arguments)
        for people in (found.people, found.clipped):
            people[:] = [person for person in people if person.box[0] < 0.6 * 320]
        return found

    monkeypatch.setattr(detections, "_roi_result", missing_the_right)
    assert index(footage).sightings == 1
    (hit,) = search(RED_BLUE).hits
    plain, redacted = exported(add=hit.id), exported(redact=True)
    assert len(frames_of(redacted)) == len(frames_of(plain)) > 40
    for (time, before), (_, after) in zip(frames_of(plain), frames_of(redacted), strict=True):
        assert steps(before)[window(bystander.box(time), 2)].max() > 4 * SHARP
        outside = steps(after)
        if hit.start - 0.01 <= time <= hit.end + 0.01:
            assert outside[window(subject.box(time), -5)].max() > 2 * SHARP
        if 0.99 <= time <= 4.01:
            outside[window(subject.box(time), 12)] = 0
        assert outside.max() < SHARP
    (seen,) = json.loads(redacted["case.json"])["sightings"]
    assert steps(from_jpeg(redacted[seen["frame"]]))[window(bystander.box(hit.view[0]), 2)].max() < SHARP
    assert redacted[seen["crop"]] != plain[seen["crop"]] and redacted["report.html"].count(b"data:image") == 3
    assert b"everything outside the subject" in redacted["report.html"] and b"Not redacted" in plain["report.html"]
    assert [entry["detail"]["redacted"] for entry in dico_edge.audit() if entry["action"] == "export"] == [False, True]


@pytest.mark.parametrize("erased", [False, True])
def test_somebody_detected_inside_the_box_is_blurred_even_once_erased(index, search, gallery, erased):
    gate = search(sort="time", camera="gate").hits
    subject, other = gate[0], gate[1]
    covering = [[time, left - 0.02, 0.5, right + 0.02, 0.9] for time, left, _, right, _ in subject.path]
    update = "UPDATE sightings SET start = ?, end = ?, path = ? WHERE id = ?"
    sql(gallery, update, subject.start, subject.end, json.dumps(covering), other.id)
    if erased:
        dico_edge.forget(gallery, ids=other.id)
    walk = drawn.THREE_WALKS[0]
    for time, pixels in frames_of(exported(add=subject.id, redact=True)):
        if subject.start <= time <= subject.end:
            left, _, right, _ = walk.box(time)
            assert steps(pixels)[window(np.array([left, 0.52, right, 0.8]), 0)].max() < SHARP  # The waist and legs.
            assert steps(pixels)[window(np.array([left, 0.38, right, 0.45]), -2)].max() > SHARP  # The neck.


def test_a_redacted_export_leaves_out_notes_and_folders_unless_asked_and_keeps_every_key(cli, search, gallery, site):
    hit = search(RED_BLUE, camera="gate").hits[0]
    dico_edge.caption(hit.id, "secret caption")
    plain = exported(add=hit.id, notes="secret notes", note="secret note", found_by="secret search", reference="CR 1")
    bare = exported(redact=True)
    assert not any(b"secret" in data or bytes(site) in data for data in bare.values())
    cli("case", "theft", "--out", "case.zip", "--redact", "--with-notes")
    with zipfile.ZipFile("case.zip") as archive:
        full, stripped, noted = map(json.loads, (plain["case.json"], bare["case.json"], archive.read("case.json")))
    assert stripped.keys() == full.keys() and stripped["case"] == full["case"] | {"notes": ""}
    (before,), (after,), (kept,) = (each["sightings"] for each in (full, stripped, noted))
    texts = ("note", "found_by", "captions", "source")
    assert after.keys() == before.keys() and [after[key] for key in texts] == [
        "",
        "",
        [],
        next(site.glob("gate*")).name,
    ]
    assert [kept[key] for key in texts] == [before[key] for key in texts] and noted["case"] == full["case"]


def test_the_report_gives_each_person_a_route_of_their_own(search, gallery):
    ids = [hit.id for hit in search(sort="time", camera="gate").hits]  # Three people, a few seconds apart.
    files = exported(add=ids)
    facts = json.loads(files["case.json"])
    assert [stop["sightings"] for stop in facts["route"]] == [[each] for each in ids]
    assert [person["route"] for person in facts["routes"]] == [[stop] for stop in facts["route"]]
    assert files["report.html"].count(b"<h2>Route of person") == 3


def test_with_no_model_the_export_goes_by_stored_tracks_and_says_so(cli, search, gallery):
    hit = search(RED_BLUE, camera="gate").hits[0]
    (seen,) = json.loads(exported(add=hit.id, redact=True)["case.json"])["sightings"]
    assert seen["doubts"] == []
    sql(gallery, "UPDATE meta SET value = json_set(value, '$.path', '/gone') WHERE name = 'model'")
    said = cli("case", "theft", "--out", "case.zip", "--redact").err
    assert "no longer at /gone" in said and f"{seen['file']}, 0.0 to " in said and "Check all of it" in said
    for time, pixels in frames_of(exported(redact=True)):
        assert (steps(pixels).max() > SHARP) == (hit.start - 0.01 <= time <= hit.end + 0.01)
    cli("case", "theft", "--out", "case.zip", "--redact", "--model", "missing", status=1)


def test_sound_is_dropped(index, search, tmp_path):
    silent = drawn.write_video(tmp_path / "silent.mp4", 3, [drawn.Walk(drawn.RED_BLUE, (0.5, 2.5))])
    with_sound = [needs.program("ffmpeg"), "-i", silent, "-f", "lavfi", "-i", "sine=d=3", "-c:v", "copy", "gate.mp4"]
    subprocess.run(with_sound, check=True, capture_output=True)
    index(drawn.backdate(tmp_path / "gate.mp4"))
    for redact in (False, True):
        files = exported(add=search(RED_BLUE).hits[0].id, redact=redact)
        with av.open(io.BytesIO(next(files[name] for name in files if name.endswith(".mp4")))) as clip:
            assert [stream.type for stream in clip.streams] == ["video"]


def test_a_fixture_counts_as_somebody_else_while_it_is_there(model, tmp_path):
    scene = Scene(model, tmp_path / "gallery")
    for number, name in enumerate("abc"):
        sitting = [at_rest(f"sits-{name}", outfit=drawn.GREEN_PURPLE)] if name != "c" else []
        scene.commit(name, NOON + 600 * number, Seen(name, (1, 4), (0.2, 0.8)), *sitting)
    with scene.opened() as gallery:
        assert gallery.sightings.find("sits-b") is None
        assert [len(gallery.places.others(gallery.sightings.get(name), 1, 4)) for name in "bc"] == [1, 0]


def test_the_export_holds_its_own_sightings_and_names_nothing_else(search, gallery, site):
    hits = search(RED_BLUE, top=5).hits
    own = [hit for hit in hits if hit.camera == "gate"][:2]
    dico_edge.caption(own[0].id, "a <b>red</b> top")
    texts = {"reference": "CR 12/26", "notes": "<script>x</script>", "note": "=1+1", "found_by": "red top"}
    files = exported("Théft at <gate>", add=[hit.id for hit in reversed(own)], **texts)
    sums = dict(line.split()[::-1] for line in files.pop("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    facts, report = json.loads(files["case.json"]), files["report.html"].decode()
    assert [seen["id"] for seen in facts["sightings"]] == [hit.id for hit in sorted(own, key=lambda hit: hit.start)]
    for shown in ("<h1>Théft at &lt;gate&gt;</h1>", "CR 12/26", "&lt;script&gt;", "a &lt;b&gt;red", "sound is dropped"):
        assert shown in report
    assert all(f'href="{seen["file"]}"' in report and seen["file"] in files for seen in facts["sightings"])
    rows = list(csv.DictReader(io.StringIO(files["sightings.csv"].decode("utf-8-sig"))))
    assert [(row["note"], row["found_by"]) for row in rows] == [("'=1+1", "red top")] * 2
    assert rows[0]["source_sha256"] == hashlib.sha256(next(site.glob("gate*")).read_bytes()).hexdigest()
    words = b"".join(files[name] for name in ("case.json", "sightings.csv", "report.html"))
    for stranger in ("yard_", "visitor.jpg", '"yard"', *(hit.id for hit in hits if hit not in own)):
        assert stranger.encode() not in words


def test_each_missing_clip_is_warned_of_and_its_frame_is_still_redacted(cli, index, search, tmp_path):
    walks = [drawn.Walk(drawn.RED_BLUE, (1, 3), (0.15, 0.4)), drawn.Walk(drawn.GREEN_PURPLE, (0, 4), (0.9, 0.7))]
    footage = drawn.write_video(tmp_path / "gate.mp4", 4, walks)
    index(footage)
    footage.unlink()
    hit = search(RED_BLUE).hits[0]
    ran = cli("case", "theft", "--add", hit.id, "--out", "case.zip", "--redact")
    assert f"No clip of {hit.id}, only its frame: gate.mp4 has been moved" in ran.err
    files = exported(redact=True)
    (seen,) = json.loads(files["case.json"])["sightings"]
    assert steps(from_jpeg(files[seen["file"]]))[window(walks[1].box(hit.view[0]), 2)].max() < SHARP
    assert b"No clip of" in files["report.html"]


def test_a_sighting_erased_during_an_export_is_left_out_with_a_note(search, gallery, monkeypatch):
    first, second, third = (hit.id for hit in search(sort="time", camera="gate").hits)
    exhibit_of = cases.exhibit_of

    def erasing(kept, *arguments, **options):
        if kept.hit.id == second:
            dico_edge.forget(gallery, ids=[first, third])  # One has been cut, and one has not.
        return exhibit_of(kept, *arguments, **options)

    monkeypatch.setattr(cases, "exhibit_of", erasing)
    files = exported(add=[first, second, third])
    assert [lost["id"] for lost in json.loads(files["case.json"])["lost"]] == [first, third]
    assert all(second in name for name in files if "/" in name) and b"was erased" in files["report.html"]


@pytest.mark.parametrize("how", ["ids", "camera", "retention"])
def test_erasure_and_retention_reach_into_a_case_and_say_so(cli, search, gallery, how):
    hit = search(RED_BLUE, camera="gate").hits[0]
    dico_edge.case("theft", add=hit.id, note="limps on the left", found_by="a scarlet anorak")
    assert b"limps on the left" in all_bytes(gallery)
    if how == "retention":
        sql(gallery, "INSERT INTO meta VALUES ('retention', '60')")
        assert [lost["cause"] for lost in dico_edge.case("theft")["lost"]] == ["expired"]
        search("red")
    else:
        dico_edge.forget(gallery, **{how: hit.id if how == "ids" else "gate"})
    found = dico_edge.case("theft")
    assert found["sightings"] == [] and [(lost["id"], lost["cause"]) for lost in found["lost"]] == [(hit.id, "erased")]
    assert b"limps" not in all_bytes(gallery) and b"anorak" not in all_bytes(gallery)
    assert f"Sighting {hit.id} was erased" in cli("case", "theft").out
    assert dico_edge.case("theft", remove=hit.id)["lost"] == []


def test_a_case_keeps_its_sighting_when_the_file_grows_or_is_indexed_anew_but_not_when_it_is_replaced(
    index, search, tmp_path
):
    whole = drawn.write_video(tmp_path / "whole.ts", 11, drawn.THREE_WALKS).read_bytes()
    footage = tmp_path / "gate.ts"

    def record(data, **options):
        footage.write_bytes(data)
        index(drawn.backdate(footage), **options)

    record(whole[: len(whole) // 376 * 188])
    first = search(RED_BLUE).hits[0].id
    case, area = dico_edge.case("theft", add=first, note="this one")["id"], BlurArea((0.1, 0.1, 0.5, 0.5), 1.0, 2.0)
    with Gallery(tmp_path / "gallery") as gallery:
        gallery.blur_areas.add(case, first, area)
    for options in ({}, {"fps": 2}):
        record(whole, **options)
        (kept,) = dico_edge.case("theft")["sightings"]
        assert kept["note"] == "this one" and kept["id"] == search(RED_BLUE).hits[0].id != first
        with Gallery(tmp_path / "gallery") as gallery:
            assert gallery.blur_areas.of(case, kept["id"]) == (area,)
    record(drawn.write_video(tmp_path / "other.ts", 5, [drawn.Walk(drawn.GREEN_PURPLE, (1, 4))]).read_bytes())
    found = dico_edge.case("theft")
    assert found["sightings"] == [] and [lost["cause"] for lost in found["lost"]] == ["replaced"]
    assert sql(tmp_path / "gallery", "SELECT * FROM blur_areas") == []


def test_a_case_spans_galleries_and_each_erases_its_own(index, search, site, tmp_path):
    both = [tmp_path / name for name in ("gate", "yard")]
    for gallery in both:
        index(next(site.glob(f"{gallery.name}*")), gallery)
    ids = [search(RED_BLUE, gallery).hits[0].id for gallery in both]
    dico_edge.case("theft", both, add=ids)
    assert [seen["id"] for seen in dico_edge.case("theft", both, rename="robbery")["sightings"]] == ids
    assert [seen["id"] for seen in dico_edge.case("robbery", both[1])["sightings"]] == ids[1:]
    dico_edge.forget(both[1], ids=ids[1])
    ((kept, lost),) = [(each["sightings"], each["lost"]) for each in dico_edge.cases(both)]
    assert (kept[0]["id"], lost[0]["id"]) == tuple(ids)


def test_the_commands_make_list_and_delete_and_refuse_what_is_wrong(cli, search, gallery, site):
    sighting = search(RED_BLUE).hits[0].id
    assert "no sighting 0123" in cli("case", "theft", "--add", "0123", status=1).err
    assert "no case named 'theft'" in cli("case", "theft", status=1).err
    cli("case", "theft", "--add", sighting, "--reference", "CR 1")
    cli("case", "lost child", "--notes", "none yet")
    footage = shutil.copy(next(site.glob("gate*")), "gate.mp4")
    for wrong, cause in {
        ("--out", footage): "ends in .zip",
        ("--redact",): "--out FILE.zip",
        ("--rename", "lost child"): "already a case",
        ("--rename", "x" * 201): "takes 200 characters",
        ("--remove", "0123"): "does not hold 0123",
        tuple(word for number in range(200) for word in ("--add", number)): "up to 200 sightings",
    }.items():
        assert cause in cli("case", "theft", *wrong, status=2).err
    assert "no sightings to hand over" in cli("case", "lost child", "--out", "x.zip", status=2).err
    assert "CR 1" in cli("cases").out
    cli("case", "lost child", "--delete")
    assert [each["name"] for each in cli("cases", "--json").json["cases"]] == ["theft"]
