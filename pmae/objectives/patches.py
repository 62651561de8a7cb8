"""MAE: hide random patches, and predict their pixels (He et al., 2022) or their VQ codes."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypedDict

import torch.nn.functional as F
from torch import Tensor, nn

from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.batches import Batch
from pmae.data.preprocessing import Subset
from pmae.errors import PmaeError
from pmae.model import patchify, unpatchify
from pmae.objectives.adversary import Discriminator
from pmae.objectives.base import Objective, Output, Pictures, normalise_patches
from pmae.objectives.vqgan import OF_TOKENIZER, Tokenizer, obtain_tokenizer, tokenizer_version
from pmae.randomness import Draws
from pmae.transforms.patches import draw_kept, hidden_patches


class PatchDraw(TypedDict):
    kept: Tensor  # [B, K] the visible patches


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
    """The encoder sees the kept patches alone, and the loss covers the others.

    With a `tokenizer`, a head of its own predicts each patch's code (Bar et al., 2022).
    """

    version = 1
    kind = "patch"
    settings: tuple[str, ...] = ("normalise_target", "gan_weight", *OF_TOKENIZER)
    fixed: ClassVar[Mapping[str, Any]] = {"mask_per": "image"}
    targets = ("pixels", "codes")
    default_ratio = 0.75
    hides_patches = True

    @classmethod
    def check(cls, config: Config) -> None:
        if config.compile and config.ratio == "random":
            raise PmaeError(
                f"With {config.masking} masking, a random ratio changes the step's shapes from "
                "batch to batch. Leave out compile, or fix the ratio."
            )
        if config.gan_weight and config.target == "codes":
            raise PmaeError("gan_weight needs pixels to judge. Leave it out, or target='codes'.")
        super().check(config)

    @classmethod
    def idle(cls, config: Config) -> set[str]:
        return {"normalise_target"} if config.target == "codes" else set(OF_TOKENIZER)

    @classmethod
    def versions(cls, config: Config) -> dict[str, int]:
        versions = super().versions(config)
        if config.target == "codes":
            versions["tokenizer"] = tokenizer_version()
        if config.gan_weight:
            versions["discriminator"] = Discriminator.version
        return versions

    @classmethod
    def build(cls, config: Config, train: Subset, stored: Checkpoint | None = None) -> Self:
        tokenizer = obtain_tokenizer(config, train, stored) if config.target == "codes" else None
        return cls(config, train.data.channels, tokenizer)

    def __init__(self, config: Config, channels: int, tokenizer: Tokenizer | None = None) -> None:
        super().__init__(config, channels)
        self.tokenizer = tokenizer
        self.discriminator = Discriminator(channels) if config.gan_weight else None
        if tokenizer:
            self.code_head = nn.Linear(config.decoder_width, config.codebook_size)
            self.model.decoder.predict.requires_grad_(False)

    def start_from(self, earlier: Checkpoint) -> None:
        super().start_from(earlier)
        for name in ("code_head", "discriminator"):
            if getattr(self, name, None) and earlier.has_weights(f"{name}."):
                earlier.load_weights(getattr(self, name), f"{name}.")

    def draw(self, draws: Draws, count: int) -> PatchDraw:
        return {"kept": draw_kept(draws, count, self.config.patches, self.draw_ratio(draws))}

    def choose(self, batch: Batch, mask: PatchDraw) -> tuple[Tensor, Tensor]:
        """The patches [B, K] that are kept, and each patch's weight [B, L] in the loss."""
        return mask["kept"], hidden_patches(mask["kept"], self.config.patches).float()

    def forward(self, batch: Batch, mask: PatchDraw) -> Output:
        config, (kept, weights) = self.config, self.choose(batch, mask)
        hidden = hidden_patches(kept, config.patches)
        tokens = self.model.encoder.encode(batch.images, kept)
        if self.tokenizer:
            logits = self.code_head(self.model.decoder.decode(tokens, kept)).float()
            codes = self.tokenizer.codes(batch.images)
            errors = F.cross_entropy(logits.flatten(0, 1), codes.flatten(), reduction="none")
        else:
            target = patchify(batch.images, config.patch)
            target = normalise_patches(target) if config.normalise_target else target
            predicted = self.model.decoder(tokens, kept).float()
            errors = (predicted - target).square().mean(dim=-1)
        loss = (errors.view_as(weights) * weights).sum() / hidden.sum()
        if self.discriminator:
            painted = predicted.where(hidden[..., None], target)
            real, fake = (unpatchify(patches, config.patch) for patches in (target, painted))
            loss = loss + config.gan_weight * self.discriminator.loss(real, fake)
        return Output(loss, hidden.float().mean(dim=1), tokens)

    def paint(self, images: Tensor, kept: Tensor) -> Tensor:
        """`images`, with the model's prediction in place of each patch that is not `kept`."""
        size = self.config.patch
        patches = patchify(images, size)
        hidden = hidden_patches(kept, patches.shape[1])[..., None]
        if self.tokenizer:
            # The codes of the kept patches are predicted too: true ones would see the hidden part.
            vectors = self.model.decoder.decode(self.model.encoder.encode(images, kept), kept)
            painted = patchify(self.tokenizer.images(self.code_head(vectors).argmax(dim=-1)), size)
        else:
            painted = self.model(images, kept)
            if self.config.normalise_target:
                painted = with_contrast_of(patches.masked_fill(hidden, math.nan), painted)
        return unpatchify(painted.where(hidden, patches), size)

    def describe(self, held_out: Subset) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer.describe(held_out)} if self.tokenizer else {}

    def pictures(self, batch: Batch, mask: PatchDraw) -> Pictures:
        size, (kept, _) = self.config.patch, self.choose(batch, mask)
        patches = patchify(batch.images, size)
        hidden = hidden_patches(kept, patches.shape[1])[..., None]
        visible, rest = (
            unpatchify(patches.masked_fill(m, math.nan), size) for m in (hidden, ~hidden)
        )
        return Pictures(visible, rest, self.paint(batch.images, kept))
