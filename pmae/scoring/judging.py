"""A probe against the best of its baselines: on held-out images, or on folds if those are few."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pmae.scoring.features import Samples
from pmae.scoring.few_labels import FOLDS, REPEATS, cross_validated
from pmae.scoring.linear import Fitted
from pmae.scoring.verdict import judging_metric, paired_verdict, scorer, value_of

FEWEST_HELD_OUT = 100


def needs_folds(samples: Samples) -> bool:
    """A user's own splits are never mixed: they may keep patients apart."""
    *_, (last, _) = samples.values()
    return len(last) < FEWEST_HELD_OUT and [*samples][-1] in last.data.cut


def _sensitivity(predicted: Tensor, labels: np.ndarray) -> list[float | None]:
    hits = (predicted.cpu().numpy().argmax(axis=2) == labels).mean(axis=0)
    members = (hits[labels == label] for label in range(predicted.shape[2]))
    return [100 * float(found.mean()) if len(found) else None for found in members]


def judge(ours: Fitted, others: Mapping[str, Fitted], samples: Samples) -> dict[str, Any]:
    """The `verdict` entry of a record."""
    data, split = samples["train"][0].data, [*samples][-1]
    assert data.labels is not None
    metric, units = judging_metric(data), data.digests if data.groups is None else data.groups
    against = max(others, key=lambda name: value_of(others[name].entry, metric, "val") or 0)
    pair = ours.predicted[split][None], others[against].predicted[split][None]
    rows, method = samples[split][0].rows, split
    if needs_folds(samples):
        every = np.concatenate([sample.rows for sample, _ in samples.values()])
        groups, labels = np.unique(units[every], return_inverse=True)[1], data.labels[every]

        def on_folds(fitted: Fitted) -> Tensor | None:
            assert fitted.splits
            return cross_validated(fitted.splits, groups, len(data.classes), fitted.entry.get("C"))

        if (own := on_folds(ours)) is not None:
            theirs = {name: torch.as_tensor(on_folds(fitted)) for name, fitted in others.items()}
            weights = np.ones(len(every))
            against = max(theirs, key=lambda name: scorer(metric, theirs[name], labels)(weights))
            pair, rows = (own, theirs[against]), every
            method = f"{REPEATS} × {FOLDS}-fold cross-validation"
    found = paired_verdict(metric, *pair, data.labels[rows], units[rows])
    if not data.multilabel:
        found["class_sizes"] = np.bincount(data.labels[rows], minlength=len(data.classes)).tolist()
        found["sensitivity"] = _sensitivity(pair[0], data.labels[rows])
        found["their_sensitivity"] = _sensitivity(pair[1], data.labels[rows])
    return {"against": against, "on": method, **found}
