"""`scenes`: synthetic pictures of coloured shapes, on backgrounds cut from photographs.

Each has a leader (instance 1), its partner (instance 2) and one or two small distractors. The
label is the leader's shape. The rule that ties the pair: the partner has the leader's shape, the
complementary colour, and the place opposite it through the picture's centre. Places and colours
are random, so no pixel's value tells the label.
"""

from collections.abc import Callable

import numpy as np
import skimage.data
from PIL import Image

from pmae.errors import PmaeError
from pmae.files import atomic, cache_folder

VERSION = 1
LARGEST_SIZE = 128
COUNTS = {"train": 10_000, "val": 1_000, "test": 2_000}
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "immunohistochemistry")
MEAN_COLOUR = np.array([156, 116, 95])  # of the photographs, roughly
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


def _paint(
    images: np.ndarray,
    masks: np.ndarray,
    instance: int,
    shapes: np.ndarray,
    colours: np.ndarray,
    centres: np.ndarray,
    radii: np.ndarray,
) -> None:
    """Paint one object into each image. Lengths are fractions of the side; shape -1 is none."""
    size = images.shape[1]
    pixels = (np.arange(size) + 0.5) / size
    for index, outline in enumerate(SHAPES.values()):
        rows = np.flatnonzero(shapes == index)
        radius = radii[rows, None, None]
        x = (pixels[None, None, :] - centres[rows, 0, None, None]) / radius
        y = (pixels[None, :, None] - centres[rows, 1, None, None]) / radius
        cover = np.clip(0.5 - outline(x, y) * radius * size, 0, 1).astype(np.float32)
        images[rows] += cover[..., None] * (COLOURS[colours[rows], None, None] - images[rows])
        masks[rows] = np.where(cover >= 0.5, instance, masks[rows])


def generate(count: int, size: int, seed: int) -> dict[str, np.ndarray]:
    """`images` [N, S, S, 3], `labels` [N, 1] and instance `masks` [N, S, S]."""
    rng = np.random.default_rng([VERSION, seed])
    backgrounds = cut_squares(photographs(), count, size, rng, [max(1, 128 // size)])
    images = 127.5 + 0.9 * (backgrounds - MEAN_COLOUR).astype(np.float32)
    masks = np.zeros((count, size, size), np.uint8)

    shapes = rng.permutation(count) % len(SHAPES)
    colours = rng.integers(len(COLOURS), size=count)
    radii = rng.uniform(0.19, 0.23, count)
    # The leader keeps to the rim of a square about the centre, so the pair never overlap.
    reach = rng.uniform(radii + 0.02, 0.5 - radii)
    offsets = np.column_stack([rng.choice([-1, 1], count), rng.uniform(-1, 1, count)])
    offsets = np.where(rng.random((count, 1)) < 0.5, offsets, offsets[:, ::-1]) * reach[:, None]

    # Distractors go in the two corners that the pair leave free.
    corner = np.sign(offsets) * [1, -1]
    for instance, side, chance in ((3, 1, 1.0), (4, -1, 0.5)):
        kinds = np.where(rng.random(count) < chance, rng.integers(len(SHAPES), size=count), -1)
        places = 0.5 + side * corner * rng.uniform(0.35, 0.41, (count, 2))
        tints = rng.integers(len(COLOURS), size=count)
        _paint(images, masks, instance, kinds, tints, places, rng.uniform(0.07, 0.09, count))
    _paint(images, masks, 1, shapes, colours, 0.5 + offsets, radii)
    _paint(images, masks, 2, shapes, (colours + 3) % len(COLOURS), 0.5 - offsets, radii)
    return {
        "images": images.round().clip(0, 255).astype(np.uint8),
        "labels": shapes[:, None],
        "masks": masks,
    }


def scenes(size: int) -> dict[str, np.ndarray]:
    """The whole set in the MedMNIST layout, generated once and then cached."""
    if size > LARGEST_SIZE:
        raise PmaeError(f"scenes has no image_size {size}. Use 32 or 64, or up to {LARGEST_SIZE}.")
    path = cache_folder() / f"scenes-{size}-v{VERSION}.npz"
    if not path.exists():
        arrays = {"classes": np.array(list(SHAPES))}
        for seed, (split, count) in enumerate(COUNTS.items()):
            arrays |= {f"{split}_{k}": v for k, v in generate(count, size, seed).items()}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    with np.load(path) as file:
        return dict(file)
