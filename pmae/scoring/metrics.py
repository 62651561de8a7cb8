"""Scores of predictions [N, classes] in percent, and checks that need no labels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pmae.data import ImageSet
from pmae.solvers import aucs_by_column, headline, known_mean

LEAST_SPREAD = 0.005
LEAST_RANK = 3


def confusion(predictions: Tensor, labels: Tensor) -> np.ndarray:
    """Counts [true class, predicted class]."""
    from sklearn.metrics import confusion_matrix  # late: `predict` and `embed` do without

    answers, classes = predictions.argmax(dim=1).cpu(), range(predictions.shape[1])
    return confusion_matrix(labels.cpu(), answers, labels=classes)


def mean_average_precision(
    scores: np.ndarray, flags: np.ndarray, weights: np.ndarray | None = None
) -> float | None:
    """Over the labels that some image has. `weights` say how often each image counts."""
    from sklearn.metrics import average_precision_score

    present = np.flatnonzero(flags.any(axis=0) if weights is None else weights @ flags)
    each = (
        average_precision_score(flags[:, k], scores[:, k], sample_weight=weights) for k in present
    )
    return known_mean([100 * value for value in each])


def all_metrics(predictions: Tensor, labels: Tensor) -> dict[str, Any]:
    """`headline`, and the scores that an imbalanced set needs beside it."""
    scores, truth = predictions.cpu().numpy(), labels.cpu().numpy()
    if labels.ndim == 2:
        aucs = aucs_by_column(scores, truth)
        precision = mean_average_precision(scores, truth)
        return {"headline": known_mean(aucs), "auc_by_label": aucs, "average_precision": precision}
    counts = confusion(predictions, labels)
    present = counts.sum(axis=1) > 0
    return {
        "headline": headline(predictions, labels),
        "balanced_accuracy": 100
        * float(np.mean(counts.diagonal()[present] / counts[present].sum(1))),
        "auc": known_mean(aucs_by_column(scores, truth[:, None] == np.arange(scores.shape[1]))),
    }


def check_features(features: Tensor) -> dict[str, Any]:
    """Whether vectors [N, W] have collapsed to a point, or to a line or plane.

    The spread is their deviation as a share of their length. The effective rank is the
    exponential of the entropy of their singular values (Roy and Vetterli, 2007).
    """
    centred = features.double() - features.double().mean(dim=0)
    spread = float(centred.norm() / features.norm().clamp(min=1e-12))
    singular = torch.linalg.svdvals(centred)
    rank = float(torch.special.entr(singular / singular.sum().clamp(min=1e-30)).sum().exp())
    enough = len(features) >= 10 * LEAST_RANK  # a handful of images has a low rank anyway
    return {
        "spread": spread,
        "effective_rank": rank,
        "collapsed": spread < LEAST_SPREAD or (enough and rank < LEAST_RANK),
    }


def check_overlap(data: ImageSet) -> dict[str, Any]:
    """How many images of val and of test were left out, as copies of one in an earlier split."""
    found = {f"{split}_in_train": len(data.leaked(split)) for split in ("val", "test")}
    return found | {"copies_left_out": True}


def score_entry(predictions: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Any]:
    """`{val, test}`, and the same for each further metric. A split not scored is None."""
    measured = {split: all_metrics(*pair) for split, pair in predictions.items()}
    entry = {
        metric: {split: measured.get(split, {}).get(metric) for split in ("val", "test")}
        for metric in measured["val"]
    }
    return entry.pop("headline") | entry
