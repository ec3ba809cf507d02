"""Starting work on later items of a stream while the caller is busy with an earlier one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def ahead(started: Iterable[T], count: int, can_wait: Callable[[T], bool] = lambda _: True) -> Iterator[T]:
    """The items in order, each once `count` later ones have been drawn, and so set going, as well.

    Nothing is drawn ahead of an item that cannot wait. An error of `started` comes after the items before it.
    """
    waiting: deque[T] = deque()
    try:
        for item in started:
            waiting.append(item)
            while len(waiting) > (count if can_wait(item) else 0):
                yield waiting.popleft()
    except Exception:
        yield from waiting
        raise
    while waiting:
        yield waiting.popleft()


def map_ahead(
    work: Callable[..., T], jobs: Iterable[Iterable[Any]], threads: int
) -> Generator[T, None, None]:
    """``work(*job)`` for each job in order, while so many threads do the next ones."""
    pool = ThreadPoolExecutor(threads, "tiepoint")
    try:
        for future in ahead((pool.submit(work, *job) for job in jobs), threads):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)
