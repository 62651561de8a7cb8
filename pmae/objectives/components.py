"""PMAE: hide random components of a basis, and predict them (Bizeul et al., 2025)."""

import math
from typing import Any, NotRequired, Self, TypedDict

import torch
import torch.nn.functional as F
from torch import Tensor

from pmae.bases import PCA, Basis, obtain_basis
from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.batches import Batch
from pmae.data.preprocessing import Subset
from pmae.maskings import BASES, version_of
from pmae.model import patchify, unpatchify
from pmae.objectives.base import Objective, Output, Pictures, normalise_patches
from pmae.objectives.patches import with_contrast_of
from pmae.randomness import Draws
from pmae.transforms.components import draw_hidden, split
from pmae.transforms.patches import draw_kept, hidden_patches


class ComponentDraw(TypedDict):
    hidden: Tensor  # [B, K] true where a component is hidden
    kept: NotRequired[Tensor]  # the patches that are not dropped


class ComponentMasking(Objective):
    """The encoder sees the patches of the visible image: all of them, unless some are dropped."""

    version = 1
    kind = "component"
    settings = ("mask_per", "components", "gamma", "drop_patches")
    targets = ("pixels", "components", "image")
    default_ratio = 0.2

    @classmethod
    def idle(cls, config: Config) -> set[str]:
        return {"gamma"} - set(BASES[config.masking].options)

    @classmethod
    def versions(cls, config: Config) -> dict[str, int]:
        return super().versions(config) | {"basis": version_of(BASES[config.masking])}

    @classmethod
    def build(cls, config: Config, train: Subset, stored: Checkpoint | None = None) -> Self:
        with torch.random.fork_rng(devices=[]):  # the weights are the same if it was cached
            basis = obtain_basis(config.masking, train, config.components, config.gamma)
        return cls(config, train.data.channels, basis)

    def __init__(self, config: Config, channels: int, basis: Basis) -> None:
        super().__init__(config, channels)
        self.basis = basis
        self.model.decoder.mask_token.requires_grad_(bool(config.drop_patches))

    def draw(self, draws: Draws, count: int) -> ComponentDraw:
        config = self.config
        masks = count if config.mask_per == "image" else 1
        hidden = draw_hidden(draws, masks, self.basis.shares, self.draw_ratio(draws))
        mask: ComponentDraw = {"hidden": hidden.expand(count, -1)}
        if config.drop_patches:
            mask["kept"] = draw_kept(draws, count, config.patches, config.drop_patches)
        return mask

    def _narrowed(self, chosen: Tensor) -> tuple[Basis, Tensor]:
        """With one mask for a batch, a dense basis need not multiply by its visible components.

        That changes the shapes from step to step, which a compiled step or a GPU would pay for.
        """
        static = self.config.compile or chosen.device.type != "cpu"
        if static or self.config.mask_per != "batch" or not isinstance(self.basis, PCA):
            return self.basis, chosen
        return self.basis.only(chosen[0]), chosen.new_ones(1)

    def forward(self, batch: Batch, mask: ComponentDraw) -> Output:
        kept, size = mask.get("kept"), self.config.patch
        basis, chosen = self._narrowed(mask["hidden"])
        visible, hidden, coefficients = split(basis, batch.images, chosen)
        tokens = self.model.encoder.encode(visible, kept)
        predicted = self.model.decoder(tokens, kept)
        if self.config.target == "components":  # Eq. A.1, divided by the number of pixel values
            errors = basis.transform(unpatchify(predicted, size)).float() * chosen - coefficients
            loss = errors.square().sum() / hidden.numel()
        else:
            target = hidden if self.config.target == "pixels" else batch.images  # Eq. 3.1, or ours
            loss = F.mse_loss(predicted.float(), normalise_patches(patchify(target, size)))
        return Output(loss, (mask["hidden"] * self.basis.shares).sum(dim=1), tokens)

    def describe(self, held_out: Subset) -> dict[str, Any]:
        lost = total = 0.0
        for images in held_out.chunks():
            whole = self.basis.whole(images, self.basis.transform(images))
            lost += float((whole - images).square().sum())
            total += float(images.square().sum())
        return {"components": len(self.basis.variances), "round_trip_error": lost / (total or 1)}

    def pictures(self, batch: Batch, mask: ComponentDraw) -> Pictures:
        chosen, kept, size = mask["hidden"], mask.get("kept"), self.config.patch
        visible, hidden, _ = split(self.basis, batch.images, chosen)
        seen, patches = patchify(visible, size), self.model(visible, kept)
        dropped = torch.zeros_like(seen, dtype=torch.bool)
        if kept is not None:
            dropped = hidden_patches(kept, seen.shape[1])[..., None]
        seen = seen.masked_fill(dropped, math.nan)
        shown = unpatchify(seen, size)
        if self.config.target == "image":
            return Pictures(shown, hidden, unpatchify(with_contrast_of(seen, patches), size))
        predicted = unpatchify(patches, size)
        if self.config.target == "pixels":
            # The prediction has unit contrast. It gets the contrast that these components have
            # over the training set, and not the one that they have in this image.
            variance = (chosen * self.basis.variances).sum(dim=1) / hidden[0].numel()
            predicted = predicted * variance.sqrt()[:, None, None, None]
        return Pictures(shown, hidden, shown + split(self.basis, predicted, chosen)[1])
