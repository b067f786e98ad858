"""The worker thread count, and parallel maps on that many threads."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_MAX_SERIAL_ITEMS = 16
# With more than eight, the threads mostly wait for the global interpreter lock.
WORKER_COUNT = min(8, os.process_cpu_count() or 1)


@contextmanager
def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Iterator[Result]]:
    """Yield an iterator over ``function``'s results, in order. Leaving the block cancels the calls not yet started."""
    pool = ThreadPoolExecutor(WORKER_COUNT)
    try:
        yield pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def map_batch[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply ``function`` to ``items``: in threads for a GPU's large batch, and serially for a CPU's small chunk."""
    if len(items) <= _MAX_SERIAL_ITEMS:
        return [*map(function, items)]
    with map_in_threads(function, items) as results:
        return [*results]
