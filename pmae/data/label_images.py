"""A label image as the objects that a person would see in it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence
from torchvision.transforms import InterpolationMode

from pmae.data import tiff
from pmae.data.pixels import is_tiff, open_image
from pmae.data.resize import Frame, fit

MOST_INSTANCES = 255
# What may be remarked of a mask, as it follows a count of such masks.
SOFT = "have a soft edge, and are read as one object: the bright part"
SPECKS = "have mostly objects of a pixel or two, as smooth resizing or compression leaves"
OUTLINE = (
    "have 255 beside small numbers, as an object (for an outline, add --mask-background 0,255)"
)
TOO_MANY = f"have over {MOST_INSTANCES} objects, and keep the largest"


def numbered(values: np.ndarray) -> np.ndarray:
    """A label image [S, S] with 0 as it is, and its largest objects as 1, 2, … in their order."""
    distinct, places, areas = np.unique(values, return_inverse=True, return_counts=True)
    objects = np.flatnonzero(distinct)
    kept = np.sort(objects[np.argsort(-areas[objects], kind="stable")[:MOST_INSTANCES]])
    numbers = np.zeros(len(distinct), np.uint8)
    numbers[kept] = 1 + np.arange(len(kept))
    return numbers[places].reshape(values.shape)


def without(values: np.ndarray, background: Collection[int]) -> np.ndarray:
    """Label images with 0 for the values in `background`, and for no other."""
    shifted = values if 0 in background else values.astype(np.int64) + (values >= 0)
    return np.where(np.isin(values, list(background)), 0, shifted)


def check_size(size: Sequence[int], image: Sequence[int], what: str = "") -> None:
    """A mask has its image's size, or a whole multiple of it."""
    if size[0] % image[0] or size[0] * image[1] != size[1] * image[0]:
        turned = "; save it after the image's EXIF rotation" * (tuple(size) == tuple(image)[::-1])
        raise ValueError(
            f"{what}{size[0]}×{size[1]}, and its upright image is {image[0]}×{image[1]}{turned}"
        )


def _as_numbers(values: np.ndarray) -> np.ndarray:
    """Colours [H, W, C] as a number each: a grey's level, or else 0xRRGGBB. Transparent is 0."""
    if values.ndim == 2:
        return values.astype(np.uint8) if values.dtype == np.bool_ else np.nan_to_num(values)
    colours, alpha = values[..., :3], values[..., 3] if values.shape[2] == 4 else None
    if alpha is not None and alpha.min() != alpha.max():
        if (colours == colours[0, 0]).all():
            return alpha
        colours = colours * (alpha > 0)[..., None]
    if (colours == colours[..., :1]).all():
        return colours[..., 0]
    base = 256 if values.dtype == np.uint8 else 65536
    return colours.astype(np.int64) @ [base**2, base, 1]


def _layers(path: Path) -> Iterator[np.ndarray]:
    """JPEG smears every edge into values of its own, so it holds one object: its bright part."""
    if is_tiff(path):
        yield from map(_as_numbers, tiff.read_layers(path))
        return
    with open_image(path) as file:
        if file.format in ("JPEG", "MPO"):
            values = np.asarray(ImageOps.exif_transpose(file).convert("L"))
            yield (values > values.max() / 2) * np.uint8(255)
            return
        for page in map(ImageOps.exif_transpose, ImageSequence.Iterator(file)):
            yield _as_numbers(
                np.asarray(page if len(page.getbands()) == 1 else page.convert("RGBA"))
            )


def _read_layer(values: np.ndarray, remarks: set[str]) -> np.ndarray:
    distinct, areas = np.unique(values[values != 0], return_counts=True)
    if len(distinct) < 2:
        return values
    corner = values[:-1, :-1]
    flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    solid, solid_areas = np.unique(corner[flat & (corner != 0)], return_counts=True)
    top, between = distinct[-1], solid_areas[solid != distinct[-1]].sum() / areas[:-1].sum()
    white = top in (255, 65535) or (values.dtype.kind == "f" and top <= 1)
    if white and top in solid and between < 0.2:
        remarks.add(SOFT)
        return np.where(values > top / 2, top, 0)
    if top == 255 and distinct[-2] < 100:
        remarks.add(OUTLINE)
    if len(distinct) > 4 and 2 * len(solid) < len(distinct):
        remarks.add(SPECKS)
    return values


def read_objects(
    paths: Sequence[Path],
    frame: Frame,
    image_size: Sequence[int],
    background: Collection[int] = (0,),
) -> tuple[np.ndarray, set[str]]:
    """Instance numbers [S, S] from all pages of an image's masks, and what is to be remarked."""
    merged, remarks = np.zeros((frame.side, frame.side), np.int64), set[str]()
    for values in (layer for path in paths for layer in _layers(path)):
        check_size(values.shape[::-1], image_size)
        values = _read_layer(without(values, background), remarks)
        places = Image.fromarray(np.arange(values.size, dtype=np.int32).reshape(values.shape))
        small = values.ravel()[np.asarray(fit(places, frame, InterpolationMode.NEAREST))]
        numbers = 1 + merged.max() + np.unique(small).searchsorted(small)
        merged = np.where(small != 0, numbers, merged)
    if len(np.unique(merged[merged != 0])) > MOST_INSTANCES:
        remarks.add(TOO_MANY)
    return numbered(merged), remarks


def background_notes(masks: np.ndarray) -> list[str]:
    """Objects all around the border of most masks suggest that 0 is not their background."""
    sample = masks[:: max(1, len(masks) // 200)]
    sample = sample[sample.any(axis=(1, 2))]
    borders = np.concatenate([sample[:, [0, -1]], sample[:, :, [0, -1]].swapaxes(1, 2)], axis=1)
    if 2 * np.sum((borders != 0).mean(axis=(1, 2)) > 0.8) <= len(sample):
        return []
    return [
        "Most masks have no background along their border, since every value but 0 is an object. "
        "Name the background's values with --mask-background, such as 255, or 2,3 for a trimap."
    ]
