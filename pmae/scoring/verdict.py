"""Whether one classifier is better than another, by a paired bootstrap over images or groups."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from torch import Tensor

from pmae.data import ImageSet
from pmae.scoring import FEWEST_UNITS, IMBALANCE

RESAMPLES = {"accuracy": 2000, "balanced_accuracy": 2000, "auc": 500}
Score = Callable[[np.ndarray], float]  # of the images under these weights, in percent


def judging_metric(data: ImageSet) -> str:
    """Balanced accuracy where naming the largest class would go far."""
    if data.labels is None or data.multilabel:
        return "auc"
    for split in ("train", *(s for s in ("val", "test") if s not in data.cut)):
        sizes = np.unique(data.labels[data.labelled(split)], return_counts=True)[1]
        if len(sizes) and sizes.max() >= IMBALANCE * sizes.min():
            return "balanced_accuracy"
    return "accuracy"


def value_of(entry: dict[str, Any], metric: str, split: str) -> float | None:
    """A metric from a record's entry."""
    return (entry[metric] if metric == "balanced_accuracy" else entry)[split]


def scorer(metric: str, probabilities: Tensor, labels: np.ndarray) -> Score:
    """`probabilities` is [repeats, N, classes], and a score is the mean over the repeats."""
    predicted = probabilities.cpu().numpy()
    if metric == "auc":
        ranks = scipy.stats.rankdata(predicted, "dense", axis=1).transpose(0, 2, 1)

        def auc(weights: np.ndarray) -> float:
            found = []
            for rank, flags in (pair for one in ranks for pair in zip(one, labels.T, strict=True)):
                yes, no = (np.bincount(rank, weights * (flags == flag)) for flag in (1, 0))
                if pairs := yes.sum() * no.sum():
                    found.append(yes @ (no.cumsum() - no / 2) / pairs)
            return 100 * float(np.mean(found or [0.5]))

        return auc
    hits = (predicted.argmax(axis=2) == labels).mean(axis=0)
    strata = labels if metric == "balanced_accuracy" else np.zeros_like(labels)

    def accuracy(weights: np.ndarray) -> float:
        right, sizes = np.bincount(strata, weights * hits), np.bincount(strata, weights)
        return 100 * float(np.mean(right[sizes > 0] / sizes[sizes > 0]))

    return accuracy


def paired_verdict(
    metric: str, ours: Tensor, theirs: Tensor, labels: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """The lead of `ours`, and its 95% interval when whole `groups` are drawn with replacement."""
    first, second = (scorer(metric, each, labels) for each in (ours, theirs))
    units, members = np.unique(groups, return_inverse=True)

    def lead(drawn: np.ndarray) -> float:
        weights = np.bincount(drawn, minlength=len(units))[members]
        return first(weights) - second(weights)

    low, high = -100.0, 100.0
    if len(units) >= FEWEST_UNITS:
        low, high = scipy.stats.bootstrap(
            (np.arange(len(units)),),
            lead,
            n_resamples=RESAMPLES[metric],
            batch=50,
            vectorized=False,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    every = np.ones(len(labels))
    return {
        "outcome": "better" if low > 0 else "worse" if high < 0 else "undecided",
        "lead": first(every) - second(every),
        "interval": [float(low), float(high)],
        "metric": metric,
        "ours": first(every),
        "theirs": second(every),
        "images": len(labels),
        "units": len(units),
    }
