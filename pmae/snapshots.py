"""The encoder as it was on the way, kept so that its accuracy can be drawn against training."""

import copy
from pathlib import Path

from pmae.errors import PmaeError
from pmae.model import Encoder
from pmae.run import Run
from pmae.tensorfile import read_tensors, write_tensors

FORMAT_VERSION = 1
PROGRESS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)


def snapshot_steps(steps: int) -> list[int]:
    """The steps after which one is kept. A very short run has fewer."""
    return sorted({round(share * steps) for share in PROGRESS} - {0, steps})


def _path(run: Run, step: int) -> Path:
    return run.snapshots_folder / f"step-{step}.safetensors"


def write_snapshot(run: Run, step: int, encoder: Encoder) -> None:
    write_tensors(_path(run, step), encoder.state_dict(), {"format_version": FORMAT_VERSION})


def has_snapshots(run: Run, steps: int) -> bool:
    return all(_path(run, step).exists() for step in snapshot_steps(steps))


def read_snapshots(run: Run, steps: int, last: Encoder) -> list[tuple[float, Encoder]]:
    """Each with its share of the run's `steps`. `last` gives them their shape."""
    if not has_snapshots(run, steps):
        raise PmaeError(
            f"{run.folder} did not keep its snapshots, so it has no curve. Pre-train it again with "
            "--snapshots or --curve."
        )
    encoders = {step: copy.deepcopy(last) for step in snapshot_steps(steps)}
    for step, encoder in encoders.items():
        encoder.load_state_dict(read_tensors(_path(run, step), FORMAT_VERSION)[0])
    return [(step / steps, encoder) for step, encoder in encoders.items()]
