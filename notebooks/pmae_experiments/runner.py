"""Trains a notebook's plan in its order, several runs at a time, without Jupyter.

    python -m pmae_experiments.runner paper_scale --minutes 30

The notebook's design has a function `plan`, which lists titled configs. It is asked again whenever
a run ends, so a later run may depend on an earlier one's record. The same command resumes.
"""

import argparse
import math
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import torch
from filelock import FileLock

from pmae.commands.planning import plan as read_data
from pmae.config import Config
from pmae.console import say
from pmae.data.parallel import end_with_parent
from pmae.device import pick_device
from pmae.errors import PmaeError, explained, plural
from pmae.files import cache_folder, digest
from pmae.results.run import exclusive
from pmae.settings import parse_pairs
from pmae_experiments import selfcheck
from pmae_experiments.chapters import Notebook
from pmae_experiments.notebook import project_store
from pmae_experiments.store import Store

Plan = Callable[[], Iterable[tuple[str, Config]]]
AT_ONCE = {"cpu": 1, "cuda": 4}  # a small model leaves most of a GPU idle
STATUS_EVERY = 60  # seconds


def _work(store: Store, config: Config, log: Path, threads: int) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner decides what Ctrl-C does
    torch.set_num_threads(threads)
    with log.open("w", encoding="utf-8", buffering=1) as sys.stderr:
        try:
            with FileLock(cache_folder() / ".turn"):  # one download serves all
                read_data(config)
            store.obtain(config)
        except Exception as error:
            print(f"\n{explained(error) or traceback.format_exc()}", file=sys.stderr, flush=True)
            os._exit(1)
    sys.stderr = sys.__stderr__


@dataclass
class Worker:
    title: str
    process: BaseProcess
    log: Path

    @property
    def last_words(self) -> str:
        text = self.log.read_text("utf-8", "replace") if self.log.exists() else ""
        return (text.strip().splitlines() or ["starting"])[-1]


@dataclass
class Runner:
    plan: Plan
    store: Store
    at_once: int = 1
    compile: bool = False
    workers: dict[Config, Worker] = field(default_factory=dict)
    ended: set[Config] = field(default_factory=set)
    failed: list[str] = field(default_factory=list)

    def due(self) -> dict[Config, str]:
        """The runs with no record that have not been started, in their order."""
        titles = {config: title for title, config in self.plan()}
        records = zip(titles, self.store.find_all(titles), strict=True)
        started = self.ended | set(self.workers)
        return {c: titles[c] for c, record in records if not record and c not in started}

    def _start(self, title: str, config: Config) -> None:
        log = self.store.runs / "logs" / f"{digest(config.as_dict())}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        threads = max(1, torch.get_num_threads() // self.at_once)
        job = self.store, config.replace(compile=self.compile), log, threads
        process = multiprocessing.get_context("spawn").Process(target=_work, args=job)
        process.start()
        self.workers[config] = Worker(title, process, log)
        say(f"Started {title}. Its log is {log}.")

    def _collect(self, config: Config) -> None:
        worker = self.workers.pop(config)
        self.ended.add(config)
        if code := worker.process.exitcode:
            self.failed.append(worker.title)
            reason = worker.last_words if code > 0 else "it was killed, perhaps for want of memory."
            say(f"Failed {worker.title}: {reason}")
        else:
            say(f"Finished {worker.title}.")

    def run(self, deadline: float = math.inf) -> None:
        """Until the plan is done, or `time.monotonic` reaches `deadline`."""
        try:
            while time.monotonic() < deadline:
                for config, title in list(self.due().items())[: self.at_once - len(self.workers)]:
                    self._start(title, config)
                if not self.workers:
                    return
                patience = min(STATUS_EVERY, deadline - time.monotonic())
                ready = wait([w.process.sentinel for w in self.workers.values()], patience)
                for config, worker in list(self.workers.items()):
                    if worker.process.sentinel in ready:
                        worker.process.join()
                        self._collect(config)
                    elif not ready:
                        say(f"{worker.title}: {worker.last_words}")
        finally:  # a checkpoint is whole at any moment, and at most some seconds old
            for worker in self.workers.values():
                worker.process.terminate()
            for worker in self.workers.values():
                worker.process.join()
            self.workers.clear()


def _self_check(config: Config, compiled: bool) -> bool:
    """Refuse a device that computes wrongly, and return whether compiling works on it."""
    say(f"Checking {pick_device(config.device)} on synthetic images.")
    for check in selfcheck.against_cpu(config):
        say(str(check))
        if not check.passed:
            raise PmaeError("The device does not compute as the CPU does. Try precision=fp32.")
    say(f"The first run's model trains {selfcheck.images_per_second(config):,.0f} images a second.")
    if compiled:
        try:
            say(str(check := selfcheck.against_eager(config)))
            compiled = check.passed
        except Exception as error:  # each part of a compiler raises its own kinds
            say(f"Compiling failed: {type(error).__name__}: {str(error)[:300]}")
            compiled = False
        if not compiled:
            say("The runs will not be compiled.")
    torch.cuda.empty_cache()
    return compiled


def _run(arguments: argparse.Namespace, deadline: float) -> int:
    variables = Notebook(arguments.notebook).declare(parse_pairs(arguments.pairs, "The runner"))
    if "plan" not in variables:
        raise PmaeError(f"{arguments.notebook} has no plan. Run it by papermill, or as a script.")
    runner = Runner(variables["plan"], replace(project_store(), publish=True))
    with exclusive(runner.store.runs / ".runner.lock", runner.store.runs):
        if first := next(iter(runner.due()), None):
            kind = pick_device(first.device).type
            runner.at_once = arguments.at_once or AT_ONCE[kind]
            runner.compile = first.compile if "compile" in first.given else kind == "cuda"
            if arguments.check:
                runner.compile = _self_check(first, runner.compile)
            runner.run(deadline)
    if left := len(runner.due()):
        print(f"Stopped at the time limit, with {plural(left, 'run')} to go. Run this again.")
    elif not runner.failed:
        print(f"Every run of the plan has its record in {runner.store.results}.")
    if runner.failed:
        print(f"{plural(len(runner.failed), 'run')} failed: see {runner.store.runs / 'logs'}.")
    return int(bool(runner.failed))


def main(argv: Sequence[str] | None = None) -> int:
    began = time.monotonic()
    parser = argparse.ArgumentParser("pmae_experiments.runner", description=__doc__.split("\n")[0])
    parser.add_argument("notebook", help="paper_scale, scaling, or another notebook with a plan")
    parser.add_argument("pairs", nargs="*", metavar="NAME=VALUE", help="its parameters")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop after this long")
    parser.add_argument("--at-once", type=int, help="runs side by side (4 on a GPU, 1 on a CPU)")
    parser.add_argument(
        "--no-check", dest="check", action="store_false", help="skip the self-check"
    )
    arguments = parser.parse_intermixed_args(argv)
    if not arguments.minutes > 0 or (arguments.at_once is not None and arguments.at_once < 1):
        parser.error("--minutes and --at-once must be above 0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(arguments, began + 60 * arguments.minutes)
    except KeyboardInterrupt:
        print("Stopped. The same command takes it up again.", file=sys.stderr)
        return 130
    except Exception as error:
        if (message := explained(error)) is None:
            raise
        print(message, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
