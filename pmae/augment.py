"""Random resized crops and flips, for a whole batch at once.

Resizing a box is separable: `rows @ image @ columns.T`, with one small interpolation matrix
for each axis of each image. A flip is a box whose horizontal extent is negative.
"""

import math

import torch
from torch import Tensor

from pmae.randomness import Draws

ASPECT = 4 / 3
ATTEMPTS = 10


def draw_boxes(draws: Draws, count: int, min_area: float, flip: bool = True) -> Tensor:
    """Boxes [B, 4] as (top, left, height, width), in fractions of the image's side.

    The distribution is that of torchvision's `RandomResizedCrop`: the first of ten candidates
    that fits, or else the whole image.
    """
    area = min_area + (1 - min_area) * draws.uniform(count, ATTEMPTS)
    aspect = torch.exp((2 * draws.uniform(count, ATTEMPTS) - 1) * math.log(ASPECT))
    sides = torch.stack([area / aspect, area * aspect], dim=-1).sqrt()  # [B, attempts, 2]
    fits = (sides <= 1).all(dim=-1)
    first = fits.int().argmax(dim=1)
    size = sides.take_along_dim(first[:, None, None], dim=1)[:, 0]
    size = torch.where(fits.any(dim=1, keepdim=True), size, 1.0)
    top, left = (draws.uniform(count, 2) * (1 - size)).unbind(dim=1)
    height, width = size.unbind(dim=1)
    mirrored = draws.uniform(count) < (0.5 if flip else 0.0)
    left = torch.where(mirrored, left + width, left)
    width = torch.where(mirrored, -width, width)
    return torch.stack([top, left, height, width], dim=1)


def _source_positions(boxes: Tensor, size: int) -> Tensor:
    """Where each output pixel's centre lies in the source, in pixels: [B, 2 axes, size]."""
    centres = torch.arange(size, device=boxes.device) + 0.5
    return boxes[:, :2, None] * size + boxes[:, 2:, None] * centres


def crop_images(images: Tensor, boxes: Tensor) -> Tensor:
    """Resize each box of float images [B, C, S, S] to the full size, with Pillow's bicubic."""
    size = images.shape[-1]
    centres = torch.arange(size, device=images.device) + 0.5
    distance = (_source_positions(boxes, size)[..., None] - centres).abs()
    # Keys' cubic with a = -1/2. Its inner piece is 0 at distance 1 and its outer piece is 0 at
    # 1 and 2, so clamping each to its interval and adding them gives the kernel.
    inner, outer = distance.clamp(max=1), distance.clamp(1, 2)
    weights = (1.5 * inner - 2.5) * inner**2 + 1 - 0.5 * (outer - 1) * (outer - 2) ** 2
    rows, columns = (weights / weights.sum(dim=-1, keepdim=True)).unbind(dim=1)
    across = (images.flatten(1, 2) @ columns.mT).view(images.shape)
    return (rows[:, None] @ across).clamp(0, 1)


def crop_masks(masks: Tensor, boxes: Tensor) -> Tensor:
    """Move instance masks [B, S, S] with their images, by nearest neighbour."""
    size = masks.shape[-1]
    rows, columns = _source_positions(boxes, size).long().clamp(0, size - 1).unbind(dim=1)
    masks = masks.take_along_dim(rows[:, :, None], dim=1)
    return masks.take_along_dim(columns[:, None, :], dim=2)
