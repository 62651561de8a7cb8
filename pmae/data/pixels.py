"""One image file to pixels. Pillow does the decoding."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from torchvision.transforms import InterpolationMode

from pmae.data.imageset import pixel_digest
from pmae.data.resize import fit

MOST_PIXELS = 80_000_000
TOO_LARGE = f"over {MOST_PIXELS // 10**6} megapixels"
MOST_INSTANCES = 255


class Header(NamedTuple):
    shorter_side: int
    deep: bool  # grey with more than 8 bits
    colour: bool
    pages: int


class Decoded(NamedTuple):
    pixels: np.ndarray  # [S, S, C] uint8, or float32 in a deep file's own units
    digest: int
    size: tuple[int, int]  # of the upright file
    levels: tuple[float, float] | None  # a deep file's lowest and highest values
    pages: int = 1


def describe_failure(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "empty or not an image"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _open(path: Path | str) -> Image.Image:
    image = Image.open(path)
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def read_header(path: Path) -> Header:
    with _open(path) as image:
        colour = Image.getmodebase(image.mode) != "L"
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        return Header(min(image.size), _is_deep(image), colour, pages)


def read_image(path: Path | str, side: int) -> Decoded:
    """The upright image at `side` pixels. Transparency and colour profiles are ignored."""
    with _open(path) as image:
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        ImageOps.exif_transpose(image, in_place=True)
        if not _is_deep(image):
            rgb = image if image.mode == "RGB" else image.convert("RGB")
            pixels = np.asarray(fit(image if image.mode == "L" else rgb, side))
            digest = pixel_digest(np.frombuffer(rgb.tobytes(), np.uint8))
            return Decoded(np.atleast_3d(pixels), digest, rgb.size, None, pages)
        values = np.asarray(image).astype(np.float32)
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise ValueError("has pixels that are not numbers")
        pixels = np.asarray(fit(Image.fromarray(values), side)).clip(low, high)
        return Decoded(pixels[..., None], pixel_digest(values), image.size, (low, high), pages)


def read_for_display(path: Path) -> Image.Image:
    """The upright image in RGB at its own size. A deep one is spread over its own range."""
    with _open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if not _is_deep(image):
            return image.convert("RGB")
        values = np.asarray(image).astype(np.float32)
    levels = (values - values.min()) * (255 / (np.ptp(values) or 1))
    return Image.fromarray(levels.round().astype(np.uint8)).convert("RGB")


def numbered(values: np.ndarray) -> np.ndarray:
    """A label image [S, S] with 0 as it is, and its other values as 1, 2, … in their order."""
    distinct = np.unique(values[values != 0])
    if len(distinct) > MOST_INSTANCES:
        raise ValueError(f"has over {MOST_INSTANCES} distinct values")
    return np.where(values != 0, 1 + distinct.searchsorted(values), 0).astype(np.uint8)


def read_mask(path: Path, side: int, image_size: tuple[int, int]) -> np.ndarray:
    """A label image as instance numbers [S, S]. Each value or colour but 0 is one instance.

    JPEG smears every edge into values of its own, so it can hold one object alone: the bright part.
    """
    with _open(path) as mask:
        ImageOps.exif_transpose(mask, in_place=True)
        if mask.size != tuple(image_size):
            raise ValueError(
                f"{mask.width}×{mask.height}, and its upright image is "
                f"{image_size[0]}×{image_size[1]}"
            )
        lossy = mask.format == "JPEG"
        plain = mask if len(mask.getbands()) == 1 else mask.convert("L" if lossy else "RGB")
        values = np.asarray(fit(plain, side, InterpolationMode.NEAREST))
        if lossy:
            values = values > np.asarray(plain).max() / 2
    return numbered(values @ [1 << 16, 1 << 8, 1] if values.ndim == 3 else values)
