"""The rules by which every image reaches the model's size and channels."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from torchvision.transforms import InterpolationMode

from pmae.console import counted
from pmae.errors import PmaeError

LARGEST_DEFAULT_SIZE = 64
MOST_CHANNELS = 16
MOST_PIXELS = 80_000_000
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Shape:
    """What is asked of a reader. Whatever is unset follows the data."""

    size: int | None = None
    step: int = 8  # the side is a multiple of this
    channels: int | None = None
    levels: tuple[float, float] | None = None
    # Called with (images, channels, side) as soon as they are roughly known, so that
    # a size that cannot work is refused before the images are brought to it.
    check: Callable[[int, int, int], None] = lambda images, channels, side: None
    fixed: bool = False  # the levels are a run's even if unset, and never follow the other images
    crop: bool = False  # keep the central square, and not all of the image
    as_released: bool = False  # for a run of 7959873, whose splits knew only of exact copies

    def side(self, own: int) -> int:
        """The side for data whose own is `own`: whole steps, and at least two of them."""
        wanted = self.size or min(own, LARGEST_DEFAULT_SIZE)
        return self.step * max(2, math.ceil(wanted / self.step))


class Frame(NamedTuple):
    """The square that an image is brought to."""

    side: int
    crop: bool = False


def fit(
    image: Image.Image, frame: Frame, mode: InterpolationMode = InterpolationMode.BICUBIC
) -> Image.Image:
    """All of the image or its central square, as timm's transform gives them."""
    side, crop = frame
    if not crop:
        return image.resize((side, side), Image.Resampling[mode.name])
    width, height = (int(side * length / min(image.size)) for length in image.size)
    resized = image.resize((width, height), Image.Resampling[mode.name])
    left, top = round((width - side) / 2), round((height - side) / 2)
    return resized if width == height else resized.crop((left, top, left + side, top + side))


def fit_planes(
    image: np.ndarray, frame: Frame, mode: InterpolationMode = InterpolationMode.BICUBIC
) -> np.ndarray:
    """`fit` for an image [H, W, C], with any number of channels."""
    if image.shape[2] == 3 and image.dtype == np.uint8:
        return np.asarray(fit(Image.fromarray(image), frame, mode))
    return np.dstack(
        [np.asarray(fit(Image.fromarray(plane), frame, mode)) for plane in image.transpose(2, 0, 1)]
    )


def fit_arrays(
    images: np.ndarray, frame: Frame, mode: InterpolationMode = InterpolationMode.BICUBIC
) -> np.ndarray:
    """`fit` for images [N, H, W, C]."""
    side = frame.side
    if images.shape[1:3] == (side, side):
        return images
    channels = images.shape[3]
    fitted = np.empty((len(images), side, side, channels), images.dtype)

    def fill(start: int) -> None:
        for image, out in zip(images[start : start + 256], fitted[start:], strict=False):
            out[:] = fit_planes(image, frame, mode)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        tasks = [pool.submit(fill, start) for start in range(0, len(images), 256)]
        for task in counted("Resizing", tasks, "chunk"):
            task.result()
    return fitted


def with_channels(source: str, images: np.ndarray, channels: int) -> np.ndarray:
    """Grey images [N, H, W, 1] as colour, or colour as grey."""
    if images.shape[3] == channels:
        return images
    if (images.shape[3], channels) == (1, 3):
        return images.repeat(3, axis=3)
    if (images.shape[3], channels) == (3, 1):
        grey = (images @ LUMA)[..., None]
        return grey.round().astype(np.uint8) if images.dtype == np.uint8 else grey
    raise PmaeError(f"{source} has images of {images.shape[3]} channels; {channels} are needed.")


def resized_note(frame: Frame, square: bool) -> str:
    how = (
        ", keeping the central square" if frame.crop else ", squeezing all of each image into that"
    )
    return f"to {frame.side}×{frame.side} px{'' if square else how}."
