from dataclasses import replace

import numpy as np
import pytest

import dico_edge
from benchmarks import slots, training
from dico_edge import UsageError
from dico_edge.datasets.reading import read_dataset
from dico_edge.dico_train.learner import Learner
from dico_edge.dico_train.settings import PRESETS

TINY = ["height=64", "width=32", "block_width=8", "batch=24", "epochs=1", "bfloat16=false"]


@pytest.mark.parametrize("name", sorted(path.stem for path in training.TABLES.glob("*.toml")))
def test_each_table_has_valid_rows_that_all_differ(name):
    rows = list(training.rows_of(training.read_table(name, small=False), {}))
    assert len({(row.settings, row.dataset, row.is_starter) for row in rows}) == len(rows) > 2


@pytest.mark.parametrize("name", ["table1", "table2", "table3", "table4"])
def test_the_papers_best_row_is_its_preset_with_fixed_weights(name):
    rows = training.rows_of(training.read_table(name, small=False), {})
    (best,) = (row for row in rows if row.published == [77.21, 91.85, 95.63])
    assert best.settings == replace(PRESETS["paper"], fixed_weights=True)


def test_a_small_table_prints_each_seed_beside_the_paper_and_trains_nothing_twice(
    figures, tiny_siglip, tmp_path, capsys, monkeypatch
):
    def printed():
        options = {"small": True, "only": ["global"], "train_limit": 2, "val_limit": 2, "last_validation": 3}
        training.main(figures, "table2", tmp_path, changes=[*TINY, f"backbone={tiny_siglip}"], **options)
        return capsys.readouterr().out.splitlines()

    title, _, plain, with_parts = first = printed()
    assert "last 3 validation identities" in title and "69.26 / 85.94 / 89.60" in plain and "±" in plain
    assert with_parts.startswith("global, with part slots") and "part " not in plain
    assert len(list(tmp_path.glob("*/model.safetensors"))) == 4 and len(list(tmp_path.glob("tokens/*"))) == 2
    monkeypatch.delattr(Learner, "step")
    assert printed() == first


def test_scoring_from_the_cache_agrees_with_eval(figures, tiny_siglip, tmp_path):
    changes = dict(each.split("=") for each in TINY) | {"backbone": tiny_siglip, "train_limit": 2}
    (row,) = training.rows_of(
        training.read_table("presets", small=False) | {"rows": [{"name": "x"}]}, changes | {"image_layers": 1}
    )
    found = training.measure(row, 0, figures, training.scored_examples(read_dataset(figures), 0, 0, 0), tmp_path)
    (run,) = tmp_path.glob("*/model.safetensors")
    assert found["map"] == pytest.approx(dico_edge.evaluate(run.parent, figures)["map"], abs=0.5)


def test_identities_that_chose_the_epoch_are_never_scored(figures):
    examples = read_dataset(figures)
    assert {each.split for each in training.scored_examples(examples, 3, 2, 0)} == {"val"}
    for val_limit in (0, 3):
        with pytest.raises(UsageError, match="must be held out"):
            training.scored_examples(examples, 3, val_limit, 0)


def test_levels_are_correlated_within_each_caption_so_its_own_scale_does_not_count():
    level = np.array([[1.0, 2, 3], [11, 12, 13]])
    assert slots.correlation(level, level * [[2], [5]] - [[0], [99]]) == pytest.approx(1)
    assert slots.correlation(level, level[:, ::-1]) == pytest.approx(-1)
