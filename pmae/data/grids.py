"""`grids`: synthetic visual prompts, made of the shapes, colours and backgrounds of `scenes`.

The top row of a 2×2 grid is an example: an object, and that object with another colour or with
another shape. The bottom row does the same to a query, which shares the first object's old colour
or old shape. So the answer takes one property from the example and the other from the query, and
only the example tells which.

Each shape has one colour in which no cell of train shows it. Half of the answers in val and test
are such pairs. The images have no labels.
"""

import numpy as np

from pmae.data.scenes import COLOURS, SHAPES, VERSION, Objects, backgrounds, cached_set, paint

BEFORE, AFTER, QUERY, ANSWER = 1, 2, 3, 4  # the cells in reading order, and their instances
RADIUS = 0.2
TRAIN = 0  # the split's seed


def held_out(objects: Objects) -> np.ndarray:
    return np.asarray(objects.shapes == objects.colours)


def compose(count: int, size: int, seed: int) -> tuple[np.ndarray, dict[int, Objects]]:
    """The backgrounds, and what is to be painted on them."""
    rng = np.random.default_rng([VERSION, seed, ANSWER])
    images = backgrounds(count, size, rng)

    # Every (old shape, new shape, old colour, new colour) that has a held-out pair at most last.
    every = np.indices((len(SHAPES),) * 2 + (len(COLOURS),) * 2).reshape(4, -1)
    s0, s1, c0, c1 = every
    valid = (s0 != s1) & (c0 != c1) & (s0 != c0) & (s0 != c1) & (s1 != c0)
    seen, new = (rng.choice(np.flatnonzero(valid & k), count) for k in (s1 != c1, s1 == c1))
    s0, s1, c0, c1 = every[:, np.where((seed != TRAIN) & (np.arange(count) % 2 == 1), new, seen)]

    recolour = rng.random(count) < 0.5
    cells = {
        BEFORE: (s0, c0),
        AFTER: (np.where(recolour, s0, s1), np.where(recolour, c1, c0)),
        QUERY: (np.where(recolour, s1, s0), np.where(recolour, c0, c1)),
        ANSWER: (s1, c1),
    }
    placed = {}
    for cell, (shapes, colours) in cells.items():
        down, across = divmod(cell - 1, 2)
        centres = np.tile([0.25 + across / 2, 0.25 + down / 2], (count, 1))
        placed[cell] = Objects(shapes, colours, centres, np.full(count, RADIUS))
    return images, placed


def grids(size: int) -> dict[str, np.ndarray]:
    return cached_set("grids", size, lambda *split: paint(*compose(*split)))
