import numpy as np
import pytest

from dico_edge.searching.ranking import nearest_rows, scan_distances


@pytest.mark.parametrize(
    ("count", "expected"), [(1, [3]), (2, [3, 0]), (4, [3, 0, 2, 4]), (5, [3, 0, 2, 4]), (9, [3, 0, 2, 4])]
)
def test_the_nearest_rows_leave_out_what_was_filtered_and_break_ties_by_place(count, expected):
    assert nearest_rows(np.array([2, np.inf, 2, -1, 7, np.inf], np.float32), count).tolist() == expected


@pytest.mark.parametrize("count", [0, 1, 32769])
def test_the_scan_gives_exact_products(count):
    rows = np.random.default_rng(0).integers(-127, 128, (count + 1, 70), np.int8)
    assert (scan_distances(rows[:1], rows[1:], "dot") == -(rows[1:].astype(int) @ rows[0])).all()


@pytest.mark.parametrize("run", [1, 100, 40_000])
def test_a_scan_of_some_rows_gives_their_products_and_skips_the_blocks_that_hold_none(run):
    rows = np.random.default_rng(0).integers(1, 128, (32_801, 8), np.int8)
    wanted = np.arange(len(rows)) // run % 2 == 1
    found = scan_distances(rows[:1], rows, "dot", wanted)
    assert (found == -(rows.astype(int) @ rows[0]))[wanted].all()
    assert np.mean(found != 0) <= {1: 1, 100: 0.6, 40_000: 0}[run]
