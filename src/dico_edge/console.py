"""Printing: results to standard output; progress and warnings to standard error."""

import json
import logging
import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from dico_edge.api.exporting import BundleFacts
from dico_edge.api.machine import Finding
from dico_edge.base.text import clock, counted, hundredths, one_line, size_in_words, span
from dico_edge.datasets.evaluation import Evaluation
from dico_edge.dico_train.results import Inspection, TrainingResult
from dico_edge.gallery.people.site_learner import LearningReport
from dico_edge.gallery.query.zones import NamedZone
from dico_edge.gallery.records import AuditEntry
from dico_edge.indexing.results import IndexReport
from dico_edge.reports.casebook import CaseFacts
from dico_edge.reports.summary import GalleryFacts
from dico_edge.runtime.bench import Speed
from dico_edge.scoring.metrics import RetrievalMetrics
from dico_edge.scoring.score import LEVELS
from dico_edge.scoring.strength import is_borrowed
from dico_edge.searching.areas import box_text
from dico_edge.searching.coverage import sentences
from dico_edge.searching.people import when
from dico_edge.searching.results import Hit, Person, SearchResult, as_asked, fit_in_words, place_of

LOGGED_PROGRESS_SECONDS = 10.0
MOST_STOPS = 6  # In a table's row.
_METRICS = ("R@1", "R@5", "R@10", "mAP", "mINP")
_SHADES = " .:*#"


class Reporter(logging.Handler):
    """Redraws one line of progress on a terminal. In a log, prints it now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn = False
        self._printed = time.monotonic() - LOGGED_PROGRESS_SECONDS + 2

    def clear(self) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._drawn = False

    def emit(self, record: logging.LogRecord) -> None:
        line = one_line(record.getMessage())
        self.clear()
        if not getattr(record, "progress", False):
            print(f"Warning: {line}" if record.levelno >= logging.WARNING else line, file=sys.stderr, flush=True)
        elif sys.stderr.isatty():
            print(f"\x1b[?7l{line}\x1b[?7h", end="", file=sys.stderr, flush=True)  # Cut off, not wrapped.
            self._drawn = True
        elif time.monotonic() - self._printed >= LOGGED_PROGRESS_SECONDS:
            print(line, file=sys.stderr, flush=True)
            self._printed = time.monotonic()


reporter = Reporter()


def say(*lines: object) -> None:
    reporter.clear()
    for line in lines:
        print(one_line(line))


def as_json(value: object) -> None:
    reporter.clear()
    print(json.dumps(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain aligned columns that are never cut short, so that ids and paths can be copied."""
    from rich.cells import cell_len

    cells = [list(header), *(["-" if cell is None else one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip())


def _hit_row(place: int, hit: Hit) -> Sequence[object]:
    strength = hundredths(hit.strength) + (" strong" if hit.strong else "")
    in_file = f"{clock(hit.start)}-{clock(hit.end)}" if hit.kind == "video" else hit.kind
    return place, f"{hit.score:.3f}", strength, place_of(hit), hit.met_time or hit.time, in_file, hit.id, hit.source


def people_counted(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _route(person: Person) -> str:
    stops = [
        f"{place_of(stop)} {when(stop)}" + (f" ({span(stop['seconds'])})" if stop["seconds"] >= 1 else "")
        for stop in person.route
    ]
    if len(stops) > MOST_STOPS:
        stops[MOST_STOPS - 2 : -1] = [f"{len(stops) - MOST_STOPS + 1} more"]
    return " > ".join(stops)


def hits(result: SearchResult, explain: bool) -> None:
    people = result.people
    shown = result.hits if people is None else [person.best for person in people]
    header: Sequence[str] = ("#", "score", "strength", "camera", "time", "in file", "id", "source")
    rows = [_hit_row(place, hit) for place, hit in enumerate(shown, start=1)]
    if people and any(len(person.sightings) > 1 for person in people):
        header = (*header, "sightings", "route")
        rows = [(*row, len(person.sightings), _route(person)) for row, person in zip(rows, people, strict=True)]
    if not result.query:  # Browsing has no scores.
        header, rows = (header[0], *header[3:]), [(row[0], *row[3:]) for row in rows]
    if rows:
        table(header, rows)
    for place, hit in enumerate(shown if explain and result.query else (), start=1):
        _explanation(place, hit)
    verdict = [result.verdict["sentence"]] if result.verdict else []
    read_as = result.understood["summary"] if result.understood else []
    say("", *read_as, *verdict, *sentences(result.coverage))


def _explanation(place: int, hit: Hit) -> None:
    say("", f"{place}. " + ", ".join(f"{name} {score:.3f}" for name, score in hit.levels.items()))
    if hit.slots is None:
        say("This model has no slots to explain the score with. The starter has, and so has a trained DiCo.")
        return
    if hit.parts:
        fits = ((as_asked(each["text"], each["wanted"]), each["part"], fit_in_words(each)) for each in hit.parts)
        table(("asked for", "part", "fit"), fits)
    rows = []
    for slot in hit.slots:
        weights = [sum(row) for row in slot["map"]]
        shading = "".join(_SHADES[round(weight / (max(weights) or 1) * (len(_SHADES) - 1))] for weight in weights)
        rows.append(
            (slot["name"], f"{slot['score']:.3f}", f"|{shading}|", ", ".join(entry["word"] for entry in slot["words"]))
        )
    if rows:
        table(("slot", "score", "head to feet", "words"), rows)


def case(found: CaseFacts) -> None:
    reference = f" ({found['reference']})" if found["reference"] else ""
    say(f"Case {found['name']}{reference}: {counted(len(found['sightings']), 'sighting')}.")
    if hold := found["hold"]:
        say(f"Held until {hold['until']}: {hold['reason']}")
    say(*found["notes"].splitlines())
    rows = [
        (each["camera"], each["time"], each["id"], each["found_by"] or None, each["note"] or None)
        for each in found["sightings"]
    ]
    if rows:
        table(("camera", "time", "id", "found by", "note"), rows)
    say(*(lost["summary"] for lost in found["lost"]))


def cases(found: list[CaseFacts]) -> None:
    rows = (
        (
            *(each["name"], each["reference"] or None, each["created"], len(each["sightings"]), len(each["lost"])),
            each["hold"] and each["hold"]["until"],
        )
        for each in found
    )
    table(("case", "reference", "made", "sightings", "lost", "held until"), rows)


def zones(named: list[NamedZone]) -> None:
    table(("zone", "camera", "box"), ((zone["name"], zone["camera"], box_text(zone["box"])) for zone in named))


def indexed(report: IndexReport) -> None:
    shown = [result for result in report.files if len(report.files) <= 40 or result.status == "skipped"]
    if shown:
        table(("status", "sightings", "source"), ((result.status, result.sightings, result.source) for result in shown))
    counts = Counter(result.status for result in report.files)
    files = ", ".join(f"{count} {status}" for status, count in counts.items())
    say(f"{files and files + '. '}The gallery holds {counted(report.sightings, 'sighting')}.")


def learning(report: LearningReport) -> None:
    if report["kept"]:
        say(f"Learned from {counted(report['tracks'], 'track')} on {counted(len(report['cameras']), 'camera')}.")
        if report["other_cameras"]:
            say(f"Too few tracks so far, and so compared as before: {', '.join(report['other_cameras'])}.")
    else:
        say(f"Nothing learned is in use: {report['reason']}.")
    if check := report["held_out"]:
        before, after = check["before"], check["after"]
        pairs = f"{check['same_person_pairs']:,} pairs of one person and {check['stranger_pairs']:,} of strangers"
        rows = [
            ("Separation, in standard deviations", *(f"{each['separation']:.2f}" for each in (before, after))),
            ("Recognised, where 0.2% of strangers pass", *(f"{each['recognised']:.0%}" for each in (before, after))),
        ]
        say(f"On tracks that were held out, with {pairs}:")
        table(("", "before", "after"), rows)
    say(f"The gallery holds {people_counted(report['people_after'])}. It held {report['people_before']:,}.")


def audit_log(entries: list[AuditEntry]) -> None:
    rows = (
        (entry["time"], entry["user"], entry["action"], json.dumps(entry["detail"], ensure_ascii=False))
        for entry in entries
    )
    table(("time", "user", "action", "detail"), rows)


def facts(found: GalleryFacts | BundleFacts) -> None:
    if found["kind"] == "bundle":
        _bundle(found)
        return
    kept, model = found["retention_seconds"], found["model"]
    counts = {"sighting": found["sightings"], "source": found["sources"], "caption": found["captions"]}
    sizes = ", ".join(counted(count, noun) for noun, count in counts.items())
    say(
        f"Gallery {found['path']}: {sizes}, {found['bytes'] / 1e6:,.1f} MB.",
        f"The sightings are of {people_counted(found['people'])}.",
        f"Model: {model['name']} ({model['fingerprint']}) at {model['path']}.",
        f"Sources with no recording time: {found['undated_sources']}. Retention: {span(kept) if kept else 'off'}.",
        *([f"Its size is capped at {size_in_words(cap)}."] if (cap := found["max_bytes"]) else []),
        "No damage found." if found["verified"] else "Add --verify to check for damage.",
        *sentences(found["coverage"], 200),
    )
    if found["fixtures"]:
        say("", "Things that never move, which are stored and alerted on only once:")
        rows = (
            (each["camera"], each["sighting"], ",".join(map(hundredths, each["box"])), each["since"], each["last_seen"])
            for each in found["fixtures"]
        )
        table(("camera", "id", "box", "since", "last seen"), rows)


def _bundle(found: BundleFacts) -> None:
    slots, detector = found["slot_shape"], found["detector"]
    heads = [f"{found['part_shape'][0] - 1} part slots"] if found["part_shape"] else []
    heads += [f"{slots[0]} slots of {slots[1]} blocks"] if slots else []
    say(
        f"Bundle {found['path']}: {found['name']}, fingerprint {found['fingerprint']}.",
        f"Crops of {'x'.join(map(str, found['crop_size']))}, descriptions of up to {found['text_length']} tokens.",
        f"{' and '.join(heads)}; score weights {found['score_weights']}." if heads else "No slots.",
        f"Detector: {detector['name'] if detector else 'none'}.",
        *(["Strength is not calibrated for this model."] if is_borrowed(found["strength"]) else []),
    )
    rows = ((each["role"], each["precision"], each["target"], f"{each['bytes'] / 1e6:.1f}") for each in found["graphs"])
    table(("graph", "precision", "for", "MB"), rows)
    if found["int8_report"]:
        _int8_report(found["int8_report"])


def _int8_report(report: dict[str, Any]) -> None:
    texts = f"{report['gate_texts']} {'captions' if report['captions'] else 'built-in descriptions'}"
    judged = f"{report['gate_crops']} others and {texts}"
    say("", f"INT8 gate: calibrated on {report['calibration_crops']} crops; judged on {judged}.")
    columns = {"r1": "R@1", "map": "mAP"} if report["captions"] else {}
    columns |= {"image_cosine": "image cosine", "text_cosine": "text cosine", "top10_agreement": "top-10 agreement"}
    rows = ((name, *(row[key] for key in columns)) for name, row in report["precisions"].items())
    table(("precision", *columns.values()), rows)
    for role, graph in report["graphs"].items():
        if not graph["passed"]:
            say(f"The {role} graph stays float: {graph['fault']}.")
            continue
        last = {attempt.get("target"): attempt for attempt in graph["tries"]}
        for target in graph.get("targets", [None]):
            layers = f"{graph['layers'] - last[target]['float_layers']} of {graph['layers']} layers in INT8"
            if target:
                layers += f" for {target}, and finds {last[target]['kept']:.1%} of the same {graph['people']} people"
            say(f"The {role} graph has {layers}.")
    say(*report["warnings"])


def _metrics_row(name: str, metrics: RetrievalMetrics) -> Sequence[str]:
    figures = (metrics["r1"], metrics["r5"], metrics["r10"], metrics["map"], metrics["minp"])
    return [name, *(f"{figure:.2f}" for figure in figures)]


def evaluation(report: Evaluation) -> None:
    rows: dict[str, RetrievalMetrics] = {"overall": report}
    if len(report["levels"]) > 1:
        rows |= report["levels"]
    if report["pictures"]:
        rows["by picture"] = report["pictures"]
    if thorough := report.get("thorough"):
        rows |= {"thorough": thorough} | ({"thorough by picture": thorough["pictures"]} if thorough["pictures"] else {})
    if "baseline" in report:
        rows["baseline"] = report["baseline"]
    _measured_on(report)
    table(("", *_METRICS), (_metrics_row(name, row) for name, row in rows.items()))
    say(report["verdict"], "{} crops a second, {} ms a query and {} MB, on {}.".format(*_costs(report)))


def _measured_on(report: Evaluation) -> None:
    sizes = f"{report['captions']:,} captions, {report['images']:,} images, {report['identities']:,} identities"
    say(f"The {report['split']} split: {sizes}.")


def _costs(report: Evaluation) -> Sequence[str]:
    used = dict.fromkeys(f"{each['backend']} {each['precision']}" for each in report["runtime"].values())
    figures = report["crops_per_second"], report["query_ms"], report["bytes"] / 1e6
    return [*(f"{figure:,.1f}" for figure in figures), " and ".join(used) or "PyTorch fp32"]


def comparison(reports: list[Evaluation]) -> None:
    _measured_on(reports[0])
    rows = (
        (*_metrics_row(each["model"], each), each["pictures"] and f"{each['pictures']['map']:.2f}", *_costs(each))
        for each in reports
    )
    table(("model", *_METRICS, "picture mAP", "crops/s", "query ms", "MB", "ran on"), rows)
    if "thorough" in reports[0]:
        table(("thorough", *_METRICS), (_metrics_row(each["model"], each["thorough"]) for each in reports))


def findings(found: list[Finding]) -> None:
    table(
        ("check", "status", ""),
        (
            (each["subject"], each["status"], ". ".join(filter(None, (each["detail"], each["remedy"]))))
            for each in found
        ),
    )


def speeds(rows: list[Speed]) -> None:
    columns = {"backend": "back end", "precision": "precision", "crops_per_second": "crops/s", "batch": "batch"}
    columns |= {
        "frames_per_second": "detector frames/s",
        "query_ms": "query ms",
        "memory_mb": "memory MB",
        "gpu_mb": "GPU MB",
    }
    table(list(columns.values()), ([row.get(name) for name in columns] for row in rows))
    say(*dict.fromkeys(f"{row['backend']}: {row['device']}" for row in rows))
    say(*(f"{row['backend']} {row['precision']} failed: {row['error']}" for row in rows if "error" in row))


def training(result: TrainingResult) -> None:
    best, start = result["best"], result["history"][0]
    kept = f"epoch {best['epoch']}" if best["epoch"] else "the model as it began, which no epoch bettered"
    say(
        f"{result['checkpoint']} holds {kept}: validation R@1 {best['validation']['r1']:.2f} and mAP "
        f"{best['validation']['map']:.2f}, from {start['r1']:.2f} and {start['map']:.2f}.",
        f"Score weights ({', '.join(LEVELS[: len(best['score_weights'])])}): {best['score_weights']}.",
    )


def inspection(result: Inspection) -> None:
    state = "collapsed" if result["collapsed"] else "distinct"
    say(
        *result["pictures"],
        f"The slots are {state}: the mean cosine between one crop's slots is {result['slot_cosine']:.2f}.",
        f"{result['prototypes_used']:.0%} of the prototypes are in use.",
    )
