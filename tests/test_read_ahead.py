import itertools
import threading

import pytest

from tiepoint.read_ahead import ahead, map_ahead

PATIENCE = 30  # seconds; only a failing test waits so long


def noting(items, drawn):
    for item in items:
        drawn.append(item)
        yield item


def failing_after(count):
    yield from range(count)
    raise ConnectionError("unplugged")


@pytest.mark.parametrize(
    ("count", "expected"), [(0, [1, 2, 3, 4, 5]), (2, [3, 4, 5, 5, 5]), (9, [5, 5, 5, 5, 5])]
)
def test_an_item_comes_once_so_many_later_ones_are_drawn(count, expected):
    drawn = []
    items = ahead(noting(range(5), drawn), count)
    assert not drawn
    assert [(item, len(drawn)) for item in items] == list(enumerate(expected))


def test_nothing_is_drawn_ahead_of_an_item_that_cannot_wait():
    drawn = []
    items = ahead(noting("abCdefg", drawn), 2, can_wait=str.islower)
    assert [item + drawn[-1] for item in items] == ["aC", "bC", "CC", "df", "eg", "fg", "gg"]


@pytest.mark.parametrize("before", [0, 2, 7])
@pytest.mark.parametrize("read", [lambda items: ahead(items, 3), lambda items: map_ahead(int, zip(items), 3)])
def test_an_error_of_the_source_comes_after_the_items_before_it(read, before):
    items = read(failing_after(before))
    assert [next(items) for _ in range(before)] == list(range(before))
    with pytest.raises(ConnectionError, match="unplugged"):
        next(items)


def test_ctrl_c_does_not_wait_its_turn():
    def interrupted():
        yield 0
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        next(ahead(interrupted(), 3))


def test_results_keep_their_order_when_later_jobs_end_first():
    ended = [threading.Event() for _ in range(4)]
    ended[3].set()

    def work(number, word):
        assert ended[number + 1].wait(PATIENCE)
        ended[number].set()
        return word

    assert list(map_ahead(work, enumerate("abc"), 3)) == ["a", "b", "c"]


def test_an_error_of_a_job_comes_in_its_turn():
    results = map_ahead(divmod, [(7, 2), (9, 4), (1, 0), (8, 3)], 3)
    assert [next(results), next(results)] == [(3, 1), (2, 1)]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_an_endless_stream_is_read_a_little_ahead_and_closing_ends_the_threads():
    drawn, workers = [], set()

    def work(number):
        workers.add(threading.current_thread())
        return number

    results = map_ahead(work, zip(noting(itertools.count(), drawn)), 2)
    assert [next(results) for _ in range(10)] == list(range(10))
    results.close()
    assert len(drawn) == 12
    assert 1 <= len(workers) <= 2 and not any(worker.is_alive() for worker in workers)
