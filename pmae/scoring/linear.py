"""The linear probe on any features, and its choice of pooling."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pmae import solvers
from pmae.config import POOLINGS, WIDE_POOLINGS, Config
from pmae.model import Encoder
from pmae.scoring.features import Samples, Splits, encode_splits, with_labels
from pmae.scoring.metrics import score_entry
from pmae.scoring.public import OUTPUT, Public
from pmae.scoring.verdict import judging_metric, value_of
from pmae.solvers import Labelled, Probe

WIDE_STRENGTHS = (0.001, 0.01, 0.1, 1.0)  # more features need more of a penalty
WIDE_TOLERANCE = 1e-3  # of the gradient; a tenth of it takes twice as long, and scores no better
SEARCHED_IMAGES = 4000


@dataclass(frozen=True)
class Fitted:
    """A probe's answers on val and test. One from the cache has no features, and no probe."""

    predicted: dict[str, Tensor]
    entry: dict[str, Any]
    splits: Splits | None = None
    probe: Probe | None = None

    @classmethod
    def of(cls, probe: Probe, splits: Splits) -> "Fitted":
        pairs = {s: (probe.predict(x), y) for s, (x, y) in splits.items() if s != "train"}
        entry = score_entry(pairs) | probe.chosen
        return cls({split: pair[0] for split, pair in pairs.items()}, entry, splits, probe)


def fit_linear(splits: Splits, classes: int, wide: bool = False) -> Fitted:
    options = (WIDE_STRENGTHS, WIDE_TOLERANCE) if wide else ()
    probe = solvers.logistic(splits["train"], splits["val"], classes, *options)
    return Fitted.of(probe, splits)


def better_pooling(config: Config, scores: dict[str, dict[str, Any]]) -> str:
    """Of [CLS] and the mean, which timm has too."""
    if OUTPUT in scores:
        return OUTPUT
    if config.pooling in POOLINGS:
        return config.pooling
    return max(POOLINGS, key=lambda pooling: scores[pooling]["val"] or 0)


def fit_public(encoder: Public, samples: Samples) -> Fitted:
    vectors = {s: encoder.cached(x.data, x.rows, x.device) for s, (x, _) in samples.items()}
    classes, wide = len(samples["train"][0].data.classes), vectors["val"].shape[1] > solvers.WIDE
    return fit_linear(with_labels(vectors, samples), classes, wide)


def fit_poolings(
    encoder: Encoder | Public, config: Config, samples: Samples
) -> tuple[str, dict[str, Fitted]]:
    """The pooling that `config` asks for or finds, and a probe under it, [CLS] and the mean."""
    if isinstance(encoder, Public):
        return OUTPUT, {OUTPUT: fit_public(encoder, samples)}
    data = samples["train"][0].data
    wide = [name for name in WIDE_POOLINGS if config.pooling in (name, "search")]
    encoded, classes = encode_splits(encoder, samples, [*POOLINGS, *wide]), len(data.classes)
    fitted = {name: fit_linear(encoded[name], classes) for name in POOLINGS}
    pooling = better_pooling(config, {name: one.entry for name, one in fitted.items()})
    if config.pooling == "search":
        trials = _trials({name: encoded[name] for name in (pooling, *wide)}, samples, fitted)
        metric = judging_metric(data)
        pooling = max(trials, key=lambda name: value_of(trials[name].entry, metric, "val") or 0)
        if len(samples["train"][0]) <= SEARCHED_IMAGES:
            fitted[pooling] = trials[pooling]
    elif wide:
        pooling = config.pooling
    if pooling not in fitted:
        fitted[pooling] = fit_linear(encoded[pooling], classes, wide=True)
    return pooling, fitted


def _trials(
    encoded: dict[str, Splits], samples: Samples, fitted: dict[str, Fitted]
) -> dict[str, Fitted]:
    """A probe under each pooling, on at most `SEARCHED_IMAGES` of the training images."""
    train, trials = samples["train"][0], {}
    for name, splits in encoded.items():
        if len(train) > SEARCHED_IMAGES:
            some = Labelled(*(part[:SEARCHED_IMAGES] for part in splits["train"]))
            splits = {"train": some, "val": splits["val"]}
        elif name in fitted:
            trials[name] = fitted[name]
            continue
        trials[name] = fit_linear(splits, len(train.data.classes), name in WIDE_POOLINGS)
    return trials
