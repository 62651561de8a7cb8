"""What a mask hides in each of several bases."""

from collections.abc import Mapping

import numpy as np
import torch
from matplotlib.figure import Figure

from pmae.bases import Basis, obtain_basis
from pmae.objectives.components import draw_hidden, split
from pmae.plots.method import CAT, Example, photograph_squares
from pmae.plots.style import PANEL_WIDTH, image_grid

SIZE = 32
MASKS = 100  # of these, the one is shown that hides most nearly `ratio` of this photograph


def what_each_hides(bases: Mapping[str, tuple[str, float]], ratio: float) -> Figure:
    """A row for each titled masking and gamma: a photograph, and its two parts.

    The bases are fitted to squares cut from photographs that we may show, and not to a data set.
    """
    sample = photograph_squares(SIZE, [4, 6, 8])

    def row(basis: Basis) -> np.ndarray:
        example = Example.of(sample, basis, ratio, seed=0)
        image = example.images[CAT][None]
        masks = draw_hidden(example.draws(0), MASKS, basis.shares, ratio)
        visible, hidden, _ = split(basis, image.expand(MASKS, -1, -1, -1), masks)
        shares = hidden.square().sum(dim=(1, 2, 3)) / image.square().sum()
        nearest = (shares - ratio).abs().argmin()
        return example.shown(torch.stack([image[0], visible[nearest], hidden[nearest]]))

    rows = {title: row(obtain_basis(name, sample, None, g)) for title, (name, g) in bases.items()}
    return image_grid(rows, [["Image", "Visible", "Hidden"]], side=(PANEL_WIDTH - 1) / 3)
