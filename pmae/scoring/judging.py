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
    return len(last) < FEWEST_HELD_OUT and {*samples} <= {"train", *last.data.cut}


def _sensitivity(predicted: Tensor, labels: np.ndarray) -> list[float | None]:
    hits = (predicted.cpu().numpy().argmax(axis=2) == labels).mean(axis=0)
    members = (hits[labels == label] for label in range(predicted.shape[2]))
    return [100 * float(found.mean()) if len(found) else None for found in members]


def judge(ours: Fitted, others: Mapping[str, Fitted], samples: Samples) -> dict[str, Any]:
    """The `verdict` entry of a record."""
    data, split = samples["train"][0].data, [*samples][-1]
    assert data.labels is not None
    metric, units = judging_metric(data), data.copies if data.groups is None else data.groups
    against = max(others, key=lambda name: value_of(others[name].entry, metric, "val") or 0)
    own = ours.predicted[split][None]
    theirs = {name: fitted.predicted[split][None] for name, fitted in others.items()}
    rows, method = samples[split][0].rows, split
    if needs_folds(samples):
        every = np.concatenate([sample.rows for sample, _ in samples.values()])
        groups, labels = np.unique(units[every], return_inverse=True)[1], data.labels[every]

        def on_folds(fitted: Fitted) -> Tensor | None:
            assert fitted.splits
            return cross_validated(fitted.splits, groups, len(data.classes), fitted.entry.get("C"))

        if (found := on_folds(ours)) is not None:
            theirs = {name: torch.as_tensor(on_folds(fitted)) for name, fitted in others.items()}
            weights = np.ones(len(every))
            against = max(theirs, key=lambda name: scorer(metric, theirs[name], labels)(weights))
            own, rows = found, every
            method = f"{REPEATS} × {FOLDS}-fold cross-validation"
    truth = data.labels[rows], units[rows]
    verdicts = {name: paired_verdict(metric, own, one, *truth) for name, one in theirs.items()}
    if verdicts[against]["outcome"] == "better":  # which it must then be than every one
        highest = max(verdicts, key=lambda name: verdicts[name]["theirs"])
        closest = min(verdicts, key=lambda name: verdicts[name]["interval"][0])
        against = highest if verdicts[closest]["outcome"] == "better" else closest
    verdict = verdicts[against]
    if not data.multilabel:
        verdict["class_sizes"] = np.bincount(
            data.labels[rows], minlength=len(data.classes)
        ).tolist()
        verdict["sensitivity"] = _sensitivity(own, data.labels[rows])
        verdict["their_sensitivity"] = _sensitivity(theirs[against], data.labels[rows])
    return {"against": against, "on": method, **verdict}
