"""How stored pixels become the encoder's input. A run keeps this with its weights."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pmae.bases.sample import VALUES_IN_A_CHUNK
from pmae.console import counted
from pmae.data.imageset import ImageSet
from pmae.data.resize import Shape
from pmae.errors import PmaeError
from pmae.files import digest

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def to_unit(images: Tensor) -> Tensor:
    """Stored images [B, S, S, C] as float [B, C, S, S] from 0 to 1."""
    return images.permute(0, 3, 1, 2).contiguous() / 255.0


def unit_chunks(
    data: ImageSet,
    rows: np.ndarray,
    device: torch.device,
    count: int | None = None,
    what: str = "Reading images",
) -> Iterator[Tensor]:
    """The images at `rows` from 0 to 1, `count` at a time, so that memory stays bounded."""
    count = count or max(1, VALUES_IN_A_CHUNK // data.images[0].size)
    for start in counted(what, range(0, len(rows), count), "chunk"):
        yield to_unit(torch.from_numpy(data.images[rows[start : start + count]]).to(device))


@dataclass(frozen=True)
class Preprocessing:
    """`mean` and `std` have one value for each channel, or for each coordinate [C, S, S]."""

    size: int
    channels: int
    mean: list[float]
    std: list[float]
    levels: tuple[float, float] | None = None
    crop: bool = False  # this and the next are as in `Shape`
    as_released: bool = False

    @classmethod
    def fit(cls, data: ImageSet, normalise: str = "channel") -> "Preprocessing":
        """Measure the training split."""
        if normalise == "imagenet":
            if data.channels != 3:
                raise PmaeError(f"normalise='imagenet' needs 3 channels, not {data.channels}.")
            return cls(data.size, 3, IMAGENET_MEAN, IMAGENET_STD, data.levels, data.cropped)
        rows = data.splits["train"]
        moments = torch.zeros(2, data.channels, data.size, data.size, dtype=torch.float64)
        for chunk in unit_chunks(data, rows, torch.device("cpu")):
            values = chunk.double()
            moments += torch.stack([values.sum(dim=0), values.square().sum(dim=0)]) / len(rows)
        mean, square = moments.mean(dim=(2, 3)) if normalise == "channel" else moments.flatten(1)
        std = (square - mean**2).clamp(min=0).sqrt()
        # Crops move other values onto a constant coordinate, which must not blow them up.
        std = std.clamp(min=0.01 * float(std.max())) if std.max() > 1e-6 else torch.ones_like(std)
        mean, std = mean.round(decimals=7), std.round(decimals=9)
        return cls(data.size, data.channels, mean.tolist(), std.tolist(), data.levels, data.cropped)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Preprocessing":
        released: dict[str, Any] = {"crop": True, "as_released": True}  # which stored neither
        values = released | values | {"levels": values["levels"] and tuple(values["levels"])}
        return cls(**values)

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def per_channel(self) -> bool:
        return len(self.mean) == self.channels

    @property
    def shape(self) -> Shape:
        """What other images must be brought to."""
        return Shape(
            self.size, 1, self.channels, self.levels, crop=self.crop, as_released=self.as_released
        )


class Normaliser(nn.Module):
    """Applies a `Preprocessing`'s mean and deviation to images [B, C, S, S]."""

    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        side = 1 if preprocessing.per_channel else preprocessing.size
        for name in ("mean", "std"):
            values = torch.tensor(getattr(preprocessing, name)).view(-1, side, side)
            self.register_buffer(name, values, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def undo(self, images: Tensor) -> Tensor:
        return images * self.std + self.mean


@dataclass(frozen=True)
class Subset:
    """Normalised, un-augmented images, which can be read again and again in chunks."""

    data: ImageSet
    rows: np.ndarray
    preprocessing: Preprocessing
    device: torch.device
    memo: dict[str, Tensor] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.data.channels, self.data.size, self.data.size

    @property
    def identity(self) -> list[Any]:
        """What a cache knows these images by: their pixels, size and normalisation."""
        return [
            digest(np.sort(self.data.digests[self.rows]).tolist()),
            self.preprocessing.as_dict(),
        ]

    def held_out(self, count: int) -> "Subset":
        """At most `count` validation images, or of these ones if the data has none."""
        val = self.data.splits["val"]
        return dataclasses.replace(self, rows=(val if len(val) else self.rows)[:count])

    def masks(self) -> Tensor | None:
        """The instance masks [N, S, S] of all of these images."""
        masks = self.data.masks
        return None if masks is None else torch.from_numpy(masks[self.rows]).to(self.device)

    def chunks(self, count: int | None = None, what: str = "Reading images") -> Iterator[Tensor]:
        normalise = Normaliser(self.preprocessing).to(self.device)
        return map(normalise, unit_chunks(self.data, self.rows, self.device, count, what))
