"""Work through many files on threads. Decoders release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from leafseg.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8


def prefetch(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result, None, None]:
    """``map``, in order, running only a few items ahead so that memory stays flat."""
    threads = threads or min(torch.get_num_threads(), MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    with progress_bar() as bar:
        return list(bar.track(prefetch(function, items), len(items), description=description))
