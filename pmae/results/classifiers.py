"""Which of a run's classifiers is meant, and the encoders whose vectors it takes."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmae.checkpoint import Checkpoint
from pmae.console import warn
from pmae.errors import PmaeError, some, unknown
from pmae.outputs import CLASSIFIER
from pmae.results.predictions import read_classifiers
from pmae.results.records import read_record
from pmae.results.run import PathLike, Run
from pmae.results.stale import FAULT, finetuning_is_stale
from pmae.scoring.classifier import Classifiers
from pmae.scoring.public import OUTPUT, load_public, with_timms_transform

CHECKPOINT = "checkpoint.safetensors"
POOLING = "mean"  # of a fine-tuned encoder, as in MAE
# Each kind of classifier, and the command that makes one.
MADE_BY = {
    "linear": "evaluate {} --dataset LABELLED_IMAGES",
    "finetuned": "finetune {}",
    "public": "evaluate {} --compare TIMM_NAME",
    "joined": "evaluate {} --compare TIMM_NAME",
}


def why_stale(folder: Path) -> str | None:
    """What to tell the owner of the fine-tuning in `folder`, if it must be done again."""
    entries = [read_record(path)["scores"]["finetune"] for path in folder.glob("result-*.json")]
    if not entries and (folder / CHECKPOINT).exists():
        entries = [Checkpoint.read(folder / CHECKPOINT).header]
    if any(map(finetuning_is_stale, entries)):
        return f"{folder} was fine-tuned {FAULT}. Train it again: delete that folder, and finetune."
    return None


@dataclass(frozen=True)
class Chosen:
    kind: str
    path: Path
    stored: Classifiers

    def encoders(self, frozen: Any) -> list[tuple[Any, str]]:
        """Each with its pooling. The head takes their vectors side by side."""
        about, parts = self.stored.about, []
        if self.kind in ("linear", "joined"):
            parts.append((frozen, about["pooling"]))
        if self.kind in ("public", "joined"):
            public = load_public(about["compare"], about["compare_size"])
            public = public if "public_version" in about else with_timms_transform(public)
            parts.append((public, OUTPUT))
        if self.kind == "finetuned":
            if stale := why_stale(self.path.parent):
                warn(stale)
            tuned = copy.deepcopy(frozen)
            tuned.reset_classifier(len(about["classes"]))
            Checkpoint.read(self.path.with_name(CHECKPOINT)).load_weights(tuned, "best.")
            parts.append((tuned, POOLING))
        return parts


def _find(run: Run, kind: str, source: PathLike | None) -> Path:
    """The file with that kind of classifier: the run's own, or else the only other one."""
    stored = [
        *run.evaluations_folder.glob(f"*.{CLASSIFIER}"),
        *run.finetune_folder.glob(f"*/{CLASSIFIER}"),
    ]
    names = {
        path.parent.name
        if path.name == CLASSIFIER
        else path.name.removesuffix(f".{CLASSIFIER}"): path
        for path in sorted(stored)
        if kind in read_classifiers(path).heads
    }
    if source is not None:
        if (name := Path(source).name.removesuffix(".json")) not in names:
            raise unknown(f"source of a {kind} classifier", name, names)
        return names[name]
    if run.classifier_path.exists() and kind in read_classifiers(run.classifier_path).heads:
        return run.classifier_path
    if len(names) > 1:
        raise PmaeError(
            f"{run.folder} has several of those: {some([*names])}. Pick one with --source."
        )
    if not names:
        command = "evaluate {}" if kind == "linear" and run.result["scores"] else MADE_BY[kind]
        raise PmaeError(
            f"{run.folder} has no {kind} classifier. Run: pmae {command.format(run.folder)}"
        )
    return next(iter(names.values()))


def choose(run: Run, kind: str | None, source: PathLike | None) -> Chosen:
    if (kind := kind or "linear") not in MADE_BY:
        raise unknown("classifier", kind, MADE_BY)
    path = _find(run, kind, source)
    return Chosen(kind, path, read_classifiers(path))
