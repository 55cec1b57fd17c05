"""How often a tick is right, on Market-1501's first 200 test identities, fed to a gallery as tracks.

    python -m benchmarks.ticks BUNDLE MARKET-1501 WORK

It then turns every second person grey, and checks that their colours count for nothing. WORK keeps the embeddings.
For a model that was trained on CUHK-PEDES, give that as --trained-on: it has pictures of some of these people.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from benchmarks import market
from dico_edge.api.loading import open_search
from dico_edge.datasets.examples import select
from dico_edge.datasets.reading import read_dataset
from dico_edge.scoring.metrics import query_metrics, summarise
from dico_edge.scoring.reading import read
from dico_edge.scoring.reading.colourless import without_colours
from dico_edge.searching.request import SearchRequest
from dico_edge.searching.results import Hit

Labels = dict[str, int]
TOP_COLOURS = ("black", "white", "gray", "red", "blue", "green", "yellow", "purple")
LABELLED: dict[str, Callable[[Labels], bool]] = {
    "a man": lambda has: has["gender"] == 1,
    "a woman": lambda has: has["gender"] == 2,
    "a child": lambda has: has["age"] == 1,
    "a hat": lambda has: has["hat"] == 2,
    "a backpack": lambda has: has["backpack"] == 2,
    **{f"a {name} top": lambda has, name=name: has[f"up{name}"] == 2 for name in TOP_COLOURS},  # type: ignore[misc]
}
NEVER_SEEN = ("a pram", "a hard hat", "a hi-vis vest")


def rates(ticked: np.ndarray, true: np.ndarray) -> str:
    def of(marks: np.ndarray) -> str:
        return f"{marks.mean():.1%}" if len(marks) else "none"

    return f"{of(true[ticked])} right, {of(ticked[true])} of the true ticked, {of(ticked[~true])} of the rest"


def ticks(search: Callable[[str], list[Hit]], labels: list[Labels]) -> None:
    women = np.array([has["gender"] == 2 for has in labels])
    ticked = {text: np.array([hit.parts[0]["fit"] >= 0.5 for hit in search(text)]) for text in (*LABELLED, *NEVER_SEEN)}
    true = {text: np.array([text in LABELLED and LABELLED[text](has) for has in labels]) for text in ticked}
    groups = {text: [text] for text in ticked} | {"the tops": list(LABELLED)[5:], "all labelled": list(LABELLED)}
    for name, texts in groups.items():
        for who, rows in (("all", np.ones_like(women)), ("men", ~women), ("women", women)):
            marks, truth = (np.concatenate([side[text][rows] for text in texts]) for side in (ticked, true))
            print(f"{name:14} {who:6} {truth.sum():4} true: {rates(marks, truth)}")


def colours_in_grey(search: Callable[[str], list[Hit]], labels: dict[int, Labels], people: np.ndarray) -> None:
    is_grey, asked = people % 2 == 0, sorted({each for each in people.tolist() if each % 2 == 0})
    texts = [market.description_of(labels[each]) for each in asked]
    hits = search("a black top and blue jeans")
    marked = np.array([any(part["judged"] or part["fit"] >= 0.5 for part in hit.parts) for hit in hits])
    print(f"Colours are judged on {marked[is_grey].sum()} of {is_grey.sum()} grey sightings, ", end="")
    print(f"and on {marked[~is_grey].sum()} of {(~is_grey).sum()} others.")
    for name, queries in (("with", texts), ("without", [without_colours(read(text)).sentence for text in texts])):
        scores = np.array([[hit.score for hit in search(text)] for text in queries])
        print(f"Grey people, {name} their colours:", summarise(query_metrics(scores, np.array(asked), people)))


def turned_grey(track: market.Track, folder: Path) -> market.Track:
    folder.mkdir(parents=True, exist_ok=True)
    copies = tuple(folder / f"{picture.stem}.png" for picture in track.pictures)
    for picture, copy in zip(track.pictures, copies, strict=True):
        Image.open(picture).convert("L").save(copy)
    return replace(track, pictures=copies)


def measure(model: market.CachingModel, gallery: Path, tracks: list[market.Track], labels: dict[int, Labels]) -> None:
    shutil.rmtree(gallery, ignore_errors=True)
    walks = market.timetable(tracks)
    market.feed(gallery, model, walks)
    shown = market.tracks_by_sighting(gallery, walks)
    people = np.array([shown[name].identity for name in sorted(shown)])
    with open_search(gallery, model=model) as searcher:

        def search(text: str) -> list[Hit]:
            return sorted(searcher.search(SearchRequest(text=text, top=len(shown))).hits, key=lambda hit: hit.id)

        if gallery.name == "half-grey":
            colours_in_grey(search, labels, people)
        else:
            ticks(search, [labels[each] for each in people])


def market_identities_in(cuhk: Path) -> set[int]:
    """Find who is in CUHK-PEDES's training split. It keeps Market's file names, which begin with the identity."""
    training = select(read_dataset(cuhk), "train")
    return {int(each.image.name[:4]) for each in training if each.image.parent.name == "Market"}


def main(bundle: Path, folder: Path, work: Path, grey: bool = True, trained_on: Path | None = None) -> None:
    model = market.CachingModel(bundle, work / "crops")
    labels = market.market_attributes(folder / "market_attribute.mat", "test")
    seen = market_identities_in(trained_on) if trained_on else set()
    tracks = [track for track in market.market_tracks(folder / "bounding_box_test") if track.identity not in seen]
    measure(model, work / "in-colour", tracks, labels)
    if grey:
        halved = [track if track.identity % 2 else turned_grey(track, work / "grey") for track in tracks]
        measure(model, work / "half-grey", halved, labels)


if __name__ == "__main__":
    typer.run(main)
