"""Measures with no ceiling, on images whose objects have a COCO file's categories.

Each comes with its values on resamples of the scored images. All runs share those resamples, so
their differences give an interval that is paired by image.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import skimage
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from pmae.config import POOLINGS
from pmae.data import ImageSet, coco
from pmae.data.arrays import from_arrays
from pmae.data.resize import Frame, Shape, fit, with_channels
from pmae.errors import PmaeError
from pmae.model import patchify
from pmae.scoring.features import encode_splits
from pmae.scoring.linear import fit_linear
from pmae.scoring.metrics import mean_average_precision
from pmae.scoring.public import Public, load_public
from pmae.solvers import Labelled
from pmae.transforms.objects import bounding_boxes, pixels_in_patches
from pmae_experiments.diagnostics.model import Measured, TrainedModel
from pmae_experiments.paths import project_data

RESAMPLES = 200
MOST_PATCHES = 100_000  # that the probe is fitted on
HIDDEN_SHARES = 0.02, 0.6  # of the patches, in the box of an object that may be hidden
# A frozen public encoder, and the side at which it sees a crop.
RECOGNISER = "resnet18.a1_in1k", 128
# Masks that `pmae segment` made, by their ids: hair, a helmet, a spoon, a cup's rim and a mast.
EXAMPLES = 4, 2, 18, 23, 27
BLUR = 1 / 14  # of the image's side: the standard deviation of the baseline's Gaussian


def resampled(name: str, measure: Callable[[np.ndarray], float], count: int) -> dict[str, Any]:
    """`measure` takes how often each of `count` images is drawn."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    return {
        name: float(measure(np.ones(count))),
        f"{name}_resampled": [round(float(measure(weights)), 2) for weights in draws],
    }


def resampled_mean(name: str, values: np.ndarray) -> dict[str, Any]:
    return resampled(name, lambda weights: np.average(values, weights=weights), len(values))


def require_categories(data: ImageSet) -> None:
    if not data.annotations:
        raise PmaeError(f"{data.name} has no labels from the categories of a COCO file.")


def class_maps(trained: TrainedModel) -> dict[str, Tensor]:
    """For each split, the class [N, S, S] of each pixel: from 1, on a background of 0."""
    require_categories(data := trained.data)
    assert data.paths
    entries, frame = coco.match(data.annotations, data.paths), Frame(data.size, data.cropped)
    return {
        split: torch.tensor(
            np.stack([coco.draw(entries[r], frame, classes=data.classes) for r in x.rows])
        )
        for split, (x, _) in trained.samples.items()
    }


def mean_iou(predicted: Tensor, truth: Tensor, classes: int) -> Callable[[np.ndarray], float]:
    """Of classes [N, L], over those that are true or predicted anywhere, by the images' weights."""
    said, true = (F.one_hot(labels, classes).bool() for labels in (predicted, truth))
    both, either = ((said & true).sum(dim=1).numpy(), (said | true).sum(dim=1).numpy())

    def measure(weights: np.ndarray) -> float:
        present = weights @ either > 0
        return 100 * float(np.mean((weights @ both)[present] / (weights @ either)[present]))

    return measure


def recognition(trained: TrainedModel) -> Measured:
    """Linear probes for the classes in an image, and for the commonest class in each patch."""
    samples, maps, split = trained.samples, class_maps(trained), [*trained.samples][-1]
    encoder, classes, tokens = trained.run.encoder(), len(trained.data.classes), list[Tensor]()
    encoder.norm.register_forward_hook(lambda _, __, output: tokens.append(output[:, 1:].cpu()))
    pooled = encode_splits(encoder, samples)
    fitted = {name: fit_linear(pooled[name], classes, wide=True) for name in POOLINGS}
    pooling = max(fitted, key=lambda name: fitted[name].entry["average_precision"]["val"] or 0)
    answers, flags = fitted[pooling].predicted[split].cpu().numpy(), samples[split][1].cpu().numpy()
    scores = resampled("map", lambda w: mean_average_precision(answers, flags, w) or 0, len(flags))

    by_split, patches = torch.cat(tokens).split([len(m) for m in maps.values()]), {}
    for (name, pixels), features in zip(maps.items(), by_split, strict=True):
        labels = patchify(pixels[:, None], trained.config.patch).mode(dim=2).values.long()
        patches[name] = Labelled(features.flatten(0, 1), labels.flatten())
    some = np.random.default_rng(0).permutation(len(patches["train"].labels))[:MOST_PATCHES]
    patches["train"] = Labelled(*(part[some] for part in patches["train"]))
    predicted = fit_linear(patches, classes + 1, wide=True).predicted[split].argmax(dim=1)
    predicted, truth = (x.view(len(flags), -1) for x in (predicted, patches[split].labels))
    scores |= resampled("miou", mean_iou(predicted, truth, classes + 1), len(flags))
    background = mean_iou(0 * truth, truth, classes + 1)(np.ones(len(flags)))
    return Measured(
        {"images": len(flags), "pooling": pooling, "background": background} | scores, {}
    )


def blurred(images: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Each pixel of `images` that is `hidden` [N, S, S], as a weighted mean of the visible ones."""
    places = np.linspace(0, 1, images.shape[1])
    kernel = np.exp(-0.5 * ((places[:, None] - places) / BLUR) ** 2)
    filled = images.astype(np.float32)
    for image, where in zip(filled, hidden, strict=True):
        planes = kernel @ (image.transpose(2, 0, 1) * ~where) @ kernel / (kernel @ ~where @ kernel)
        image[where] = planes.transpose(1, 2, 0)[where]
    return filled


def _chosen(
    trained: TrainedModel, split: str, maps: Tensor
) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """The images that have an object to hide, the pixels of the largest such, and its class."""
    data, config, rows = trained.data, trained.config, trained.samples[split][0].rows
    assert data.masks is not None
    masks = torch.from_numpy(data.masks[rows])
    pixels = pixels_in_patches(masks, data.most_objects, config.patch)
    shares = bounding_boxes(pixels > 0, config.grid).float().mean(dim=2)
    areas = pixels.sum(dim=2) * (shares >= HIDDEN_SHARES[0]) * (shares <= HIDDEN_SHARES[1])
    where, usable = masks == 1 + areas.argmax(dim=1)[:, None, None], areas.any(dim=1)
    labels = (maps * where).amax(dim=(1, 2)).long() - 1
    usable &= labels >= 0
    if not usable.any():
        raise PmaeError(f"No {split} image of {data.name} has an object of a size to hide.")
    return data.images[rows[usable.numpy()]], where[usable].numpy(), labels[usable]


def _embedded(recogniser: Public, images: np.ndarray, where: np.ndarray, device: Any) -> Tensor:
    """Of each image's crop around its object."""
    crops = [
        skimage.transform.resize(
            image[skimage.measure.regionprops(m.astype(int))[0].slice],
            (recogniser.size,) * 2,
            preserve_range=True,
        )
        for image, m in zip(images, where, strict=True)
    ]
    data = from_arrays(
        "crops",
        {"train_images": np.stack(crops).round().astype(np.uint8)},
        Shape(recogniser.size, 1),
    )
    return recogniser.embed(data, np.arange(len(crops)), device).cpu()


def hidden_object(trained: TrainedModel) -> Measured:
    """Hide one whole object of each image, by its outline and by its box, and nothing else.

    The `error` is the root mean square over the object's own pixels, out of 255. It is `recognised`
    if a frozen public encoder names its class, by a probe that was fitted to true objects.
    """
    recogniser, device, split = load_public(*RECOGNISER), trained.device, [*trained.samples][-1]
    chosen = {name: _chosen(trained, name, maps) for name, maps in class_maps(trained).items()}
    true = {n: Labelled(_embedded(recogniser, x, m, device), y) for n, (x, m, y) in chosen.items()}
    fitted = fit_linear(true, len(trained.data.classes), wide=True)
    (images, where, labels), probe = chosen[split], fitted.probe
    assert probe

    def marks(paintings: dict[str, np.ndarray]) -> dict[str, Any]:
        errors, right, found = {}, {}, dict[str, Any]()
        for style, painted in paintings.items():
            squares = np.square(painted - images).mean(axis=3)
            errors[style] = np.sqrt(squares.mean(axis=(1, 2), where=where))
            answers = probe.predict(_embedded(recogniser, painted, where, device)).argmax(dim=1)
            right[style] = 100.0 * (answers == labels).numpy()
        errors["gain"] = errors["box"] - errors["outline"]
        right["gain"] = right["outline"] - right["box"]
        for measure, by_style in {"error": errors, "recognised": right}.items():
            for style, values in by_style.items():
                found |= resampled_mean(f"{style}_{measure}", values)
        return found

    hidden = {"outline": trained.covering(where)}
    hidden["box"] = bounding_boxes(hidden["outline"], trained.config.grid)
    scores: dict[str, Any] = {
        "model": marks({style: trained.paint(images, h) for style, h in hidden.items()}),
        "blur": marks({style: blurred(images, trained.pixels(h)) for style, h in hidden.items()}),
    }
    scores["largest_class"] = 100 * float(
        (labels == true["train"].labels.mode().values).float().mean()
    )
    return Measured({"images": len(images), "true": fitted.entry[split]} | scores, {})


def examples(trained: TrainedModel) -> Measured:
    """Paint an object in each of the photographs that we may show, which scikit-image ships."""
    frame, images, masks = Frame(trained.data.size, crop=True), [], []
    for name, entry in coco.entries(project_data("photograph-masks.json")).items():
        photograph = Image.fromarray(getattr(skimage.data, name.partition(".")[0])())
        for one in (a for a in entry.annotations if a["id"] in EXAMPLES):
            images.append(np.asarray(fit(photograph, frame)))
            masks.append(coco.draw(entry._replace(annotations=[one]), frame) > 0)
    given = with_channels("photographs", np.stack(images), trained.data.channels)
    hidden = trained.covering(np.stack(masks))
    return Measured({}, trained.shown(given, hidden, trained.paint(given, hidden)))
