"""The training loop: steps, and around them the log, the checkpoints and the clock."""

import importlib.util
import json
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from pmae.checkpoint import write_checkpoint
from pmae.console import progress
from pmae.errors import PmaeError
from pmae.files import write_bytes
from pmae.optim import rate_factor
from pmae.results.run import Run, snapshot_steps, write_snapshot
from pmae.training.step import Trainer

LOG_EVERY = 10  # steps
LOOK_EVERY = 1.0  # seconds; looking at the loss waits for the device
CHECKPOINT_EVERY = 2.0  # seconds, at the least
WORK_PER_CHECKPOINT = 30  # a large model trains for this many times as long as saving takes
CURVE_POINTS = 100
Watch = Callable[[], bool]  # asked every few steps: whether to go on


def check_tensorboard() -> None:
    if importlib.util.find_spec("tensorboard") is None:
        raise PmaeError("tensorboard is not installed. Run 'pip install tensorboard', or drop it.")


class MetricsLog:
    """Starts from `past`, the lines up to the checkpoint, so a resumed run logs no step twice."""

    def __init__(self, path: Path, tensorboard: Path | None, past: list[dict[str, float]]) -> None:
        self.path = path
        write_bytes(path, "".join(json.dumps(line) + "\n" for line in past).encode())
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(
                tensorboard, purge_step=0, flush_secs=5, filename_suffix=".pmae"
            )
            for line in past:
                self._plot(line)

    def _plot(self, line: dict[str, float]) -> None:
        if self._board:
            for name in line.keys() - {"step"}:
                self._board.add_scalar(name, line[name], line["step"])

    def write(self, line: dict[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")
        self._plot(line)

    def close(self) -> None:
        if self._board:
            self._board.close()


@dataclass
class Clock:
    """Seconds spent in steps. The steady ones leave out each process's first, which warms up."""

    seconds: float = 0.0
    steady_seconds: float = 0.0
    steady_steps: int = 0
    epoch_ends: list[float] = field(default_factory=list)


def check_finite(losses: torch.Tensor, first: int, model: torch.nn.Module | None = None) -> None:
    """Stop at a loss, of the steps after `first`, or at a weight that is not a number."""
    bad = (~losses.isfinite()).nonzero()
    if len(bad) or (model and not all(weight.isfinite().all() for weight in model.parameters())):
        step = first + (int(bad[0]) + 1 if len(bad) else len(losses))
        raise PmaeError(
            f"The {'loss' if len(bad) else 'weights'} turned NaN or infinite at step {step}. The "
            "last good checkpoint is kept, and there is no result. Start again with a lower rate."
        )


def _logs_at(trainer: Trainer, step: int) -> bool:
    return step % LOG_EVERY == 0 or step % trainer.batches.per_epoch == 0


def _line(trainer: Trainer, start: int, stop: int) -> dict[str, float]:
    """The means over the steps from `start` to `stop`."""
    assert trainer.config.lr is not None
    return {
        "step": stop,
        "epoch": round(stop / trainer.batches.per_epoch, 4),
        "loss": float(trainer.traces["loss"][start:stop].mean()),
        "hidden_share": float(trainer.traces["hidden_share"][start:stop].mean()),
        "lr": trainer.config.lr * rate_factor(trainer.config, stop - 1, trainer.steps),
    }


def train(
    trainer: Trainer, run: Run, header: dict[str, Any], clock: Clock, watch: Watch | None = None
) -> None:
    """Take the remaining steps. Whenever this is interrupted, the checkpoint is whole."""

    def save() -> float:
        """Write the checkpoint, and return the time at which the next is due."""
        began = time.monotonic()
        check_finite(trainer.traces["loss"][: trainer.step], 0, trainer.objective)
        state = header | {"step": trainer.step, "steps": trainer.steps, "clock": asdict(clock)}
        state |= trainer.update.header()
        write_checkpoint(
            run.checkpoint_path, state, trainer.objective, trainer.optimisers, trainer.traces
        )
        now = time.monotonic()
        return now + max(CHECKPOINT_EVERY, WORK_PER_CHECKPOINT * (now - began))

    due, first = save(), trainer.step
    marks = [0, *(step for step in range(1, first + 1) if _logs_at(trainer, step))]
    past = [_line(trainer, start, stop) for start, stop in pairwise(marks)]
    kept = snapshot_steps(trainer.steps) if trainer.config.snapshots or trainer.config.curve else []
    board = run.tensorboard_folder if trainer.config.tensorboard else None
    with (
        closing(MetricsLog(run.metrics_path, board, past)) as log,
        progress("Pre-training", trainer.steps, "step", first, lasting=True) as bar,
    ):
        while trainer.step < trainer.steps:
            start, began = trainer.step, time.monotonic()
            trainer.train_step()
            while not (
                start == first
                or _logs_at(trainer, trainer.step)
                or trainer.step in kept
                or time.monotonic() > began + LOOK_EVERY
            ):
                trainer.train_step()
            check_finite(trainer.traces["loss"][start : trainer.step], start)
            seconds = time.monotonic() - began
            clock.seconds += seconds
            if start > first:
                clock.steady_seconds += seconds
                clock.steady_steps += trainer.step - start
            if trainer.step % trainer.batches.per_epoch == 0:
                clock.epoch_ends.append(clock.seconds)
            if _logs_at(trainer, trainer.step):
                line = _line(trainer, marks[-1], trainer.step)
                marks.append(trainer.step)
                log.write(line)
                bar.set_postfix(loss=f"{line['loss']:.4f}", refresh=False)
            if trainer.step in kept:
                write_snapshot(run, trainer.step, trainer.objective.model.encoder)
            bar.update(trainer.step - start)
            stop = watch is not None and not watch()
            if stop or time.monotonic() > due or trainer.step == trainer.steps:
                due = save()
            if stop:
                break
    trainer.graph = None  # its memory would be kept from scoring


def describe_training(trainer: Trainer, clock: Clock) -> dict[str, Any]:
    """What a record says about the training."""
    per_epoch, size = trainer.batches.per_epoch, trainer.batches.size
    parts = trainer.traces["loss"].cpu().tensor_split(min(CURVE_POINTS, trainer.steps))
    ends = torch.tensor([len(part) for part in parts]).cumsum(dim=0)
    rate = (clock.steady_steps or trainer.steps) / (clock.steady_seconds or clock.seconds)
    return {
        "history": [
            _line(trainer, epoch * per_epoch, (epoch + 1) * per_epoch)
            | {"epoch": epoch + 1, "seconds": seconds}
            for epoch, seconds in enumerate(clock.epoch_ends)
        ],
        "loss_curve": {
            "epoch": (ends / per_epoch).tolist(),
            "loss": [float(part.mean()) for part in parts],
        },
        "hidden_share": {
            "mean": float(trainer.traces["hidden_share"].mean()),
            "counts": trainer.traces["share_counts"].tolist(),
        },
        "images_seen": trainer.steps * size,
        "training_seconds": clock.seconds,
        "images_per_second": rate * size,
    }
