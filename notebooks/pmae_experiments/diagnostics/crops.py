"""The linear probes with one random crop and flip of each image, the same for all features."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from pmae import solvers
from pmae.data.batches import Cropped
from pmae.data.preprocessing import Subset
from pmae.model import untrained_encoder
from pmae.randomness import Draws, Stream
from pmae.scoring.baselines import pixel_extractor
from pmae.scoring.features import (
    Samples,
    edge_features,
    extract_features,
    with_labels,
)
from pmae.scoring.linear import fit_linear
from pmae.scoring.probes import score
from pmae_experiments.diagnostics.model import Measured, TrainedModel

CROPPED = {  # the splits that each protocol crops
    "whole": (),
    "fitted_on_crops": ("train",),
    "scored_on_crops": ("train", "val", "test"),
}


def _extractors(trained: TrainedModel, samples: Samples) -> dict[str, Callable[[Subset], Tensor]]:
    encoder = trained.run.encoder()
    untrained = untrained_encoder(trained.config, trained.data.channels)
    return {
        "encoder": lambda images: extract_features(encoder, images)["cls"],
        "untrained": lambda images: extract_features(untrained, images)["cls"],
        "pixels": pixel_extractor(trained.config, samples),
        "edges": edge_features,
    }


def crops(trained: TrainedModel) -> Measured:
    """The score of each kind of features, under each protocol, by the logistic and SGD probes."""
    config, samples, classes = trained.config, trained.samples, len(trained.data.classes)
    reported, cropped = [*samples][-1], {}
    for number, (split, (whole, _)) in enumerate(samples.items()):
        draws = Draws(config.seed, Stream.EXAM, number, trained.device)
        cropped[split] = Cropped.of(whole, draws, config.crop_area, config.flip)
    scores: dict[str, Any] = {}
    for name, extract in _extractors(trained, samples).items():
        of_whole = {split: extract(images) for split, (images, _) in samples.items()}
        of_crops = {split: extract(images) for split, images in cropped.items()}
        for protocol, chosen in CROPPED.items():
            features = {s: (of_crops if s in chosen else of_whole)[s] for s in samples}
            splits = with_labels(features, samples)
            entries = {"linear": fit_linear(splits, classes, wide=name == "edges").entry}
            if name == "encoder":
                sgd = solvers.linear_sgd(splits["train"], splits["val"], classes, config.seed)
                entries["linear_sgd"] = score(sgd, splits)
            scores.setdefault(name, {})[protocol] = {p: e[reported] for p, e in entries.items()}
    return Measured(scores, {})
