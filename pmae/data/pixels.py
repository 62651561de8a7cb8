"""One image file to pixels. Pillow, tifffile and imagecodecs do the decoding."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from pmae.data import tiff
from pmae.data.imageset import pixel_digest
from pmae.data.resize import MOST_PIXELS, Frame, fit, fit_planes

TOO_LARGE = f"over {MOST_PIXELS // 10**6} megapixels"
WHITE = 65535
HUGE = 1e30  # no measurement is, so it marks a missing one
USUAL_NO_DATA = (-9999, -32767, -32768, -99999, -(2**31))
# What may be remarked of a file, as it follows a count of such files.
STACK = "have several pages, of which the first is read"
TRANSPARENT = "have transparency, which is ignored"
ALPHA_ALONE = "have their picture in the alpha channel alone, and are laid on a plain ground"
NO_DATA = "have no-data or NaN pixels, which take their image's lowest value"
BLANK = "are blank"


class Header(NamedTuple):
    shorter_side: int
    deep: bool  # not of 8 bits
    colour: bool
    pages: int


class Decoded(NamedTuple):
    pixels: np.ndarray  # [S, S, C] uint8, or float32 in a deep file's own units
    digest: int
    size: tuple[int, int]  # of the upright file
    levels: tuple[float, float] | None  # a deep file's lowest and highest values
    pages: int = 1
    remarks: tuple[str, ...] = ()


class Raster(NamedTuple):
    """An upright file: a picture in 8-bit grey or RGB, or any other as values [H, W, C]."""

    content: Image.Image | np.ndarray
    pages: int
    remarks: tuple[str, ...]


def describe_failure(error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return TOO_LARGE
    if isinstance(error, UnidentifiedImageError):
        return "empty or not an image"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def open_image(path: Path | str) -> ImageFile.ImageFile:
    image = Image.open(path)
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise Image.DecompressionBombError
    return image


def is_tiff(path: Path | str) -> bool:
    """A file that is only named as one is Pillow's to identify."""
    if not str(path).lower().endswith(tiff.SUFFIXES):
        return False
    with open(path, "rb") as file:
        return file.read(2) in (b"II", b"MM")


def read_header(path: Path) -> Header:
    if is_tiff(path):
        with tiff.opened(path) as file:
            series = tiff.main_series(file)
            axes, deep = tiff.axes_of(series), series.dtype != np.uint8
            return Header(min(axes["Y"], axes["X"]), deep, "S" in axes, len(file.pages))
    with open_image(path) as image:
        colour = Image.getmodebase(image.mode) != "L"
        return Header(min(image.size), image.mode.startswith(("I", "F")), colour, 1)


def _opaque(image: Image.Image, pages: int) -> Raster:
    remarks: tuple[str, ...] = ()
    if image.has_transparency_data:
        image = image.convert("RGBA")
        *colours, alpha = (band.getextrema() for band in image.split())
        if alpha[0] != alpha[1] and all(low == high for low, high in colours):
            dark = np.mean(colours) < 128
            ground = Image.new("RGBA", image.size, "white" if dark else "black")
            image, remarks = Image.alpha_composite(ground, image), (ALPHA_ALONE,)
        elif alpha[0] != 255:
            remarks = (TRANSPARENT,)
    return Raster(image if image.mode in ("L", "RGB") else image.convert("RGB"), pages, remarks)


def _filled(values: np.ndarray, pages: int, *no_data: float | None) -> Raster:
    """Deep values [H, W, C] as float32, with the missing ones at the lowest of the others."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    missing = ~(np.abs(values) < HUGE)
    for value in filter(None, no_data):  # 0 is black as it is
        missing |= values == np.float32(value)
    known = values[~missing] if missing.any() else values
    if known.size and (lowest := known.min()) in USUAL_NO_DATA:
        rest = known[known != lowest]
        if not rest.size or rest.min() - lowest > np.ptp(rest) / 2:
            missing, known = missing | (values == lowest), rest
    values[missing] = known.min() if known.size else 0
    return Raster(values, pages, (NO_DATA,) if missing.any() else ())


def _of_tiff(found: tiff.Tiff, no_data: float | None) -> Raster:
    values = found.values
    if values.dtype != np.uint8:
        values = values[..., :-1] if found.alpha else values
        return _filled(values, found.pages, no_data, found.no_data)
    if values.shape[2] in (1, 3) or found.alpha:
        return _opaque(
            Image.fromarray(values[..., 0] if values.shape[2] == 1 else values), found.pages
        )
    return Raster(values, found.pages, ())


def _raster(path: Path | str, no_data: float | None = None) -> Raster:
    if is_tiff(path) and (found := tiff.read_tiff(path)):
        return _of_tiff(found, no_data)
    with open_image(path) as image:
        if image.format == "TIFF" and (found := tiff.read_tiff(path)):
            return _of_tiff(found, no_data)
        tags = getattr(image, "tag_v2", {})
        while tags.get(254, 0) & 1 and image.tell() + 1 < getattr(image, "n_frames", 1):
            image.seek(image.tell() + 1)  # past a TIFF's thumbnail
        if image.format == "PNG" and str(image.tile[0].args) in ("LA;16B", "RGB;16B", "RGBA;16B"):
            import imagecodecs  # Pillow would keep 8 of these bits

            values = imagecodecs.png_decode(Path(path).read_bytes())
            return _filled(values[..., : 1 if values.shape[2] == 2 else 3], 1, no_data)
        pages = getattr(image, "n_frames", 1) if image.format in ("TIFF", "GIF", "WEBP") else 1
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return _filled(np.asarray(image)[..., None], pages, no_data)
        return _opaque(image, pages)


def read_image(
    path: Path | str, side: int, no_data: float | None = None, crop: bool = False
) -> Decoded:
    """The upright image at `side` pixels. Colour profiles are ignored."""
    content, pages, remarks = _raster(path, no_data)
    levels, frame = None, Frame(side, crop)
    if isinstance(content, Image.Image):
        rgb = content if content.mode == "RGB" else content.convert("RGB")
        pixels, size = np.atleast_3d(np.asarray(fit(content, frame))), content.size
        digest = pixel_digest(np.frombuffer(rgb.tobytes(), np.uint8))
    else:
        pixels, size = fit_planes(content, frame), (content.shape[1], content.shape[0])
        digest = pixel_digest(content)
        if content.dtype != np.uint8:
            levels = float(content.min()), float(content.max())
            pixels = pixels.clip(*levels)
    if pages > 1:
        remarks += (STACK,)
    if pixels.min() == pixels.max():
        remarks += (BLANK,)
    return Decoded(pixels, digest, size, levels, pages, remarks)


def on_scale(values: np.ndarray, levels: tuple[float, float] | None) -> np.ndarray:
    """A deep image's values, brought from `levels` to 0..255."""
    low, high = levels or (0, WHITE)
    return (values - low) * (255 / (high - low or 1))


def spans_16_bits(levels: tuple[float, float] | None) -> bool:
    """On such a scale, an 8-bit picture is the 16-bit one with 257 times its values."""
    return bool(levels and levels[0] == 0 and WHITE // 4 < levels[1] <= WHITE)


def read_original(
    path: Path, levels: tuple[float, float] | None, no_data: float | None
) -> Image.Image | np.ndarray:
    """The upright image at its own size, from 0 to 255."""
    content = _raster(path, no_data).content
    deep = isinstance(content, np.ndarray) and content.dtype != np.uint8
    return on_scale(np.asarray(content), levels) if deep else content


def read_for_display(path: Path) -> Image.Image:
    """The upright image in RGB at its own size. A deep one is spread over its own range."""
    content = _raster(path).content
    if isinstance(content, Image.Image):
        return content.convert("RGB")
    values = content[..., :3] if content.shape[2] >= 3 else content.mean(axis=2)
    levels = (values - values.min()) * (255 / (np.ptp(values) or 1))
    return Image.fromarray(levels.round().astype(np.uint8)).convert("RGB")
