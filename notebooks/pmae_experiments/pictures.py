"""Figures of images: photographs under the masks that training uses, and a model's inpainting."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from pmae.bases import Basis, obtain_basis
from pmae.data.arrays import from_arrays
from pmae.data.preprocessing import Normaliser, Preprocessing, Subset, to_unit
from pmae.data.resize import Frame, Shape, fit
from pmae.data.scenes import cut_squares, photographs
from pmae.model import patchify, unpatchify
from pmae.randomness import Draws, Stream
from pmae.results.pictures import displayable, read_pictures
from pmae.results.plots.style import (
    image_grid,
)
from pmae.transforms.components import draw_hidden, split

SIZE, PATCH_SIZE, SQUARES, COMPONENTS = 64, 8, 4000, 512
PATCHES = (SIZE // PATCH_SIZE) ** 2
CPU = torch.device("cpu")
ASTRONAUT, CAT, COFFEE = 0, 1, 2
BASES_SIZE = 32  # where the bases are compared
MASKS = 100  # of these, the one is shown that hides most nearly `ratio` of this photograph


def photograph_squares(size: int, spans: list[int]) -> Subset:
    """Squares cut from the photographs that we may show, to fit a basis to."""
    squares = cut_squares(photographs(), SQUARES, size, np.random.default_rng(0), spans)
    data = from_arrays("photographs", {"train_images": squares}, Shape())
    return Subset(data, data.splits["train"], Preprocessing.fit(data), CPU)


@dataclass(frozen=True)
class Example:
    """Four whole photographs, and a basis fitted to squares cut from them."""

    images: Tensor
    basis: Basis
    normalise: Normaliser
    ratio: float
    seed: int
    squares: int = SQUARES

    @classmethod
    def from_photographs(cls, ratio: float, seed: int) -> "Example":
        sample = photograph_squares(SIZE, [2, 3, 4])
        return cls.of(sample, obtain_basis("pca", sample, COMPONENTS), ratio, seed)

    @classmethod
    def of(cls, squares: Subset, basis: Basis, ratio: float, seed: int) -> "Example":
        size, normalise = squares.data.size, Normaliser(squares.preprocessing)
        whole = np.stack(
            [
                np.asarray(fit(Image.fromarray(photo), Frame(size, crop=True)))
                for photo in photographs()
            ]
        )
        return cls(normalise(to_unit(torch.from_numpy(whole))), basis, normalise, ratio, seed)

    def draws(self, index: int) -> Draws:
        return Draws(self.seed, Stream.PICTURES, index, CPU)

    def shown(self, images: Tensor) -> np.ndarray:
        return displayable(self.normalise.undo(images))

    def typical_mask(self, ratio: float) -> Tensor:
        """The first of many masks [1, K] that hides nearly as much as `ratio` allows."""
        masks = draw_hidden(self.draws(0), 200, self.basis.shares, ratio)
        shortfall = (ratio - (masks * self.basis.shares).sum(dim=1)).abs()
        return masks[shortfall.clamp(min=0.05 * ratio).argmin()][None]

    def without_patches(self, photo: int, hidden: Tensor) -> Tensor:
        """A photograph once for each mask [B, L], with NaN where that is true."""
        patches = patchify(self.images[photo][None], PATCH_SIZE).expand(len(hidden), -1, -1)
        return unpatchify(patches.masked_fill(hidden[..., None], torch.nan), PATCH_SIZE)


def inpaintings(frame: pd.DataFrame, part: str) -> Figure:
    """Of rows of `runs` with that diagnostic: what was given, what each method made, and the truth.

    A store keeps these for the first seed, and publishes those of synthetic images alone.
    """
    paths = zip(frame.method, (path.with_suffix(".npz") for path in frame.path), strict=True)
    stored = {textwrap.fill(name, 12): read_pictures(path) for name, path in paths if path.exists()}

    def rgba(pictures: dict[str, np.ndarray], row: str) -> np.ndarray:
        return displayable(to_unit(torch.from_numpy(pictures[f"{part}/{row}"])))

    first = next(iter(stored.values()))
    given = rgba(first, "image")
    given[first[f"{part}/hidden"]] = 0
    made = {name: rgba(pictures, "painted") for name, pictures in stored.items()}
    return image_grid({"Given": given, **made, "True": rgba(first, "image")})


def what_each_hides(bases: Mapping[str, tuple[str, float]], ratio: float) -> Figure:
    """A row for each titled masking and gamma: a photograph, and its two parts.

    The bases are fitted to squares cut from photographs that we may show, and not to a data set.
    """
    sample = photograph_squares(BASES_SIZE, [4, 6, 8])

    def row(basis: Basis) -> np.ndarray:
        example = Example.of(sample, basis, ratio, seed=0)
        image = example.images[CAT][None]
        masks = draw_hidden(example.draws(0), MASKS, basis.shares, ratio)
        visible, hidden, _ = split(basis, image.expand(MASKS, -1, -1, -1), masks)
        shares = hidden.square().sum(dim=(1, 2, 3)) / image.square().sum()
        nearest = (shares - ratio).abs().argmin()
        return example.shown(torch.stack([image[0], visible[nearest], hidden[nearest]]))

    rows = {title: row(obtain_basis(name, sample, None, g)) for title, (name, g) in bases.items()}
    return image_grid(rows, [["Image", "Visible", "Hidden"]], side=1.0)
