"""What can be had without pre-training. Each gets the same probe and choices as the encoder.

They do not depend on the method, so they are cached, and the arms of an experiment share them.
"""

from collections.abc import Callable
from typing import Any

import torch

from pmae.bases import PCA, obtain_basis
from pmae.cache import read_value, write_value
from pmae.config import EVALUATION_VERSION, TRAINING_VERSION, Config
from pmae.data.preprocessing import Subset
from pmae.files import cache_folder, digest
from pmae.maskings import version_of
from pmae.model import Encoder, encoder_arguments
from pmae.randomness import Stream, seeded
from pmae.scoring import probes
from pmae.scoring.features import Samples, Splits, encode_splits, with_labels

FORMAT_VERSION = 1


def better_pooling(config: Config, scores: dict[str, dict[str, Any]]) -> str:
    if config.pooling != "auto":
        return config.pooling
    return max(scores, key=lambda pooling: scores[pooling]["val"] or 0)


def _linear(splits: Splits, classes: int) -> dict[str, Any]:
    return probes.score(probes.logistic(splits["train"], splits["val"], classes), splits)


def _on_pixels(config: Config, train: Subset, samples: Samples) -> dict[str, Any]:
    basis, classes = obtain_basis("pca", train, config.width), len(train.data.classes)
    coefficients = {
        split: torch.cat([basis.transform(chunk) for chunk in sample.chunks()])
        for split, (sample, _) in samples.items()
    }
    splits = with_labels(coefficients, samples)
    majority = probes.score(probes.majority(splits["train"], classes), splits)
    return {"majority": majority, "pixels": _linear(splits, classes)}


def _untrained(config: Config, train: Subset, samples: Samples) -> dict[str, Any]:
    with seeded(config.seed, Stream.WEIGHTS):
        fresh = Encoder(config, train.data.channels)
    scores = {
        pooling: _linear(splits, len(train.data.classes))
        for pooling, splits in encode_splits(fresh, samples).items()
        if config.pooling in (pooling, "auto")
    }
    pooling = better_pooling(config, scores)
    return {"untrained": scores[pooling] | {"pooling": pooling}}


def baselines(config: Config, train: Subset, samples: Samples) -> dict[str, Any]:
    """The `baselines` entry of a record."""
    versions = [TRAINING_VERSION, EVALUATION_VERSION, probes.VERSIONS["linear"]]
    data = [
        train.data.fingerprint,
        train.preprocessing.as_dict(),
        list(samples),
        train.data.classes,
    ]

    def cached(fit: Callable[..., dict[str, Any]], *deciding: Any) -> dict[str, Any]:
        key = digest([FORMAT_VERSION, versions, data, deciding])
        path = cache_folder() / "baselines" / f"{key}.json"
        if (entries := read_value(path)) is None:
            write_value(path, entries := fit(config, train, samples))
        return entries

    encoder = encoder_arguments(config, train.data.channels)
    pixels = cached(_on_pixels, config.width, version_of(PCA))
    return pixels | cached(_untrained, encoder, config.seed, config.pooling)
