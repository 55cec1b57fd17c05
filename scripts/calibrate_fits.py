"""Write scoring/calibration.toml, which turns the starter's evidence for each phrase into a chance.

    python -m scripts.calibrate_fits BUNDLE CUHK-PEDES MARKET-1501 CACHE.npz

The labels are CUHK-PEDES's training and validation captions, and the attributes of Market-1501's training identities.
MARKET-1501 holds bounding_box_train and market_attribute.mat. No test split is read. Encoding the 5,000 or so pictures
takes 20 processor minutes, and CACHE keeps the embeddings.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

import dico_edge
from benchmarks.market import market_attributes, market_tracks
from dico_edge.base.progress import in_batches
from dico_edge.datasets.examples import Example, select
from dico_edge.datasets.reading import read_dataset
from dico_edge.imaging.pictures import read_picture
from dico_edge.scoring import calibration
from dico_edge.scoring.calibration import PlattScaling, logit
from dico_edge.scoring.evidence import COLOURED, BankEvidence, coloured_part, kinds_of, shades_of
from dico_edge.scoring.fit import EVERYBODY_HAS, TOO_SMALL_FOR_COLOUR
from dico_edge.scoring.reading import Phrase, read
from dico_edge.scoring.score import Embeddings
from dico_edge.scoring.scorers import PartScorer
from dico_edge.scoring.vocabulary import vocabulary

HEADER = """\
# Written by scripts/calibrate_fits.py. Each entry is a slope and an intercept, from the starter's evidence to log-odds,
# and then the share of people who are taken to have the thing. What is not here cannot be judged.
"""
CROWD_IDENTITIES, PICTURES_OF_A_KIND = 150, 20  # From validation; and of each kind, made up from the training split.
WHOLE_IDENTITIES = 200  # Of Market. The others give one track each, unless they show something rare.
LEAST_POSITIVES = 10  # With fewer, a kind is calibrated on the people who lack it.
LEAST_AREA = 0.78  # Under the ROC curve. A kind that does worse cannot be judged.
# For a kind with no labels: the slope of the others, its assumed share, and how many who lack it may be ticked.
UNLABELLED_SLOPE, UNLABELLED_PRIOR, UNLABELLED_FALSE_TICKS = 1.3, 0.01, 0.002
UNLABELLED_ALLOWANCE = 0.75  # More evidence, for what neither data set shows: a hiker's blue cap is like a hard hat.
# With no labels to say otherwise, these are taken to be too small to see.
TOO_SMALL = {"headband", "headphones", "face mask", "lanyard", "gloves", "phone", "bottle", "book", "walking stick"}
# Both data sets are of warm cities, with few children and little fair hair. Other sites have more of these.
LEAST_PRIORS = {"hat": 0.1, "cap": 0.06, "child": 0.1, "jacket": 0.3, "coat": 0.25}
# Witnesses mostly use the looser word, which then says nothing against the exact one.
LOOSELY_CALLED = {"t-shirt": {"shirt", "top"}, "cap": {"hat"}, "beanie": {"hat"}}
BROAD_IN_MARKET = ("red", "green", "yellow")  # Its few names take in pink, turquoise and orange too.
LEAST_COLOUR_PRIOR = 0.03
COLOUR_SHRINKAGE = 3.0  # Draws a colour with few examples towards the line of all that part's colours.
_A_CHILD = re.compile(r"\b(child|kid|toddler|(little|small) (boy|girl))\b", re.IGNORECASE)

Captions = list[list[Phrase]]  # One picture's, each as the phrases that it asks for.
Label = Callable[[Captions], bool | None]  # None where the captions do not say.


@dataclass(frozen=True)
class Sample:
    evidence: np.ndarray
    truth: np.ndarray

    @staticmethod
    def of(evidence: np.ndarray, labels: Sequence[bool | None]) -> "Sample":
        known = np.array([label is not None for label in labels])
        return Sample(evidence[known], np.array([bool(label) for label in labels])[known])

    def area(self) -> float:
        """The area under the ROC curve."""
        return float((self.evidence[self.truth, None] > self.evidence[~self.truth]).mean())

    def line(self, prior: float, towards: Sequence[float] = (0, 0), pull: float = 1e-3) -> np.ndarray:
        """Fit a line to the log-likelihood ratio, by logistic regression with the classes weighted to `prior`."""
        share = max(self.truth.mean(), 1e-6)
        weights = np.where(self.truth, min(prior / share, 5), (1 - prior) / (1 - share))
        offset = logit(float(np.clip(weights[self.truth].sum() / weights.sum(), 1e-3, 1)))
        terms, line = np.column_stack([self.evidence, np.ones(len(weights))]), np.zeros(2)
        for _ in range(50):
            chance = 0.5 + 0.5 * np.tanh((terms @ line + offset) / 2)
            slope = terms.T @ (weights * (self.truth - chance)) - pull * (line - towards)
            step = np.linalg.solve((terms.T * weights * chance * (1 - chance)) @ terms + pull * np.eye(2), slope)
            line += step.clip(-0.5, 0.5)
        return line


def joined(samples: Sequence[Sample]) -> Sample:
    return Sample(np.concatenate([one.evidence for one in samples]), np.concatenate([one.truth for one in samples]))


def calibrated(line: np.ndarray, prior: float) -> PlattScaling:
    return PlattScaling(round(float(line[0]), 2), round(float(line[1]) + logit(prior), 2), round(prior, 3))


def has_kind(part: str, kind: str) -> Label:
    """Witnesses leave out what is carried, so silence means no. Of the clothes it means nothing."""

    def label(captions: Captions) -> bool | None:
        named = {each.kind for phrases in captions for each in phrases}
        if named & set(kinds_of(kind)):
            return True
        silent = part in ("bottom", "feet") and not any(each.part == part for some in captions for each in some)
        return None if silent or LOOSELY_CALLED.get(kind, set()) & named else False

    return label


def has_colour(what: str, colour: str) -> Label:
    """It must be the main colour: the one that the witnesses name most."""

    def label(captions: Captions) -> bool | None:
        worn = [each for some in captions for each in some if coloured_part(each.part, each.kind) == what]
        named = [name for each in worn if each.kind not in TOO_SMALL_FOR_COLOUR for name in each.colours]
        exact = [name in shades_of(colour) for name in named if name == colour or colour not in shades_of(name)]
        if any(exact):
            return 2 * sum(exact) > len(exact)
        return False if named and len(exact) == len(named) else None  # "Dark" neither confirms nor denies black.

    return label


def subjects(captions: Captions) -> set[str | None]:
    return {next((each.kind for each in phrases if each.part == "person"), None) for phrases in captions}


def is_child(captions: Captions) -> bool | None:
    named = subjects(captions)
    if named <= {"child", "boy", "girl"} and any(_A_CHILD.search(each.text) for some in captions for each in some):
        return True
    return False if named <= {"man", "woman"} else None


def is_female(female: str, male: str, *, child: bool) -> Label:
    def label(captions: Captions) -> bool | None:
        named = subjects(captions) - {"child"}
        return None if is_child(captions) != child or named not in ({female}, {male}) else named == {female}

    return label


def read_captions(cuhk: Path) -> dict[Example, Captions]:
    """All but the test split and the pictures from Market, some of which are of Market's test identities."""
    examples = [one for one in read_dataset(cuhk) if one.split != "test" and one.image.parent.name != "Market"]
    return {one: [[each for each in read(text).phrases if each.wanted] for text in one.captions] for one in examples}


class Labelled:
    """Pictures from CUHK-PEDES with their captions, and tracks from Market with their attributes."""

    def __init__(self, model: dico_edge.Model, cuhk: Path, market: Path, cache: Path) -> None:
        assert isinstance(model.scorer, PartScorer)
        self._captions = read_captions(cuhk)
        chosen = self._choose(list(self._captions))
        self.captions = [self._captions[one] for one in chosen]
        labels, tracks, seen = market_attributes(market / "market_attribute.mat", "train"), [], Counter[int]()
        whole = set(sorted(labels)[:WHOLE_IDENTITIES])
        store = dict(np.load(cache)) if cache.exists() else {}
        in_order = market_tracks(market / "bounding_box_train", None)  # Any track will do, so encoded ones go first.
        for track in sorted(in_order, key=lambda track: _name(track.pictures[0]) not in store):
            is_rare = labels[track.identity]["hat"] == 2 or labels[track.identity]["age"] == 1
            seen[track.identity] += 1
            if track.identity in whole or seen[track.identity] <= (4 if is_rare else 1):
                tracks.append(track)
        self.attributes = [labels[track.identity] for track in tracks]
        groups = [[one.image] for one in chosen], [track.pictures for track in tracks]
        pictures, walkers = (_encoded(model, each, store) for each in groups)
        np.savez(cache, **store)
        self.cuhk, self.market = BankEvidence(model.scorer.space, pictures), BankEvidence(model.scorer.space, walkers)

    def _choose(self, examples: list[Example]) -> list[Example]:
        """A crowd, every child of the training split, and enough of each kind that both witnesses name."""
        training = [one for one in examples if one.split == "train"]
        last = max(int(one.identity) for one in select(examples, "val", CROWD_IDENTITIES))
        chosen = [one for one in examples if one.split == "val" and int(one.identity) <= last]
        chosen += [one for one in training if is_child(self._captions[one])]
        by_kind = defaultdict(list)
        for one in chosen + training:
            for kind in set.intersection(*({each.kind or "" for each in some} for some in self._captions[one])):
                by_kind[kind].append(one)
        for some in by_kind.values():
            chosen += list({one.identity: one for one in reversed(some)}.values())[-PICTURES_OF_A_KIND:]
        return list(dict.fromkeys(chosen))

    def prior(self, label: Label) -> float:
        """The share of all the captioned pictures, since those that were encoded favour rare things."""
        known = [found for captions in self._captions.values() if (found := label(captions)) is not None]
        return float(np.clip((sum(known) + 1) / (len(known) + 2), 0.005, 0.9))

    def sample(
        self,
        evidence: Callable[[BankEvidence], np.ndarray | None],
        label: Label | None,
        attribute: Callable[[dict[str, int]], bool | None] | None = None,
    ) -> Sample | None:
        sides = [(self.cuhk, label, self.captions), (self.market, attribute, self.attributes)]
        samples = [
            Sample.of(found, [rule(each) for each in rows])
            for people, rule, rows in sides
            if rule and (found := evidence(people)) is not None
        ]
        return joined(samples) if samples else None


def _name(picture: Path) -> str:
    return f"{picture.parent.name}-{picture.name}"


def _encoded(model: dico_edge.Model, groups: Sequence[Sequence[Path]], store: dict[str, np.ndarray]) -> Embeddings:
    """One embedding for each group of pictures. `store` holds each picture's vectors, by its name."""
    new = [path for group in groups for path in group if _name(path) not in store]
    for batch in in_batches(new, 16, "Encoding", "pictures"):
        found = model.encode_crops([read_picture(path) for path in batch])
        assert found.parts is not None
        store |= {_name(path): np.vstack([found.vectors[row], found.parts[row]]) for row, path in enumerate(batch)}
    stacks = (np.stack([store[_name(path)] for path in group]) for group in groups)
    return Embeddings.join([Embeddings(stack[:, 0], parts=stack[:, 1:]).pooled() for stack in stacks])


def fitted(name: str, sample: Sample | None, prior: float) -> dict[str, PlattScaling]:
    """The calibration under its name, or nothing if the model cannot judge it."""
    assert sample
    prior = max(prior, LEAST_PRIORS.get(name, 0))
    print(f"{name}: {sample.truth.sum()} of {len(sample.truth)}, area {sample.area():.2f}")
    return {name: calibrated(sample.line(prior), prior)} if sample.area() >= LEAST_AREA else {}


def of_people(data: Labelled) -> dict[str, PlattScaling]:
    woman, girl = is_female("woman", "man", child=False), is_female("girl", "boy", child=True)
    return {
        **fitted("female", data.sample(BankEvidence.female, woman, lambda has: has["gender"] == 2), 0.5),
        **fitted("girl", data.sample(BankEvidence.girl, girl), 0.5),
        # Market's youngest are mostly teenagers.
        **fitted("child", data.sample(BankEvidence.child, is_child, lambda has: None if has["age"] == 1 else False), 0),
        **fitted("long hair", data.sample(BankEvidence.long_hair, None, lambda has: has["hair"] == 2), 0.35),
    }


def of_kind(data: Labelled, part: str, kind: str) -> dict[str, PlattScaling]:
    def evidence(people: BankEvidence) -> np.ndarray | None:
        return people.kind(part, kind)

    label, is_attribute = has_kind(part, kind), kind in ("hat", "backpack")
    sample = data.sample(evidence, label, (lambda has: has[kind] == 2) if is_attribute else None)
    if sample and sample.truth.sum() >= LEAST_POSITIVES:
        return fitted(kind, sample, data.prior(label))
    if not (sample := data.sample(evidence, label, lambda _: False)) or kind in TOO_SMALL:
        return {}
    bar = np.quantile(sample.evidence[~sample.truth], 1 - UNLABELLED_FALSE_TICKS) + UNLABELLED_ALLOWANCE
    print(f"{kind}: too few labels. Their evidence over the bar: {np.round(sample.evidence[sample.truth] - bar, 1)}")
    return {kind: PlattScaling(UNLABELLED_SLOPE, round(float(-UNLABELLED_SLOPE * bar), 2), UNLABELLED_PRIOR)}


def of_colours(data: Labelled, what: str) -> dict[str, PlattScaling]:
    garment = {"top": "up", "bottom": "down"}.get(what, "none")

    def sample_of(colour: str) -> Sample | None:
        def attribute(has: dict[str, int]) -> bool | None:
            if garment + colour not in has or (has[garment + colour] == 2 and colour in BROAD_IN_MARKET):
                return None
            return has[garment + colour] == 2

        return data.sample(lambda people: people.colour(what, colour), has_colour(what, colour), attribute)

    samples = {name: found for name in sorted(set(vocabulary().colours.values())) if (found := sample_of(name))}
    priors = {name: max(data.prior(has_colour(what, name)), LEAST_COLOUR_PRIOR) for name in samples}
    common = {name: sample for name, sample in samples.items() if sample.truth.sum() >= LEAST_POSITIVES}
    area = np.mean([sample.area() for sample in common.values()])
    print(f"colour of {what}: {len(common)} colours with labels, mean area {area:.2f}")
    if area < LEAST_AREA:
        return {}
    shared = np.median([sample.line(priors[name]) for name, sample in common.items()], axis=0)
    return {
        name: calibrated(sample.line(priors[name], shared, COLOUR_SHRINKAGE), priors[name])
        for name, sample in samples.items()
    }


def main(bundle: Path, cuhk: Path, market: Path, cache: Path) -> None:
    data = Labelled(dico_edge.Model(bundle, precision="int8"), cuhk, market, cache)
    groups = {"person": of_people(data), "kind": {}}
    for thing in dict.fromkeys(vocabulary().things.values()):
        if thing.part != "person" and thing.kind not in EVERYBODY_HAS:
            groups["kind"] |= of_kind(data, thing.part, thing.kind)
    groups |= {f"colour-of-{what}": of_colours(data, what) for what in COLOURED}
    lines = [HEADER]
    for group, entries in groups.items():
        lines += [f"[{group}]", *(f'"{name}" = {list(figures)}' for name, figures in entries.items()), ""]
    Path(calibration.__file__).with_suffix(".toml").write_text("\n".join(lines))


if __name__ == "__main__":
    typer.run(main)
