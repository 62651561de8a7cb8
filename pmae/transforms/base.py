"""What the masks share."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pmae.errors import InputError
from pmae.randomness import Draws


class Masked(NamedTuple):
    visible: Tensor  # [B, C, H, W], and with `hidden` it adds up to the images
    hidden: Tensor
    mask: Tensor  # [B, patches or components], true where one is hidden
    kept: Tensor | None = None  # [B, K] the visible patches, as `Encoder.encode` takes them


class FromGenerator(Draws):
    """Numbers from the caller's generator on any device, or else from PyTorch's own."""

    def __init__(self, generator: torch.Generator | None, device: torch.device) -> None:
        self.generator, self.device = generator, device

    def uniform(self, *shape: int) -> Tensor:
        if self.generator is None:
            return torch.rand(shape, device=self.device)
        numbers = torch.rand(shape, generator=self.generator, device=self.generator.device)
        return numbers.to(self.device)


class Mask(nn.Module):
    def __init__(self, ratio: float) -> None:
        super().__init__()
        if isinstance(ratio, str) or not 0 < ratio < 1:
            raise InputError(f"ratio is the hidden share, above 0 and below 1, not {ratio!r}.")
        self.ratio = ratio

    def extra_repr(self) -> str:
        return f"ratio={self.ratio}"
