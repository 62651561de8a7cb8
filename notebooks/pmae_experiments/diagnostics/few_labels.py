"""The linear probe with a few labels of each class, for a set that is too easy with all of them."""

import statistics

import numpy as np
import torch

from pmae import solvers
from pmae.model import Encoder, untrained_encoder
from pmae.scoring.features import Samples, encode_splits
from pmae.scoring.metrics import headline
from pmae.solvers import Labelled
from pmae_experiments.diagnostics.model import Measured, TrainedModel

EACH, DRAWS = 5, 10  # labels of a class, and how often they are drawn


def _accuracy(encoder: Encoder, samples: Samples, draws: list[np.ndarray], split: str) -> float:
    """Validation chooses each draw's penalty and the pooling, as it does with every label."""
    classes, by_pooling = len(samples["train"][0].data.classes), []
    for splits in encode_splits(encoder, samples).values():
        few = (Labelled(*(part[rows] for part in splits["train"])) for rows in draws)
        fitted = [solvers.logistic(train, splits["val"], classes) for train in few]
        by_pooling.append(
            [
                statistics.fmean(headline(probe.predict(features), labels) for probe in fitted)
                for features, labels in (splits["val"], splits[split])
            ]
        )
    return max(by_pooling, key=lambda scores: scores[0])[1]


def few_labels(trained: TrainedModel) -> Measured:
    """Every run gets the same labelled images."""
    config, data = trained.config, trained.data.limited(trained.config.limit)
    assert data.labels is not None
    train, rng = data.labelled("train"), np.random.default_rng(0)
    by_class = [train[data.labels[train] == label] for label in np.unique(data.labels[train])]
    drawn = [np.concatenate([rng.permutation(r)[:EACH] for r in by_class]) for _ in range(DRAWS)]
    rows = {split: data.labelled(split) for split in ("val", trained.split)}
    samples = {
        split: (trained.sample(part), torch.tensor(data.labels[part]).to(trained.device))
        for split, part in (rows | {"train": np.concatenate(drawn)}).items()
    }
    draws = np.split(np.arange(len(samples["train"][0])), DRAWS)
    encoders = {
        "accuracy": trained.run.encoder(),
        "untrained": untrained_encoder(config, data.channels),
    }
    scores = {name: _accuracy(e, samples, draws, trained.split) for name, e in encoders.items()}
    return Measured({"labels": len(drawn[0]), **scores}, {})
