"""The probes and the baselines of one encoder on one data set, as a record's entries."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from pmae.config import Config
from pmae.console import say
from pmae.data import ImageSet
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.model import Encoder
from pmae.scoring import probes
from pmae.scoring.baselines import baselines, better_pooling
from pmae.scoring.features import (
    encode_splits,
    extract_features,
    labelled_samples,
)
from pmae.scoring.metrics import check_features, check_overlap, confusion
from pmae.scoring.probes import Labelled, score

CHECKED_IMAGES = 1000
POOLING_WITHOUT_LABELS = "mean"


def why_no_probes(data: ImageSet) -> str | None:
    """The reason why no classifier can be fitted and scored on `data`, if there is one."""
    if data.labels is None:
        return "the images have no labels"
    labels = data.labels[data.labelled("train")]
    if not len(labels) or (labels == labels[0]).all():
        return "the training images do not have two different labels"
    if not len(data.labelled("val")):
        return "no class has enough images to spare one for validation"
    return None


def _probe(encoder: Encoder, config: Config, train: Subset) -> tuple[dict[str, Any], Tensor]:
    """The entries, and the features of the labelled training images."""
    data, classes = train.data, len(train.data.classes)
    samples = labelled_samples(data, train.preprocessing, train.device, config.score_test)
    encoded = encode_splits(encoder, samples)
    logistic = {p: probes.logistic(s["train"], s["val"], classes) for p, s in encoded.items()}
    by_pooling = {p: {"linear": score(logistic[p], s)} for p, s in encoded.items()}
    pooling = better_pooling(config, {p: entry["linear"] for p, entry in by_pooling.items()})
    splits, others, beside = encoded[pooling], {}, {}
    if config.probes == "all":
        for name, s in encoded.items():
            sgd = probes.linear_sgd(s["train"], s["val"], classes, config.seed)
            by_pooling[name]["linear_sgd"] = score(sgd, s)
        # These two have enough arithmetic in a step to be faster on a GPU, however small the set.
        near = {n: Labelled(x.to(train.device), y.to(train.device)) for n, (x, y) in splits.items()}
        mlp = probes.mlp(near["train"], near["val"], classes, config.seed, config.probe_epochs)
        knn = probes.knn(near["train"], near["val"], classes)
        others = {"mlp": score(mlp, near), "knn": score(knn, near)}
        beside = baselines(config, train, samples)
    reported = "test" if "test" in splits else "val"
    features, labels = splits[reported]
    return {
        "metric": "auc" if data.multilabel else "accuracy",
        "pooling": pooling,
        "reported": {"split": reported, "images": len(labels)},
        "scores": by_pooling[pooling] | others,
        "scores_by_pooling": by_pooling,
        "baselines": beside,
        "confusion": None
        if data.multilabel
        else confusion(logistic[pooling].predict(features), labels).tolist(),
    }, splits["train"].features


def _curve(
    earlier: Iterable[tuple[float, Encoder]], train: Subset, entries: dict[str, Any]
) -> dict[str, list[float]]:
    """The linear probe on validation at each share of the run, under the end's pooling."""
    samples = labelled_samples(train.data, train.preprocessing, train.device, score_test=False)
    points = {}
    for progress, encoder in earlier:
        splits = encode_splits(encoder, samples)[entries["pooling"]]
        probe = probes.logistic(splits["train"], splits["val"], len(train.data.classes))
        points[progress] = score(probe, splits)["val"]
    points[1.0] = entries["scores"]["linear"]["val"]
    return {"progress": list(points), "val": list(points.values())}


def score_encoder(
    encoder: Encoder,
    config: Config,
    data: ImageSet,
    preprocessing: Preprocessing,
    device: torch.device,
    earlier: Iterable[tuple[float, Encoder]] = (),
) -> dict[str, Any]:
    """Probes, baselines and checks. Every choice is made on validation.

    `earlier` has the encoder at several shares of its training, for `config.curve`.
    """
    entries: dict[str, Any]
    used = data.limited(config.limit)
    train = Subset(used, used.splits["train"], preprocessing, device)
    if reason := why_no_probes(used):
        pooling = POOLING_WITHOUT_LABELS if config.pooling == "auto" else config.pooling
        entries = {"pooling": pooling, "scores": {}, "baselines": {}, "probes_skipped": reason}
    else:
        say(f"Fitting the {'probes and the baselines' if config.probes == 'all' else 'probe'}.")
        entries, features = _probe(encoder, config, train)
        if config.curve:
            entries["curve"] = _curve(earlier, train, entries)
    if reason or len(features) < len(train):
        some = Subset(used, train.rows[:CHECKED_IMAGES], preprocessing, device)
        features = extract_features(encoder, some)[str(entries["pooling"])]
    return entries | {"checks": check_features(features[:CHECKED_IMAGES]) | check_overlap(data)}
