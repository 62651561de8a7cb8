"""What a frozen encoder holds: at each layer, with few labels, and from altered images."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pmae import solvers
from pmae.bases import obtain_basis
from pmae.config import POOLINGS
from pmae.data.preprocessing import Preprocessing, Subset
from pmae.model import pool
from pmae.scoring.features import Samples, Splits, edge_features, encode_splits, with_labels
from pmae.scoring.few_labels import label_curve
from pmae.scoring.linear import fit_linear
from pmae.scoring.probes import score
from pmae_experiments.diagnostics.model import Measured, TrainedModel

SOME = {"train": 10_000, "val": 1_000, "test": 5_000}  # where many probes each need new features
LEADING = (4, 16, 64, 256)


@dataclass(frozen=True)
class Altered(Subset):
    alter: Callable[[Tensor], Tensor]

    def chunks(self, count: int | None = None, what: str = "Reading images") -> Iterator[Tensor]:
        return map(self.alter, super().chunks(count, what))


def _first(samples: Samples, counts: dict[str, int]) -> Samples:
    return {
        split: (replace(images, rows=images.rows[: counts.get(split)]), labels[: counts.get(split)])
        for split, (images, labels) in samples.items()
    }


def _with_gabor(trained: TrainedModel, samples: Samples) -> dict[str, Splits]:
    edges = with_labels({split: edge_features(x) for split, (x, _) in samples.items()}, samples)
    return encode_splits(trained.run.encoder(), samples) | {"edges": edges}


def layers(trained: TrainedModel) -> Measured:
    """The linear probe on each block's output, which goes through the encoder's last norm."""
    encoder, samples, classes = trained.run.encoder(), trained.samples, len(trained.data.classes)
    found = {(block, pooling): list[Tensor]() for block in encoder.blocks for pooling in POOLINGS}

    def keep(block: torch.nn.Module, _: object, tokens: Tensor) -> None:
        for pooling in POOLINGS:
            found[block, pooling].append(pool(encoder.norm(tokens), pooling).clone())

    for block in encoder.blocks:
        block.register_forward_hook(keep)
    encode_splits(encoder, samples)
    scores: dict[str, Any] = {pooling: {"val": [], "scored": []} for pooling in POOLINGS}
    for (_, pooling), parts in found.items():
        by_split = torch.cat(parts).split([len(images) for images, _ in samples.values()])
        splits = with_labels(dict(zip(samples, by_split, strict=True)), samples)
        entry = fit_linear(splits, classes).entry
        scores[pooling]["val"].append(entry["val"])
        scores[pooling]["scored"].append(entry[[*samples][-1]])
    return Measured(scores, {})


def labels(trained: TrainedModel) -> Measured:
    """Balanced accuracy with 2 to 50 labels of a class. Every run gets the same labelled images."""
    samples = _first(trained.samples, {"train": SOME["train"]})
    features, classes = _with_gabor(trained, samples), len(trained.data.classes)
    return Measured(label_curve(features, [*samples][-1], classes) or {}, {})


def spectrum(trained: TrainedModel) -> Measured:
    """Accuracy on images that have only their leading principal components, or only the rest.

    The probe is `refitted` to such images, or is `unchanged` from whole ones.
    """
    samples, classes = _first(trained.samples, SOME), len(trained.data.classes)
    train, split = trained.sample(trained.data.splits["train"]), [*samples][-1]
    basis = obtain_basis("pca", train, max(LEADING))

    def part(kept: str, count: int, images: Tensor) -> Tensor:
        coefficients = basis.transform(images)
        coefficients[:, count:] = 0
        leading = basis.inverse(coefficients)
        return leading if kept == "leading" else images - leading

    rows, whole = [], dict[str, Any]()
    for kept, count in [("whole", 0), *((k, n) for k in ("leading", "rest") for n in LEADING)]:
        alter = partial(part, kept, count)
        altered: Samples = {
            name: (Altered(x.data, x.rows, x.preprocessing, x.device, alter), y)
            for name, (x, y) in samples.items()
        }
        share = 100 * float(basis.shares[:count].sum())
        about = {"kept": kept, "components": count, "variance": share}
        for name, splits in _with_gabor(trained, altered).items():
            fitted = fit_linear(splits, classes, wide=name == "edges")
            unchanged = score(whole.setdefault(name, fitted.probe), splits)[split]
            scores = {"refitted": fitted.entry[split], "unchanged": unchanged}
            rows.append(about | {"features": name} | scores)
    images = {name: len(labels) for name, (_, labels) in samples.items()}
    return Measured({"images": images, "rows": rows}, {})


def renormalised(trained: TrainedModel) -> Measured:
    """The probes on images with the normalisation of training, and with one for each pixel."""
    data, classes = trained.samples["train"][0].data, len(trained.data.classes)
    views = {"own": trained.run.preprocessing, "pixel": Preprocessing.fit(data, "pixel")}
    scores: dict[str, Any] = {name: {} for name in views}
    for name, view in views.items():
        samples = {s: (replace(x, preprocessing=view), y) for s, (x, y) in trained.samples.items()}
        for pooling, splits in encode_splits(trained.run.encoder(), samples).items():
            sgd = solvers.linear_sgd(splits["train"], splits["val"], classes, trained.config.seed)
            entries = {"linear": fit_linear(splits, classes).entry, "sgd": score(sgd, splits)}
            scores[name][pooling] = {probe: e[[*samples][-1]] for probe, e in entries.items()}
    return Measured(scores, {})
