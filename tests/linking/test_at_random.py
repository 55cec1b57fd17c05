"""Whatever is done to a gallery of people who dress alike, in whatever order, the rules hold."""

import itertools
import random
from collections import defaultdict

import pytest

import dico_edge
from dico_edge.gallery.people import groups
from tests.support import drawn
from tests.support.scenes import NOON, Scene, Seen


def somebody(chance, name):
    start, place = chance.choice([0, chance.uniform(0, 6)]), chance.uniform(0.2, 0.8)
    times = (start, chance.choice([9.7, start + chance.uniform(0.5, 3)]))
    outfit = chance.choice([drawn.RED_BLUE, drawn.GREEN_PURPLE])
    return Seen(name, times, (place, place + chance.uniform(-0.1, 0.1)), outfit, chance.choice([0, 0, 0.1, 0.6]))


@pytest.mark.parametrize(("seed", "reconsidered"), list(itertools.product(range(4), (0, 100))))
def test_no_person_is_twice_on_one_camera_at_once_or_on_both_sides_of_a_split(
    model, tmp_path, monkeypatch, seed, reconsidered
):
    monkeypatch.setattr(groups, "MOST_RECONSIDERED", reconsidered)
    chance, scene, apart, most_joined = random.Random(seed), Scene(model, tmp_path / "gallery"), [], 0
    files = list(itertools.product(("gate", "yard"), range(12)))
    chance.shuffle(files)
    for camera, number in files:
        name = f"{camera}{number}"
        crowd = [somebody(chance, f"{name}-{each}") for each in range(chance.randint(1, 2))]
        scene.commit(name, NOON + 10 * number + 5000 * (chance.random() < 0.2), *crowd, camera=camera)
        if chance.random() < 0.4:
            scene.relabel(name, NOON + 10 * number, camera)
        with scene.opened() as gallery:
            people = defaultdict(list)
            for seen in gallery.sightings:
                people[seen.person].append(seen)
        pairs = [pair for route in people.values() for pair in itertools.combinations(route, 2)]
        most_joined = max(most_joined, len(pairs))
        for pair in pairs:
            begins, ends = ([each.source.recorded + getattr(each, tip) for each in pair] for tip in ("start", "end"))
            assert max(begins) > min(ends) or pair[0].source.camera != pair[1].source.camera
            assert {each.id for each in pair} not in apart
        if pairs and chance.random() < 0.3:
            taken = chance.choice(pairs)[0]
            apart += [{taken.id, other.id} for other in people[taken.person]]
            chance.choice([dico_edge.split, lambda ids, path: dico_edge.forget(path, ids=ids)])(taken.id, scene.path)
    assert most_joined > 5 and apart
