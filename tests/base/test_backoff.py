from dico_edge.base.backoff import Backoff


def test_waits_double_up_to_the_longest_and_begin_again_after_a_success():
    backoff = Backoff(1, 5)
    assert [backoff.next_delay() for _ in range(5)] == [1, 2, 4, 5, 5]
    assert [backoff.next_delay(worked_seconds=seconds) for seconds in (4, 6, 0)] == [5, 1, 2]
    backoff.reset()
    assert not backoff.has_failed and backoff.next_delay() == 1 and backoff.has_failed
