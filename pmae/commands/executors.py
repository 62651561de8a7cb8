"""Where the runs of a sweep go. Each has another process than the sweep, which outlives a crash."""

import dataclasses
import os
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from joblib.externals import loky

from pmae.commands.pretrain import pretrain
from pmae.config import Config
from pmae.console import say
from pmae.errors import PmaeError

EXECUTORS = ("here", "local", "slurm")
SLURM_DEFAULTS = {"job_name": "pmae", "time": 60, "gpus_per_node": 1, "cpus_per_task": 4}
LOCAL_MINUTES = 60 * 24 * 365  # submitit's local executor must have a limit


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    folder: Path

    def __call__(self) -> str | None:
        """Finish the run, or return why that failed."""
        say(f"Starting {self.folder}.")
        try:
            pretrain(self.config, out=self.folder)
        except (PmaeError, OSError) as error:
            return " ".join(str(error).splitlines())
        except Exception as error:
            traceback.print_exc()
            return f"{type(error).__name__}: {error}".splitlines()[0]
        return None

    def checkpoint(self) -> Any:
        """submitit calls this when Slurm stops the job. Queued again as it is, the run resumes."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _here(jobs: Sequence[Job]) -> Iterator[str | None]:
    """One worker takes the jobs in turn. Unlike `multiprocessing`, loky needs no main guard."""
    worker = loky.ProcessPoolExecutor(1)
    try:
        for job in jobs:
            try:
                yield worker.submit(job).result()
            except loky.BrokenProcessPool:
                yield "Its process was killed, perhaps for want of memory."
                worker = loky.ProcessPoolExecutor(1)
    finally:
        worker.shutdown(kill_workers=True)


def _submitted(
    jobs: Sequence[Job], executor: str, logs: Path, slurm: Mapping[str, Any]
) -> Iterator[str | None]:
    try:
        import submitit
    except ImportError:
        raise PmaeError(f"The {executor} executor needs submitit: pip install submitit.") from None

    def outcome(handle: "submitit.Job[str | None]") -> str | None:
        try:
            return f"Its job ended early: see {logs}." if handle.exception() else handle.result()
        except KeyboardInterrupt:
            if executor == "local":  # Slurm's jobs are meant to outlive the terminal
                handle.cancel()
            raise

    if executor == "local":
        local = submitit.LocalExecutor(logs)
        # It hides every GPU unless it is told which to show.
        shown = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")
        gpus = [int(index) for index in shown if index.isdigit()]
        local.update_parameters(
            timeout_min=LOCAL_MINUTES, gpus_per_node=len(gpus), visible_gpus=gpus
        )
        yield from (outcome(local.submit(job)) for job in jobs)
        return
    # submitit computes with the minutes, and leaves out a parameter that is None.
    words = {"none": None, "true": True}
    given = {
        name: int(value) if str(value).isdigit() else words.get(str(value).lower(), value)
        for name, value in slurm.items()
    }
    if not isinstance(given.get("time", 0), int):
        raise PmaeError(f"Slurm's time must be whole minutes, and not {given['time']!r}.")
    if several := [name for name in ("nodes", "ntasks_per_node") if given.get(name, 1) != 1]:
        raise PmaeError(f"Each run of a sweep is one process. Leave out {several[0]}.")
    try:
        cluster = submitit.SlurmExecutor(logs, max_num_timeout=100)
        cluster.update_parameters(**SLURM_DEFAULTS | given)
        handles = cluster.submit_array(jobs)
    except (RuntimeError, ValueError, TypeError) as error:
        raise PmaeError(f"Cannot submit to Slurm: {' '.join(str(error).split())}") from error
    say(f"Submitted to Slurm, from job {handles[0].job_id}. They go on if you stop this command.")
    yield from map(outcome, handles)


def run_jobs(
    jobs: Sequence[Job], executor: str, logs: Path, slurm: Mapping[str, Any]
) -> dict[Path, str | None]:
    """Wait for every job, and return the error of each folder, or None."""
    if not jobs:
        return {}
    errors = _here(jobs) if executor == "here" else _submitted(jobs, executor, logs, slurm)
    return {job.folder: error for job, error in zip(jobs, errors, strict=True)}
