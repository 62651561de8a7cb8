"""Kernel PCA as the paper's text describes KMAE: over images, and back by a fitted pre-image.

Nyström's method stands in for the N×N kernel. With M landmarks L, the features k(x, L)·K(L, L)^-½
have about the kernel's inner products, so their principal components are about the kernel's.
"""

import math
from typing import Self

import torch
from torch import Tensor

from pmae.bases.base import Basis
from pmae.bases.pca import eigenpairs, mean_of
from pmae.bases.sample import Images, as_sample

LANDMARKS = 1024
WEAKEST = 1e-5  # of the landmarks' kernel: fp32's rounding would swamp a weaker eigenvector


def rbf(rows: Tensor, landmarks: Tensor, gamma: Tensor) -> Tensor:
    """exp(-γ‖a - b‖²) for each of `rows` [B, D] and `landmarks` [M, D]."""
    lengths = rows.square().sum(dim=1, keepdim=True) + landmarks.square().sum(dim=1)
    return (-gamma * torch.addmm(lengths, rows, landmarks.T, alpha=-2).clamp(min=0)).exp()


class KernelPreimage(Basis):
    """A coefficient is a nonlinear function of the image, and the way back is a linear regression.

    That way back loses something, so the two parts add up to the image's pre-image and not to the
    image. The coefficients are scaled to have the pixels' total variance. γ is gamma / D.
    """

    version = 1
    options = ("gamma",)

    landmarks: Tensor  # [M, D]
    gamma: Tensor
    centre: Tensor  # [M] the training images' mean kernel value with each landmark
    projection: Tensor  # [M, K]
    mean: Tensor  # [D]
    preimages: Tensor  # [K, D]

    @classmethod
    def fit(cls, sample: Images, components: int | None = None, gamma: float = 1.0) -> Self:
        sample = as_sample(sample)
        first: list[Tensor] = []  # a run's images are in the order of their hashes, so at random
        for chunk in sample.chunks():
            first.append(chunk)
            if sum(map(len, first)) >= LANDMARKS:
                break
        landmarks = torch.cat(first)[:LANDMARKS].flatten(1)
        mean, scale = mean_of(sample), landmarks.new_tensor(gamma / math.prod(sample.shape))
        values, vectors = eigenpairs(rbf(landmarks.double(), landmarks.double(), scale))
        whiten = (vectors.T * values.rsqrt())[:, values > WEAKEST * values[0]]

        count, spread = len(sample), 0.0
        centre = whiten.new_zeros(len(landmarks))
        scatter, cross = centre.outer(centre), centre.outer(mean.double())
        for chunk in sample.chunks():
            rows = chunk.flatten(1)
            kernel, centred = rbf(rows, landmarks, scale).double(), rows - mean
            centre += kernel.sum(dim=0) / count
            scatter += kernel.T @ kernel / count
            cross += kernel.T @ centred.double() / count
            spread += float(centred.square().sum()) / count
        variances, axes = eigenpairs(whiten.T @ (scatter - centre.outer(centre)) @ whiten)
        gain = spread / variances.sum()
        variances = gain * variances[:components]
        projection = gain.sqrt() * whiten @ axes[:components].T
        tensors = {
            "landmarks": landmarks,
            "gamma": scale,
            "centre": centre,
            "projection": projection,
            "mean": mean,
            # The coefficients are uncorrelated, so least squares takes them one at a time.
            "preimages": projection.T @ cross / variances[:, None],
            "variances": variances,
            "total_variance": mean.new_tensor(spread),
        }
        return cls(sample.shape, {name: tensor.float() for name, tensor in tensors.items()})

    @staticmethod
    def bytes_to_fit(images: int, dimensions: int, components: int | None) -> int:
        return 8 * 5 * min(images, LANDMARKS) * dimensions

    def transform(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):  # distances are differences
            kernel = rbf(images.flatten(1).float(), self.landmarks, self.gamma)
            return (kernel - self.centre) @ self.projection

    def inverse(self, coefficients: Tensor) -> Tensor:
        return (coefficients @ self.preimages).unflatten(1, self.shape)

    def whole(self, images: Tensor, coefficients: Tensor) -> Tensor:
        return self.mean.view(self.shape) + self.inverse(coefficients)
