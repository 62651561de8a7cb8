"""Object masking: hide the patches that cover whole objects (Zhong et al., 2025).

Shapes: B images, M objects, and L patches on a square grid. Object 0, the background, is left out.
"""

from typing import Any, Self

import torch
from torch import Tensor

from pmae.checkpoint import Checkpoint
from pmae.config import Config
from pmae.data.batches import Batch
from pmae.data.preprocessing import Subset
from pmae.errors import PmaeError
from pmae.objectives.patches import PatchMasking
from pmae.objectives.vqgan import Tokenizer, obtain_tokenizer
from pmae.randomness import Draws, Stream
from pmae.transforms.objects import ObjectDraw, choose_objects, draw_objects, pixels_in_patches
from pmae.transforms.patches import hidden_patches

OF_OBJECTS = ("object_ratio", "mask_style", "patch_weight", "object_weight")


def balance_weights(pixels: Tensor, hidden: Tensor) -> Tensor:
    """Weights [B, L] that add up to 1, under which each hidden object counts the same.

    An object's weight is spread over its `hidden` patches by its `pixels` in each. An image with
    no hidden object weighs its hidden patches alike.
    """
    pixels = pixels * hidden[:, None]
    weights = (pixels / pixels.sum(dim=-1, keepdim=True).clamp(min=1)).sum(dim=1)
    weights = weights.where(weights.any(dim=-1, keepdim=True), hidden)
    return weights / weights.sum(dim=-1, keepdim=True)


class ObjectMasking(PatchMasking):
    """Patch masking with another choice of patches, and a second term in the loss."""

    version = 1
    kind = "object"
    settings = (*PatchMasking.settings, *OF_OBJECTS)
    default_ratio = 0.6
    needs_masks = True

    @classmethod
    def check(cls, config: Config) -> None:
        if not (config.patch_weight or config.object_weight):
            raise PmaeError("patch_weight and object_weight are both 0. Raise one of them.")
        super().check(config)

    @classmethod
    def build(cls, config: Config, train: Subset, stored: Checkpoint | None = None) -> Self:
        tokenizer = obtain_tokenizer(config, train, stored) if config.target == "codes" else None
        return cls(config, train.data.channels, train.data.most_objects, tokenizer)

    def __init__(
        self, config: Config, channels: int, objects: int, tokenizer: Tokenizer | None = None
    ) -> None:
        """No image has more than `objects`."""
        super().__init__(config, channels, tokenizer)
        self.objects = objects

    def draw(self, draws: Draws, count: int) -> ObjectDraw:  # type: ignore[override]
        return draw_objects(draws, count, self.objects, self.config, self.draw_ratio(draws))

    def choose(self, batch: Batch, mask: ObjectDraw) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        assert batch.masks is not None
        config = self.config
        kept, _, pixels = choose_objects(batch.masks, mask, config)
        hidden = hidden_patches(kept, config.patches).float()
        balanced = balance_weights(pixels, hidden) * (hidden.shape[1] - kept.shape[1])
        return kept, config.patch_weight * hidden + config.object_weight * balanced

    def describe(self, held_out: Subset) -> dict[str, Any]:
        """Means over whole images: the objects, the hidden ones, and their share of patches."""
        masks = held_out.masks()
        assert masks is not None
        totals = torch.zeros(3)
        for index, part in enumerate(masks.split(self.config.batch_size)):
            drawn = self.draw(Draws(self.config.seed, Stream.EXAM, index, part.device), len(part))
            _, wanted, pixels = choose_objects(part, drawn, self.config)
            present = pixels_in_patches(part, self.objects, self.config.patch).any(dim=-1)
            sums = present.sum(), pixels.any(dim=-1).sum(), wanted.sum() / wanted.shape[1]
            totals += torch.stack(sums).cpu()
        names = "objects", "objects_hidden", "their_share"
        means = dict(zip(names, (totals / len(masks)).tolist(), strict=True))
        return super().describe(held_out) | means
