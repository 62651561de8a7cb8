"""What the benchmarks share. Memory is read from Linux's /proc."""

import multiprocessing
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import torch

from pmae.files import write_json
from pmae.results.records import environment
from pmae.results.summary import aligned
from pmae_experiments.paths import project_data

T = TypeVar("T")


def megabytes(field: str) -> float:
    """This process's memory: `VmRSS` now, or `VmHWM` at its peak."""
    found = re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` where no earlier work has raised the peak of the memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


def write_rows(
    name: str,
    rows: Sequence[Mapping[str, object]],
    keep: bool = True,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Print them, and `keep` the record that the book's `benchmark-table` of this name shows."""
    print(*aligned([list(rows[0]), *([*map(str, row.values())] for row in rows)]), sep="\n")
    if keep:
        path = project_data("benchmarks") / f"{name}.json"
        machine = environment(torch.device("cpu"), dtype)
        write_json(path, {"format_version": 1, "rows": rows, "environment": machine})
