"""Reads the colour and shape of what was painted at a known place. Nothing in it is learned."""

from typing import NamedTuple

import numpy as np

from pmae.data.scenes import COLOURS, GREY, SHAPES, Objects

MARGIN = 1.1  # the square that is read reaches this many radii from the centre


class Match(NamedTuple):
    shapes: np.ndarray
    colours: np.ndarray


def match_templates(images: np.ndarray, places: Objects) -> Match:
    """What images [N, S, S, 3] from 0 to 255 show where `places` has its centres and radii.

    Each pair of a shape and a colour is a template. The winner has the largest covariance with the
    square around the place, so a faint painting is read as a strong one is, and a colour that the
    whole square has counts for nothing.
    """
    size = images.shape[1]
    x, y = places.coordinates(size)
    inside = (abs(x) <= MARGIN) & (abs(y) <= MARGIN)
    covers = np.stack([places.cover(outline, size) for outline in SHAPES.values()], axis=1)
    means = covers.mean(axis=(2, 3), keepdims=True, where=inside[:, None])
    templates = ((covers - means) * inside[:, None]).reshape(len(images), len(SHAPES), -1)
    templates /= np.linalg.norm(templates, axis=2, keepdims=True)
    contrasts = templates @ images.reshape(len(images), -1, 3).astype(np.float32)
    fits = contrasts @ (COLOURS - GREY).T  # the six are equally far from grey
    return Match(*np.divmod(fits.reshape(len(images), -1).argmax(axis=1), len(COLOURS)))


def marks(reading: Match, truth: Objects) -> dict[str, float]:
    """The percentage that is right."""
    shape, colour = reading.shapes == truth.shapes, reading.colours == truth.colours
    right = {"colour": colour, "shape": shape, "both": shape & colour}
    return {name: 100 * float(hits.mean()) for name, hits in right.items()}
