"""Fixed bases that act on rows and columns separately, and on each channel alone.

They need no D×D matrix, and only their variances are fitted, so they serve at any image size.
"""

import math
from abc import abstractmethod
from typing import Self

import torch
from torch import Tensor

from pmae.bases.base import Basis
from pmae.bases.sample import Images, as_sample
from pmae.errors import InputError


def _both_sides(matrix: Tensor, images: Tensor) -> Tensor:
    return matrix @ (images @ matrix.T)


class Separable(Basis):
    """The products of pairs of one axis's basis vectors, ordered by variance."""

    version = 1

    matrix: Tensor  # [S, S], a basis vector in each row
    order: Tensor  # [K] each component's place among the D coefficients

    @staticmethod
    @abstractmethod
    def axis_matrix(size: int) -> Tensor:
        """The orthonormal transform of one axis."""

    @classmethod
    def fit(cls, sample: Images, components: int | None = None) -> Self:
        sample = as_sample(sample)
        if sample.shape[1] != sample.shape[2]:
            raise InputError(f"{cls.__name__} needs square images, not {[*sample.shape]}.")
        matrix = cls.axis_matrix(sample.shape[1]).float().to(sample.device)
        moments = matrix.new_zeros(2, math.prod(sample.shape), dtype=torch.float64)
        for chunk in sample.chunks():
            values = _both_sides(matrix, chunk).flatten(1).double()
            moments += torch.stack([values.sum(dim=0), values.square().sum(dim=0)])
        variances = (moments[1] - moments[0] ** 2 / len(sample)) / (len(sample) - 1)
        variances, order = variances.float().sort(descending=True, stable=True)
        kept = min(components or len(order), int((variances > 1e-12 * variances[0]).sum()))
        tensors = {
            "matrix": matrix,
            "order": order[:kept].clone(),
            "variances": variances[:kept].clone(),
            "total_variance": variances.sum(),
        }
        return cls(sample.shape, tensors)

    @staticmethod
    def bytes_to_fit(images: int, dimensions: int, components: int | None) -> int:
        return 64 * dimensions

    def transform(self, images: Tensor) -> Tensor:
        return _both_sides(self.matrix, images).flatten(1).index_select(1, self.order)

    def inverse(self, coefficients: Tensor) -> Tensor:
        full = coefficients.new_zeros(len(coefficients), math.prod(self.shape))
        full = full.index_copy(1, self.order, coefficients)
        return _both_sides(self.matrix.T, full.unflatten(1, self.shape))


class DCT(Separable):
    """The discrete cosine transform, of type II."""

    version = 1

    @staticmethod
    def axis_matrix(size: int) -> Tensor:
        index = torch.arange(size, dtype=torch.float64)
        waves = torch.cos(math.pi * index[:, None] * (index + 0.5) / size)
        return waves / waves.norm(dim=1, keepdim=True)


class Wavelet(Separable):
    """Haar wavelets, to as many levels as the side can be halved."""

    version = 1

    @staticmethod
    def axis_matrix(size: int) -> Tensor:
        averages = torch.eye(size, dtype=torch.float64)
        details: list[Tensor] = []
        while len(averages) % 2 == 0:
            even, odd = averages[0::2] / math.sqrt(2), averages[1::2] / math.sqrt(2)
            averages = even + odd
            details.insert(0, even - odd)
        return torch.cat([averages, *details])
