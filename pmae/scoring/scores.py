"""The probes and the baselines of one encoder on one data set, as a record's entries."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from pmae.bases import obtain_basis
from pmae.config import Config
from pmae.console import say
from pmae.data import ImageSet
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.model import Encoder
from pmae.randomness import Stream, seeded
from pmae.scoring import probes
from pmae.scoring.features import (
    Samples,
    Splits,
    encode_splits,
    extract_features,
    labelled_samples,
    with_labels,
)
from pmae.scoring.metrics import all_metrics, check_features, check_overlap, confusion
from pmae.scoring.probes import Probe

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


def score_entry(predictions: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Any]:
    """`{val, test}`, and the same for each further metric. A split not scored is None."""
    measured = {split: all_metrics(*pair) for split, pair in predictions.items()}
    entry = {
        metric: {split: measured.get(split, {}).get(metric) for split in ("val", "test")}
        for metric in measured["val"]
    }
    return entry.pop("headline") | entry


def _score(probe: Probe, splits: Splits) -> dict[str, Any]:
    held_out = {name: part for name, part in splits.items() if name != "train"}
    pairs = {name: (probe.predict(part.features), part.labels) for name, part in held_out.items()}
    return score_entry(pairs) | probe.chosen


def _better_pooling(config: Config, scores: dict[str, dict[str, Any]]) -> str:
    if config.pooling != "auto":
        return config.pooling
    return max(scores, key=lambda pooling: scores[pooling]["val"] or 0)


def _baselines(config: Config, train: Subset, samples: Samples) -> dict[str, Any]:
    """What can be had without pre-training. Each gets the same probe and choices as the encoder."""
    classes = len(train.data.classes)

    def linear(splits: Splits) -> dict[str, Any]:
        return _score(probes.logistic(splits["train"], splits["val"], classes), splits)

    basis = obtain_basis("pca", train, config.width)
    coefficients = {
        split: torch.cat([basis.transform(chunk) for chunk in sample.chunks()])
        for split, (sample, _) in samples.items()
    }
    pixels = with_labels(coefficients, samples)
    with seeded(config.seed, Stream.WEIGHTS):
        fresh = Encoder(config, train.data.channels)
    untrained = {
        pooling: linear(splits)
        for pooling, splits in encode_splits(fresh, samples).items()
        if config.pooling in (pooling, "auto")
    }
    pooling = _better_pooling(config, untrained)
    return {
        "majority": _score(probes.majority(pixels["train"], classes), pixels),
        "pixels": linear(pixels),
        "untrained": untrained[pooling] | {"pooling": pooling},
    }


def _probe(encoder: Encoder, config: Config, train: Subset) -> dict[str, Any]:
    data, classes = train.data, len(train.data.classes)
    samples = labelled_samples(data, train.preprocessing, train.device, config.score_test)
    encoded = encode_splits(encoder, samples)
    logistic = {p: probes.logistic(s["train"], s["val"], classes) for p, s in encoded.items()}
    by_pooling = {p: {"linear": _score(logistic[p], s)} for p, s in encoded.items()}
    pooling = _better_pooling(config, {p: entry["linear"] for p, entry in by_pooling.items()})
    splits, others, baselines = encoded[pooling], {}, {}
    if config.probes == "all":
        for name, s in encoded.items():
            sgd = probes.linear_sgd(s["train"], s["val"], classes, config.seed)
            by_pooling[name]["linear_sgd"] = _score(sgd, s)
        mlp = probes.mlp(splits["train"], splits["val"], classes, config.seed, config.probe_epochs)
        knn = probes.knn(splits["train"], splits["val"], classes)
        others = {"mlp": _score(mlp, splits), "knn": _score(knn, splits)}
        baselines = _baselines(config, train, samples)
    reported = "test" if "test" in splits else "val"
    features, labels = splits[reported]
    return {
        "metric": "auc" if data.multilabel else "accuracy",
        "pooling": pooling,
        "reported": {"split": reported, "images": len(labels)},
        "scores": by_pooling[pooling] | others,
        "scores_by_pooling": by_pooling,
        "baselines": baselines,
        "confusion": None
        if data.multilabel
        else confusion(logistic[pooling].predict(features), labels).tolist(),
    }


def _curve(
    earlier: Iterable[tuple[float, Encoder]], train: Subset, entries: dict[str, Any]
) -> dict[str, list[float]]:
    """The linear probe on validation at each share of the run, under the end's pooling."""
    samples = labelled_samples(train.data, train.preprocessing, train.device, score_test=False)
    points = {}
    for progress, encoder in earlier:
        splits = encode_splits(encoder, samples)[entries["pooling"]]
        probe = probes.logistic(splits["train"], splits["val"], len(train.data.classes))
        points[progress] = _score(probe, splits)["val"]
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
        entries = _probe(encoder, config, train)
        if config.curve:
            entries["curve"] = _curve(earlier, train, entries)
    some = Subset(used, train.rows[:CHECKED_IMAGES], preprocessing, device)
    features = extract_features(encoder, some)[str(entries["pooling"])]
    return entries | {"checks": check_features(features) | check_overlap(data)}
