"""`Run`: the folder that pre-training fills, and what can be read from it."""

import copy
import dataclasses
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from pmae.checkpoint import Checkpoint, read_tensors, write_tensors
from pmae.config import OF_OUR_ENCODER, Config, names_of_role
from pmae.console import say, warn
from pmae.data import ImageSet, load_dataset
from pmae.data.preprocessing import Preprocessing
from pmae.errors import PmaeError
from pmae.files import SCRATCH
from pmae.maskings import MASKINGS
from pmae.model import Encoder, untrained_encoder
from pmae.outputs import CLASSIFIER, COPIES, LEDGER, remove, state
from pmae.results.records import Record, read_record
from pmae.results.source import find_source, labels_now, source_of
from pmae.results.stale import FAULT, MARK, pretraining_is_stale
from pmae.results.summary import summary
from pmae.scoring.public import Public, build_timm
from pmae.settings import parse_flag, rules

PathLike = str | os.PathLike[str]
FORMAT_VERSION = 1  # of a snapshot: the encoder on the way, for drawing accuracy against training
PROGRESS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)
LOCK = ".lock"
# The files of an evaluation by the ends of their names, and of a fine-tuning, and their kinds.
OF_EVALUATION = {".json": "record", ".html": "report", ".csv": "held-out predictions"}
OF_EVALUATION |= {f".{COPIES}": "a list of copies", f".{CLASSIFIER}": "tensors"}
OF_FINETUNING = {CLASSIFIER: "tensors", "checkpoint.safetensors": "tensors"}
# A model's config comes last, as it shows the rest.
OF_FINETUNING |= dict.fromkeys(("README.md", "model.safetensors", "config.json"), "model")
KEY = "[0-9a-f]{16}"


def file_stem(name: str, key: str) -> str:
    """A data set's name, made safe for any file system, and a key."""
    return re.sub(r"[^\w.-]+", "_", name)[:60] + f"-{key}"


def _named_by(record: Path, key: str) -> str:
    """The name that pmae gives to what has this record. A user's copy has another."""
    with suppress(PmaeError, KeyError, OSError):
        content = read_record(record)
        return file_stem(content["data"]["name"], content["keys"][key])
    return ""


def results_in(finetuning: Path) -> list[Path]:
    found = sorted(finetuning.glob("result-*.json"))
    return [path for path in found if re.fullmatch(f"result-{KEY}", path.stem)]


@contextmanager
def exclusive(lock_path: Path, place: Path) -> Iterator[None]:
    """Keep other processes out of `place`. The system frees the lock if this one dies."""
    # Locking would empty the file. Where there is no flock, filelock writes its process's id there.
    if lock_path.is_file() and not re.fullmatch(rb"|\d+\n\S+\n(\S+\n)?", lock_path.read_bytes()):
        raise PmaeError(f"{lock_path} is not pmae's. Move it, or choose another place.")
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
    with exclusive(folder / LOCK, folder):
        for leftover in folder.glob(".*.partial"):
            if SCRATCH.fullmatch(leftover.name):
                leftover.unlink()
        yield


class Run:
    """A run's folder. `print(run)` shows its result."""

    def __init__(self, folder: "PathLike | Run") -> None:
        self.folder: Path = Path(folder).expanduser()
        self.checkpoint_path = self.folder / "checkpoint.safetensors"
        self.result_path = self.folder / "result.json"
        self.metrics_path = self.folder / "metrics.jsonl"
        self.pictures_path = self.folder / "pictures.npz"
        self.report_path = self.folder / "report.html"
        self.classifier_path = self.folder / CLASSIFIER
        self.predictions_path = self.folder / "predictions.csv"
        self.program_path = self.folder / "encoder.pt2"
        self.tensorboard_folder = self.folder / "tensorboard"
        self.snapshots_folder = self.folder / "snapshots"
        self.evaluations_folder = self.folder / "evaluations"
        self.finetune_folder = self.folder / "finetune"
        self._warned = False

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def __str__(self) -> str:
        return summary(self.marked(self.result)) if self.finished else repr(self)

    def places(self) -> list[tuple[Path, str]]:
        """Each file that a run writes, and its kind: the result first and the checkpoint last."""
        snapshots = self.snapshots_folder.glob("step-*.safetensors")
        return [
            (self.result_path, "record"),
            (self.report_path, "report"),
            (self.pictures_path, "pictures"),
            (self.metrics_path, "metrics"),
            (self.predictions_path, "held-out predictions"),
            (self.classifier_path, "tensors"),
            (self.program_path, "a program"),
            (self.folder / COPIES, "a list of copies"),
            *((path, "tensors") for path in snapshots if re.fullmatch(r"step-\d+", path.stem)),
            (self.checkpoint_path, "tensors"),
        ]

    def evaluations(self) -> list[Path]:
        """Their records."""
        found = sorted(self.evaluations_folder.glob("*.json"))
        return [path for path in found if path.stem == _named_by(path, "evaluation")]

    def finetunings(self) -> list[Path]:
        """Their folders."""
        return [
            folder
            for folder in sorted(self.finetune_folder.glob("*"))
            if (name := re.fullmatch(rf"(.*-{KEY})(-(bf16|fp16|fp32))?", folder.name))
            and all(name[1] == _named_by(r, "finetune") for r in results_in(folder))
        ]

    def _written(self) -> list[tuple[Path, str]]:
        result, *others = self.places()
        added = [(path, "events") for path in self.tensorboard_folder.glob("events.out.tfevents.*")]
        for record in self.evaluations():
            added += [(record.with_suffix(end), kind) for end, kind in OF_EVALUATION.items()]
        for folder in self.finetunings():
            added += [(path, "record") for path in results_in(folder)]
            added += [(folder / name, kind) for name, kind in OF_FINETUNING.items()]
        return [
            (path, kind)
            for path, kind in [result, *added, *others]
            if state(path, kind) in ("ours", "edited")
        ]

    def outputs(self) -> list[Path]:
        """The files that pmae has written here. The result comes first and the checkpoint last."""
        return [path for path, _ in self._written()]

    @contextmanager
    def in_use(self, name: str) -> Iterator[None]:
        """Keep this run from being replaced, and others from doing the work `name` on it."""
        with exclusive(self.folder / f".{name}{LOCK}", self.folder):
            try:
                now = Run(self)
                if not now.finished or now.checkpoint.header != self.checkpoint.header:
                    raise PmaeError(f"{self.folder} was replaced meanwhile. Run this again.")
                yield
            finally:
                with suppress(OSError):
                    (self.folder / f".{name}{LOCK}").unlink()

    def clear(self) -> None:
        """Delete what pmae wrote, and the folders that this empties, unless the run is in use."""
        with ExitStack() as held:
            for lock in self.folder.glob(f".*{LOCK}"):
                held.enter_context(exclusive(lock, self.folder))
            remove(written := self._written())
        below = {p for path, _ in written for p in path.parents if self.folder in p.parents}
        for folder in sorted(below, reverse=True):
            with suppress(OSError):
                if {path.name for path in folder.iterdir()} <= {LEDGER, LOCK}:
                    shutil.rmtree(folder)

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
        checkpoint = Checkpoint.read(self.checkpoint_path)
        if "config" not in checkpoint.header:
            above = self.folder.absolute().parent
            run = above.parent if above.name == "finetune" else "the folder that pretrain wrote"
            raise PmaeError(f"{self.folder} holds a fine-tuned classifier. Give its run: {run}.")
        return checkpoint

    @cached_property
    def config(self) -> Config:
        # A setting that was added since has its neutral value, and not today's preset's.
        neutral = {name: getattr(Config, name) for name in Config().as_dict()}
        return Config(**neutral | self.checkpoint.header["config"])

    @cached_property
    def usable_config(self) -> Config:
        """`config`, but for its masking if that is not registered here: an encoder needs none."""
        stored = self.checkpoint.header["config"]
        if stored.get("masking", "pca") in MASKINGS:
            return self.config
        own = {name for name, rule in rules(Config).items() if rule.elsewhere}
        own |= {"preset", "masking", "target"}
        return Config(preset="paper", **{n: v for n, v in stored.items() if n not in own})

    @property
    def probed(self) -> bool:
        """Whether `probe` made it, from an encoder that pmae did not train."""
        return "encoder" in self.checkpoint.header

    def require_own_encoder(self, what: str) -> None:
        if self.probed:
            name = self.checkpoint.header["encoder"]["name"]
            raise PmaeError(f"{what} needs a run of 'pmae pretrain', and {self.folder} has {name}.")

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

    @property
    def stale(self) -> bool:
        return self.checkpoint_path.exists() and pretraining_is_stale(self.checkpoint.header)

    def marked(self, record: Record) -> Record:
        """A `record` of this run's encoder, with a mark for its warnings if the run is stale."""
        return record | {"checks": record["checks"] | {MARK: True}} if self.stale else record

    def warn_if_stale(self) -> None:
        if self.stale and not self._warned:
            warn(
                f"{self.folder} was trained {FAULT}, so its encoder is poor. Train it again: add "
                "--overwrite to its pretrain command."
            )
        self._warned = True

    def _public(self, name: str, view: dict[str, Any], recipe: dict[str, Any] | None) -> Public:
        if recipe:
            self.checkpoint.load_weights(model := build_timm(recipe))
        elif self.program_path.exists():
            model = torch.export.load(self.program_path).module()
        else:
            raise PmaeError(f"{self.folder} could not keep {name}. Call that module yourself.")
        return Public(model, Preprocessing.from_dict(view), name, recipe)

    def encoder(self) -> Any:
        """The trained `Encoder`, or the `Public` one that was probed, on the CPU."""
        if self.probed:
            return self._public(**self.checkpoint.header["encoder"])
        self.warn_if_stale()
        encoder = untrained_encoder(self.usable_config, self.preprocessing.channels)
        self.checkpoint.load_weights(encoder, "model.encoder.")
        return encoder.eval()

    def configure(self, dataset: PathLike | None, **settings: Any) -> Config:
        """This run's config for use on `dataset`, or on its own data if that is None."""
        allowed = names_of_role("data", "evaluation", "runtime")
        if fixed := [name for name in settings if name in names_of_role("training")]:
            raise PmaeError(f"{fixed[0]} was fixed by training. Valid here: {', '.join(allowed)}.")
        if parse_flag("centre_crop", settings.get("centre_crop") or 0) > self.preprocessing.crop:
            raise PmaeError(f"centre_crop was fixed by training: {self.folder} sees whole images.")
        for name in settings.keys() & set(OF_OUR_ENCODER):
            self.require_own_encoder(name)
        header = self.checkpoint.header
        self.warn_if_stale()

        def is_own(source: dict[str, Any]) -> bool:
            if "labels" in settings:
                return False
            with suppress(PmaeError):
                return self.load(self.usable_config.replace(**source)).fingerprint == header["data"]
            return False

        source = find_source(header, self.folder, dataset, is_own)
        return self.usable_config.replace(
            **source | {"device": "auto", "score_test": True} | settings
        )

    def stamp(self, config: Config, data: ImageSet) -> dict[str, Any]:
        """What a classifier says of its making, so that `predict` can tell today's labels."""
        header = Run(self).checkpoint.header
        own = find_source(header, self.folder, None, lambda _: True)["dataset"]
        same = source_of(config)["dataset"] == own or data.images_fingerprint == header.get(
            "images"
        )
        return {"own": same, "time": time.time(), "labels": labels_now(config, data)}

    def load(self, config: Config) -> ImageSet:
        """`config`'s data, brought to this run's size, channels and levels."""
        shape = dataclasses.replace(self.preprocessing.shape, fixed=True)
        return load_dataset(config, shape, with_masks=False)

    def read(self, config: Config) -> ImageSet:
        """`load`, with a word on data that has changed, or has lost its table."""
        data, header = self.load(config), self.checkpoint.header
        own, table = Path(header["source"]["dataset"]), header["source"]["labels"]
        if config.dataset == str(own):
            if data.fingerprint != header["data"]:
                say(f"The images or labels of {data.name} differ from those of pre-training.")
        elif table and not config.labels and data.paths and data.classes:
            note = f"The run's labels came from {table}, which does not go with {config.dataset}."
            moved = data.name == own.name and not own.exists()
            if moved or header.get("images") == data.images_fingerprint:
                data = dataclasses.replace(data, labels=None, classes=())
                return data.with_notes(f"{note} Give its table with --labels.")
            return data.with_notes(f"{note} Its classes are its folders, unless you give --labels.")
        return data


def place_in_header(
    run: Run, config: Config, data: ImageSet, preprocessing: Preprocessing
) -> dict[str, Any]:
    """What a checkpoint says of its data, so that the run can find and read that again."""
    return {
        "source": source_of(config),
        "folder": str(run.folder.absolute()),
        "data": data.fingerprint,
        "images": data.images_fingerprint,
        "preprocessing": preprocessing.as_dict(),
    }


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


def require_snapshots(run: Run, steps: int) -> None:
    if not has_snapshots(run, steps):
        raise PmaeError(
            f"{run.folder} did not keep its snapshots, so it has no curve. Pre-train it again with "
            "--snapshots or --curve."
        )


def read_snapshots(run: Run, steps: int, last: Encoder) -> list[tuple[float, Encoder]]:
    """Each with its share of the run's `steps`. `last` gives them their shape."""
    require_snapshots(run, steps)
    encoders = {step: copy.deepcopy(last) for step in snapshot_steps(steps)}
    for step, encoder in encoders.items():
        encoder.load_state_dict(read_tensors(_snapshot_path(run, step), FORMAT_VERSION)[0])
    return [(step / steps, encoder) for step, encoder in encoders.items()]
