"""`sweep`: one run for each combination of some settings, here or on a Slurm cluster."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmae.commands.executors import EXECUTORS, Job, run_jobs
from pmae.commands.planning import plan
from pmae.config import Config
from pmae.console import say
from pmae.device import meets
from pmae.errors import PmaeError, unknown
from pmae.files import digest
from pmae.outputs import check, write
from pmae.results.predictions import as_csv
from pmae.results.records import Record
from pmae.results.run import PathLike, Run
from pmae.results.summary import aligned
from pmae.settings import as_list, parse_settings

MOST_RUNS = 1000  # Slurm's default limit for an array of jobs


@dataclass(frozen=True)
class Trial:
    """One combination. It has a record, or else an error."""

    values: dict[str, Any]
    run: Run
    error: str | None = None

    @property
    def record(self) -> Record | None:
        return None if self.error else self.run.result

    def score(self, split: str) -> float | None:
        return (self.record or {}).get("scores", {}).get("linear", {}).get(split)


@dataclass(frozen=True)
class Sweep:
    """`print` shows the trials, with the best on validation first."""

    trials: list[Trial]

    @property
    def failed(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.error]

    def rows(self) -> Iterator[list[str]]:
        yield [*self.trials[0].values, "linear val", "linear test", "seconds", "folder", "error"]
        for trial in sorted(self.trials, key=lambda trial: -(trial.score("val") or -1)):
            seconds = (trial.record or {}).get("training_seconds")
            numbers = (trial.score("val"), trial.score("test"), seconds)
            yield [
                *map(str, trial.values.values()),
                *("" if number is None else f"{number:.1f}" for number in numbers),
                trial.run.folder.name,
                trial.error or "",
            ]

    def __str__(self) -> str:
        table = aligned([row[:-2] for row in self.rows()])
        failures = [f"Failed: {trial.run.folder}: {trial.error}" for trial in self.failed]
        return "\n".join([*table, *failures])


def _combinations(grid: Mapping[str, object]) -> list[dict[str, Any]]:
    axes = {}
    for name, values in grid.items():
        parsed = [parse_settings(Config, {name: value})[name] for value in as_list(values)]
        if not parsed:
            raise PmaeError(f"The grid has no values for {name}. Give some, as in {name}=1,2.")
        axes[name] = list(dict.fromkeys(parsed))
    if not axes:
        raise PmaeError("The grid is empty. Give one as in --grid ratio=0.1,0.2.")
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise PmaeError(f"The grid has {count:,} runs, and the limit is {MOST_RUNS:,}. Split it.")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _folder_name(values: Mapping[str, Any]) -> str:
    """`ratio=0.2,seed=1`, whatever the grid's order. A path becomes a hash that any disk takes."""

    def word(value: object) -> str:
        text = str(value)
        plain = isinstance(value, int | float | None) or (text.isidentifier() and text.islower())
        return text if plain else digest(text)

    return ",".join(f"{name}={word(values[name])}" for name in sorted(values))


def _finished(job: Job) -> bool:
    """Whether the folder has this very run. If it has another, the job fails and says so."""
    run = Run(job.folder)
    try:
        if not (run.finished and meets(run.precision, job.config.precision)):
            return False
        run.warn_if_stale()
        here = job.config.replace(device="cpu", tensorboard=False)  # a login node has no GPU
        return run.result["keys"] == plan(here, download=False).keys
    except PmaeError:
        return False


def sweep(
    dataset: PathLike | None = None,
    *,
    out: PathLike,
    grid: Mapping[str, object],
    executor: str = "here",
    slurm: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Sweep:
    """Pre-train with each combination of `grid`, in a folder of its own within `out`.

    A finished run is skipped, an interrupted one is resumed, and a failed one does not stop the
    others. A sweep is for choosing, so it scores test only if `score_test` is given.
    """
    if executor not in EXECUTORS:
        raise unknown("executor", executor, EXECUTORS)
    if slurm and executor != "slurm":
        raise PmaeError("Slurm's parameters need --executor slurm.")
    fixed = settings | ({} if dataset is None else {"dataset": dataset})
    if twice := [name for name in grid if name in fixed]:
        raise PmaeError(f"{twice[0]} is both in the grid and fixed. Give it in one place.")
    folder, combinations = Path(out).expanduser(), _combinations(grid)
    jobs = [
        Job(Config(**{"score_test": False} | fixed | values), folder / _folder_name(values))
        for values in combinations
    ]
    check(folder / "sweep.csv", "sweep")
    due = [job for job in jobs if not _finished(job)]
    say(f"{len(jobs)} runs in {folder}, of which {len(jobs) - len(due)} are finished.")
    errors = run_jobs(due, executor, folder / "logs", slurm or {})
    result = Sweep(
        [
            Trial(values, Run(job.folder), errors.get(job.folder))
            for values, job in zip(combinations, jobs, strict=True)
        ]
    )
    write(folder / "sweep.csv", as_csv(result.rows()), "sweep")
    return result
