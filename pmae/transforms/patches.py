"""Hide random patches (He et al., 2022). Of L patches, in rows from the top, K are kept."""

import math

import numpy as np
import torch
from torch import Tensor

from pmae.bases.sample import as_images
from pmae.errors import InputError
from pmae.randomness import Draws
from pmae.transforms.base import FromGenerator, Mask, Masked


def count_kept(patches: int, ratio: float) -> int:
    """floor(L(1 - r)), but at least one patch and never all."""
    keep = math.floor(patches * (1 - ratio) + 1e-9)  # 100 × (1 - 0.9) is 9.999… in floats
    return min(max(keep, 1), patches - 1)


def draw_kept(draws: Draws, count: int, patches: int, ratio: float) -> Tensor:
    """The indices [B, K] of the patches that each image keeps."""
    return draws.orders(count, patches)[:, : count_kept(patches, ratio)]


def hidden_patches(kept: Tensor, patches: int) -> Tensor:
    """[B, L], true where a patch is not among `kept`."""
    everything = torch.ones(len(kept), patches, dtype=torch.bool, device=kept.device)
    return everything.scatter(1, kept, False)


def count_patches(images: Tensor, size: int) -> int:
    height, width = images.shape[2:]
    if size < 1 or height % size or width % size or height * width < 2 * size**2:
        raise InputError(f"{height}×{width} px do not divide into two or more patches of {size}.")
    return height * width // size**2


def keep_patches(images: Tensor, kept: Tensor, size: int) -> Masked:
    """Each part is 0 where the other has the pixels."""
    count, _, height, width = images.shape
    mask = hidden_patches(kept, count_patches(images, size))
    grid = mask.view(count, 1, height // size, width // size)
    covered = grid.repeat_interleave(size, dim=3).repeat_interleave(size, dim=2)
    return Masked(torch.where(covered, 0, images), torch.where(covered, images, 0), mask, kept)


class PatchMask(Mask):
    """Hides the share `ratio` of each image's patches."""

    def __init__(self, patch_size: int = 8, ratio: float = 0.75) -> None:
        super().__init__(ratio)
        self.patch_size = patch_size

    def forward(
        self, images: Tensor | np.ndarray, generator: torch.Generator | None = None
    ) -> Masked:
        images = as_images(images)
        draws, patches = (
            FromGenerator(generator, images.device),
            count_patches(images, self.patch_size),
        )
        kept = draw_kept(draws, len(images), patches, self.ratio)
        return keep_patches(images, kept, self.patch_size)
