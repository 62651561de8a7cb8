"""Bases in which to hide components: fitted once, and cached."""

import math

from torch import Tensor

from pmae.bases.base import Basis
from pmae.bases.kernel import Kernel
from pmae.bases.pca import PCA
from pmae.bases.preimage import KernelPreimage
from pmae.bases.rotation import RandomBasis
from pmae.bases.sample import Images, as_sample
from pmae.bases.separable import DCT, Wavelet
from pmae.checkpoint import cached_tensors
from pmae.console import say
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
    "obtain_basis",
]

FORMAT_VERSION = 1
WORTH_A_NOTE = 10**7  # pixel values: with more, the eigensolver takes seconds, and has no bar


def obtain_basis(
    name: str, sample: Images, components: int | None = None, gamma: float = 1.0
) -> Basis:
    """The basis of exactly these images, from the cache where they have an `identity`."""
    sample = as_sample(sample)
    kind = BASES[name]
    options = [components, gamma] if "gamma" in kind.options else [components]
    if not hasattr(sample, "identity"):
        return kind.fit(sample, *options)
    versions = raised(basis=version_of(kind)).values()
    key = digest([FORMAT_VERSION, *sample.identity, *options, *versions])
    path = cache_folder() / "bases" / f"{name}-{key}.safetensors"

    def fit() -> dict[str, Tensor]:
        if len(sample) * math.prod(sample.shape) > WORTH_A_NOTE:
            say(f"Fitting a {name} basis to {len(sample):,} images. It is cached for later runs.")
        return dict(kind.fit(sample, *options).named_buffers())

    return kind(sample.shape, cached_tensors(path, FORMAT_VERSION, fit)).to(sample.device)
