"""Whether one classifier is better than another, by a paired permutation test."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from torch import Tensor

from pmae.data import ImageSet
from pmae.scoring import FEWEST_UNITS, IMBALANCE

RESAMPLES = dict.fromkeys(("accuracy", "balanced_accuracy", "auc"), 4000)
FOLDS = 5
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


def _terms(metric: str, predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What each image adds to the score of `predicted` [N, classes], in points.

    For the AUC that is its share of rightly ordered pairs (DeLong et al., 1988).
    """
    if metric != "auc":
        strata = labels if metric == "balanced_accuracy" else np.zeros_like(labels)
        sizes = np.bincount(strata)
        return 100 * (predicted.argmax(axis=1) == labels) / sizes[strata] / np.count_nonzero(sizes)
    terms, columns = np.zeros(len(labels)), 0
    for scores, flags in zip(predicted.T, labels.T.astype(bool), strict=True):
        if pairs := flags.sum() * (~flags).sum():
            ranks, columns = scipy.stats.rankdata(scores), columns + 1
            terms[flags] += (ranks[flags] - scipy.stats.rankdata(scores[flags])) / pairs
            terms[~flags] -= (ranks[~flags] - scipy.stats.rankdata(scores[~flags])) / pairs
    return 100 * terms / max(1, columns)


def _margin(differences: np.ndarray, resamples: int) -> float:
    """The lead that 5% of draws pass, if each unit's answers may change sides (Yeh, 2000)."""
    differences, rng = differences[differences != 0], np.random.default_rng(0)
    leads = [
        (2.0 * rng.integers(2, size=(100, len(differences)), dtype=bool) - 1) @ differences
        for _ in range(resamples // 100)
    ]
    return float(np.quantile(np.abs(leads), 0.95, method="higher"))


def paired_verdict(
    metric: str, ours: Tensor, theirs: Tensor, labels: np.ndarray, groups: np.ndarray
) -> dict[str, Any]:
    """The lead of `ours` and its 95% interval, with whole `groups` as the units.

    Both are [repeats, N, classes]. Several repeats are those of a cross-validation.
    """
    first, second = (scorer(metric, one, labels)(np.ones(len(labels))) for one in (ours, theirs))
    units, members = np.unique(groups, return_inverse=True)
    lead, margins = first - second, []
    for mine, other in zip(ours.cpu().numpy(), theirs.cpu().numpy(), strict=True):
        differences = _terms(metric, mine, labels) - _terms(metric, other, labels)
        margins.append(_margin(np.bincount(members, differences), RESAMPLES[metric]))
    # The folds share their training images, which Nadeau and Bengio (2003) correct for.
    shared = 1 / len(ours) + FOLDS / (FOLDS - 1) if len(ours) > 1 else 1
    # Where two classifiers never differ, three units in as many might: the rule of three.
    margin = max(float(np.mean(margins)) * shared**0.5 + 1e-9, 300 / len(units))
    low, high = (lead - margin, lead + margin) if len(units) >= FEWEST_UNITS else (-100.0, 100.0)
    return {
        "outcome": "better" if low > 0 else "worse" if high < 0 else "undecided",
        "lead": lead,
        "interval": [max(low, -100.0), min(high, 100.0)],
        "metric": metric,
        "ours": first,
        "theirs": second,
        "images": len(labels),
        "units": len(units),
    }
