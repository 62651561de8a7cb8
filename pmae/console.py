"""Notes and progress bars, on standard error. `PMAE_QUIET=1` silences them."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TextIO, TypeVar

from tqdm import tqdm

T = TypeVar("T")
LOG: ContextVar[TextIO] = ContextVar("LOG")  # a thread may set this, in place of standard error


def is_rank_zero() -> bool:
    """Of the processes that `torchrun` starts, only the first speaks."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["RANK"] == "0"


def quiet() -> bool:
    return os.environ.get("PMAE_QUIET", "0") not in ("", "0") or not is_rank_zero()


def say(*lines: str) -> None:
    if not quiet():
        for line in lines:
            tqdm.write(line, file=LOG.get(sys.stderr))


def warn(line: str) -> None:
    """What the user must know, however quiet they have asked pmae to be."""
    if is_rank_zero():
        tqdm.write(f"Warning: {line}", file=LOG.get(sys.stderr))


def progress(what: str, total: int, unit: str, done: int = 0, lasting: bool = False) -> "tqdm[Any]":
    """A bar with the time left. Unless `lasting`, it shows only if the work takes a while."""
    return tqdm(
        desc=what,
        total=total,
        initial=done,
        unit=unit,
        file=LOG.get(sys.stderr),
        disable=quiet(),
        leave=lasting,
        delay=0 if lasting else 3,
        mininterval=0.2 if LOG.get(sys.stderr).isatty() else 10,  # a log file keeps every update
        smoothing=0.1,
    )


def counted(what: str, items: Sequence[T], unit: str) -> Iterator[T]:
    """`items`, under a `progress` bar."""
    with progress(what, len(items), unit) as bar:
        for item in items:
            yield item
            bar.update()
