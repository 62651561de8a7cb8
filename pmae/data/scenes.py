"""`scenes`: synthetic pictures of coloured shapes, on backgrounds cut from photographs.

Each has a leader (instance 1), its partner (instance 2) and one or two small distractors. The
label is the leader's shape. The rule that ties the pair: the partner has the leader's shape, the
complementary colour, and the place opposite it through the picture's centre. Places and colours
are random, so no pixel's value tells the label.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import skimage.data
from PIL import Image

from pmae.errors import PmaeError
from pmae.files import atomic, cache_folder

VERSION = 1
LARGEST_SIZE = 128
COUNTS = {"train": 10_000, "val": 1_000, "test": 2_000}
LEADER, PARTNER = 1, 2
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "immunohistochemistry")
MEAN_COLOUR = np.array([156, 116, 95])  # of the photographs, roughly
GREY = 127.5
# Three places apart are complementary. They average to the backgrounds' mean, a grey, so that on
# average over colours a shape leaves no trace in the pixels.
COLOURS = np.array(
    [[235, 20, 20], [235, 235, 20], [20, 235, 20], [20, 235, 235], [20, 20, 235], [235, 20, 235]],
    dtype=np.float32,
)

# Each shape is the set where its function is negative, within the square |x|, |y| ≤ 1.
Outline = Callable[[np.ndarray, np.ndarray], np.ndarray]
SHAPES: dict[str, Outline] = {
    "disc": lambda x, y: np.sqrt(x * x + y * y) - 0.9,
    "ring": lambda x, y: abs(np.sqrt(x * x + y * y) - 0.78) - 0.22,
    "triangle": lambda x, y: np.maximum(0.88 * abs(x) - 0.47 * y - 0.45, y - 0.85),
    "plus": lambda x, y: np.maximum(
        np.minimum(abs(x), abs(y)) - 0.28, np.maximum(abs(x), abs(y)) - 1
    ),
    "cross": lambda x, y: np.maximum(
        0.71 * abs(abs(x) - abs(y)) - 0.22, 0.71 * (abs(x) + abs(y)) - 1.1
    ),
    "bars": lambda x, y: np.maximum(abs(abs(y) - 0.6) - 0.27, abs(x) - 0.95),
}


def photographs() -> list[np.ndarray]:
    """Photographs that scikit-image ships as PNG, which decodes alike everywhere."""
    return [getattr(skimage.data, name)() for name in PHOTOGRAPHS]


def cut_squares(
    photos: list[np.ndarray], count: int, size: int, rng: np.random.Generator, spans: list[int]
) -> np.ndarray:
    """Squares [count, size, size, 3], each reduced from `span` × `size` pixels of a photograph."""
    reduced = [np.asarray(Image.fromarray(p).reduce(span)) for p in photos for span in spans]
    squares = np.empty((count, size, size, 3), np.uint8)
    for square, (choice, down, across) in zip(squares, rng.random((count, 3)), strict=True):
        photo = reduced[int(choice * len(reduced))]
        top, left = int(down * (len(photo) - size)), int(across * (photo.shape[1] - size))
        square[:] = photo[top : top + size, left : left + size]
    return squares


class Objects(NamedTuple):
    """One object for each of N images. Lengths are fractions of the side; shape -1 is none."""

    shapes: np.ndarray
    colours: np.ndarray
    centres: np.ndarray  # [N, 2] across and down
    radii: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Objects":
        return Objects(*(part[rows] for part in self))

    def coordinates(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's x [N, 1, S] and y [N, S, 1] from the centre, in radii."""
        pixels, radius = (np.arange(size) + 0.5) / size, self.radii[:, None, None]
        x = (pixels[None, None, :] - self.centres[:, 0, None, None]) / radius
        return x, (pixels[None, :, None] - self.centres[:, 1, None, None]) / radius

    def cover(self, outline: Outline, size: int) -> np.ndarray:
        """How much of each pixel [N, S, S] an object of this outline would cover."""
        distance = outline(*self.coordinates(size)) * self.radii[:, None, None] * size
        return np.clip(0.5 - distance, 0, 1).astype(np.float32)


def backgrounds(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Float images [N, S, S, 3] whose mean is `GREY`."""
    squares = cut_squares(photographs(), count, size, rng, [max(1, 128 // size)])
    return GREY + 0.9 * (squares - MEAN_COLOUR).astype(np.float32)


def paint(images: np.ndarray, placed: dict[int, Objects]) -> dict[str, np.ndarray]:
    """Paint objects in turn on `backgrounds`, each under its number in the masks."""
    masks = np.zeros(images.shape[:3], np.uint8)
    for instance, objects in placed.items():
        for index, outline in enumerate(SHAPES.values()):
            rows = np.flatnonzero(objects.shapes == index)
            cover = objects.take(rows).cover(outline, images.shape[1])
            colours = COLOURS[objects.colours[rows], None, None]
            images[rows] += cover[..., None] * (colours - images[rows])
            masks[rows] = np.where(cover >= 0.5, instance, masks[rows])
    return {"images": images.round().clip(0, 255).astype(np.uint8), "masks": masks}


def compose(count: int, size: int, seed: int) -> tuple[np.ndarray, dict[int, Objects]]:
    """The backgrounds, and what is to be painted on them."""
    rng = np.random.default_rng([VERSION, seed])
    images = backgrounds(count, size, rng)

    shapes = rng.permutation(count) % len(SHAPES)
    colours = rng.integers(len(COLOURS), size=count)
    radii = rng.uniform(0.19, 0.23, count)
    # The leader keeps to the rim of a square about the centre, so the pair never overlap.
    reach = rng.uniform(radii + 0.02, 0.5 - radii)
    offsets = np.column_stack([rng.choice([-1, 1], count), rng.uniform(-1, 1, count)])
    offsets = np.where(rng.random((count, 1)) < 0.5, offsets, offsets[:, ::-1]) * reach[:, None]

    # Distractors go in the two corners that the pair leave free.
    corner, placed = np.sign(offsets) * [1, -1], {}
    for instance, side, chance in ((3, 1, 1.0), (4, -1, 0.5)):
        kinds = np.where(rng.random(count) < chance, rng.integers(len(SHAPES), size=count), -1)
        places = 0.5 + side * corner * rng.uniform(0.35, 0.41, (count, 2))
        tints = rng.integers(len(COLOURS), size=count)
        placed[instance] = Objects(kinds, tints, places, rng.uniform(0.07, 0.09, count))
    placed[LEADER] = Objects(shapes, colours, 0.5 + offsets, radii)
    placed[PARTNER] = Objects(shapes, (colours + 3) % len(COLOURS), 0.5 - offsets, radii)
    return images, placed


def generate(count: int, size: int, seed: int) -> dict[str, np.ndarray]:
    """`images` [N, S, S, 3], `labels` [N, 1] and instance `masks` [N, S, S]."""
    images, placed = compose(count, size, seed)
    return paint(images, placed) | {"labels": placed[LEADER].shapes[:, None]}


def cached_set(
    name: str, size: int, split: Callable[[int, int, int], dict[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """A whole set in the MedMNIST layout, made once. `split` takes a count, the size and a seed."""
    if size > LARGEST_SIZE:
        raise PmaeError(f"{name} has no image_size {size}. Use 32 or 64, or up to {LARGEST_SIZE}.")
    path = cache_folder() / f"{name}-{size}-v{VERSION}.npz"
    # A zip file has checksums, and NumPy raises many kinds of error for a damaged one.
    with suppress(Exception), path.open("rb") as stream, np.load(stream) as stored:
        return dict(stored)
    arrays = {"classes": np.array(list(SHAPES))}
    for seed, (part, count) in enumerate(COUNTS.items()):
        arrays |= {f"{part}_{k}": v for k, v in split(count, size, seed).items()}
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
    return arrays


def scenes(size: int) -> dict[str, np.ndarray]:
    return cached_set("scenes", size, generate)
