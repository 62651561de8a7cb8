"""Which parts of an objective have a faster form on a device, and putting those in their place."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pmae.bases import PCA
from pmae.device import interprets_kernels
from pmae.objectives import Objective

MOST_TOKENS = 128  # attention holds all of an image's at once
MOST_VALUES = 2**30  # in an MLP's hidden layer: the kernels count in 32 bits
Substitute = tuple[nn.Module, str, Callable[[Tensor], Tensor]]  # for that method of that module


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    high = x.bfloat16()
    return high, (x - high).bfloat16()


class SplitProducts:
    """A dense basis's fp32 products as three in bf16, which keep 16 bits and use tensor cores."""

    def __init__(self, basis: PCA) -> None:
        self.count, self.shape = len(basis.vectors), basis.shape
        self.high, low = _halves(F.pad(basis.vectors, (0, 0, 0, -self.count % 8)))  # aligned
        self.across, self.down = (torch.cat([self.high, low, self.high], dim) for dim in (1, 0))

    @staticmethod
    def _product(x: Tensor, stacked: Tensor) -> Tensor:
        high, low = _halves(x)
        return torch.mm(torch.cat([high, high, low], dim=1), stacked, out_dtype=torch.float32)

    def transform(self, images: Tensor) -> Tensor:
        if torch.is_autocast_enabled(images.device.type):  # the loss's, which is in bf16 anyway
            return (images.flatten(1) @ self.high.T)[:, : self.count]
        return self._product(images.flatten(1), self.across.T)[:, : self.count]

    def inverse(self, coefficients: Tensor) -> Tensor:
        padded = F.pad(coefficients, (0, -self.count % 8))
        return self._product(padded, self.down).unflatten(1, self.shape)


def runs_kernels(device: torch.device, dtype: torch.dtype) -> bool:
    """NVIDIA's GPUs since Ampere do in bf16, and Triton's interpreter does in fp32."""
    if device.type == "cuda":
        ampere = not torch.version.hip and torch.cuda.get_device_capability(device)[0] >= 8
        return ampere and dtype == torch.bfloat16
    return interprets_kernels() and dtype == torch.float32


def substitutes(objective: Objective, dtype: torch.dtype, images: int) -> list[Substitute]:
    """For the encoder's and the decoder's blocks where their shapes fit, and for a dense basis."""
    config, model, found = objective.config, objective.model, list[Substitute]()
    tokens = config.patches + 1
    for blocks, width, heads in (
        (model.encoder.blocks, config.width, config.heads),
        (model.decoder.blocks, config.decoder_width, config.decoder_heads),
    ):
        small = tokens <= MOST_TOKENS and images * tokens * 4 * width < MOST_VALUES
        if small and width % 64 == 0 and width // heads in (16, 32, 64):
            from pmae.training.fused_blocks import FusedBlocks  # not every system has Triton

            found.append((blocks, "forward", FusedBlocks(blocks, dtype)))
    basis = getattr(objective, "basis", None)
    if found and dtype == torch.bfloat16 and isinstance(basis, PCA):
        products = SplitProducts(basis)
        found += [(basis, "transform", products.transform), (basis, "inverse", products.inverse)]
    return found


@contextmanager
def substituted(parts: Sequence[Substitute]) -> Iterator[None]:
    """Outside this, the model is timm's own again, for scoring and for copies."""
    for module, name, method in parts:
        setattr(module, name, method)
    try:
        yield
    finally:
        for module, name, _ in parts:
            delattr(module, name)
