"""The linear probes on randomly cropped and flipped images, as the authors' code has them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from pmae import solvers
from pmae.data.batches import crop_images, draw_boxes
from pmae.data.preprocessing import Normaliser, Subset, unit_chunks
from pmae.model import untrained_encoder
from pmae.randomness import Draws, Stream
from pmae.scoring.baselines import pixel_extractor
from pmae.scoring.features import (
    Samples,
    edge_features,
    extract_features,
    labelled_samples,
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


@dataclass(frozen=True)
class Cropped(Subset):
    """Each image has one box, so every kind of features sees the same crops."""

    boxes: Tensor

    def chunks(self, count: int | None = None, what: str = "Reading images") -> Iterator[Tensor]:
        normalise, done = Normaliser(self.preprocessing).to(self.device), 0
        for images in unit_chunks(self.data, self.rows, self.device, count, what):
            yield normalise(crop_images(images, self.boxes[done : done + len(images)]))
            done += len(images)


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
    config, data = trained.config, trained.data.limited(trained.config.limit)
    samples = labelled_samples(data, trained.run.preprocessing, trained.device, config.score_test)
    cropped, classes, reported = {}, len(data.classes), [*samples][-1]
    for number, (split, (whole, _)) in enumerate(samples.items()):
        draws = Draws(config.seed, Stream.EXAM, number, trained.device)
        boxes = draw_boxes(draws, len(whole), config.crop_area, config.flip)
        cropped[split] = Cropped(data, whole.rows, whole.preprocessing, whole.device, boxes)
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
