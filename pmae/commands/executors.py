"""Where the runs of a sweep go. Each has another process than the sweep, which outlives a crash."""

import dataclasses
import os
import re
import shlex
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from joblib.externals import loky

from pmae.commands.pretrain import pretrain
from pmae.config import Config
from pmae.console import say
from pmae.errors import PmaeError, explained
from pmae.settings import WORDS, parse_flag

EXECUTORS = ("here", "local", "slurm")
SLURM_DEFAULTS = {"job_name": "pmae", "time": 60, "gpus_per_node": 1, "cpus_per_task": 4}
SLURM_ALIASES = {
    "mem_gb": "mem",
    "name": "job_name",
    "timeout_min": "time",
    "tasks_per_node": "ntasks_per_node",
}
SLURM_NUMBERS = (
    *("time", "nodes", "ntasks_per_node", "cpus_per_task", "cpus_per_gpu", "gpus_per_task"),
    *("signal_delay_s", "array_parallelism"),
)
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
        except Exception as error:
            if message := explained(error):
                return " ".join(message.splitlines())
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


def _slurm_value(name: str, value: Any) -> Any:
    """Text as the type that submitit wants. It leaves out a parameter that is None."""
    if not isinstance(value, str):
        return None if name == "exclusive" and value is False else value
    word = value.strip().lower()
    if word == "none" or (name == "exclusive" and word in WORDS):
        return WORDS.get(word) or None
    if name in SLURM_NUMBERS:
        if not word.isdecimal():
            unit = "minutes" if name == "time" else "numbers"
            raise PmaeError(f"Slurm's {name} must be in whole {unit}, and not {value!r}.")
        return int(word)
    if name in ("use_srun", "stderr_to_stdout"):
        return parse_flag(name, value)
    if name in ("setup", "teardown"):
        return [value]
    return shlex.split(value) if name == "srun_args" else value


def slurm_parameters(slurm: Mapping[str, Any]) -> dict[str, Any]:
    """`SlurmExecutor`'s parameters, from its own names or from those of `AutoExecutor`."""
    given: dict[str, Any] = {}
    for written, value in slurm.items():
        name = SLURM_ALIASES.get(written, written.removeprefix("slurm_"))
        if written == "mem_gb":
            if not re.fullmatch(r"\d+(\.\d+)?", str(value)):
                raise PmaeError(f"Slurm's mem_gb must be a number, and not {value!r}.")
            value = f"{round(1024 * float(value))}M"
        if name in given:
            raise PmaeError(f"Slurm's {name} is given twice. Leave out {written}.")
        given[name] = _slurm_value(name, value)
    if several := [name for name in ("nodes", "ntasks_per_node") if given.get(name, 1) != 1]:
        raise PmaeError(f"Each run of a sweep is one process. Leave out {several[0]}.")
    return given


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
        # It hides every GPU, and can be told of others by their numbers alone: no UUID, no MIG.
        shown = os.environ.get("CUDA_VISIBLE_DEVICES")
        setup = "unset CUDA_VISIBLE_DEVICES"
        if shown is not None:
            setup = f"export CUDA_VISIBLE_DEVICES={shlex.quote(shown)}"
        local.update_parameters(timeout_min=LOCAL_MINUTES, setup=[setup])
        yield from (outcome(local.submit(job)) for job in jobs)
        return
    given = slurm_parameters(slurm)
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
