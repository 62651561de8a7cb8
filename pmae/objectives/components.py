"""PMAE: hide random components of a basis, and predict them (Bizeul et al., 2025)."""

import torch
from torch import Tensor

from pmae.bases import Basis
from pmae.batches import Batch
from pmae.config import Config
from pmae.model import patchify, unpatchify
from pmae.objectives.base import Noise, Objective, Outcome, Pictures, normalise_patches
from pmae.randomness import Draws


def draw_hidden(draws: Draws, count: int, shares: Tensor, ratio: float) -> Tensor:
    """Masks [count, K], true where a component is hidden.

    Each shuffles the components and hides the longest prefix whose share is at most `ratio`,
    but at least one component, and never all of several.
    """
    order = draws.uniform(count, len(shares)).argsort(dim=1)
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
        coefficients = basis.transform(images) * mask
        hidden = basis.inverse(coefficients)
    return images - hidden, hidden, coefficients


class ComponentMasking(Objective):
    """The encoder sees every patch of the visible image; the decoder has no mask tokens."""

    def __init__(self, config: Config, channels: int, basis: Basis) -> None:
        super().__init__(config, channels)
        self.basis = basis
        self.model.decoder.mask_token.requires_grad_(False)

    def draw(self, draws: Draws, count: int) -> Noise:
        masks = count if self.config.mask_per == "image" else 1
        hidden = draw_hidden(draws, masks, self.basis.shares, self.draw_ratio(draws))
        return {"hidden": hidden.expand(count, -1)}

    def forward(self, batch: Batch, noise: Noise) -> Outcome:
        mask, size = noise["hidden"], self.config.patch
        visible, hidden, coefficients = split(self.basis, batch.images, mask)
        predicted = self.model(visible)
        if self.config.target == "pixels":  # Eq. 3.1
            loss = (predicted.float() - normalise_patches(patchify(hidden, size))).square().mean()
        else:  # Eq. A.1, divided by the number of pixel values
            errors = self.basis.transform(unpatchify(predicted, size)).float() * mask - coefficients
            loss = errors.square().sum() / hidden.numel()
        return Outcome(loss, (mask * self.basis.shares).sum(dim=1))

    def pictures(self, batch: Batch, noise: Noise) -> Pictures:
        mask = noise["hidden"]
        visible, hidden, _ = split(self.basis, batch.images, mask)
        predicted = unpatchify(self.model(visible), self.config.patch)
        if self.config.target == "pixels":
            # The prediction has unit contrast. It gets the contrast that these components have
            # over the training set, and not the one that they have in this image.
            variance = (mask * self.basis.variances).sum(dim=1) / hidden[0].numel()
            predicted = predicted * variance.sqrt()[:, None, None, None]
        return Pictures(visible, hidden, visible + split(self.basis, predicted, mask)[1])
