"""A control: components that know nothing of the images."""

import math
from typing import Self

import torch

from pmae.bases.pca import NEGLIGIBLE, PCA, centred, mean_of
from pmae.bases.sample import Images, as_sample


class RandomBasis(PCA):
    """A uniformly random rotation, the same in every run. Only its variances are fitted."""

    version = 1

    @classmethod
    def fit(cls, sample: Images, components: int | None = None) -> Self:
        sample = as_sample(sample)
        dimensions, mean = math.prod(sample.shape), mean_of(sample)
        count = min(components or dimensions, dimensions)
        noise = torch.randn(count, dimensions, generator=torch.Generator().manual_seed(0))
        vectors = torch.linalg.qr(noise.T).Q.T.to(sample.device)
        squares, total = mean.new_zeros(count), mean.new_zeros(())
        for chunk in centred(sample, mean):
            squares += (chunk @ vectors.T).square().sum(dim=0)
            total += chunk.square().sum()
        squares, order = squares.sort(descending=True)
        kept = squares > NEGLIGIBLE * squares[0]
        tensors = {
            "vectors": vectors[order[kept]],
            "variances": squares[kept] / (len(sample) - 1),
            "total_variance": total / (len(sample) - 1),
        }
        return cls(sample.shape, tensors)

    @staticmethod
    def bytes_to_fit(images: int, dimensions: int, components: int | None) -> int:
        return 4 * 4 * dimensions * min(components or dimensions, dimensions)
