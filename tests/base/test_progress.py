import pytest

from dico_edge.base.progress import Progress


@pytest.mark.parametrize(("elapsed", "pace"), [(2, "4 batches, 2.0 a second"), (88, "4 batches, 22 s each")])
def test_slow_work_is_told_in_time_for_each(elapsed, pace):
    progress = Progress("Epoch 1", 10, "batches")
    progress.advance(4)
    assert progress.pace(elapsed) == pace
