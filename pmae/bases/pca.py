"""Principal components, with the channels taken jointly.

X is the centred sample, N images by D values. Each solver returns eigenvalues of XᵀX, largest
first, and their eigenvectors as rows.
"""

import math
from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor

from pmae.bases.base import Basis
from pmae.bases.sample import Images, Sample, as_sample
from pmae.errors import InputError
from pmae.products import linear, matmul

OVERSAMPLING = 32
PASSES = 4
# In fp32 an eigenvalue below this share of the largest is rounding error, and not a direction.
NEGLIGIBLE = 3e-7


def mean_of(sample: Sample) -> Tensor:
    sums = [chunk.flatten(1).sum(dim=0).double() for chunk in sample.chunks()]
    return (sum(sums[1:], sums[0]) / len(sample)).float()


def centred(sample: Sample, mean: Tensor) -> Iterator[Tensor]:
    return (chunk.flatten(1) - mean for chunk in sample.chunks())


def eigenpairs(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix)
    kept = values > NEGLIGIBLE * values[-1]
    return values[kept].flip(0), vectors.T[kept].flip(0)


def _by_covariance(sample: Sample, mean: Tensor) -> tuple[Tensor, Tensor]:
    """The D×D problem."""
    scatter = mean.new_zeros(len(mean), len(mean))
    for chunk in centred(sample, mean):
        scatter += matmul(chunk.T, chunk)
    return eigenpairs(scatter)


def _by_gram(sample: Sample, mean: Tensor) -> tuple[Tensor, Tensor]:
    """The N×N problem: if XXᵀu = λu, then Xᵀu / √λ is a unit eigenvector of XᵀX."""
    x = torch.cat(list(centred(sample, mean)))
    values, vectors = eigenpairs(x @ x.T)
    vectors = (vectors / values.sqrt()[:, None]) @ x
    del x
    # Dividing by a small √λ magnifies rounding. Gram-Schmidt, done by Cholesky, takes it out.
    factor = torch.linalg.cholesky(vectors @ vectors.T)
    return values, torch.linalg.solve_triangular(factor, vectors, upper=False)


def _by_iteration(sample: Sample, mean: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The leading `count` by subspace iteration (Halko et al., 2011), in O(D · count) memory."""
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(len(mean), count + OVERSAMPLING, generator=generator).to(mean.device)
    for _ in range(PASSES):
        span = torch.linalg.qr(image).Q
        image = torch.zeros_like(span)
        for chunk in centred(sample, mean):
            image += matmul(matmul(chunk, span).T, chunk).T
    values, rotation = eigenpairs(span.T @ image)
    return values, rotation @ span.T


def _iterates(images: int, dimensions: int, components: int | None) -> bool:
    """Whether so few components are wanted that iterating is cheaper than solving exactly."""
    return components is not None and 4 * (components + OVERSAMPLING) < min(images, dimensions)


class PCA(Basis):
    """The eigenvectors of the covariance."""

    version = 1

    vectors: Tensor  # [K, D]

    @classmethod
    def fit(cls, sample: Images, components: int | None = None) -> Self:
        sample = as_sample(sample)
        count, dimensions = len(sample), math.prod(sample.shape)
        mean = mean_of(sample)
        total = sum(float(chunk.square().sum()) for chunk in centred(sample, mean))
        if total < 1e-9 * count * dimensions:
            raise InputError("The images are all the same, so they have no components.")
        if components and _iterates(count, dimensions, components):
            values, vectors = _by_iteration(sample, mean, components)
        else:
            values, vectors = (_by_gram if count < dimensions else _by_covariance)(sample, mean)
        kept = min(components or count, count - 1)
        tensors = {
            "vectors": vectors[:kept].contiguous().clone(),
            "variances": values[:kept] / (count - 1),
            "total_variance": mean.new_tensor(total / (count - 1)),
        }
        return cls(sample.shape, tensors)

    @staticmethod
    def bytes_to_fit(images: int, dimensions: int, components: int | None) -> int:
        if components and _iterates(images, dimensions, components):
            return 4 * 4 * dimensions * (components + OVERSAMPLING)
        # The eigensolver holds four square matrices; the N×N route also three of N×D.
        smaller = min(images, dimensions)
        return 4 * max(
            4 * smaller**2 + (images * dimensions if images < dimensions else 0),
            2 * smaller**2 + 3 * smaller * dimensions,
        )

    def transform(self, images: Tensor) -> Tensor:
        return linear(images.flatten(1), self.vectors)

    def inverse(self, coefficients: Tensor) -> Tensor:
        return matmul(coefficients, self.vectors).unflatten(1, self.shape)

    def only(self, chosen: Tensor) -> "PCA":
        """The components where `chosen` [K] is true, for `transform` and `inverse` alone."""
        return PCA(self.shape, {"vectors": self.vectors.index_select(0, chosen.nonzero()[:, 0])})
