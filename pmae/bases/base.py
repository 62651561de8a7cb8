"""What every basis offers."""

from abc import ABC, abstractmethod
from typing import Self

from torch import Tensor, nn

from pmae.bases.sample import Images


class Basis(nn.Module, ABC):
    """K components, each with the variance that the training images have along it.

    All bases but `KernelPreimage` are orthonormal, and applied as a plain product: no mean is
    taken off or added back. One need not span all images, and `total_variance` includes what lies
    outside it.
    """

    version = 1  # raise a basis's own when a change to its code changes what it fits or computes
    options: tuple[str, ...] = ()  # the settings that `fit` takes after `components`

    variances: Tensor  # [K]
    total_variance: Tensor

    def __init__(self, shape: tuple[int, int, int], tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self.shape = shape
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)

    @property
    def shares(self) -> Tensor:
        """Each component's share [K] of the total variance."""
        return self.variances / self.total_variance

    @classmethod
    @abstractmethod
    def fit(cls, sample: Images, components: int | None = None) -> Self:
        """Fit the leading `components`, or all, to images [N, C, H, W] or to batches of them."""

    @staticmethod
    @abstractmethod
    def bytes_to_fit(images: int, dimensions: int, components: int | None) -> int:
        """The most memory that `fit` takes."""

    @abstractmethod
    def transform(self, images: Tensor) -> Tensor:
        """Coefficients [B, K] of images [B, C, S, S]."""

    @abstractmethod
    def inverse(self, coefficients: Tensor) -> Tensor:
        """Images [B, C, S, S] from coefficients [B, K]."""

    def whole(self, images: Tensor, coefficients: Tensor) -> Tensor:
        """What the visible and the hidden part of `images` add up to."""
        return images
