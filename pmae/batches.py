"""Training batches, from images that are resident on the device or mapped from the disk."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pmae.augment import crop_images, crop_masks
from pmae.data.imageset import ImageSet
from pmae.preprocessing import Normaliser, to_unit
from pmae.randomness import Draws, Stream


class Batch(NamedTuple):
    """Images, and their instance masks [B, S, S] if the objective asked for them."""

    images: Tensor
    masks: Tensor | None = None

    def augmented(self, boxes: Tensor, normalise: Normaliser) -> "Batch":
        """Stored images [B, S, S, C] cropped, flipped and normalised to [B, C, S, S]."""
        images = normalise(crop_images(to_unit(self.images), boxes))
        return Batch(images, None if self.masks is None else crop_masks(self.masks, boxes))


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
