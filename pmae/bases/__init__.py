"""Bases in which to hide components: fitted once, within a memory limit, and cached."""

import math

import numpy as np
from torch import Tensor

from pmae.bases.base import Basis
from pmae.bases.kernel import Kernel
from pmae.bases.pca import PCA
from pmae.bases.preimage import KernelPreimage
from pmae.bases.rotation import RandomBasis
from pmae.bases.separable import DCT, Wavelet
from pmae.checkpoint import cached_tensors
from pmae.config import Config
from pmae.console import say
from pmae.data.preprocessing import Subset
from pmae.errors import PmaeError
from pmae.files import cache_folder, digest, raised
from pmae.maskings import BASES, version_of

__all__ = [
    "BASES",
    "DCT",
    "PCA",
    "Basis",
    "Kernel",
    "KernelPreimage",
    "RandomBasis",
    "Wavelet",
    "check_basis_fits",
    "obtain_basis",
]

FORMAT_VERSION = 1
WORTH_A_NOTE = 10**7  # pixel values: with more, the eigensolver takes seconds, and has no bar


def check_basis_fits(config: Config, images: int, channels: int, size: int) -> None:
    """Refuse a basis that would take more memory than allowed, and say what would not."""
    if config.masking not in BASES:
        return

    def gigabytes(side: int, components: int | None) -> float:
        dimensions = channels * side**2
        return BASES[config.masking].bytes_to_fit(images, dimensions, components) / 1e9

    needed = gigabytes(size, config.components)
    if needed <= config.basis_memory:
        return
    remedies = []
    sides = range(size, config.size_step, -config.size_step)
    if side := next(
        (s for s in sides if gigabytes(s, config.components) <= config.basis_memory), 0
    ):
        remedies.append(f"{config.masking} at image_size {side} or less")
    if most := next((k for k in (512, 128) if gigabytes(size, k) <= config.basis_memory), 0):
        remedies.append(f"{config.masking} with components {most}")
    remedies.append("masking dct, wavelet or patch at any size")
    raise PmaeError(
        f"A {config.masking} basis for {images:,} images at image_size {size} needs "
        f"{needed:.3g} GB, and basis_memory allows {config.basis_memory:g}. "
        f"These fit: {'; '.join(remedies)}."
    )


def obtain_basis(
    name: str, sample: Subset, components: int | None = None, gamma: float = 1.0
) -> Basis:
    """The basis of exactly these images, size and normalisation, from the cache or fitted now."""
    images = digest(np.sort(sample.data.digests[sample.rows]).tolist())
    kind = BASES[name]
    options = [components, gamma] if "gamma" in kind.options else [components]
    versions = raised(basis=version_of(kind)).values()
    key = digest([FORMAT_VERSION, images, sample.preprocessing.as_dict(), *options, *versions])
    path = cache_folder() / "bases" / f"{name}-{key}.safetensors"

    def fit() -> dict[str, Tensor]:
        if len(sample) * math.prod(sample.shape) > WORTH_A_NOTE:
            say(f"Fitting a {name} basis to {len(sample):,} images. It is cached for later runs.")
        return dict(kind.fit(sample, *options).named_buffers())

    return kind(sample.shape, cached_tensors(path, FORMAT_VERSION, fit)).to(sample.device)
