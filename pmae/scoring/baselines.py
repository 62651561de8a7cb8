"""What can be had without pre-training. Each gets the same probe and choices as the encoder.

They do not depend on the method, so they are cached, and the arms of an experiment share them.
"""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from pmae import solvers
from pmae.bases import PCA, obtain_basis
from pmae.checkpoint import read_tensors, write_tensors
from pmae.config import EVALUATION_VERSION, TRAINING_VERSION, Config
from pmae.data.preprocessing import Subset
from pmae.errors import PmaeError
from pmae.files import cache_folder, digest
from pmae.maskings import version_of
from pmae.model import encoder_arguments, untrained_encoder
from pmae.objectives.edges import EdgeLoss
from pmae.scoring.features import Samples, edge_features, with_labels
from pmae.scoring.linear import Fitted, fit_linear, fit_poolings
from pmae.scoring.probes import majority

FORMAT_VERSION = 4


def _majority(samples: Samples) -> Fitted:
    splits = with_labels(
        {s: y.new_zeros(len(y), 1).float() for s, (_, y) in samples.items()}, samples
    )
    return Fitted.of(majority(splits["train"], len(samples["train"][0].data.classes)), splits)


def pixel_extractor(config: Config, samples: Samples) -> Callable[[Subset], Tensor]:
    """Gives images' leading components, as many as the encoder is wide."""
    labelled = samples["train"][0]
    train = dataclasses.replace(labelled, rows=labelled.data.splits["train"])
    basis = obtain_basis("pca", train, config.width)
    return lambda sample: torch.cat([basis.transform(chunk) for chunk in sample.chunks()])


def _on_pixels(config: Config, samples: Samples) -> Fitted:
    extract = pixel_extractor(config, samples)
    coefficients = {split: extract(sample) for split, (sample, _) in samples.items()}
    return fit_linear(with_labels(coefficients, samples), len(samples["train"][0].data.classes))


def _untrained(config: Config, samples: Samples) -> Fitted:
    fresh = untrained_encoder(config, samples["train"][0].data.channels)
    pooling, fitted = fit_poolings(fresh, config, samples)
    return dataclasses.replace(fitted[pooling], entry=fitted[pooling].entry | {"pooling": pooling})


def on_edges(config: Config, samples: Samples) -> Fitted:
    features = {split: edge_features(sample) for split, (sample, _) in samples.items()}
    classes = len(samples["train"][0].data.classes)
    return fit_linear(with_labels(features, samples), classes, wide=True)


def baselines(
    config: Config, samples: Samples, with_features: bool, untrained: bool
) -> dict[str, Fitted]:
    train = samples["train"][0]
    versions = [TRAINING_VERSION, EVALUATION_VERSION, solvers.VERSIONS["linear"]]
    data = [train.data.fingerprint, train.preprocessing.as_dict(), [*samples], train.data.classes]

    def cached(fit: Callable[[Config, Samples], Fitted], *deciding: Any) -> Fitted:
        key = digest([FORMAT_VERSION, versions, data, fit.__name__, deciding])
        path = cache_folder() / "baselines" / f"{key}.safetensors"
        with suppress(OSError, PmaeError):
            if not with_features:
                predicted, header = read_tensors(path, FORMAT_VERSION)
                return Fitted(predicted, header["entry"])
        fitted = fit(config, samples)
        write_tensors(
            path, fitted.predicted, {"format_version": FORMAT_VERSION, "entry": fitted.entry}
        )
        return fitted

    found = {
        "majority": _majority(samples),
        "pixels": cached(_on_pixels, config.width, version_of(PCA)),
    }
    if untrained:
        encoder = encoder_arguments(config, train.data.channels)
        found["untrained"] = cached(_untrained, encoder, config.init, config.seed, config.pooling)
    return found | {"edges": cached(on_edges, EdgeLoss.version)}
