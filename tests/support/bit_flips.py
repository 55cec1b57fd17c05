"""Flipping single bits of a gallery's database, to see which change a search and which verification finds."""

import random
import shutil
from collections import Counter
from dataclasses import asdict

import dico_edge

SEARCHES = ({"text": "a red top", "people": True}, {"text": "blue", "between": "00:00-23:59", "zone": "0,0,0.6,1"})


def _answers(gallery, model):
    return [asdict(dico_edge.search(gallery=gallery, model=model, top=100, **each)) for each in SEARCHES]


def outcomes(gallery, model, work, flips, seed=0, search_all=True):
    """Count the flips by what they do to a search, and by whether verification passes them.

    Only bytes that are not zero are flipped, since most of a small database is empty space. Without `search_all`, a
    gallery that fails verification is not searched.
    """

    def fresh_copy(data):
        shutil.rmtree(work, ignore_errors=True)
        (shutil.copytree(gallery, work) / "gallery.sqlite").write_bytes(data)
        return work

    data, source, counts = (gallery / "gallery.sqlite").read_bytes(), random.Random(seed), Counter()
    expected = _answers(fresh_copy(data), model)
    for place in source.sample([place for place, byte in enumerate(data) if byte], flips):
        flipped = bytearray(data)
        flipped[place] ^= 1 << source.randrange(8)
        try:
            verdict = "passes" if dico_edge.info(fresh_copy(flipped), verify=True)["verified"] else "unchecked"
        except dico_edge.DicoError:
            verdict = "found"
        except Exception as error:
            verdict = f"fails with {type(error).__name__}"
        effect = "not searched"
        if search_all or verdict == "passes":
            try:
                effect = "harmless" if _answers(fresh_copy(flipped), model) == expected else "changes a search"
            except Exception:
                effect = "breaks a search"
        counts[effect, verdict] += 1
    return counts
