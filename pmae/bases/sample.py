"""The images that a basis is fitted to, which it reads several times over in chunks."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from pmae.errors import InputError

VALUES_IN_A_CHUNK = 2**22


class Sample(Protocol):
    @property
    def shape(self) -> tuple[int, int, int]: ...
    @property
    def device(self) -> torch.device: ...
    def __len__(self) -> int: ...
    def chunks(self) -> Iterator[Tensor]: ...


Images = Sample | Tensor | np.ndarray | Iterable[Any]


def as_images(images: Any) -> Tensor:
    """A tensor [B, C, H, W], from one or from an array."""
    if isinstance(images, np.ndarray):
        images = torch.from_numpy(np.require(images, requirements=["C", "W"]))
    if not isinstance(images, Tensor):
        raise InputError(f"Images must be a tensor or an array, not a {type(images).__name__}.")
    if images.ndim != 4:
        raise InputError(f"Images must be a batch [B, C, H, W], not {[*images.shape]}.")
    if images.shape[3] in (1, 3) and images.shape[1] > 4:
        raise InputError(
            f"Images must be [B, C, H, W], and {[*images.shape]} has its channels last. Permute "
            "them by (0, 3, 1, 2)."
        )
    return images


class _Batches:
    """Of a batch such as `(images, labels)`, the first part is taken."""

    def __init__(self, batches: Iterable[Any]) -> None:
        self.batches = list(batches) if isinstance(batches, Iterator) else batches
        found = [(len(chunk), chunk.shape[1:], chunk.device) for chunk in self.chunks()]
        self.count, shapes = sum(one[0] for one in found), {tuple(one[1]) for one in found}
        if self.count < 2 or len(shapes) > 1:
            raise InputError(
                f"A basis needs two or more images of one shape. It got {self.count}: {[*shapes]}."
            )
        (channels, height, width), self.device = shapes.pop(), found[0][2]
        self.shape = channels, height, width

    def __len__(self) -> int:
        return self.count

    def chunks(self) -> Iterator[Tensor]:
        for batch in self.batches:
            images = as_images(batch[0] if isinstance(batch, tuple | list) else batch).detach()
            for chunk in images.split(max(1, VALUES_IN_A_CHUNK // images.shape[1:].numel())):
                if not (chunk := chunk.float()).sum().isfinite():
                    raise InputError("The images have values that are NaN or infinite.")
                yield chunk


def as_sample(images: Images) -> Sample:
    """From images [N, C, H, W], or from batches of them such as a DataLoader gives."""
    given: Any = images
    if hasattr(given, "chunks"):
        return given
    whole = isinstance(given, Tensor | np.ndarray) or not isinstance(given, Iterable)
    return _Batches([given] if whole else given)
