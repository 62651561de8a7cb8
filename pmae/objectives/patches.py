"""MAE: hide random patches, and predict their pixels (He et al., 2022)."""

import math

import torch
from torch import Tensor

from pmae.batches import Batch
from pmae.model import patchify, unpatchify
from pmae.objectives.base import Noise, Objective, Outcome, Pictures, normalise_patches
from pmae.randomness import Draws


def draw_kept(draws: Draws, count: int, patches: int, ratio: float) -> Tensor:
    """For each image, floor(L(1 - r)) random patches and at least one: indices [B, K]."""
    keep = math.floor(patches * (1 - ratio) + 1e-9)  # 100 × (1 - 0.9) is 9.999… in floats
    return draws.uniform(count, patches).argsort(dim=1)[:, : min(max(keep, 1), patches - 1)]


def hidden_patches(kept: Tensor, patches: int) -> Tensor:
    """[B, L], true where a patch is not among `kept`."""
    everything = torch.ones(len(kept), patches, dtype=torch.bool, device=kept.device)
    return everything.scatter(1, kept, False)


class PatchMasking(Objective):
    """The encoder sees the kept patches alone; the loss covers the others, each normalised."""

    def draw(self, draws: Draws, count: int) -> Noise:
        return {"kept": draw_kept(draws, count, self.config.grid**2, self.draw_ratio(draws))}

    def forward(self, batch: Batch, noise: Noise) -> Outcome:
        target = normalise_patches(patchify(batch.images, self.config.patch))
        hidden = hidden_patches(noise["kept"], target.shape[1]).float()
        errors = (self.model(batch.images, noise["kept"]).float() - target).square().mean(dim=-1)
        return Outcome((errors * hidden).sum() / hidden.sum(), hidden.mean(dim=1))

    def pictures(self, batch: Batch, noise: Noise) -> Pictures:
        size = self.config.patch
        patches = patchify(batch.images, size)
        hidden = hidden_patches(noise["kept"], patches.shape[1])[..., None]
        visible = patches.masked_fill(hidden, math.nan)
        # The model predicts a patch's pattern, but neither its brightness nor its contrast.
        # Those of the average visible patch stand in for them.
        mean = visible.nanmean(dim=(1, 2), keepdim=True)
        contrast = visible.std(dim=2, keepdim=True).nanmean(dim=1, keepdim=True)
        painted = self.model(batch.images, noise["kept"]) * contrast + mean
        parts = visible, patches.masked_fill(~hidden, math.nan), painted.where(hidden, patches)
        return Pictures(*(unpatchify(part, size) for part in parts))
