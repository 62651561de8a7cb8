"""A run's classifiers and their answers, as files."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from pmae.checkpoint import read_tensors, write_tensors
from pmae.data import ImageSet
from pmae.files import as_text_cell
from pmae.outputs import check, writing
from pmae.scoring.classifier import Classifiers, Familiar, Head
from pmae.scoring.scores import Scored

FORMAT_VERSION = 1
COLUMNS = ("path", "split", "label", "prediction", "confidence")


def write_classifiers(path: Path, classifiers: Classifiers) -> None:
    parts: dict[str, Any] = classifiers.heads | {"familiar": classifiers.familiar}
    tensors = {
        f"{name}/{k}": v.clone() for name, part in parts.items() for k, v in vars(part).items()
    }
    check(path, "tensors")
    write_tensors(path, tensors, {"format_version": FORMAT_VERSION, "about": classifiers.about})


def read_classifiers(path: Path) -> Classifiers:
    tensors, header = read_tensors(path, FORMAT_VERSION)
    parts: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        parts.setdefault(key.split("/")[0], {})[key.split("/")[1]] = tensor
    familiar = Familiar(**parts.pop("familiar"))
    return Classifiers(
        {name: Head(**part) for name, part in parts.items()}, familiar, header["about"]
    )


def label_names(labels: np.ndarray, classes: Sequence[str]) -> list[str]:
    """Indices [N] or flags [N, classes] as text, which is empty where there is no label."""
    if labels.ndim == 2:
        return [
            "|".join(classes[k] for k in np.flatnonzero(flags == 1).tolist()) for flags in labels
        ]
    return [classes[label] if label >= 0 else "" for label in labels]


def answers(
    predicted: Tensor, classes: Sequence[str], multilabel: bool
) -> tuple[list[str], np.ndarray]:
    """Each image's answer and its probability. Of several labels, the least sure one counts."""
    values = predicted.double().numpy()
    if multilabel:
        return label_names(values > 0.5, classes), np.maximum(values, 1 - values).min(axis=1)
    return label_names(values.argmax(axis=1), classes), values.max(axis=1)


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.6f}"
        return as_text_cell(value) if isinstance(value, str) else value

    text = io.StringIO()
    csv.writer(text).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def write_scored(scored: Scored, data: ImageSet, run: Path, classifier: Path, table: Path) -> None:
    """The classifiers, and the table of the held-out images, if anything was probed."""
    if not scored.classifiers or data.labels is None:
        return
    lines: list[Sequence[Any]] = [COLUMNS]
    for split, (rows, predicted) in scored.predicted.items():
        truth = label_names(data.labels[rows], data.classes)
        found = zip(rows, truth, *answers(predicted, data.classes, data.multilabel), strict=True)
        lines += [(data.name_of(row), split, *rest) for row, *rest in sorted(found)]
    with writing(run, [table.relative_to(run).as_posix()], "held-out predictions") as (scratch,):
        scratch.write_bytes(as_csv(lines))
    write_classifiers(classifier, scored.classifiers)
