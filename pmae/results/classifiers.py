"""Which of a run's classifiers is meant, and the encoders whose vectors it takes."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pmae.checkpoint import Checkpoint
from pmae.console import warn
from pmae.errors import PmaeError, some, unknown
from pmae.outputs import CLASSIFIER
from pmae.results.predictions import read_classifiers
from pmae.results.records import Record, read_record
from pmae.results.run import PathLike, Run, results_in
from pmae.results.source import changed_labels
from pmae.results.stale import FAULT, finetuning_is_stale
from pmae.results.summary import imbalanced
from pmae.scoring.classifier import Classifiers
from pmae.scoring.public import OUTPUT, load_public, with_timms_transform
from pmae.scoring.verdict import value_of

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
    entries = [read_record(path)["scores"]["finetune"] for path in results_in(folder)]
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
    record: Record

    @property
    def source(self) -> str:
        """What `--source` calls it."""
        if self.path.name != CLASSIFIER:
            return self.path.name.removesuffix(f".{CLASSIFIER}")
        return self.path.parent.name if self.kind == "finetuned" else "result"

    @property
    def validation_score(self) -> float:
        entries = self.record["baselines"] | self.record.get("compare", {}) | self.record["scores"]
        entry = entries["finetune" if self.kind == "finetuned" else self.kind]
        return value_of(entry, "balanced_accuracy" if imbalanced(self.record) else "", "val") or 0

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


def _stored(run: Run) -> Iterator[Chosen]:
    records = {run.classifier_path: run.result_path}
    records |= {record.with_suffix(f".{CLASSIFIER}"): record for record in run.evaluations()}
    records |= {f / CLASSIFIER: record for f in run.finetunings() for record in results_in(f)}
    for path in filter(Path.exists, records):
        stored, record = read_classifiers(path), read_record(records[path])
        yield from (Chosen(kind, path, stored, record) for kind in MADE_BY if kind in stored.heads)


def _of_todays_labels(run: Run, every: list[Chosen]) -> list[Chosen]:
    """Those on the run's own images, with the labels and splits that were scored last."""

    def age(one: Chosen) -> float:
        return one.stored.about.get("time", float(one.path != run.classifier_path))

    name = run.result["data"]["name"]
    own = [one for one in every if one.stored.about.get("own", one.record["data"]["name"] == name)]
    if not own:
        return []
    last = max(own, key=age)
    if changed := changed_labels(last.stored.about.get("labels", {})):
        raise PmaeError(
            f"The labels in {changed} have changed since the classifier was fitted. Fit it again "
            f"with 'pmae evaluate {run.folder}', or use it as it is with --source {last.source}."
        )
    return [one for one in own if one.record["data"] == last.record["data"]]


def choose(run: Run, kind: str | None, source: PathLike | None) -> Chosen:
    """Of that `kind` and from that `source`. What they leave open, validation decides."""
    if kind is not None and kind not in MADE_BY:
        raise unknown("classifier", kind, MADE_BY)
    every = list(_stored(run))
    found = [one for one in every if kind in (None, one.kind)]
    if source is not None:
        sources, name = {one.source: None for one in found}, Path(source).name.removesuffix(".json")
        if name not in sources:
            raise unknown(f"source of a {kind or 'stored'} classifier", name, sources)
        found = [one for one in found if one.source == name]
    else:
        todays = _of_todays_labels(run, every)
        current = [one for one in todays if kind in (None, one.kind)]
        names = some(sorted({one.source for one in found}))
        if not current and found and (todays or len({one.source for one in found}) > 1):
            raise PmaeError(f"{run.folder} has those for other labels: {names}. Give --source.")
        if kind == "finetuned" and len(current) > 1:
            raise PmaeError(f"{run.folder} has several of those: {names}. Pick one with --source.")
        found = current or found
    if not found:
        kind = kind or "linear"
        command = "evaluate {}" if kind == "linear" and run.result["scores"] else MADE_BY[kind]
        raise PmaeError(
            f"{run.folder} has no {kind} classifier. Run: pmae {command.format(run.folder)}"
        )
    return max(found, key=lambda one: one.validation_score)
