"""Hide random components of a basis (Bizeul et al., 2025). There are K of them."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pmae.bases import BASES, Basis, obtain_basis
from pmae.bases.sample import Images, as_images, as_sample
from pmae.device import default_modes
from pmae.errors import InputError
from pmae.randomness import Draws
from pmae.transforms.base import FromGenerator, Mask, Masked


def draw_hidden(draws: Draws, count: int, shares: Tensor, ratio: float) -> Tensor:
    """Masks [count, K], true where a component is hidden.

    Each shuffles the components and hides the longest prefix whose share is at most `ratio`,
    but at least one component, and never all of several.
    """
    order = draws.orders(count, len(shares))
    prefix = shares[order].cumsum(dim=1) <= ratio
    prefix[:, -1] = False
    prefix[:, 0] = True
    return torch.zeros_like(prefix).scatter(1, order, prefix)


def split(basis: Basis, images: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The visible image, the hidden image, and the hidden coefficients.

    What is visible is the remainder, so the two add up to the image even where the basis does
    not span it. This is always fp32: bf16's rounding would leave hidden content visible.
    """
    with torch.autocast(images.device.type, enabled=False):
        every = basis.transform(images)
        coefficients = every * mask
        hidden = basis.inverse(coefficients)
        return basis.whole(images, every) - hidden, hidden, coefficients


def _kind(basis: str) -> Any:
    if basis not in BASES:
        raise InputError(f"basis must be one of {', '.join(BASES)}, not {basis!r}.")
    return BASES[basis]


class ComponentMask(Mask):
    """Hides components that hold at most the share `ratio` of the data set's variance.

    It draws a mask for each `image`, or as in the paper one for the `batch`.
    """

    image_shape: Tensor

    def __init__(self, basis: Basis, ratio: float = 0.2, mask_per: str = "image") -> None:
        super().__init__(ratio)
        if not isinstance(basis, Basis):
            raise InputError("ComponentMask needs a fitted basis. Use ComponentMask.fit(images).")
        if mask_per not in ("image", "batch"):
            raise InputError(f"mask_per must be image or batch, not {mask_per!r}.")
        self.basis, self.mask_per = basis, mask_per
        self.register_buffer("image_shape", torch.tensor(basis.shape))
        self.register_load_state_dict_pre_hook(ComponentMask._take_shapes)

    @classmethod
    @default_modes()
    def fit(
        cls,
        images: Images,
        ratio: float = 0.2,
        basis: str = "pca",
        mask_per: str = "image",
        components: int | None = None,
        gamma: float = 1.0,
        basis_memory: float = 4.0,
    ) -> Self:
        """To images [N, C, H, W], or to batches of them, which are normalised as the model's are.

        The last three are as in the settings, and `basis_memory` is in GB.
        """
        kind, sample = _kind(basis), as_sample(images)
        needed = kind.bytes_to_fit(len(sample), math.prod(sample.shape), components) / 1e9
        if needed > basis_memory:
            raise InputError(
                f"This {basis} basis needs {needed:.3g} GB, and basis_memory is {basis_memory:g}. "
                "Give components=512, or basis='dct'."
            )
        return cls(obtain_basis(basis, sample, components, gamma), ratio, mask_per)

    @classmethod
    def from_state_dict(
        cls, state: Mapping[str, Tensor], ratio: float = 0.2, basis: str = "pca", **more: Any
    ) -> Self:
        """The mask whose `state_dict` this is, with no images to fit it to."""
        tensors = {name.removeprefix("basis."): tensor for name, tensor in state.items()}
        shape = tuple(tensors.pop("image_shape").tolist())
        return cls(_kind(basis)(shape, tensors), ratio, **more)

    def _take_shapes(self, state: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        """Before loading: a basis of other images may have another number of components."""
        for name, old in list(self.basis.named_buffers()):
            setattr(self.basis, name, state.get(f"{prefix}basis.{name}", old).to(old, copy=True))
        self.basis.shape = tuple(state.get(f"{prefix}image_shape", self.image_shape).tolist())

    def forward(
        self, images: Tensor | np.ndarray, generator: torch.Generator | None = None
    ) -> Masked:
        images, shares = as_images(images), self.basis.shares
        if images.shape[1:] != self.basis.shape:
            raise InputError(f"The basis takes {['B', *self.basis.shape]}, not {[*images.shape]}.")
        if images.device != shares.device:
            raise InputError(f"The basis is on {shares.device}. Call .to('{images.device}') on it.")
        count = len(images) if self.mask_per == "image" else 1
        mask = draw_hidden(FromGenerator(generator, images.device), count, shares, self.ratio)
        dtype = images.dtype if images.is_floating_point() else shares.dtype
        visible, hidden, _ = split(self.basis, images.to(shares.dtype), mask)
        return Masked(visible.to(dtype), hidden.to(dtype), mask.expand(len(images), -1))
