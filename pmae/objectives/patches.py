"""MAE: hide random patches, and predict their pixels (He et al., 2022)."""

import math

import torch
from torch import Tensor

from pmae.batches import Batch
from pmae.model import patchify, unpatchify
from pmae.objectives.base import Noise, Objective, Outcome, Pictures, normalise_patches
from pmae.randomness import Draws


def count_kept(patches: int, ratio: float) -> int:
    """floor(L(1 - r)), but at least one patch and never all."""
    keep = math.floor(patches * (1 - ratio) + 1e-9)  # 100 × (1 - 0.9) is 9.999… in floats
    return min(max(keep, 1), patches - 1)


def draw_kept(draws: Draws, count: int, patches: int, ratio: float) -> Tensor:
    """The indices [B, K] of the patches that each image keeps."""
    return draws.orders(count, patches)[:, : count_kept(patches, ratio)]


def hidden_patches(kept: Tensor, patches: int) -> Tensor:
    """[B, L], true where a patch is not among `kept`."""
    everything = torch.ones(len(kept), patches, dtype=torch.bool, device=kept.device)
    return everything.scatter(1, kept, False)


def with_contrast_of(seen: Tensor, patterns: Tensor) -> Tensor:
    """Normalised patches [B, L, P], with the brightness and contrast of those `seen`.

    A model predicts a patch's pattern alone. Where the patch is NaN in `seen`, the image's
    average patch stands in for it.
    """
    mean, contrast = (
        values.where(values.isfinite(), values.nanmean(dim=1, keepdim=True))
        for values in (seen.mean(dim=2, keepdim=True), seen.std(dim=2, keepdim=True))
    )
    return patterns * contrast + mean


class PatchMasking(Objective):
    """The encoder sees the kept patches alone; the loss covers the others, each normalised."""

    def draw(self, draws: Draws, count: int) -> Noise:
        return {"kept": draw_kept(draws, count, self.config.grid**2, self.draw_ratio(draws))}

    def forward(self, batch: Batch, noise: Noise) -> Outcome:
        target = normalise_patches(patchify(batch.images, self.config.patch))
        hidden = hidden_patches(noise["kept"], target.shape[1]).float()
        tokens = self.model.encoder.encode(batch.images, noise["kept"])
        errors = (self.model.decoder(tokens, noise["kept"]).float() - target).square().mean(dim=-1)
        return Outcome((errors * hidden).sum() / hidden.sum(), hidden.mean(dim=1), tokens)

    def pictures(self, batch: Batch, noise: Noise) -> Pictures:
        size = self.config.patch
        patches = patchify(batch.images, size)
        hidden = hidden_patches(noise["kept"], patches.shape[1])[..., None]
        visible = patches.masked_fill(hidden, math.nan)
        painted = with_contrast_of(visible, self.model(batch.images, noise["kept"]))
        parts = visible, patches.masked_fill(~hidden, math.nan), painted.where(hidden, patches)
        return Pictures(*(unpatchify(part, size) for part in parts))
