"""Linear probes that are fitted many times: on folds, or on a few labels for each class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pmae import solvers
from pmae.console import counted
from pmae.data.groups import folds
from pmae.scoring.features import Splits
from pmae.scoring.probes import majority
from pmae.scoring.verdict import FOLDS, scorer
from pmae.solvers import Labelled

REPEATS = 3
LABELS_A_CLASS = (2, 5, 10, 20, 50)
DRAWS = 5
STRENGTH = 1.0  # with few labels, none is left to choose it on
MOST_LABELS = 1000


def _fitted(train: Labelled, rows: np.ndarray, classes: int, strength: float) -> solvers.Probe:
    some = Labelled(train.features[rows], train.labels[rows])
    return solvers.logistic(some, some, classes, (strength,))


def cross_validated(
    splits: Splits, groups: np.ndarray, classes: int, strength: float | None
) -> Tensor | None:
    """Probabilities [repeats, N, classes] for all splits' images, each from the other folds.

    With no `strength`, the answer is the classes' frequencies.
    """
    every = Labelled(*(torch.cat(parts) for parts in zip(*splits.values(), strict=True)))
    found = every.features.new_full((REPEATS, len(groups), classes), torch.nan)
    for repeat in counted("Cross-validating", range(REPEATS), "repeat"):
        for train, held in folds(every.labels.cpu().numpy(), groups, FOLDS, repeat):
            if strength:
                probe = _fitted(every, train, classes, strength)
            else:
                probe = majority(splits["train"], classes)
            found[repeat, held] = probe.predict(every.features[held])
    return None if found.isnan().any() else found


def label_curve(features: Mapping[str, Splits], split: str, classes: int) -> dict[str, Any] | None:
    """Balanced accuracy on `split` with so many labels a class: the mean over shared draws."""
    first = next(iter(features.values()))
    labels, truth = (first[name].labels.cpu().numpy() for name in ("train", split))
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    most = min(np.median([len(rows) for rows in members]), MOST_LABELS / len(members))
    counts, rng = [k for k in LABELS_A_CLASS if k <= most], np.random.default_rng(0)
    if labels.ndim == 2 or not counts:
        return None
    scores = {name: [0.0] * len(counts) for name in features}
    for _ in counted("Probing with few labels", range(DRAWS), "draw"):
        shuffled = [rng.permutation(rows) for rows in members]
        for place, count in enumerate(counts):
            rows = np.concatenate([rows[:count] for rows in shuffled])
            for name, splits in features.items():
                probe = _fitted(splits["train"], rows, classes, STRENGTH)
                score = scorer(
                    "balanced_accuracy", probe.predict(splits[split].features)[None], truth
                )
                scores[name][place] += score(np.ones(len(truth))) / DRAWS
    return {"labels_a_class": counts, "balanced_accuracy": scores}
