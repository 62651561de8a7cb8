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
from pmae.data.describing import copied_rows
from pmae.files import as_text_cell
from pmae.outputs import CLASSIFIER, COPIES, check, writing
from pmae.scoring.classifier import Classifiers, Familiar, Head
from pmae.scoring.scores import Scored

FORMAT_VERSION = 1
COLUMNS = ("path", "split", "label", "prediction", "confidence")


def write_classifiers(path: Path, classifiers: Classifiers, about: dict[str, Any]) -> None:
    parts: dict[str, Any] = classifiers.heads | {"familiar": classifiers.familiar}
    tensors = {
        f"{name}/{k}": v.clone() for name, part in parts.items() for k, v in vars(part).items()
    }
    check(path, "tensors")
    write_tensors(
        path, tensors, {"format_version": FORMAT_VERSION, "about": classifiers.about | about}
    )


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


def write_scored(
    scored: Scored, data: ImageSet, run: Path, stem: str, about: dict[str, Any]
) -> None:
    """The list of copies, the classifiers, and the table of the held-out images.

    `stem` is an evaluation's place in the run, or empty. `about` is added to the classifiers' own.
    """

    def put(name: str, content: bytes, kind: str) -> None:
        with writing(run, [name], kind) as (scratch,):
            scratch.write_bytes(content)

    if copies := copies_table(data):
        put(f"{stem}.{COPIES}".lstrip("."), copies, "a list of copies")
    if not scored.classifiers or data.labels is None:
        return
    lines: list[Sequence[Any]] = [COLUMNS]
    for split, (rows, predicted) in scored.predicted.items():
        truth = label_names(data.labels[rows], data.classes)
        found = zip(rows, truth, *answers(predicted, data.classes, data.multilabel), strict=True)
        lines += [(data.name_of(row), split, *rest) for row, *rest in sorted(found)]
    put(f"{stem or 'predictions'}.csv", as_csv(lines), "held-out predictions")
    write_classifiers(run / f"{stem}.{CLASSIFIER}".lstrip("."), scored.classifiers, about)


def copies_table(data: ImageSet) -> bytes | None:
    """Every image that has a copy. The copies of a picture have one number."""
    if not len(rows := copied_rows(data)):
        return None
    pictures = np.unique(data.copies[rows], return_inverse=True)[1] + 1
    splits = {row: split for split, members in data.splits.items() for row in members.tolist()}
    labels = (
        [""] * len(rows) if data.labels is None else label_names(data.labels[rows], data.classes)
    )
    lines = zip(pictures.tolist(), rows.tolist(), labels, strict=True)
    body = [(n, data.name_of(row), splits.get(row, ""), label) for n, row, label in lines]
    return as_csv([("picture", "path", "split", "label"), *body])
