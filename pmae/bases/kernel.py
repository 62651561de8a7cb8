"""Kernel PCA as in the released KMAE, whose samples are pixel coordinates and not images.

Each of the D coordinates is described by its N standardised values. The eigenvectors of their RBF
kernel have D entries each, so they are images, and hiding them is a linear mask in another basis.
"""

import math
from typing import Self

from pmae.bases.pca import PCA, centred, eigenpairs, mean_of
from pmae.bases.sample import Images, as_sample


class Kernel(PCA):
    """`variances` are the kernel's eigenvalues, so a ratio is a share of those. γ is gamma / N."""

    version = 1
    options = ("gamma",)

    @classmethod
    def fit(cls, sample: Images, components: int | None = None, gamma: float = 1.0) -> Self:
        sample = as_sample(sample)
        mean = mean_of(sample)
        kernel = mean.new_zeros(len(mean), len(mean))
        for chunk in centred(sample, mean):
            kernel.addmm_(chunk.T, chunk, alpha=1 / len(sample))
        deviations = kernel.diagonal().sqrt()
        deviations = deviations.where(deviations > 1e-5, math.inf)  # a constant standardises to 0
        kernel.div_(deviations).div_(deviations[:, None])
        # ‖a - b‖² / N is 2(1 - their correlation). In place, to hold one D×D matrix.
        lengths = kernel.diagonal().clone()
        kernel.mul_(2).sub_(lengths).sub_(lengths[:, None]).mul_(gamma).exp_()
        kernel.sub_(kernel.mean(dim=0))
        kernel.sub_(kernel.mean(dim=1, keepdim=True))
        values, vectors = eigenpairs(kernel)
        tensors = {
            "vectors": vectors[:components].contiguous().clone(),
            "variances": values[:components].clone(),
            "total_variance": values.sum(),
        }
        return cls(sample.shape, tensors)

    @staticmethod
    def bytes_to_fit(images: int, dimensions: int, components: int | None) -> int:
        return 4 * 5 * dimensions**2
