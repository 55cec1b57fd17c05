import pytest

from dico_edge.base.progress import Progress


@pytest.mark.parametrize(("elapsed", "pace"), [(2, "4 batches, 2.0 a second"), (88, "4 batches, 22 s each")])
def test_slow_work_is_told_in_time_for_each(elapsed, pace):
    progress = Progress("Epoch 1", 10, "batches")
    progress.advance(4)
    assert progress.pace(elapsed) == pace


def test_a_file_name_that_is_not_utf8_is_spelt_out_in_the_log(caplog, monkeypatch):
    monkeypatch.setattr("dico_edge.base.progress.REPORT_SECONDS", 1e-9)
    with caplog.at_level("INFO", "dico_edge.progress"):
        Progress("Indexing caf\udce9.mp4", 10, "files").advance(4)
    assert caplog.messages[0].startswith("Indexing caf\\xe9.mp4: 4 files")
