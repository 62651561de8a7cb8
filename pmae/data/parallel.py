"""Reading many files at once."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from pmae.console import progress
from pmae.data.pixels import describe_failure

WORKERS = min(8, os.cpu_count() or 1)  # each holds one whole file at a time
FILES_IN_A_TASK = 16
FILES_FOR_PROCESSES = 1000  # threads take turns in Python, where small files spend their time
T = TypeVar("T")
R = TypeVar("R")
_work: Any = None  # a forked worker's


def _attempt(read: Callable[[T], R], items: Sequence[T], part: slice) -> list[R | str]:
    results: list[R | str] = []
    for item in items[part]:
        try:
            results.append(read(item))
        except MemoryError:
            raise
        except Exception as error:  # decoders raise many kinds on a damaged file
            results.append(describe_failure(error))
    return results


def end_with_parent() -> None:
    """Have this worker exit if the process that started it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _adopt(work: Any) -> None:
    global _work
    _work = work
    for stop in (signal.SIGINT, signal.SIGTERM):  # the parent reports those
        signal.signal(stop, signal.SIG_DFL)
    end_with_parent()


def _forked(part: slice) -> Any:
    return _work(part)


def in_parallel(read: Callable[[T], R], items: Sequence[T], what: str) -> Iterator[R | str]:
    """`read` of each item in order, or the reason why it failed. Few results wait in memory."""
    work, size = partial(_attempt, read, items), FILES_IN_A_TASK
    pool: Executor = ThreadPoolExecutor(WORKERS)
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    if may_fork and len(items) >= FILES_FOR_PROCESSES:
        pool = ProcessPoolExecutor(WORKERS, multiprocessing.get_context("fork"), _adopt, (work,))
        work, size = partial(_forked), 4 * size
    waiting: deque[Future[list[R | str]]] = deque()
    starts = range(0, len(items), size)
    with warnings.catch_warnings(action="ignore"), pool, progress(what, len(items), "file") as bar:
        for start in starts:
            waiting.append(pool.submit(work, slice(start, start + size)))
            while len(waiting) > (0 if start == starts[-1] else 2 * WORKERS):
                results = waiting.popleft().result()
                yield from results
                bar.update(len(results))
