"""Scores of predictions [N, classes] against labels, in percent."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from torch import Tensor


def _aucs(predictions: np.ndarray, flags: np.ndarray) -> list[float | None]:
    """Each column's AUC, or None where it has only positives or only negatives."""
    # Mann and Whitney's statistic for all columns at once: a probe asks for it at every epoch.
    positives = flags.sum(axis=0)
    wins = (rankdata(predictions.astype(float), axis=0) * flags).sum(axis=0) - positives * (
        positives + 1
    ) / 2
    pairs = positives * (len(flags) - positives)
    return [100 * float(won / of) if of else None for won, of in zip(wins, pairs, strict=True)]


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def headline(predictions: Tensor, labels: Tensor) -> float:
    """The score by which choices are made: accuracy, or mean AUC for several labels an image."""
    if labels.ndim == 2:
        return _mean(_aucs(predictions.cpu().numpy(), labels.cpu().numpy())) or 0.0
    return 100 * float((predictions.argmax(dim=1) == labels).double().mean())


def confusion(predictions: Tensor, labels: Tensor) -> np.ndarray:
    """Counts [true class, predicted class]."""
    classes = predictions.shape[1]
    cells = labels * classes + predictions.argmax(dim=1)
    return cells.bincount(minlength=classes**2).view(classes, classes).cpu().numpy()


def all_metrics(predictions: Tensor, labels: Tensor) -> dict[str, Any]:
    """`headline`, and the scores that an imbalanced set needs beside it."""
    scores, truth = predictions.cpu().numpy(), labels.cpu().numpy()
    if labels.ndim == 2:
        aucs = _aucs(scores, truth)
        return {"headline": _mean(aucs), "auc_by_label": aucs}
    counts = confusion(predictions, labels)
    present = counts.sum(axis=1) > 0
    return {
        "headline": headline(predictions, labels),
        "balanced_accuracy": 100
        * float(np.mean(counts.diagonal()[present] / counts[present].sum(1))),
        "auc": _mean(_aucs(scores, truth[:, None] == np.arange(scores.shape[1]))),
    }
