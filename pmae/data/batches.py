"""Training batches: their order, where their images are kept, and their random crops and flips.

Resizing a box is separable: `rows @ image @ columns.T`, with one small interpolation matrix
for each axis of each image. A flip is a box whose horizontal extent is negative.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pmae.data.colours import recolour
from pmae.data.imageset import ImageSet
from pmae.data.preprocessing import Normaliser, Subset, to_unit, unit_chunks
from pmae.randomness import Draws, Stream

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


def bicubic_weights(distance: Tensor) -> Tensor:
    """For source pixels at these distances along the last axis, as in Pillow."""
    # Keys' cubic with a = -1/2. Its inner piece is 0 at distance 1 and its outer piece is 0 at
    # 1 and 2, so clamping each to its interval and adding them gives the kernel.
    inner, outer = distance.clamp(max=1), distance.clamp(1, 2)
    weights = (1.5 * inner - 2.5) * inner**2 + 1 - 0.5 * (outer - 1) * (outer - 2) ** 2
    return weights / weights.sum(dim=-1, keepdim=True)


def crop_images(images: Tensor, boxes: Tensor) -> Tensor:
    """Resize each box of float images [B, C, S, S] to the full size, with Pillow's bicubic."""
    size = images.shape[-1]
    centres = torch.arange(size, device=images.device) + 0.5
    distance = (_source_positions(boxes, size)[..., None] - centres).abs()
    rows, columns = bicubic_weights(distance).unbind(dim=1)
    across = (images.flatten(1, 2) @ columns.mT).view(images.shape)
    return (rows[:, None] @ across).clamp(0, 1)


def crop_masks(masks: Tensor, boxes: Tensor) -> Tensor:
    """Move instance masks [B, S, S] with their images, by nearest neighbour."""
    size = masks.shape[-1]
    rows, columns = _source_positions(boxes, size).long().clamp(0, size - 1).unbind(dim=1)
    masks = masks.take_along_dim(rows[:, :, None], dim=1)
    return masks.take_along_dim(columns[:, None, :], dim=2)


class Batch(NamedTuple):
    """Images, and their instance masks [B, S, S] if the objective asked for them."""

    images: Tensor
    masks: Tensor | None = None

    def augmented(
        self, boxes: Tensor, normalise: Normaliser, colours: Tensor | None = None
    ) -> "Batch":
        """Stored images [B, S, S, C] cropped, flipped, recoloured and normalised: [B, C, S, S]."""
        images = crop_images(to_unit(self.images), boxes)
        images = normalise(images if colours is None else recolour(images, colours))
        return Batch(images, None if self.masks is None else crop_masks(self.masks, boxes))


@dataclass(frozen=True)
class Cropped(Subset):
    """Each image has one random box."""

    boxes: Tensor

    @classmethod
    def of(cls, whole: Subset, draws: Draws, min_area: float, flip: bool) -> "Cropped":
        boxes = draw_boxes(draws, len(whole), min_area, flip)
        return cls(whole.data, whole.rows, whole.preprocessing, whole.device, boxes)

    def chunks(self, count: int | None = None, what: str = "Reading images") -> Iterator[Tensor]:
        normalise, done = Normaliser(self.preprocessing).to(self.device), 0
        for images in unit_chunks(self.data, self.rows, self.device, count, what):
            yield normalise(crop_images(images, self.boxes[done : done + len(images)]))
            done += len(images)


def _fits(array: np.ndarray, device: torch.device) -> bool:
    """Whether to keep `array` on the device. The system's page cache serves a mapped file."""
    if device.type == "cuda":
        return bool(array.nbytes < torch.cuda.mem_get_info(device)[0] / 2)
    return not isinstance(array, np.memmap)


class Batches:
    """The batch of any step, in an order that depends on the seed and the epoch alone.

    All batches have one size, so an epoch leaves out the few images that do not fill one.
    """

    def __init__(
        self,
        data: ImageSet,
        rows: np.ndarray,
        batch_size: int,
        seed: int,
        device: torch.device,
        with_masks: bool = False,
    ) -> None:
        arrays = [data.images, *([data.masks] if with_masks and data.masks is not None else [])]
        self.resident = _fits(data.images, device)
        self.device, self.seed = device, seed
        self.size = min(batch_size, len(rows))
        self.per_epoch = math.floor(len(rows) / self.size)
        self._arrays = arrays
        self._tensors = [torch.from_numpy(a).to(device) for a in arrays] if self.resident else []
        self._rows = torch.from_numpy(rows)
        self._epoch, self._order = -1, self._rows

    def rows(self, step: int) -> Tensor:
        """The rows of the data set that make up this step's batch."""
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            draws = Draws(self.seed, Stream.ORDER, epoch, torch.device("cpu"))
            order = self._rows[draws.permutation(len(self._rows))]
            self._epoch, self._order = epoch, order.to(self.device) if self.resident else order
        return self._order[position * self.size : (position + 1) * self.size]

    def fetch(self, rows: Tensor) -> Batch:
        """The stored images at `rows`, on the device."""
        if self.resident:
            return Batch(*(tensor.index_select(0, rows) for tensor in self._tensors))
        parts = [torch.from_numpy(array[rows.numpy()]) for array in self._arrays]
        if self.device.type == "cuda":
            parts = [part.pin_memory().to(self.device, non_blocking=True) for part in parts]
        return Batch(*parts)
