"""A linear classifier as a run keeps it: calibrated, and with a test for unfamiliar images."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import torch
import torch.nn.functional as F
from torch import Tensor

from pmae.solvers import Labelled, nearest, probabilities

FALSE_ALARMS = 0.05
MOST_REMEMBERED, NEIGHBOURS = 2000, 3
FEWEST_FOR_THRESHOLD = 100
BINS = 10


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of `logits` with the least loss on these images (Guo et al., 2017).

    The targets are smoothed by one image's worth, or a few right answers would prove certainty.
    """
    doubt, logits = 1 / (len(labels) + 2), logits.double()

    def loss(log_temperature: float) -> float:
        scaled = logits / math.exp(log_temperature)
        if labels.ndim == 1:
            return float(F.cross_entropy(scaled, labels, label_smoothing=doubt))
        return float(
            F.binary_cross_entropy_with_logits(scaled, (labels.double() - doubt / 2).abs())
        )

    return math.exp(scipy.optimize.minimize_scalar(loss, bounds=(-1.5, 3), method="bounded").x)


def calibration_error(predicted: Tensor, labels: Tensor) -> float:
    """The mean gap in points between confidence and accuracy, in equal bins of confidence."""
    if labels.ndim == 1:
        confidence, right = predicted.amax(dim=1), predicted.argmax(dim=1) == labels
    else:
        confidence, right = predicted.maximum(1 - predicted), (predicted > 0.5) == labels
    bins = (confidence.flatten() * BINS).long().clamp(max=BINS - 1).cpu()
    gaps = np.bincount(bins, (confidence - right.float()).flatten().cpu())
    return 100 * float(np.abs(gaps).sum()) / len(bins)


@dataclass(frozen=True)
class Head:
    """Calibrated logits are `(features - centre) @ weight + bias`."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    @classmethod
    def calibrated(cls, centre: Tensor, weight: Tensor, bias: Tensor, val: Labelled) -> "Head":
        temperature = fit_temperature((val.features - centre) @ weight + bias, val.labels)
        return cls(centre.cpu(), weight.cpu() / temperature, bias.cpu() / temperature)

    def predict(self, features: Tensor, multilabel: bool) -> Tensor:
        return probabilities((features.cpu() - self.centre) @ self.weight + self.bias, multilabel)


@dataclass(frozen=True)
class Familiar:
    """Some training images' whitened vectors. An image far from its nearest few is unfamiliar."""

    whitening: Tensor
    vectors: Tensor
    threshold: Tensor

    @classmethod
    def fit(cls, train: Tensor, val: Tensor) -> "Familiar":
        """The threshold is passed by `FALSE_ALARMS` of images that are not among the vectors."""
        from sklearn.covariance import oas

        train, val = train.cpu(), val.cpu()
        if len(val) < FEWEST_FOR_THRESHOLD:
            spare = min(FEWEST_FOR_THRESHOLD, len(train) // 4)
            train, val = train[spare:], torch.cat([val, train[:spare]])
        train = train[:MOST_REMEMBERED]
        std = train.std(dim=0, correction=0).clamp(min=1e-4)
        variances, axes = np.linalg.eigh(oas((train / std).double().numpy())[0])
        whitening = torch.tensor(axes / np.sqrt(variances.clip(min=1e-6))).float() / std[:, None]
        distances = cls(whitening, train @ whitening, torch.zeros(1)).distances(val)
        rank = min(len(val), math.ceil((1 - FALSE_ALARMS) * (len(val) + 1)))
        return cls(whitening, train @ whitening, distances.kthvalue(rank).values[None])

    def distances(self, features: Tensor) -> Tensor:
        queries = features.cpu() @ self.whitening
        rows = nearest(queries, self.vectors, min(NEIGHBOURS, len(self.vectors)))
        return (self.vectors[rows] - queries[:, None]).norm(dim=2).mean(dim=1)

    def flags(self, features: Tensor) -> Tensor:
        return self.distances(features) > self.threshold


@dataclass(frozen=True)
class Classifiers:
    """The heads of one scoring by name, and `about` them: classes, pooling, public model."""

    heads: dict[str, Head]
    familiar: Familiar  # on the `appearance` of images
    about: dict[str, Any]
