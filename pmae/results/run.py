"""`Run`: the folder that pre-training fills, and what can be read from it."""

import copy
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from pmae.checkpoint import Checkpoint, read_tensors, write_tensors
from pmae.config import Config, names_of_role
from pmae.console import say
from pmae.data import ImageSet, load_dataset, locate
from pmae.data.preprocessing import Preprocessing
from pmae.errors import PmaeError
from pmae.files import absolute
from pmae.model import Encoder
from pmae.randomness import Stream, seeded
from pmae.results.records import Record, read_record
from pmae.results.summary import summary

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 1  # of a snapshot: the encoder on the way, for drawing accuracy against training
PROGRESS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)


@contextmanager
def exclusive(lock_path: Path, place: Path) -> Iterator[None]:
    """Keep other processes out of `place`. The system frees the lock if this one dies."""
    lock = FileLock(lock_path, timeout=0)
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise PmaeError(
            f"Another process is working in {place}. Wait for it, or choose another place."
        ) from None
    except OSError as error:
        raise PmaeError(f"Cannot use {place}: {error.strerror}. Choose another place.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make `folder`, keep other processes out, and clear what a killed one left."""
    with exclusive(folder / ".lock", folder):
        for leftover in folder.glob(".*.partial"):
            leftover.unlink()
        yield


def source_of(config: Config) -> dict[str, Any]:
    """The settings that read `config`'s data again, from any working folder."""
    source = config.of_role("data")
    source["dataset"] = str(locate(config.dataset) or config.dataset)
    for name in ("labels", "masks"):
        source[name] = source[name] and str(absolute(source[name]))
    return source


class Run:
    """A run's folder. `print(run)` shows its result."""

    def __init__(self, folder: "PathLike | Run") -> None:
        self.folder: Path = Path(folder).expanduser()
        self.checkpoint_path = self.folder / "checkpoint.safetensors"
        self.result_path = self.folder / "result.json"
        self.metrics_path = self.folder / "metrics.jsonl"
        self.pictures_path = self.folder / "pictures.npz"
        self.report_path = self.folder / "report.html"
        self.tensorboard_folder = self.folder / "tensorboard"
        self.snapshots_folder = self.folder / "snapshots"
        self.evaluations_folder = self.folder / "evaluations"
        self.finetune_folder = self.folder / "finetune"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __str__(self) -> str:
        return summary(self.result) if self.finished else repr(self)

    def outputs(self) -> list[Path]:
        """What pmae has written here. The result comes first and the checkpoint last."""
        paths = (
            *(self.result_path, self.report_path, self.pictures_path, self.metrics_path),
            *(self.tensorboard_folder, self.evaluations_folder, self.finetune_folder),
            *(self.snapshots_folder, self.checkpoint_path),
        )
        return [path for path in paths if path.exists()]

    def clear(self) -> None:
        """Delete the run, and leave the folder's other files."""
        for path in self.outputs():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    @property
    def finished(self) -> bool:
        return self.result_path.exists()

    @cached_property
    def checkpoint(self) -> Checkpoint:
        if not self.checkpoint_path.exists():
            raise PmaeError(
                f"{self.folder} is not a run: it has no {self.checkpoint_path.name}. Give the "
                "folder that 'pmae pretrain' wrote."
            )
        return Checkpoint.read(self.checkpoint_path)

    @cached_property
    def config(self) -> Config:
        # A setting that was added since has its neutral value, and not today's preset's.
        neutral = {name: getattr(Config, name) for name in Config().as_dict()}
        return Config(**neutral | self.checkpoint.header["config"])

    @property
    def preprocessing(self) -> Preprocessing:
        return Preprocessing.from_dict(self.checkpoint.header["preprocessing"])

    @property
    def result(self) -> Record:
        """The contents of `result.json`."""
        if not self.finished:
            raise PmaeError(
                f"{self.folder} stopped at step {self.checkpoint.header['step']:,} and has no "
                "result. Run its 'pmae pretrain' command again to finish it."
            )
        return read_record(self.result_path)

    @property
    def precision(self) -> str | None:
        """The arithmetic of the steps so far. A checkpoint need not say."""
        if self.finished:
            return self.result["environment"]["precision"]
        return self.checkpoint.header.get("precision")

    def encoder(self) -> Encoder:
        """The trained encoder, on the CPU."""
        with seeded(self.config.seed, Stream.WEIGHTS):
            encoder = Encoder(self.config, self.preprocessing.channels)
        self.checkpoint.load_weights(encoder, "model.encoder.")
        return encoder.eval()

    def configure(self, dataset: PathLike | None, **settings: Any) -> Config:
        """This run's config for use on `dataset`, or on its own data if that is None."""
        allowed = names_of_role("data", "evaluation", "runtime")
        if fixed := [name for name in settings if name in names_of_role("training")]:
            raise PmaeError(f"{fixed[0]} was fixed by training. Valid here: {', '.join(allowed)}.")
        source = self.checkpoint.header["source"]
        if dataset is not None:
            other = source_of(Config(dataset=dataset))
            source = source if other["dataset"] == source["dataset"] else other
        return self.config.replace(**source | {"device": "auto", "score_test": True} | settings)

    def read(self, config: Config) -> ImageSet:
        """`config`'s data, brought to this run's size, channels and levels."""
        data = load_dataset(config, self.preprocessing.shape, with_masks=False)
        header = self.checkpoint.header
        if config.dataset == header["source"]["dataset"] and data.fingerprint != header["data"]:
            say(f"The images or labels of {data.name} differ from those of pre-training.")
        return data


def snapshot_steps(steps: int) -> list[int]:
    """The steps after which a snapshot is kept. A very short run has fewer."""
    return sorted({round(share * steps) for share in PROGRESS} - {0, steps})


def _snapshot_path(run: Run, step: int) -> Path:
    return run.snapshots_folder / f"step-{step}.safetensors"


def write_snapshot(run: Run, step: int, encoder: Encoder) -> None:
    write_tensors(
        _snapshot_path(run, step), encoder.state_dict(), {"format_version": FORMAT_VERSION}
    )


def has_snapshots(run: Run, steps: int) -> bool:
    return all(_snapshot_path(run, step).exists() for step in snapshot_steps(steps))


def read_snapshots(run: Run, steps: int, last: Encoder) -> list[tuple[float, Encoder]]:
    """Each with its share of the run's `steps`. `last` gives them their shape."""
    if not has_snapshots(run, steps):
        raise PmaeError(
            f"{run.folder} did not keep its snapshots, so it has no curve. Pre-train it again with "
            "--snapshots or --curve."
        )
    encoders = {step: copy.deepcopy(last) for step in snapshot_steps(steps)}
    for step, encoder in encoders.items():
        encoder.load_state_dict(read_tensors(_snapshot_path(run, step), FORMAT_VERSION)[0])
    return [(step / steps, encoder) for step, encoder in encoders.items()]
