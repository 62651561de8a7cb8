"""The probes and the baselines of one encoder on one data set, as a record's entries."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pmae import solvers
from pmae.config import POOLINGS, Config
from pmae.console import say
from pmae.data import ImageSet
from pmae.data.batches import Cropped
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.model import Encoder
from pmae.randomness import Draws, Stream
from pmae.scoring import public
from pmae.scoring.baselines import baselines
from pmae.scoring.classifier import MOST_REMEMBERED, Classifiers, Familiar, Head, calibration_error
from pmae.scoring.features import (
    Samples,
    Splits,
    appearance,
    edge_features,
    encode_splits,
    extract_features,
    joined,
    labelled_samples,
)
from pmae.scoring.few_labels import label_curve
from pmae.scoring.judging import judge, needs_folds
from pmae.scoring.linear import Fitted, better_pooling, fit_linear, fit_poolings, fit_public
from pmae.scoring.metrics import check_features, check_overlap, confusion
from pmae.scoring.probes import score
from pmae.scoring.public import OUTPUT, Public, load_public
from pmae.solvers import Labelled

CHECKED_IMAGES, SHOWN_IMAGES = 1000, 2000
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
    if not len(data.scored("val")):
        return "every validation image is a copy of one in train"
    return None


@dataclass(frozen=True)
class Scored:
    entries: dict[str, Any]
    classifiers: Classifiers | None = None
    # Each held-out split's rows, and the linear probe's calibrated probabilities for them.
    predicted: dict[str, tuple[np.ndarray, Tensor]] = field(default_factory=dict)
    vectors: Tensor | None = None  # of the first training images, for the report


def _other_probes(
    encoder: Encoder | Public, config: Config, fitted: dict[str, Fitted], tokens: str, train: Subset
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The paper's SGD probe under both of its poolings, and the MLP and k-NN under `tokens`.

    On new crops, the SGD probe embeds `train` in every epoch, and so has only `tokens` too.
    """
    classes, sgd = len(train.data.classes), {}
    splits = {name: fitted[name].splits or {} for name in (*POOLINGS, OUTPUT) if name in fitted}

    def on_crops(epoch: int) -> Tensor:
        draws = Draws(config.seed, Stream.PROBE, epoch, train.device)
        cropped = Cropped.of(train, draws, config.crop_area, config.flip)
        return extract_features(encoder, cropped)[tokens].to(splits[tokens]["train"].labels.device)

    for name in [tokens] if config.probe_crops else splits:
        s, fresh = splits[name], on_crops if config.probe_crops else None
        sgd[name] = score(solvers.linear_sgd(s["train"], s["val"], classes, config.seed, fresh), s)
    # These two have enough arithmetic in a step to be faster on a GPU, however small the set.
    near = {n: Labelled(*(t.to(train.device) for t in part)) for n, part in splits[tokens].items()}
    mlp = solvers.mlp(near["train"], near["val"], classes, config.seed, config.probe_epochs)
    knn = solvers.knn(near["train"], near["val"], classes)
    return sgd, {"linear_sgd": sgd[tokens], "mlp": score(mlp, near), "knn": score(knn, near)}


def _with_public(
    config: Config, samples: Samples, ours: Fitted, edges: Fitted
) -> dict[str, Fitted]:
    """A public encoder alone, joined to ours, and joined to the edge map as a control."""
    assert config.compare and ours.splits and edges.splits
    encoder = load_public(config.compare, config.compare_size)
    say(f"Embedding with {config.compare} at {encoder.size} px.")
    alone, classes = fit_public(encoder, samples), len(samples["train"][0].data.classes)
    return {"public": alone} | {
        name: fit_linear(joined(splits, alone.splits or {}), classes, wide=True)
        for name, splits in (("joined", ours.splits), ("edges_joined", edges.splits))
    }


def _against_baselines(
    config: Config, samples: Samples, ours: Fitted, untrained: bool
) -> tuple[dict[str, Any], dict[str, Fitted]]:
    """The entries, and the probes with a public encoder."""
    data, reported = samples["train"][0].data, [*samples][-1]
    refits = bool(config.compare or config.label_curve or needs_folds(samples))
    beside, compared = baselines(config, samples, refits, untrained), {}
    entries: dict[str, Any] = {}
    if config.compare:
        compared = _with_public(config, samples, ours, beside["edges"])
        beside["public"] = compared["public"]
        controls = {name: compared[name] for name in ("public", "edges_joined")}
        entries["compare"] = {
            "model": config.compare,
            "size": load_public(config.compare, config.compare_size).size,
            **{name: compared[name].entry for name in ("joined", "edges_joined")},
            "verdict": judge(compared["joined"], controls, samples),
        }
    entries["baselines"] = {name: fitted.entry for name, fitted in beside.items()}
    entries["verdict"] = judge(ours, beside, samples)
    if config.label_curve or config.compare:
        usual = {name: beside[name] for name in ("untrained", "edges") if name in beside}
        shown = {"linear": ours} | (compared or usual)
        features = {name: fitted.splits or {} for name, fitted in shown.items()}
        entries["label_curve"] = label_curve(features, reported, len(data.classes))
    return entries, compared


def _familiar(samples: Samples, means: Splits) -> Familiar:
    def first(split: str) -> Tensor:
        sample = samples[split][0]
        if not sample.memo:
            sample = replace(sample, rows=sample.rows[:MOST_REMEMBERED])
        parts = means[split].features, edge_features(sample)
        return appearance(*(part[:MOST_REMEMBERED] for part in parts))

    return Familiar.fit(first("train"), first("val"))


def _head(fitted: Fitted) -> Head:
    assert fitted.probe and fitted.probe.affine and fitted.splits
    return Head.calibrated(*fitted.probe.affine, fitted.splits["val"])


def _probe(encoder: Encoder | Public, config: Config, train: Subset) -> tuple[Scored, Tensor]:
    """With the features of the labelled training images."""
    data = train.data
    samples = labelled_samples(data, train.preprocessing, train.device, config.score_test)
    pooling, fitted = fit_poolings(encoder, config, samples)
    by_pooling = {name: {"linear": one.entry} for name, one in fitted.items()}
    tokens = better_pooling(config, {name: one.entry for name, one in fitted.items()})
    ours, reported = fitted[pooling], [*samples][-1]
    splits, means = ours.splits or {}, fitted.get("mean", ours).splits or {}
    labels, heads = splits[reported].labels, {"linear": _head(ours)}
    entries: dict[str, Any] = {
        "metric": "auc" if data.multilabel else "accuracy",
        "pooling": pooling,
        "token_pooling": tokens,
        "reported": {"split": reported, "images": len(labels)},
        "scores": {"linear": ours.entry},
        "scores_by_pooling": by_pooling,
        "baselines": {},
        "confusion": None
        if data.multilabel
        else confusion(ours.predicted[reported], labels).tolist(),
    }
    if config.probes == "all":
        sgd, others = _other_probes(encoder, config, fitted, tokens, samples["train"][0])
        entries["scores"] |= others
        for name, entry in sgd.items():
            by_pooling[name]["linear_sgd"] = entry
        beside, compared = _against_baselines(config, samples, ours, pooling != OUTPUT)
        entries |= beside
        heads |= {name: _head(compared[name]) for name in ("public", "joined") if compared}
    predicted = {
        split: (
            samples[split][0].rows,
            heads["linear"].predict(splits[split].features, data.multilabel),
        )
        for split in ours.predicted
    }
    entries["calibration_error"] = calibration_error(predicted[reported][1], labels.cpu())
    about = {name: getattr(config, name) for name in ("compare", "compare_size")}
    about |= {"classes": data.classes, "multilabel": data.multilabel, "pooling": pooling}
    about["public_version"] = public.VERSION
    familiar = _familiar(samples, means)
    checked = (fitted[tokens].splits or {})["train"].features
    return Scored(entries, Classifiers(heads, familiar, about), predicted), checked


def _curve(
    earlier: Iterable[tuple[float, Encoder]], train: Subset, entries: dict[str, Any]
) -> dict[str, list[float]]:
    """The linear probe on validation at each share of the run, under the end's pooling."""
    samples = labelled_samples(train.data, train.preprocessing, train.device, score_test=False)
    points, pooling, classes = {}, entries["pooling"], len(train.data.classes)
    for progress, encoder in earlier:
        splits = encode_splits(encoder, samples, [pooling])[pooling]
        points[progress] = fit_linear(splits, classes, pooling not in POOLINGS).entry["val"]
    points[1.0] = entries["scores"]["linear"]["val"]
    return {"progress": list(points), "val": list(points.values())}


def unchosen_pooling(config: Config) -> str:
    """The pooling where there are no labels to choose one by."""
    return POOLING_WITHOUT_LABELS if config.pooling in ("auto", "search") else config.pooling


def fit_and_score(
    encoder: Encoder | Public,
    config: Config,
    data: ImageSet,
    preprocessing: Preprocessing,
    device: torch.device,
    earlier: Iterable[tuple[float, Encoder]] = (),
) -> Scored:
    """Probes, baselines, the verdict and checks. Every choice is made on validation.

    `earlier` has the encoder at several shares of its training, for `config.curve`.
    """
    used = data.limited(config.limit)
    train = Subset(used, used.splits["train"], preprocessing, device)
    if reason := why_no_probes(used):
        pooling = OUTPUT if isinstance(encoder, Public) else unchosen_pooling(config)
        tokens = pooling if pooling in (*POOLINGS, OUTPUT) else POOLING_WITHOUT_LABELS
        skipped = {"scores": {}, "baselines": {}, "probes_skipped": reason}
        scored = Scored({"pooling": pooling, "token_pooling": tokens, **skipped})
    else:
        say(f"Fitting the {'probes and the baselines' if config.probes == 'all' else 'probe'}.")
        scored, features = _probe(encoder, config, train)
        if config.curve:
            scored.entries["curve"] = _curve(earlier, train, scored.entries)
    if reason or len(features) < len(train):
        some = Subset(used, train.rows[:SHOWN_IMAGES], preprocessing, device)
        features = extract_features(encoder, some)[scored.entries["token_pooling"]]
    scored.entries["checks"] = check_features(features[:CHECKED_IMAGES]) | check_overlap(used)
    return replace(scored, vectors=features[:SHOWN_IMAGES])
