"""TIFF files, through tifffile. Pillow scrambles, cuts or refuses many of those of instruments."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pmae.data.resize import MOST_CHANNELS, MOST_PIXELS

SUFFIXES = (".tif", ".tiff")
# For each orientation: whether to swap the axes, and then the steps down and across.
UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1)}
UPRIGHT |= {7: (1, -1, -1), 8: (1, -1, 1)}


class Tiff(NamedTuple):
    values: np.ndarray  # [H, W, C], upright
    pages: int
    alpha: bool  # the last channel
    no_data: float | None


@contextmanager
def opened(path: Path | str) -> Iterator[Any]:
    import tifffile  # late: an .npz trains without it

    tifffile.logger().disabled = True  # its complaints about a file would follow our own
    with tifffile.TiffFile(path, _multifile=False) as file:  # OME's metadata may name other files
        if not file.pages:
            raise ValueError("cut short")
        if file.pages.first.imagewidth * file.pages.first.imagelength > MOST_PIXELS:
            raise Image.DecompressionBombError
        yield file


def main_series(file: Any) -> Any:
    """The first that is not a thumbnail."""
    return next((s for s in file.series if not s.keyframe.is_reduced), file.series[0])


def _photometric(page: Any) -> str:
    """With no such tag, tifffile has a plain 0, and reads the values as they are."""
    return getattr(page.photometric, "name", "MINISBLACK")


def axes_of(series: Any) -> dict[str, int]:
    """The length of each axis: Y and X, C or S for channels, and others for a stack."""
    axes, shape = series.axes, series.shape
    # Given an array [H, W, C] and no more, tifffile writes H pages.
    if axes == "QYX" and shape[2] <= MOST_CHANNELS and shape[2] < min(shape[:2]):
        axes = "YXS"
    return dict(zip(axes, shape, strict=True))


def _upright(values: np.ndarray, page: Any) -> np.ndarray:
    swap, down, across = UPRIGHT.get(page.tags.valueof("Orientation"), (0, 1, 1))
    return (values.swapaxes(0, 1) if swap else values)[::down, ::across]


def _needs_converting(page: Any) -> bool:
    """Palettes, inks and the like, which Pillow turns into what is shown."""
    plain = _photometric(page) in ("MINISBLACK", "RGB") and page.bitspersample == 8
    premultiplied = any(kind == 1 for kind in page.extrasamples)
    return page.dtype in (np.uint8, np.bool_) and (premultiplied or not plain)


def read_tiff(path: Path | str) -> Tiff | None:
    """Every channel of the first image, or None if its colours are for Pillow to convert."""
    with opened(path) as file:
        series = main_series(file)
        page, axes = series.keyframe, axes_of(series)
        if _needs_converting(page) and axes.get("C", 1) == 1:  # ImageJ colours channels for show
            return None
        channels = axes.get("C", 1) * axes.get("S", 1)
        if channels > MOST_CHANNELS or page.dtype is None or page.dtype.kind == "c":
            what = f"{channels} channels" if channels > MOST_CHANNELS else "complex or odd samples"
            raise ValueError(f"has {what}; up to {MOST_CHANNELS} channels of real numbers are read")
        images = math.prod(series.shape) // (channels * axes["Y"] * axes["X"])
        if images == 1 or ("C" in axes and "C" not in page.axes):
            if math.prod(series.shape) > MOST_CHANNELS * MOST_PIXELS:
                raise Image.DecompressionBombError
            values, names = series.asarray().reshape(tuple(axes.values())), list(axes)
        else:
            values, names = page.asarray(), list(page.axes)
        values = np.moveaxis(values, [names.index("Y"), names.index("X")], [0, 1])
        first = tuple(slice(None) if name in "CS" else 0 for name in names if name not in "YX")
        values = values[:, :, *first].reshape(*values.shape[:2], channels)
        values = _upright(values.astype(values.dtype.newbyteorder("="), copy=False), page)
        if _photometric(page) == "MINISWHITE":
            top = 2**page.bitspersample - 1 if values.dtype.kind == "u" else 0
            values = top - values
        alpha = bool(page.extrasamples) and page.extrasamples[-1] != 0 and channels in (2, 4)
        if alpha and (file.is_shaped or values.dtype != np.uint8):
            # tifffile calls any fourth channel alpha, and there are few levels in a true one.
            alpha = len(np.unique(values[..., -1])) <= 2
        padded = _photometric(page) == "RGB" and channels == 4 and values.dtype == np.uint8
        alpha = alpha or (padded and bool((values[..., 3] == 255).all()))
        no_data = page.tags.valueof("GDAL_NODATA")
        pages = images + sum(not s.keyframe.is_reduced for s in file.series if s is not series)
        return Tiff(values, pages, alpha, float(no_data) if no_data else None)


def read_layers(path: Path | str) -> Iterator[np.ndarray]:
    """Each page of a mask, as [H, W, C] if it is in colour, and else each band as [H, W]."""
    with opened(path) as file:
        for page in file.pages:
            if not page.is_reduced:
                values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1)
                values = _upright(values.reshape(*values.shape[:2], -1), page)
                coloured = _photometric(page) in ("RGB", "YCBCR")
                yield from [values] if coloured else np.moveaxis(values, 2, 0)
